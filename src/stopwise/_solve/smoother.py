"""Least squares as a linear smoother: its noise, degrees of freedom, leverages and variances.

With eigenvalues s and a filter's gains G, the fitted values are Hy, and H has the eigenvalues sG.
Weights are read as in weighted least squares: a row's noise variance is inverse to its weight.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.eigenbasis import Decomposition, Eigenbasis
from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.filters import Descent
from stopwise._engines.problem import Problem
from stopwise._engines.spectral import SpectralEngine
from stopwise._memory import Budget, blocks
from stopwise._operators.arrays import fetched_rows, n_stored
from stopwise._operators.devices import HOST
from stopwise._operators.kernel_matrix import KernelFeatures, exact_kernel
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._solve.engines import Outcome
from stopwise._types import Array, Matrix
from stopwise.schedules._base import MAX_STEP

_MOST_VALUES_KEPT = 2_000_000  # of the training rows, for their leverages


@record
@dataclass(frozen=True)
class Smoother:
    """What the statistics of a fit need. Their arguments are filters, with one for each stop."""

    n_rows: int  # of positive weight
    weights: Array | None  # summing to one; None if the rows were only summarised
    has_intercept: bool
    #: Where the eigenvectors come from. An exact kernel is decomposed again from its centres.
    source: Decomposition | Eigenbasis | KernelFeatures | None
    scaling: Scaling | None = None  # of the rows that the source has seen
    rows: Matrix | None = None  # the user's training rows, if they are few
    saved_coef_std: Array | None = None  # the model's, if a file holds it without the eigenvectors

    @classmethod
    def of(cls, outcome: Outcome) -> "Smoother":
        problem, path = outcome.problem, outcome.path
        features = problem.operator.features
        source = features if isinstance(features, KernelFeatures) else None
        known = path.decomposition if isinstance(path, FilterPath) else None
        weights = None if problem.n_summarised else problem.weights
        return cls(problem.n_used, weights, problem.fit_intercept, known or source)

    def with_rows(self, X: Matrix, *, will_decompose: bool) -> "Smoother":
        """Keep a copy of the training rows, if leverages need them and they are few."""
        is_needed = isinstance(self.source, Decomposition) and not self.source.is_dual
        is_needed |= will_decompose
        if not is_needed or self.weights is None or n_stored(X) > _MOST_VALUES_KEPT:
            return self
        return replace(self, rows=fetched_rows(X, slice(None)).copy())

    @cached_property
    def eigenbasis(self) -> Eigenbasis:
        source = self.source
        assert source is not None
        if isinstance(source, Eigenbasis):
            return source
        if isinstance(source, KernelFeatures):
            source = self._decomposed(source)
        return source.eigenbasis(self.scaling, has_intercept=self.has_intercept)

    def leverages(self, filter: Descent, X: Matrix | None) -> Array:
        """Return the diagonal of H, as (stops, rows). The user may give the training rows."""
        basis, weights, X = self.eigenbasis, self.weights, self.rows if X is None else X
        if weights is None:
            raise ValueError("A fit to a stream or a Dask array keeps nothing of each row.")
        gains = filter.gain(basis.eigenvalues)[:, 0]
        if X is not None:
            if X.shape[0] != len(weights):
                raise ValueError(f"X must be the {len(weights):,} training rows, in their order.")
            parts = blocks(len(weights), X.shape[1] + len(basis.eigenvalues))
            values = weights * np.hstack(
                [gains @ basis.coordinates(X[rows]) ** 2 for rows in parts]
            )
        elif basis.row_vectors is not None:
            values = gains * basis.eigenvalues @ basis.row_vectors**2
        else:
            raise ValueError(
                "This model keeps no copy of its training rows, as they are many or it was loaded "
                "or pickled. Pass them: leverage(k, X=X)."
            )
        return np.asarray(values + self.has_intercept * weights)

    def coef_variances(self, filter: Descent) -> Array:
        """Return the diagonal of V diag(sG²) V' / n, as (stops, coefs), for noise of variance 1."""
        basis = self.eigenbasis
        spectrum = basis.eigenvalues * filter.gain(basis.eigenvalues)[:, 0] ** 2
        return np.asarray(spectrum @ basis.vectors**2 / self.n_rows)

    def predictive_variances(self, filter: Descent, X: Matrix, ratios: Array) -> Array:
        """Return 1 + (1 + x'V diag(G) V'x) / n, as (targets, rows), for noise of variance 1.

        That is the posterior variance under the prior that the stop implies. `ratios` has each
        target's signal variance over its noise variance, or NaN. If it is known, the result is
        the model's expected squared error under that prior instead.
        """
        # Outside the span of the training rows, the eigenvalue is 0, and nothing is learnt.
        basis = self.eigenbasis
        eigenvalues, filter = np.append(basis.eigenvalues, 0), filter.truncated(MAX_STEP)
        gains = filter.gain(eigenvalues)[:, 0]
        learnt = eigenvalues * gains
        errors = self.n_rows * ratios * (1 - learnt) ** 2 + learnt * gains
        gains = np.where(np.isnan(ratios), gains, errors)
        parts = blocks(X.shape[0], X.shape[1] + gains.shape[1], 2**22)
        quadratic = np.hstack([gains @ basis.squares(X[rows]) for rows in parts])
        quadratic[quadratic > math.sqrt(MAX_STEP)] = math.inf  # at the limit, outside the span
        return np.asarray(1 + (self.has_intercept + quadratic) / self.n_rows)

    def _decomposed(self, features: KernelFeatures) -> Decomposition:
        assert self.weights is not None
        budget = Budget.of(None)
        budget.require(
            6 * len(self.weights) ** 2, "Decomposing the kernel", "Refit with n_centers."
        )
        operator = exact_kernel(features, HOST, budget, is_decomposed=True)
        targets = np.zeros((1, len(self.weights)))
        problem = Problem(operator, targets, self.weights, self.has_intercept, 0.0, None, budget)
        return SpectralEngine(problem, Plan()).decomposition
