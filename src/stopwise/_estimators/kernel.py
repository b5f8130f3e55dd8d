"""What the kernel estimators share: a coefficient for each training row."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import check_number, check_option
from stopwise._estimators.auto import Shape
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.inputs import Sample, starting_coefs
from stopwise._estimators.layout import read_only
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._operators.gram import CallableFeatures, KernelFeatures, PrecomputedFeatures
from stopwise._operators.kernels import KERNELS, TRANSLATION_INVARIANT, named_kernel, scale_gamma
from stopwise._operators.linear import LinearFeatures, squared_norms
from stopwise._types import Array, Matrix


class KernelModel(BaseStopEstimator):
    """Descent in a kernel's feature space."""

    kernel: str | Callable[..., Any]
    gamma: float | str
    kernel_params: Mapping[str, Any] | None

    @property
    def dual_coef_(self) -> NDArray[np.floating]:
        """The model's coefficient for each training row."""
        check_is_fitted(self)
        return read_only(self._layout.coef(self._model))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        if not callable(self.kernel):
            check_option("kernel, if not a function,", self.kernel, [*KERNELS, "precomputed"])
        if self._has_gamma and not self._scales_gamma:
            check_number("gamma, if not 'scale',", self.gamma, above=0)
        if not isinstance(self.kernel_params, Mapping | None):
            raise ValueError(f"kernel_params must be a dict or None; got {self.kernel_params!r}.")
        if self.kernel == "precomputed" and self.kernel_params:
            raise ValueError("kernel='precomputed' takes no kernel_params.")

    @property
    def _has_gamma(self) -> bool:
        return not callable(self.kernel) and self.kernel not in ("linear", "precomputed")

    @property
    def _scales_gamma(self) -> bool:
        return self._has_gamma and isinstance(self.gamma, str) and self.gamma == "scale"

    @property
    def _kernel_bound(self) -> float | None:
        return 1.0 if self.kernel in TRANSLATION_INVARIANT else None

    def _obstacles(self, sample: Sample) -> list[str]:
        own = ["gamma was scaled to the data; give a number"] * self._scales_gamma
        return own + super()._obstacles(sample)

    def _shape(self, sample: Sample) -> Shape:
        return Shape("kernel", len(sample.y), len(sample.y), sample.n_targets)

    def _operator(
        self, sample: Sample, start: Array | None, budget: Budget
    ) -> tuple[Operator, dict[str, Any]]:
        X, weights, params = sample.X, sample.weights, self.kernel_params or {}
        if self.kernel == "precomputed":
            return PrecomputedFeatures().operator(X), {"gamma_": None}
        budget.require(
            len(weights) ** 2,
            f"The kernel matrix of {len(weights):,} rows",
            "Fit on fewer rows, or put scikit-learn's Nystroem before a linear estimator.",
        )
        if callable(self.kernel):
            features = CallableFeatures(partial(self.kernel, **params), X.astype(np.float64))
            return features.operator(), {"gamma_": None}

        is_linear, is_invariant = self.kernel == "linear", self.kernel in TRANSLATION_INVARIANT
        # Shifting leaves a linear model as it was only while its dual coefficients sum to zero.
        may_shift = is_invariant or (is_linear and self.fit_intercept and start is None)
        columns = LinearFeatures.of(X, weights, may_shift=may_shift)
        centres, gamma = columns.operator(X).copy(), None
        if is_linear:
            _warn_if_unresolvable(centres)
        elif isinstance(self.gamma, str):
            gamma = scale_gamma(self.kernel, X, weights)
        else:
            gamma = float(self.gamma)
        kernel = named_kernel(self.kernel, gamma, params)
        gram = KernelFeatures(self.kernel, kernel, columns, centres).operator()
        gram.n_dimensions = X.shape[1] if is_linear else None
        return gram, {"gamma_": gamma}

    def _start(self, coef_init: ArrayLike, shape: Shape) -> Array:
        if self.ridge:
            raise ValueError(
                "A kernel model cannot take both coef_init and a ridge: the ridge would pull on "
                "held-out rows' coefficients. Set ridge=0, or leave coef_init out."
            )
        return starting_coefs(coef_init, shape.targets, shape.rows, targets_last=True)


def _warn_if_unresolvable(X: Matrix) -> None:
    """Warn if some columns are too short to show in the rounded inner products of the rows."""
    squares = squared_norms(X.T)
    if np.any((squares > 0) & (squares < 1e-11 * squares.max())):
        warnings.warn(
            "The columns of X differ so much in scale that the linear kernel loses the smallest "
            "in rounding. Standardise them, or use StopRegressor or StopClassifier.",
            UserWarning,
            stacklevel=4,
        )
