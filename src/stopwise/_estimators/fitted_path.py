"""The public ``path_`` attribute, which checks arguments and returns the user's shapes."""

from dataclasses import replace
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._estimators.statistics import Statistics
from stopwise._solve.fit import Fit
from stopwise._solve.solution import Curve, Solution
from stopwise._types import Array

Values = TypeVar("Values")
NO_ITERATES = (
    "This model's path has only steps, losses and horizon, and no other iterate than the model. "
    "That is so for a loaded or compact model, for a pickled one with no more rows than columns, "
    "and when each target has learned its own rates. To have the iterates, refit: in the last "
    "case, one target at a time."
)


class FittedPath(Statistics):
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
        puts its own criterion here, or NaN if it has none, as for a fixed stop.
    horizon : float
        The last step for which the path can give an iterate. It can be infinite. A sparse fit that
        kept its rows gives later ones too, by decomposing them.
    """

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self._curve = curve = solution.curve
        self.steps, self.horizon = read_only(curve.steps), curve.horizon

    def __reduce__(self) -> tuple[Any, ...]:
        return path_of, (self._solution,)  # which loses its rows in a pickle

    def __repr__(self) -> str:
        return f"<path of {len(self.steps)} steps, horizon {self.horizon:.15g}>"

    @property
    def losses(self) -> Array:
        """The errors at `steps`, scored for all targets when first read."""
        return read_only(self._curve.losses)

    def coef(self, k: ArrayLike) -> Any:
        """Return the coefficients of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray, shaped as ``coef_`` or ``dual_coef_``
        """
        return self._fit(k).coef

    def intercept(self, k: ArrayLike) -> Any:
        """Return the intercept of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        float or ndarray of shape (n_targets,)
        """
        return self._fit(k).intercept

    def predict(self, X: ArrayLike, k: ArrayLike) -> Any:
        """Return the predictions of iterate `k`, as ``predict`` would with no offset.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._fit(k).predict(X)

    def held_out(self, k: ArrayLike) -> Any:
        """Return each training row's prediction from iterate `k` of a fit that left it out.

        That fit redoes the centring and the normalisation of the weights. It keeps the model's
        ``schedule_`` and ``gamma_``.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray, shaped as ``held_out_predictions_``
            NaN for a row that was never held out, and the mean for one held out repeatedly.
        """
        if not isinstance(self._curve, Curve):
            raise ValueError(
                "A pickle holds no training rows, which held_out(k) needs. It has "
                "held_out_predictions_ and path_.losses. For the rest, refit, or use copy.deepcopy."
            )
        if self._curve.is_summary:
            raise ValueError(
                "Least squares on a stream or a Dask array keeps nothing of each row. path_.losses "
                "has their held-out error."
            )
        path, iterate = self._iterate(k)
        return self._solution.as_held_out(path.held_out_predictions(iterate))

    def _fit(self, k: ArrayLike) -> Fit:
        path, iterate = self._iterate(k)
        return replace(self._solution.fit, model=path.model(iterate).unscaled(self._curve.scaling))

    def _iterate(self, k: ArrayLike) -> tuple[Path, Average]:
        steps = self._checked_steps(k)
        kept = self._solution.path_to(0).checkpoints
        if (lost := np.setdiff1d(steps[steps < kept.max(initial=0)], kept)).size:
            after = kept.searchsorted(lost[0])
            raise ValueError(
                f"Step {lost[0]:.0f} is not among the checkpoints that the descent engine kept, "
                f"which are path_.steps. The nearest are {kept[after - 1]:.0f} and "
                f"{kept[after]:.0f}. For this very step, refit with stop={lost[0]:.0f}, "
                "schedule=model.schedule_, momentum=model.momentum_ and the same feature rates."
            )
        return self._solution.path_to(steps.max()), Average.single(steps)


class ClassifierPath(FittedPath):
    """Every iterate of a fitted classifier, as `FittedPath` describes. Here `k` is one step."""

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
        return self._fit(k).outputs(X)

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
        if not self._solution.fit.loss._gives_probabilities:
            raise ValueError("Only loss='logistic' gives probabilities. Use decision_function.")
        return self._fit(k).outputs(X, self._solution.fit.classes.probabilities)


class SavedPath(Statistics):
    """A `FittedPath` without its iterates: only its curve, and the statistics of least squares."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        curve = solution.curve
        self.steps, self.losses = read_only(curve.steps), read_only(curve.losses)
        self.horizon = curve.horizon

    def __repr__(self) -> str:
        return f"<saved curve of {len(self.steps)} steps>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(NO_ITERATES)


def path_of(solution: Solution) -> Statistics:
    """Return the ``path_`` of a solution."""
    if solution.curve.path is None:
        return SavedPath(solution)
    return (ClassifierPath if solution.fit.schema.classes else FittedPath)(solution)


def read_only(values: Values) -> Values:
    """Make an array read-only, since editing it would have no effect or corrupt the model."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values
