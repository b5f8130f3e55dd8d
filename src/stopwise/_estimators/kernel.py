"""Kernel least squares, tuned by early stopping."""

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
from stopwise._estimators.base import BaseStopRegressor
from stopwise._estimators.docstrings import with_shared_sections
from stopwise._estimators.fitted_path import read_only
from stopwise._estimators.inputs import Sample, starting_coefs
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._operators.gram import CallableFeatures, KernelFeatures, PrecomputedFeatures
from stopwise._operators.kernels import KERNELS, TRANSLATION_INVARIANT, named_kernel, scale_gamma
from stopwise._operators.linear import LinearFeatures, squared_norms
from stopwise._types import Array, Matrix
from stopwise.schedules import Schedule
from stopwise.stopping._in_sample import Criterion


@with_shared_sections
class KernelStopRegressor(BaseStopRegressor):
    """Kernel regression regularised by stopping gradient descent early.

    It takes the place of `KernelRidge` in a grid search over ``alpha``. Unlike that, it fits
    an intercept, by centring the kernel in feature space. The kernel matrix is held in
    memory, at 8 bytes for each pair of training rows.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        One of ``"rbf"``, ``"laplacian"``, ``"matern"``, ``"polynomial"`` (or ``"poly"``),
        ``"ntk"`` (the ReLU neural tangent kernel), ``"linear"`` and ``"precomputed"``; or a
        function of two matrices that returns its value for every pair of their rows.
    gamma : float or "scale", default="scale"
        Factor on the distances or inner products; the linear kernel has none. ``"scale"`` is
        1 / (n_features * variance of X), or standard deviation for the Laplacian kernel.
    kernel_params : dict, optional
        ``nu`` for Matérn (1.5), ``degree`` (3) and ``coef0`` (1) for the polynomial kernel,
        ``depth`` (1) and ``coef0`` (1) for the tangent kernel, or a callable's keywords.
    {parameters}

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Predictions are ``kernel(X, X_train) @ dual_coef_ + intercept_``.
    gamma_ : float or None
        The value of `gamma` that was used; None for a kernel that has none.
    {attributes}

    See Also
    --------
    StopRegressor : The same for linear models, at any number of rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from stopwise import KernelStopRegressor
    >>> X, y = make_friedman1(600, noise=1.0, random_state=0)
    >>> model = KernelStopRegressor().fit(X[:400], y[:400])
    >>> round(model.score(X[400:], y[400:]), 1)
    0.9
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        kernel_params: Mapping[str, Any] | None = None,
        stop: str | ArrayLike | Criterion = "auto",
        cv: Any = None,
        schedule: Schedule | None = None,
        average: bool | str = "auto",
        ridge: float = 0.0,
        fit_intercept: bool = True,
        per_target: bool = True,
        max_steps: float | None = None,
        engine: str = "auto",
        memory_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.kernel_params = kernel_params
        self.stop = stop
        self.cv = cv
        self.schedule = schedule
        self.average = average
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.per_target = per_target
        self.max_steps = max_steps
        self.engine = engine
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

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
        has_gamma = not callable(self.kernel) and self.kernel not in ("linear", "precomputed")
        if has_gamma and not (isinstance(self.gamma, str) and self.gamma == "scale"):
            check_number("gamma, if not 'scale',", self.gamma, above=0)
        if not isinstance(self.kernel_params, Mapping | None):
            raise ValueError(f"kernel_params must be a dict or None; got {self.kernel_params!r}.")
        if self.kernel == "precomputed" and self.kernel_params:
            raise ValueError("kernel='precomputed' takes no kernel_params.")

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
            "Fit on fewer rows, or put scikit-learn's Nystroem before StopRegressor in a Pipeline.",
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
        gram = KernelFeatures(kernel, columns, centres, is_invariant).operator()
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
            "in rounding. Standardise them, or use StopRegressor, which keeps them.",
            UserWarning,
            stacklevel=4,
        )
