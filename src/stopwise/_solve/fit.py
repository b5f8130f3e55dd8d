"""A fitted model with all that it needs to predict, in the shapes that scikit-learn uses."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from stopwise._classes import Classes
from stopwise._data.arrays import by_target
from stopwise._data.chunks.dask_arrays import map_rows
from stopwise._data.offsets import checked_offsets
from stopwise._data.schema import Schema
from stopwise._engines.model import Model
from stopwise._operators.arrays import float_type
from stopwise._operators.devices import HOST, Device, device_of
from stopwise._records import record
from stopwise._types import Array, Indices
from stopwise.losses import Loss


@record
@dataclass(frozen=True)
class Fit:
    """Turns the engines' float64 arrays, which have targets first, into what users expect."""

    model: Model
    loss: Loss
    schema: Schema
    target_shape: tuple[int, ...]  # of one row of outputs
    dtype: np.dtype[Any]
    device: Device = HOST  # of the coefficients; predictions go where their rows are

    @property
    def classes(self) -> Classes:
        """A classifier's labels."""
        assert self.schema.classes
        return self.schema.classes

    @property
    def n_stops(self) -> int:
        """How many stops the model can have. All classes share one."""
        return 1 if self.schema.classes else math.prod(self.target_shape)

    @property
    def coef(self) -> Any:
        """The coefficients, shaped as in `Ridge`, `LogisticRegression` or `KernelRidge`."""
        coef = self.model.plain().coef
        is_vector = not (self.target_shape or self.schema.classes)
        coef = self.per_target(coef) if is_vector or self.model.features.has_centres else coef
        return self.device.put(coef.astype(self.dtype))

    @property
    def intercept(self) -> Any:
        """The intercept: a number, or one for each target or score."""
        values = self.model.intercept
        values = values if self.schema.classes else self.per_target(values)
        return self.device.put(values.astype(self.dtype))

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Return each row's prediction or label."""
        finish = self.classes.decide if self.schema.classes else self.loss._mean
        return self.outputs(X, finish, offset)

    def outputs(
        self, X: Any, finish: Callable[[Any], NDArray[Any]] = np.asarray, offset: Any = None
    ) -> Any:
        """Check the rows of X, and return `finish` of the model's outputs, on X's device."""
        X, offsets = self._checked(X, offset)
        if compat.is_dask_array(X):
            example = finish(np.zeros((1, *self.target_shape), float_type(X)))
            on_worker = replace(self, model=self.model.plain(), device=HOST)
            return map_rows(partial(on_worker.outputs, finish=finish), X, example)
        results = finish(
            self.per_target(self._outputs(X, offsets)).astype(float_type(X), copy=False)
        )
        # Only NumPy can hold labels that are text.
        return device_of(X).put(results) if results.dtype.kind in "biuf" else results

    def bounds(
        self, X: Any, around: Callable[..., Array], spread: Model | None, offset: Any = None
    ) -> list[Any]:
        """Check the rows of X, and return the bounds `around` their predictions, on X's device."""
        X, offsets = self._checked(X, offset)
        if compat.is_dask_array(X):
            example = np.zeros((1, *self.target_shape), float_type(X))
            on_worker = replace(self, model=self.model.plain(), device=HOST)
            sides = (partial(on_worker._bound, side, around, spread) for side in range(2))
            return [map_rows(side, X, example) for side in sides]
        corrections = spread and spread.predict(X)
        if offsets is None or self.loss._power:
            both = around(self.loss._mean(self._outputs(X, offsets)), corrections=corrections)
        else:  # The intervals are those of the targets less their offsets.
            both = around(self.model.predict(X), corrections=corrections) + offsets
        return [device_of(X).put(self.per_target(side)) for side in _outwards(both, float_type(X))]

    def _checked(self, X: Any, offset: Any) -> tuple[Any, Array | None]:
        """Return the rows, and any (targets, rows) offsets."""
        rows = self.schema.rows(X)
        if offset is None:
            return rows, None
        if compat.is_dask_array(rows):
            raise ValueError("offset needs rows in memory. Predict for each chunk of X in turn.")
        shape, has_classes = (rows.shape[0], *self.target_shape), bool(self.schema.classes)
        return rows, by_target(checked_offsets(offset, X, shape, has_classes=has_classes))

    def _outputs(self, X: Any, offsets: Array | None) -> Array:
        return self.model.predict(X) if offsets is None else self.model.predict(X) + offsets

    def _bound(self, side: int, around: Callable[..., Array], spread: Model | None, X: Any) -> Any:
        return self.bounds(X, around, spread)[side]

    def group_outputs(self, X: Any, groups: Indices) -> Any:
        """Check the rows of X, and return each group of columns' share of the outputs."""
        X, model = self.schema.rows(X), self.model.plain()
        if compat.is_dask_array(X):
            raise ValueError("predict_groups needs rows in memory. Call it on each chunk of X.")
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        shares = np.empty((len(members), X.shape[0], *self.target_shape), float_type(X))
        for share, columns in zip(shares, members, strict=True):
            share[:] = self.per_target(model.features.terms(model.coef, X, columns))
        return device_of(X).put(shares)

    def as_predictions(self, outputs: Array) -> Any:
        """Return (targets, rows) outputs as a regressor's predictions, or a classifier's scores."""
        return self.device.put(self.per_target(self.loss._mean(outputs)))

    def per_target(self, values: Array) -> Array:
        """Move the axis of targets last, or drop it if y has one dimension."""
        return values.T if self.target_shape else values[0]

    def per_stop(self, values: Array) -> Any:
        """Do the same for (stops, ...) values. Repeat a shared stop's; average over classes."""
        if self.schema.classes:
            return np.mean(values, axis=0)
        shape = self.n_stops, *np.shape(values)[1:]
        return self.per_target(np.broadcast_to(values, shape).copy())


def _outwards(bounds: Array, dtype: np.dtype[Any]) -> NDArray[np.floating]:
    """Convert (2, ...) lower and upper bounds, rounding each away from the other."""
    if bounds.dtype == dtype:
        return bounds
    rounded, away = bounds.astype(dtype), np.array([-np.inf, np.inf], dtype)[:, None, None]
    is_inside = np.array([rounded[0] > bounds[0], rounded[1] < bounds[1]])
    return np.where(is_inside, np.nextafter(rounded, away), rounded)
