"""Converting the engines' (targets, ...) float64 arrays to what scikit-learn's users expect."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from stopwise._checks import as_count
from stopwise._engines.model import Model
from stopwise._estimators.classes import Classes
from stopwise._estimators.distributed import map_rows
from stopwise._estimators.inputs import Schema
from stopwise._operators.arrays import float_type
from stopwise._operators.devices import HOST, Device, device_of
from stopwise._types import Array
from stopwise.losses import Loss

Values = TypeVar("Values")
#: Turns a model's outputs for some rows into what the user asked for.
Finish: TypeAlias = Callable[[Any], NDArray[Any]]


@dataclass(frozen=True)
class Layout:
    """A regressor's shapes."""

    schema: Schema
    target_shape: tuple[int, ...]  # of one row of outputs
    is_kernel: bool
    dtype: np.dtype[Any]
    device: Device  # of what describes the model; predictions go where their rows are

    @property
    def is_single_target(self) -> bool:
        """Whether outputs are one-dimensional."""
        return not self.target_shape

    @property
    def n_stops(self) -> int:
        """How many stops a model can have."""
        return math.prod(self.target_shape)

    def per_target(self, values: Array) -> Array:
        """Move the axis of targets last, or drop it for one-dimensional outputs."""
        return values[0] if self.is_single_target else values.T

    def per_curve(self, values: Array) -> Any:
        """Lay out what goes with a stop, given one along the first axis for each or for all."""
        shape = self.n_stops, *np.shape(values)[1:]
        return self.per_target(np.broadcast_to(values, shape).copy())

    def stop(self, steps: Array, *, per_target: bool) -> Any:
        """Return one stop as a Python number, or one for each target as an array."""
        if len(steps) > 1 or (per_target and not self.is_single_target):
            return self.per_curve(steps)
        return as_count(steps[0])

    def per_row(self, values: Array) -> Any:
        """Lay out (targets, training rows) values as y was."""
        return self.device.put(self.per_target(values))

    def coef(self, model: Model) -> Any:
        """Return coefficients shaped as `Ridge` or `KernelRidge` shapes them."""
        coef = model.plain().coef
        return self._placed(self.per_target(coef) if self._has_coefs_by_row else coef)

    def intercept(self, model: Model) -> Any:
        """Return the intercept: a number, or one for each target."""
        return self._placed(self.per_target(model.intercept))

    def outputs(self, model: Model, X: Any, finish: Finish = np.asarray) -> Any:
        """Check the rows of X, and return `finish` of the model's outputs, where they are."""
        X = self.schema.rows(X)
        if compat.is_dask_array(X):
            example = finish(np.zeros((1, *self.target_shape), float_type(X)))
            on_worker = replace(self, device=HOST).outputs
            return map_rows(partial(on_worker, model.plain(), finish=finish), X, example)
        results = finish(self.per_target(model.predict(X)).astype(float_type(X), copy=False))
        # Only NumPy holds labels that are text.
        return device_of(X).put(results) if results.dtype.kind in "biuf" else results

    def predict(self, model: Model, X: Any) -> Any:
        """Return what the estimator's `predict` does."""
        return self.outputs(model, X)

    @property
    def _has_coefs_by_row(self) -> bool:
        return self.is_single_target or self.is_kernel

    def _placed(self, values: Any) -> Any:
        return self.device.put(values.astype(self.dtype))


@dataclass(frozen=True)
class ClassLayout(Layout):
    """A classifier's shapes, which follow `LogisticRegression`'s."""

    classes: Classes
    has_probabilities: bool

    @property
    def n_stops(self) -> int:
        """One, for all classes."""
        return 1

    def per_curve(self, values: Array) -> Any:
        """Pool what goes with a stop, as all classes share one."""
        return np.mean(values, axis=0)

    def intercept(self, model: Model) -> Any:
        """Return an intercept for each score."""
        return self._placed(model.intercept)

    def predict(self, model: Model, X: Any) -> Any:
        """Return each row's label."""
        return self.outputs(model, X, self.classes.decide)

    def probabilities(self, model: Model, X: Any) -> Any:
        """Return the probabilities, if the loss is logistic."""
        return self.outputs(model, X, self.classes.probabilities)

    @property
    def _has_coefs_by_row(self) -> bool:
        return self.is_kernel


def layout_for(
    schema: Schema,
    target_shape: tuple[int, ...],
    dtype: np.dtype[Any],
    classes: Classes | None,
    loss: Loss,
    *,
    is_kernel: bool,
    device: Device = HOST,
) -> Layout:
    """Return a classifier's layout if there are classes, and otherwise a regressor's."""
    shapes = schema, target_shape, is_kernel, dtype, device
    return ClassLayout(*shapes, classes, loss._gives_probabilities) if classes else Layout(*shapes)


def read_only(values: Values) -> Values:
    """Make an edit fail loudly, where it would not reach the model or would corrupt it."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values
