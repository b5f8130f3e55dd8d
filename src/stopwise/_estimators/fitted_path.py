"""The path as users see it: their shapes, their dtype, and checked arguments."""

from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import target_steps
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average, Model
from stopwise._engines.path import Path
from stopwise._estimators.intervals import Residuals
from stopwise._estimators.layout import ClassLayout, Layout, read_only
from stopwise._types import Array
from stopwise.stopping._cross_fitting import cross_fitted
from stopwise.stopping._rule import Choice


class Spectrum(NamedTuple):
    """The curvatures that a fit's filters act on."""

    eigenvalues: Array
    ridge: float


class RowsKept(NamedTuple):
    """Which of the rows on a path are the user's own, and not stand-ins."""

    training: bool
    held_out: bool  # false too if none were held out


class FittedPath:
    """Every iterate of a fitted model's descent, and how each did on held-out rows.

    Wherever a method takes `k`, that is one step or one for each target, up to `horizon`.
    The descent engine keeps only the iterates at `steps`.

    Attributes
    ----------
    steps : ndarray of shape (n_steps,)
        The steps on the scored curve, ascending, with the stops among them.
    losses : ndarray of shape (n_steps,) or (n_steps, n_targets)
        Their pooled, weighted mean loss on held-out rows: for the squared loss the mean squared
        error, not halved; and with ``scoring``, minus the score. A rule that holds no rows out
        puts here the curve that it read, and NaN if it read none, as for a fixed stop.
    horizon : float
        The last step that the path answers for. It can be infinite.
    """

    def __init__(
        self, path: Path, choice: Choice, blend: Average, layout: Layout, rows: RowsKept
    ) -> None:
        self._path, self._choice, self._blend, self._layout = path, choice, blend, layout
        self._rows = rows
        self.steps, self.horizon = read_only(choice.steps), float(path.horizon)

    def __repr__(self) -> str:
        return f"<path of {len(self.steps)} steps, horizon {self.horizon:.15g}>"

    @cached_property
    def losses(self) -> Array:
        """The errors at `steps`, scored for all targets when first read."""
        losses = self._choice.scores
        if losses is None and self._path.scored:
            losses = self._path.losses(self.steps[None])
        unknown = np.full((1, len(self.steps)), np.nan)
        return read_only(np.asarray(self._layout.per_curve(unknown if losses is None else losses)))

    def coef(self, k: ArrayLike) -> Any:
        """Return the coefficients of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray, shaped as ``coef_`` or ``dual_coef_``
        """
        return self._layout.coef(self._model(k))

    def intercept(self, k: ArrayLike) -> Any:
        """Return the intercept of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        float or ndarray of shape (n_targets,)
        """
        return self._layout.intercept(self._model(k))

    def predict(self, X: ArrayLike, k: ArrayLike) -> Any:
        """Return the predictions of iterate `k`, as the estimator's ``predict`` would.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._layout.predict(self._model(k), X)

    def held_out(self, k: ArrayLike) -> Any:
        """Return what `k` steps without each training row predict for it.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray, shaped as ``held_out_predictions_``
            NaN for a row that was never held out, and the mean for one held out repeatedly.
        """
        if not self._rows.training:
            raise ValueError(
                "A fit to a stream or a Dask array keeps nothing of each row. path_.losses has "
                "their held-out error."
            )
        return self._layout.per_row(self._path.held_out_predictions(self._iterate(k)))

    @cached_property
    def _held_out(self) -> Array | None:
        """The model's (targets, training rows) held-out predictions, made when first read."""
        return self._path.held_out_predictions(self._blend) if self._rows.training else None

    @cached_property
    def _cross_fitted(self) -> Array:
        """The model's predictions for the scored rows, with the least flattery that is cheap."""
        return cross_fitted(self._path, self._choice, self._blend)

    @cached_property
    def _residuals(self) -> Residuals | None:
        scored = self._path.scored
        return Residuals.of(scored, self._cross_fitted) if scored and self._rows.held_out else None

    @property
    def _spectrum(self) -> Spectrum | None:
        path = self._path
        if isinstance(path, FilterPath) and path.eigenvalues is not None:
            return Spectrum(path.eigenvalues, path.dynamics.ridge)
        return None

    def _model(self, k: ArrayLike) -> Model:
        return self._path.model(self._iterate(k))

    def _iterate(self, k: ArrayLike) -> Average:
        steps = target_steps(k, "k", self._layout.n_stops)
        if steps.max() > self.horizon:
            fact = f"Step {steps.max():.15g} is past this path's horizon, {self.horizon:.15g}"
            raise ValueError(str(self._path.limit.explain(fact)))
        kept = self._path.checkpoints
        if (lost := np.setdiff1d(steps[steps < kept.max(initial=0)], kept)).size:
            after = kept.searchsorted(lost[0])
            raise ValueError(
                f"Step {lost[0]:.0f} is not among the checkpoints that the descent engine kept, "
                f"which are path_.steps. The nearest are {kept[after - 1]:.0f} and "
                f"{kept[after]:.0f}. For this very step, refit with stop={lost[0]:.0f}, "
                "schedule=model.schedule_ and momentum=model.momentum_."
            )
        return Average.single(steps)


class ClassifierPath(FittedPath):
    """Every iterate of a fitted classifier, as `FittedPath` describes. Here `k` is one step."""

    _layout: ClassLayout

    def decision_function(self, X: ArrayLike, k: float) -> Any:
        """Return the scores of iterate `k`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        k : int or math.inf

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._layout.outputs(self._model(k), X)

    def predict_proba(self, X: ArrayLike, k: float) -> Any:
        """Return the probabilities of iterate `k`, if the loss is logistic.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        k : int or math.inf

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if not self._layout.has_probabilities:
            raise ValueError("Only loss='logistic' gives probabilities. Use decision_function.")
        return self._layout.probabilities(self._model(k), X)


class SavedPath:
    """What a model file keeps of a `FittedPath`: ``steps``, ``losses`` and ``horizon``."""

    def __init__(
        self,
        steps: Array,
        losses: Array,
        horizon: float,
        *,
        blend: Average,
        spectrum: Spectrum | None,
        residuals: Residuals | None,
    ) -> None:
        self.steps, self.losses, self.horizon = read_only(steps), read_only(losses), horizon
        self._blend, self._spectrum, self._residuals = blend, spectrum, residuals

    def __repr__(self) -> str:
        return f"<saved curve of {len(self.steps)} steps>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            "A loaded model's path has only steps, losses and horizon: the file holds the chosen "
            "model, and no other iterate. Refit to have them."
        )
