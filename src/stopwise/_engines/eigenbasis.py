"""The eigenvectors of the fit to all rows, from which a fit's statistics are computed."""

from dataclasses import dataclass

import numpy as np

from stopwise._engines.filters import Filter
from stopwise._engines.model import CoefPath, Model
from stopwise._engines.precision import NOISE
from stopwise._operators.arrays import as_dense, fetched_rows
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._types import Array, Matrix

# A row is in the eigenvectors' span if less than this share of its squared length is outside it.
_IN_SPAN = 1e-12


@record
@dataclass(frozen=True)
class Eigenbasis:
    """Unit eigenvectors of the features' covariance, as a model of the user's rows."""

    eigenvalues: Array
    #: An output for each eigenvector: the centred row's coordinate along it. A last output is what
    #: centring adds to the row's squared length.
    model: Model
    factors: Array | None = None  # by which rates multiply a linear model's columns
    row_vectors: Array | None = None  # the same eigenvectors over the training rows, if known

    @property
    def vectors(self) -> Array:
        """The eigenvectors, as (eigenvalues, coefs) coefficients."""
        return self.model.coef[:-1]

    def coordinates(self, X: Matrix) -> Array:
        """Return the (eigenvalues, rows) coordinates of the centred rows."""
        return self.model.predict(X)[:-1]

    def squares(self, X: Matrix) -> Array:
        """Return the squared coordinates, and last the squared distance from the span."""
        features, values = self.model.features, self.model.predict(X)
        X = fetched_rows(X, slice(None))
        if self.factors is not None:
            assert isinstance(features, LinearFeatures)
            features, X = (
                LinearFeatures(features.shift * self.factors),
                Scaling(self.factors).rows(X),
            )
        lengths = features.squared_lengths(X)
        values[:-1] **= 2
        outside = lengths + values[-1] - values[:-1].sum(axis=0)
        values[-1] = outside * (outside > _IN_SPAN * (lengths + abs(self.model.offset[-1])))
        return values


@dataclass(frozen=True)
class Decomposition:
    """What the spectral engine keeps of the fit to all rows. Its path holds the large arrays."""

    coef_path: CoefPath  # whose first nodes are the eigenvalues
    is_dual: bool  # if so, a direction's squared length is its eigenvalue, and otherwise 1
    weights: Array
    mean_row: Array  # as the operator has it; zero without an intercept
    amplitudes: Array  # (targets, eigenvalues), of the residuals at step 0
    remainder: Array  # (targets,): the mean squared error of least squares

    @property
    def eigenvalues(self) -> Array:
        return self.coef_path.change.nodes[: self.amplitudes.shape[1]]

    @property
    def scales(self) -> Array:
        """What turns each squared amplitude into a part of the mean squared error."""
        return np.asarray(1.0 * (self.eigenvalues > 0) if self.is_dual else 1 / self.eigenvalues)

    def pulls(self, targets: slice = slice(None)) -> Array:
        """Return the components of a ridge's pull on the start, at each of the path's nodes."""
        pulls = -self.coef_path.change.amplitudes[targets]
        pulls[:, : len(self.eigenvalues)] += self.amplitudes[targets]
        return pulls

    def training_errors(self, filter: Filter, targets: slice) -> tuple[Array, Array]:
        """Return some targets' mean squared errors, and the summed squares of what is unlearnt."""
        eigenvalues, amplitudes = self.eigenvalues, self.amplitudes[targets]
        factors = filter.factors(eigenvalues)
        unlearnt, gains = factors.unlearnt[:, 0], factors.gain[:, 0]
        pulls = self.pulls(targets)[:, : len(eigenvalues)]
        errors = (unlearnt * amplitudes + eigenvalues * gains * pulls) ** 2 @ self.scales
        return self.remainder[targets] + errors, unlearnt**2 @ (eigenvalues > 0)

    def eigenbasis(self, scaling: Scaling | None, *, has_intercept: bool) -> Eigenbasis:
        """Form the eigenvectors, for rows that have yet to be multiplied by `scaling`."""
        change, features, eigenvalues = (
            self.coef_path.change,
            self.coef_path.features,
            self.eigenvalues,
        )
        kept = np.flatnonzero(eigenvalues > self.is_dual * NOISE * eigenvalues.max(initial=0))
        mean = self.mean_row * has_intercept
        if self.is_dual:
            # The mean row is itself a combination of the rows, with the weights as coefficients.
            duals = (change.basis if change.mixing is None else change.mixing)[kept]
            vectors = np.vstack(
                [duals / np.sqrt(eigenvalues[kept, None]), self.weights * has_intercept]
            )
            coef = vectors if change.mixing is None else np.asarray(vectors @ change.basis)
            row_vectors = duals / np.sqrt(np.where(self.weights > 0, self.weights, 1))
        else:
            coef = vectors = np.vstack([as_dense(change.basis)[kept], mean])
            row_vectors = None
        at_mean = vectors @ mean
        # |x - m|² is |x|² - 2 x·m + |m|².
        signs = np.append(np.ones(len(kept)), -2)[:, None]
        model = Model(features, signs * coef, np.append(-at_mean[:-1], at_mean[-1]))
        factors = scaling.factors if scaling and not features.has_centres else None
        return Eigenbasis(eigenvalues[kept], model.unscaled(scaling).plain(), factors, row_vectors)
