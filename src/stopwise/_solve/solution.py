"""The result of a fit: the model, how it was chosen, and the path that it was chosen from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stopwise._caching import cached_property
from stopwise._diagnostics import Diagnostic
from stopwise._engines.eigenbasis import Decomposition, Eigenbasis
from stopwise._engines.filters import Descent
from stopwise._engines.model import Average, Model
from stopwise._engines.path import Path
from stopwise._operators.kernel_matrix import KernelFeatures
from stopwise._operators.scaling import Scaling
from stopwise._pickling import PickledWithoutRows
from stopwise._records import record
from stopwise._solve.deferred import Deferred
from stopwise._solve.fit import Fit
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals, residuals_of
from stopwise._solve.smoother import Smoother
from stopwise._solve.stability import Premises
from stopwise._types import Array, Indices, Matrix
from stopwise.losses import Squared
from stopwise.schedules import Preconditioned, Schedule
from stopwise.stopping._averaging import cross_fitted
from stopwise.stopping._rule import Choice

# Eigenvectors are saved if they have no more values than this, or than the model and its residuals.
_FEW_VALUES = 10_000


@dataclass(frozen=True)
class Curve:
    """The path and its scores. Costly results are computed lazily, since many go unused."""

    path: Path
    choice: Choice
    average: Average
    fit: Fit
    is_summary: bool  # whether the training rows are a summary of a stream or a Dask array
    has_held_out_rows: bool  # whether real rows, not summary rows, were held out
    uncapped_weights: Array | None  # of the training rows, if the path scores them by capped ones
    scaling: Scaling | None = None  # of the rows that the path was computed on

    @property
    def steps(self) -> Array:
        return self.choice.steps

    @property
    def horizon(self) -> float:
        """The last step for which the path can give an iterate."""
        return float(self.path.horizon)

    @cached_property
    def losses(self) -> Array:
        """The rule's score at each of `steps`, in the user's shape; NaN if it computed none."""
        losses = self.choice.scores
        if losses is None and self.path.scored:
            losses = self.path.losses(self.steps[None])
        unknown = np.full((1, len(self.steps)), np.nan)
        return np.asarray(self.fit.per_stop(unknown if losses is None else losses))

    @property
    def quick_losses(self) -> tuple[Array, Array]:
        """Some steps and their scores: those of the search, if the iterates are not averaged."""
        if self.choice.searched is None or self.average.tuned_on:
            return self.steps, self.losses
        steps, losses = self.choice.searched
        return steps, self.fit.per_stop(losses)

    @property
    def least_error(self) -> float:
        """The held-out error at the stop, averaged over the targets."""
        stop, scores = self.choice.stop[:, None], self.choice.scores
        if scores is None:
            return float(self.path.losses(stop).mean())
        return float(np.take_along_axis(scores, self.steps.searchsorted(stop), axis=1).mean())

    @cached_property
    def held_out_predictions(self) -> Array | None:
        """The model's (targets, training rows) predictions when refitted without each row."""
        return None if self.is_summary else self.path.held_out_predictions(self.average)

    @cached_property
    def cross_fitted(self) -> Array:
        """The predictions for ``path.scored``, in its order, by weights not tuned on those rows."""
        return cross_fitted(self.path, self.choice, self.average)

    @cached_property
    def residuals(self) -> Residuals | None:
        """The sizes of the held-out residuals, if there are any."""
        if not (self.has_held_out_rows and (scored := self.path.scored)):
            return None
        loss, classes = self.fit.loss, self.fit.schema.classes
        return residuals_of(loss, classes, scored, self.cross_fitted, self.uncapped_weights)


@record
class SavedCurve(NamedTuple):
    """What is left of a `Curve` in a file or a pickle, or if each target has a path of its own."""

    steps: Array
    losses: Array
    horizon: float
    residuals: Residuals | None
    held_out_predictions: Array | None = None
    is_loaded: bool = False  # whether it comes from a file, which has no held-out predictions
    path: Path | None = None  # without its rows
    scaling: Scaling | None = None


@record
@dataclass(frozen=True, kw_only=True)
class Solution(PickledWithoutRows):
    """All that is known about a fit. A model file holds all of it except the other iterates."""

    fit: Fit
    curve: Curve | SavedCurve
    engine: str
    rule: str
    schedule: Schedule | tuple[Schedule, ...]  # in absolute rates; several, one for each target
    momentum: bool
    #: These three are a number, or an array with one for each target.
    stop: float | Array
    noise_var: float | Array
    signal_var: float | Array
    average: Average  # the iterates that make up the model
    eigenvalues: Array | None  # if the engine computed them
    ridge: float
    total_weight: float
    premises: Premises
    feature_attributes: Mapping[str, Any]
    diagnostics: tuple[Diagnostic, ...]
    feature_rates: Array | None = None  # ([targets,] groups); by default, all 1
    feature_groups: Indices | None = None  # each column's group; by default, its own
    positive: bool = False
    group_names: Sequence[str] = ()
    smoother: Smoother | None = None  # if the model is linear in y
    #: Intervals that replace those of the curve's residuals, and what X adds to their spread.
    calibrated: Intervals | None = None
    spread: Model | None = None
    deferred: Deferred | None = None  # if a trial of the Krylov engine gave a sparse fit
    subtracted: Array | None = None  # the (targets, rows) offsets, if they were taken from y

    @property
    def with_spectrum(self) -> "Solution":
        """The solution after any decomposition that was put off, if that fits in memory."""
        return self._decomposed or self  # caching `self` would make a reference cycle

    @cached_property
    def _decomposed(self) -> "Solution | None":
        if not (known := self.deferred and self.deferred.decomposition):
            return None
        smoother = self.smoother and replace(self.smoother, source=known)
        eigenvalues = known.eigenvalues[known.eigenvalues > 0]
        return replace(self, eigenvalues=eigenvalues, smoother=smoother)

    def as_held_out(self, outputs: Array) -> Any:
        """Return the path's (targets, training rows) outputs as users see them."""
        return self.fit.as_predictions(
            outputs + (0 if self.subtracted is None else self.subtracted)
        )

    def path_to(self, step: float) -> Path:
        """Return the fit's own path, or if that ends before `step`, any that was put off."""
        assert self.curve.path
        is_later = step > self.curve.horizon
        return self.deferred.path if self.deferred and is_later else self.curve.path

    @property
    def is_linear_in_y(self) -> bool:
        """Whether the model is a regressor's, and one filter describes its steps."""
        is_plain = isinstance(self.fit.loss, Squared) and not (self.momentum or self.positive)
        is_plain &= self.engine != "conjugate" and not isinstance(self.schedule, Preconditioned)
        return is_plain and isinstance(self.schedule, Schedule) and not self.fit.schema.classes

    def compact(self) -> "Solution":
        """Return the solution with only the model, in the precision of the user's rows."""
        plain = self.fit.model.plain()
        # A kernel's coefficients are large and cancel, so they keep their digits.
        dtype = np.float64 if plain.features.has_centres else self.fit.dtype
        model = Model(plain.features, plain.coef.astype(dtype), plain.offset)
        losses = self.fit.per_stop(np.empty((1, 0)))
        curve = SavedCurve(np.empty(0), losses, self.curve.horizon, None, is_loaded=True)
        fit = replace(self.fit, model=model)
        return replace(
            self,
            fit=fit,
            curve=curve,
            smoother=None,
            calibrated=None,
            spread=None,
            deferred=None,
            subtracted=None,
        )

    def for_file(self) -> "Solution":
        """Return the chosen model, its curve and its statistics, without the other iterates."""
        whole = self.with_spectrum
        curve, model, smoother = whole.curve, whole.fit.model.plain(), whole.saved_smoother
        if smoother and isinstance(source := smoother.source, Eigenbasis):
            vectors = Model(model.features, source.model.coef, source.model.offset)
            smoother = replace(smoother, source=replace(source, model=vectors))
        elif smoother and source and isinstance(model.features, KernelFeatures):
            smoother = replace(smoother, source=model.features)
        # Without the eigenvectors, nothing reads the weights.
        if smoother and smoother.weights is not None and not (source and np.ptp(smoother.weights)):
            equal = np.broadcast_to(1 / smoother.n_rows, smoother.n_rows)
            smoother = replace(smoother, weights=equal)
        saved = SavedCurve(
            curve.steps, curve.losses, curve.horizon, curve.residuals, is_loaded=True
        )
        fit = replace(whole.fit, model=model)
        return replace(
            whole, fit=fit, curve=saved, smoother=smoother, deferred=None, subtracted=None
        )

    def without_rows(self) -> "Solution":
        """Return what a model file holds, with the held-out predictions and any safe iterates."""
        curve, fit = self.curve, self.fit
        if not isinstance(curve, Curve) or (self._has_all_rows and self.rule != "validation"):
            return self
        scores = curve.steps, curve.losses, curve.horizon, curve.residuals
        saved = SavedCurve(*scores, curve.held_out_predictions, scaling=curve.scaling)
        whole = replace(self.with_spectrum, curve=saved, deferred=None)
        # With no more rows than columns, the eigenvectors are the rows, or are close to them.
        is_wide = self.premises.n_rows <= fit.schema.attributes["n_features_in_"]
        if is_wide and self.eigenvalues is not None and not fit.model.features.has_centres:
            plain = replace(fit, model=fit.model.plain())
            return replace(whole, fit=plain, smoother=whole.saved_smoother)
        smoother = whole.saved_smoother if self.deferred else self.smoother
        smoother = smoother and replace(smoother, rows=None)
        saved = saved._replace(path=curve.path.without_rows())
        return replace(whole, curve=saved, smoother=smoother)

    @property
    def saved_smoother(self) -> Smoother | None:
        """The smoother as a model file holds it."""
        if (smoother := self.smoother) is None:
            return None
        model, source = self.fit.model.plain(), smoother.source
        if self._has_all_rows and isinstance(model.features, KernelFeatures):
            return replace(smoother, source=model.features, scaling=None, rows=None)
        basis, deviations = None, smoother.saved_coef_std
        if isinstance(source, Decomposition | Eigenbasis):
            assert self.eigenvalues is not None
            room = max(model.coef.size + len(model.coef) * smoother.n_rows, _FEW_VALUES)
            if len(self.eigenvalues) * model.coef.shape[1] <= room:
                basis = replace(smoother.eigenbasis, row_vectors=None)
            elif not (model.features.has_centres or np.isnan(self.noise_var).any()):
                variances = smoother.coef_variances(self.filter)
                deviations = np.sqrt(np.reshape(self.noise_var, (-1, 1)) * variances)
        return replace(smoother, source=basis, scaling=None, rows=None, saved_coef_std=deviations)

    @property
    def _has_all_rows(self) -> bool:
        """Whether the model is an exact kernel's, whose centres are all the training rows."""
        is_kernel = isinstance(self.fit.model.features, KernelFeatures)
        return is_kernel and self.feature_attributes["n_centers_"] is None

    def with_rows(self, X: Matrix) -> "Solution":
        """Return the solution with a copy of the user's rows, if its statistics need one."""
        is_late = self.deferred is not None
        smoother = self.smoother and self.smoother.with_rows(X, will_decompose=is_late)
        return replace(self, smoother=smoother)

    @property
    def groups(self) -> Indices:
        """The number of each column's group."""
        n_columns = self.fit.schema.attributes["n_features_in_"]
        return np.arange(n_columns) if self.feature_groups is None else self.feature_groups

    @property
    def filter(self) -> Descent:
        """The model's spectral filter. It is meaningful only for the squared loss."""
        assert isinstance(self.schedule, Schedule)
        return Descent(self.schedule, self.average.steps, self.ridge, self.average.weights)

    @property
    def intervals(self) -> Intervals:
        """A regressor's prediction intervals."""
        lowest = 0.0 if self.fit.loss._power else -math.inf
        return self.calibrated or Intervals(self.residuals("Intervals"), lowest)

    def residuals(self, wanted: str) -> Residuals:
        """Return the held-out residuals, or raise an error that says what needed them."""
        if self.curve.residuals is not None:
            return self.curve.residuals
        if self.rule not in ("loo", "cv", "validation"):
            raise ValueError(
                f"{wanted} come from held-out rows, but this model's rule, {self.rule!r}, held "
                "none out. Fit it with the rule 'auto', 'loo', 'cv' or 'validation'."
            )
        curve = self.curve
        if isinstance(curve, SavedCurve) and (self.fit.schema.classes or not curve.steps.size):
            raise ValueError(
                f"{wanted} come from held-out rows. A compact model keeps nothing of them, nor did "
                "some earlier files. Refit."
            )
        raise ValueError(
            f"{wanted} come from held-out rows, but least squares on a stream or a Dask array "
            "keeps nothing of each row. Give fit X_val and y_val, or rows in memory."
        )
