"""The path as users see it: their shapes, their dtype, and checked arguments."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stopwise._checks import as_count
from stopwise._engines.model import Blend, Model
from stopwise._engines.path import Path
from stopwise._estimators.inputs import Schema, target_steps
from stopwise._types import Array
from stopwise.stopping._rule import Choice

Values = TypeVar("Values")


@dataclass(frozen=True)
class Layout:
    """Converts the engines' (targets, ...) float64 arrays to what scikit-learn's users expect."""

    schema: Schema
    target_shape: tuple[int, ...]  # of one row of y
    is_dual: bool
    dtype: np.dtype[Any]

    @property
    def is_single_target(self) -> bool:
        """Whether y was one-dimensional."""
        return not self.target_shape

    def per_target(self, values: Array) -> Array:
        """Move the axis of targets last, or drop it for a one-dimensional y."""
        return values[0] if self.is_single_target else values.T

    def numbers(self, values: Array) -> Any:
        """Return a number for each target, given one for each or one for all."""
        return self.per_target(np.full(math.prod(self.target_shape), values))

    def stop(self, steps: Array, *, per_target: bool) -> Any:
        """Return one stop as a Python number, or one for each target as an array."""
        if len(steps) > 1 or (per_target and not self.is_single_target):
            return np.broadcast_to(steps, self.target_shape).copy()
        return as_count(steps[0])

    def coef(self, model: Model) -> NDArray[np.floating]:
        """Return coefficients shaped as `Ridge` or `KernelRidge` shapes them."""
        is_by_row = self.is_single_target or self.is_dual
        coef = self.per_target(model.coef) if is_by_row else model.coef
        return coef.astype(self.dtype)

    def intercept(self, model: Model) -> Any:
        """Return the intercept: a number, or one for each target."""
        return self.per_target(model.intercept.astype(self.dtype))

    def predict(self, model: Model, X: Any) -> NDArray[np.floating]:
        """Check the rows of X, and predict in their dtype."""
        X = self.schema.rows(X)
        return self.per_target(model.predict(X)).astype(X.dtype, copy=False)


def read_only(values: Values) -> Values:
    """Make an edit fail loudly, where it would not reach the model or would corrupt it."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


class FittedPath:
    """Every iterate of a fitted model's descent, and how each did on held-out rows.

    Wherever a method takes `k`, that is one step or one for each target, up to `horizon`.

    Attributes
    ----------
    steps : ndarray of shape (n_steps,)
        The steps on the scored curve, ascending, with the stops among them.
    losses : ndarray of shape (n_steps,) or (n_steps, n_targets)
        Their pooled, weighted mean squared errors on held-out rows. A rule that holds none out
        puts here the curve that it read, and NaN if it read none, as for a fixed stop.
    horizon : float
        The last step that the path answers for. It can be infinite.
    """

    def __init__(self, path: Path, choice: Choice, layout: Layout) -> None:
        self._path, self._scores, self._layout = path, choice.scores, layout
        self.steps, self.horizon = read_only(choice.steps), float(path.horizon)

    def __repr__(self) -> str:
        return f"<path of {len(self.steps)} steps, horizon {self.horizon:.15g}>"

    @cached_property
    def losses(self) -> Array:
        """The errors at `steps`, scored for all targets when first read."""
        losses = np.full((len(self._path.targets), len(self.steps)), np.nan)
        if self._scores is not None:
            losses[:] = self._scores
        elif self._path.held_out:
            losses = self._path.losses(self.steps[None])
        return read_only(self._layout.per_target(losses))

    def coef(self, k: ArrayLike) -> NDArray[np.floating]:
        """Return the coefficients of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray, shaped as ``coef_`` or ``dual_coef_``
        """
        return self._layout.coef(self._path.model(self._iterate(k)))

    def intercept(self, k: ArrayLike) -> Any:
        """Return the intercept of iterate `k`.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        float or ndarray of shape (n_targets,)
        """
        return self._layout.intercept(self._path.model(self._iterate(k)))

    def predict(self, X: ArrayLike, k: ArrayLike) -> NDArray[np.floating]:
        """Return the predictions of iterate `k`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._layout.predict(self._path.model(self._iterate(k)), X)

    def held_out(self, k: ArrayLike) -> Array:
        """Return what `k` steps without each training row predict for it.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,)

        Returns
        -------
        ndarray shaped as y
            NaN for a row that was never held out, and the mean for one held out repeatedly.
        """
        return self._layout.per_target(self._path.held_out_predictions(self._iterate(k)))

    def _iterate(self, k: ArrayLike) -> Blend:
        steps = target_steps(k, "k", len(self._path.targets))
        if steps.max() > self.horizon:
            raise ValueError(
                f"Step {steps.max():.15g} is past this path's horizon, {self.horizon:.15g}, "
                f"because {self._path.limit.value}."
            )
        return Blend.single(steps)
