"""The fit to all rows: its coefficients at every step, and the predictor at chosen steps."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.expansion import Expansion, apply, map_basis
from stopwise._engines.problem import Problem
from stopwise._graph import is_traced
from stopwise._memory import blocks
from stopwise._operators.base import Features
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix


@record
@dataclass(frozen=True)
class Average:
    """For each target, a weighted average of iterates. One iterate is an average with weight 1."""

    steps: Array  # (targets or 1, terms)
    weights: Array  # the same shape
    tuned_on: float = 0  # how many held-out rows chose the weights, if any did

    @classmethod
    def single(cls, steps: Array) -> "Average":
        """Return the iterate at one step, or at one for each target."""
        column = steps.reshape(-1, 1)
        return cls(column, np.ones_like(column))

    def select(self, targets: slice) -> "Average":
        """Return the averages of some targets."""
        steps, weights = (a[targets] if len(a) > 1 else a for a in (self.steps, self.weights))
        return Average(steps, weights, self.tuned_on)


@dataclass(frozen=True)
class CoefPath:
    """The coefficients and intercepts of the fit to all training rows, at every step."""

    features: Features
    start: Array | None  # (targets, coefs)
    start_intercept: Array  # (targets,)
    change: Expansion
    basis_means: Array  # ([targets,] terms, 1): each basis vector's mean prediction

    @classmethod
    def of(cls, problem: Problem, change: Expansion, basis_means: Array) -> "CoefPath":
        features, basis_means = problem.operator.features, basis_means * problem.fit_intercept
        return cls(features, problem.start, problem.start_intercept, change, basis_means)

    def start_predictions(self, X: Matrix) -> Array:
        """Return the predictions of step 0: (targets, rows), or (targets, 1) without a start."""
        constant = self.start_intercept[:, None]
        return constant if self.start is None else constant + self.features.apply(self.start, X)

    def basis_predictions(self, X: Matrix) -> Array:
        """Return how each basis vector changes the predictions for X."""
        return map_basis(self.change.basis, partial(self.features.apply, X=X)) - self.basis_means

    def prediction_squares(self, X: Matrix) -> Array:
        """Return the mean square of each node's predictions for X. All targets share the nodes."""
        mixing, totals = self.change.mixing, np.zeros(len(self.change.nodes))
        # Each block reads the whole basis, so blocks are long.
        for rows in blocks(X.shape[0], 1, 2048):
            changes = self.basis_predictions(X[rows])
            totals += np.sum(np.square(changes if mixing is None else mixing @ changes), axis=1)
        return np.asarray(totals / X.shape[0])


@record
class Model:
    """A linear predictor of several targets, on some features of the rows."""

    def __init__(self, features: Features, coef: Array, offset: Array) -> None:
        self.features = features
        self.coef = coef  # (targets, coefs)
        self.offset = offset  # (targets,): added to `features.apply(coef, X)`

    @cached_property
    def intercept(self) -> Array:
        """The constant to add to predictions made from `coef` and the user's unshifted rows."""
        origin = self.features.origin
        return self.offset if origin is None else self.predict(origin)[:, 0]

    def predict(self, X: Matrix) -> Array:
        """Return the predictions, (targets, rows)."""
        return self.features.apply(self.coef, X) + self.offset[:, None]

    def by_row(self, X: Matrix) -> Array:
        """Return the (rows, targets) predictions. The rows may be a graph's."""
        if not is_traced(X):
            return self.predict(X).T
        features, coef = self.features.plain(self.coef)
        predictions: Array = features.graph(coef, X) + self.offset
        return predictions

    def select(self, targets: Indices) -> "Model":
        """Return the model of some targets."""
        return Model(self.features, self.coef[targets], self.offset[targets])

    def plain(self) -> "Model":
        """Return the model without its path, with a coefficient for each column or centre."""
        return Model(*self.features.plain(self.coef), self.offset)

    def unscaled(self, scaling: Scaling | None) -> "Model":
        """Given a model of rows with this scaling, return that of the rows as they were."""
        if scaling is None:
            return self
        plain = self.plain()
        return Model(*plain.features.unscaled(plain.coef, scaling), self.offset)


class FilterModel(Model):
    """A predictor on a `CoefPath`. Its coefficients are formed only when they are needed."""

    def __init__(self, coef_path: CoefPath, coordinates: Array) -> None:
        self.features, self.coef_path = coef_path.features, coef_path
        self.coordinates = coordinates  # (targets, 1, terms)
        self.offset = coef_path.start_intercept - apply(coordinates, coef_path.basis_means)[:, 0, 0]

    @cached_property
    def coef(self) -> Array:  # type: ignore[override]
        """The coefficients, (targets, coefs)."""
        return self.select(slice(None)).coef

    def select(self, targets: Indices | slice) -> Model:
        start, basis = self.coef_path.start, self.coef_path.change.select(targets).basis
        change = apply(self.coordinates[targets], basis)[:, 0]
        coef = change if start is None else start[targets] + change
        return Model(self.features, coef, self.offset[targets])

    def predict(self, X: Matrix) -> Array:
        coef_path = self.coef_path
        basis = coef_path.change.basis
        if basis.ndim == 3 or basis.shape[0] >= min(len(self.coordinates), basis.shape[1]):
            return super().predict(X)
        # Apply the basis first: it has fewer vectors than there are targets, as for wide data.
        predictions = np.empty((len(coef_path.start_intercept), X.shape[0]))
        predictions[:] = coef_path.start_predictions(X)
        for rows in blocks(X.shape[0], basis.shape[0]):
            predictions[:, rows] += self.coordinates[:, 0] @ coef_path.basis_predictions(X[rows])
        return predictions
