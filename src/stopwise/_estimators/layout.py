"""Converting the engines' (targets, ...) float64 arrays to what scikit-learn's users expect."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stopwise._checks import as_count
from stopwise._engines.model import Model
from stopwise._estimators.classes import Classes
from stopwise._estimators.inputs import Schema
from stopwise._types import Array
from stopwise.losses import Loss

Values = TypeVar("Values")


@dataclass(frozen=True)
class Layout:
    """A regressor's shapes."""

    schema: Schema
    target_shape: tuple[int, ...]  # of one row of outputs
    is_dual: bool
    dtype: np.dtype[Any]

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

    def coef(self, model: Model) -> NDArray[np.floating]:
        """Return coefficients shaped as `Ridge` or `KernelRidge` shapes them."""
        is_by_row = self.is_single_target or self.is_dual
        coef = self.per_target(model.coef) if is_by_row else model.coef
        return coef.astype(self.dtype)

    def intercept(self, model: Model) -> Any:
        """Return the intercept: a number, or one for each target."""
        return self.per_target(model.intercept.astype(self.dtype))

    def outputs(self, model: Model, X: Any) -> NDArray[np.floating]:
        """Check the rows of X, and return the model's outputs in their dtype."""
        X = self.schema.rows(X)
        return self.per_target(model.predict(X)).astype(X.dtype, copy=False)

    def predict(self, model: Model, X: Any) -> NDArray[Any]:
        """Return what the estimator's `predict` does."""
        return self.outputs(model, X)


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

    def coef(self, model: Model) -> NDArray[np.floating]:
        """Return a row of coefficients for each score, or for a kernel, a column."""
        return super().coef(model) if self.is_dual else model.coef.astype(self.dtype)

    def intercept(self, model: Model) -> Any:
        """Return an intercept for each score."""
        return model.intercept.astype(self.dtype)

    def predict(self, model: Model, X: Any) -> NDArray[Any]:
        """Return each row's label."""
        return self.classes.decide(self.outputs(model, X))

    def log_probabilities(self, model: Model, X: Any) -> NDArray[np.floating]:
        """Return the log probabilities, if the loss is logistic."""
        return self.classes.log_probabilities(self.outputs(model, X))


def layout_for(
    schema: Schema,
    target_shape: tuple[int, ...],
    dtype: np.dtype[Any],
    classes: Classes | None,
    loss: Loss,
    *,
    is_dual: bool,
) -> Layout:
    """Return a classifier's layout if there are classes, and otherwise a regressor's."""
    shapes = schema, target_shape, is_dual, dtype
    return ClassLayout(*shapes, classes, loss._gives_probabilities) if classes else Layout(*shapes)


def read_only(values: Values) -> Values:
    """Make an edit fail loudly, where it would not reach the model or would corrupt it."""
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values
