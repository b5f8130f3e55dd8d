"""What the kernel estimators share: a coefficient for each centre, which is a training row."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import check_count, check_number, check_option
from stopwise._diagnostics import Diagnostic, warn
from stopwise._estimators.auto import Kind, Shape
from stopwise._estimators.bandwidth import best_gamma
from stopwise._estimators.chunked import ChunkedModel
from stopwise._estimators.distributed import Chunks
from stopwise._estimators.inputs import starting_coefs
from stopwise._estimators.job import Job
from stopwise._estimators.layout import read_only
from stopwise._estimators.sample import Chunk, Sample
from stopwise._estimators.weights import NO_WEIGHT
from stopwise._memory import Budget
from stopwise._operators.arrays import as_dense, squared_norms
from stopwise._operators.base import Operator
from stopwise._operators.devices import HOST, Device
from stopwise._operators.gram import Gram
from stopwise._operators.kernel_features import KernelFeatures, PrecomputedFeatures, UserKernel
from stopwise._operators.kernels import KERNELS, TRANSLATION_INVARIANT, named_kernel
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.nystrom import NystromFeatures
from stopwise._operators.survey import Draw, Spread, Survey
from stopwise._operators.tiles import exact_kernel
from stopwise._types import Array, Matrix

# n_centers="auto" is exact up to this many rows, and beyond it draws this many centres.
_MOST_EXACT_ROWS, _CENTRES = 20_000, 2_000


class KernelModel(ChunkedModel):
    """Descent in a kernel's feature space."""

    kernel: str | Callable[..., Any]
    gamma: float | str
    kernel_params: Mapping[str, Any] | None
    n_centers: int | str | None

    @property
    def dual_coef_(self) -> Any:
        """The model's coefficient for each centre."""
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
        if self._has_gamma and not self._gamma_method:
            check_number("gamma, if not 'scale' or 'search',", self.gamma, above=0)
        if not isinstance(self.kernel_params, Mapping | None):
            raise ValueError(f"kernel_params must be a dict or None; got {self.kernel_params!r}.")
        if self.kernel == "precomputed" and self.kernel_params:
            raise ValueError("kernel='precomputed' takes no kernel_params.")
        if not (self.n_centers is None or self._is_auto):
            check_count("n_centers, if not 'auto' or None,", self.n_centers)
            if self.kernel == "precomputed":
                raise ValueError("kernel='precomputed' is exact. Leave n_centers at 'auto'.")

    @property
    def _has_gamma(self) -> bool:
        return not callable(self.kernel) and self.kernel not in ("linear", "precomputed")

    @property
    def _gamma_method(self) -> str | None:
        """How gamma is taken from the data, if it is."""
        is_named = isinstance(self.gamma, str) and self.gamma in ("scale", "search")
        return str(self.gamma) if self._has_gamma and is_named else None

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.n_centers, str) and self.n_centers == "auto"

    @property
    def _kernel_bound(self) -> float | None:
        return 1.0 if self.kernel in TRANSLATION_INVARIANT else None

    def _n_centres(self, n_rows: int) -> int | None:
        """Return how many centres to draw from this many rows of positive weight, if any."""
        if not self._is_auto:
            return None if self.n_centers is None else min(int(self.n_centers), n_rows)
        return _CENTRES if n_rows > _MOST_EXACT_ROWS and self.kernel != "precomputed" else None

    def _obstacles(self, sample: Sample) -> list[str]:
        has_obstacle = {
            "gamma was scaled to the data; give a number": self._gamma_method,
            "the centres were drawn from the rows; set n_centers=None": (
                sample.summarised or self._shape(sample).kind == "nystrom"
            ),
        }
        own = [obstacle for obstacle, applies in has_obstacle.items() if applies]
        return own + super()._obstacles(sample)

    def _shape(self, sample: Sample) -> Shape:
        n_rows, n_centres = len(sample.y), self._n_centres(int(np.count_nonzero(sample.weights)))
        kind: Kind = "nystrom" if n_centres else "kernel"
        return Shape(kind, n_rows, n_centres or n_rows, sample.n_targets)

    def _operator(self, job: Job) -> tuple[Operator, dict[str, Any]]:
        sample, budget = job.sample, job.budget
        X, weights, device, shape = sample.X, sample.weights, sample.device, self._shape(sample)
        if self.kernel == "precomputed":
            return Gram.precomputed(X, PrecomputedFeatures()), _attributes(None, None)
        draw = Draw.of(X, weights, shape.columns, self._seed()) if shape.kind == "nystrom" else None

        is_decomposed = job.method.engine == "spectral"

        def operator_at(gamma: float | None) -> Operator:
            if draw:
                return self._nystrom(draw, gamma, device, budget).operator(X)
            # Shifting leaves a linear model as it was only while its dual coefficients sum to zero.
            is_free = self.kernel == "linear" and self.fit_intercept and job.start is None
            may_shift = is_free or self.kernel in TRANSLATION_INVARIANT
            features = self._expansion(X, LinearFeatures.of(X, weights, may_shift=may_shift), gamma)
            operator = exact_kernel(features, device, budget, is_decomposed=is_decomposed)
            operator.n_dimensions = X.shape[1] if self.kernel == "linear" else None
            return operator

        def error_at(gamma: float) -> float:
            error = job.least_error(operator_at(gamma))
            self._report(f"gamma {gamma:.4g}: held-out error {error:.5g}")
            return error

        gamma = self._first_gamma(Spread.of(X, weights) if self._gamma_method else None, X.shape[1])
        if gamma and self._gamma_method == "search":
            gamma = best_gamma(error_at, gamma)
        return operator_at(gamma), _attributes(gamma, draw)

    def _features_of(
        self, chunks: Chunks, coef_init: Any
    ) -> tuple[NystromFeatures, dict[str, Any]]:
        if self.kernel == "precomputed" or self.n_centers is None:
            raise ValueError(
                "An exact kernel needs all the rows at once, and X is a Dask array. Use a named "
                "kernel with n_centers='auto' or a number, or pass X.compute()."
            )
        if self._gamma_method == "search":
            raise ValueError(
                "gamma='search' would take many passes over a Dask array. Search on a sample that "
                "fits in memory, and give that model's gamma_ here."
            )
        if coef_init is not None:
            _refuse_start()
        size, seed = _CENTRES if self._is_auto else int(self.n_centers), self._seed()
        survey = chunks.total(lambda first, _: partial(_survey, size=size, seed=seed, first=first))
        if survey is None:
            raise ValueError(NO_WEIGHT)
        gamma = self._first_gamma(survey.spread, chunks.shape[1])
        features = self._nystrom(survey.draw, gamma, HOST, Budget.of(self.memory_limit))
        return features, _attributes(gamma, survey.draw)

    def _first_gamma(self, spread: Spread | None, n_columns: int) -> float | None:
        if spread and self._gamma_method:
            return spread.gamma(str(self.kernel), n_columns)
        return float(self.gamma) if self._has_gamma else None

    def _nystrom(
        self, draw: Draw, gamma: float | None, device: Device, budget: Budget
    ) -> NystromFeatures:
        count = len(draw.indices)
        budget.require(5 * count**2, f"Orthonormalising {count:,} centres", "Lower n_centers.")
        may_shift = self.kernel in TRANSLATION_INVARIANT
        columns = LinearFeatures.of(draw.rows, np.ones(count), may_shift=may_shift)
        if self.kernel == "linear" and self.fit_intercept:
            columns = LinearFeatures(as_dense(draw.rows[:1])[0])
        return NystromFeatures.of(self._expansion(draw.rows, columns, gamma), device)

    def _expansion(self, X: Matrix, columns: LinearFeatures, gamma: float | None) -> KernelFeatures:
        """Return the kernel, centred on every row of X."""
        params = self.kernel_params or {}
        centres = columns.operator(X).copy()
        if callable(self.kernel):
            return KernelFeatures(
                None, UserKernel(partial(self.kernel, **params)), columns, centres
            )
        if self.kernel == "linear":
            _warn_if_unresolvable(centres)
        kernel = named_kernel(self.kernel, gamma, params)
        return KernelFeatures(self.kernel, kernel, columns, centres)

    def _start(self, coef_init: ArrayLike, shape: Shape) -> Array:
        if shape.kind == "nystrom":
            _refuse_start()
        if self.ridge:
            raise ValueError(
                "A kernel model cannot take both coef_init and a ridge: the ridge would pull on "
                "held-out rows' coefficients. Set ridge=0, or leave coef_init out."
            )
        return starting_coefs(coef_init, shape.targets, shape.rows, targets_last=True)


def _attributes(gamma: float | None, draw: Draw | None) -> dict[str, Any]:
    return {
        "gamma_": gamma,
        "n_centers_": draw and len(draw.indices),
        "center_indices_": draw and read_only(draw.indices),
    }


def _survey(chunk: Chunk, _: None, *, size: int, seed: int, first: int) -> Survey | None:
    X, weights = chunk.X, chunk.weights
    if not weights.any():
        return None
    return Survey(Spread.of(X, weights), Draw.of(X, weights, size, seed, first))


def _refuse_start() -> NoReturn:
    raise ValueError(
        "coef_init needs an exact kernel, as drawn centres are not known beforehand. Set "
        "n_centers=None, with X in memory."
    )


def _warn_if_unresolvable(X: Matrix) -> None:
    """Warn if some columns are too short to show in the rounded inner products of the rows."""
    squares = squared_norms(X.T)
    if np.any((squares > 0) & (squares < 1e-11 * squares.max())):
        warn(
            Diagnostic(
                "column_scales",
                "The columns of X differ so much in scale that the linear kernel loses the smallest "
                "in rounding.",
                "Standardise them, or use StopRegressor or StopClassifier.",
            )
        )
