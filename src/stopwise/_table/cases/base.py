"""What a model needs of a case, and the scale on which cases move its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from stopwise._columns.column import Column
from stopwise._records import record
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import Combiner, LogLinear
from stopwise._table.features import Features
from stopwise._table.importance import Importances
from stopwise._table.links import Link
from stopwise._table.stack import Stack
from stopwise._types import Array, Indices, Mask, Matrix

#: What a case knows of each of its rows, along the first axis.
Marks: TypeAlias = NDArray[Any]
#: A regressor's intervals, or a classifier's residuals.
Calibration: TypeAlias = Intervals | Residuals

_TINY, _LARGEST_STEP = 1e-300, 50.0


class Met(NamedTuple):
    """The new rows that are of a case."""

    rows: Indices
    marks: Marks


class Case(ABC):
    """Changes what a stack says of some new rows. It is saved by being a `record`.

    Each case is given what those before it said. One that narrows intervals must so come first.
    """

    @abstractmethod
    def meet(self, columns: Sequence[Column], X: Matrix) -> Met:
        """Find the rows of this case, given a column for each encoder, and their encoding."""

    def outputs(self, marks: Marks, X: Matrix, outputs: Array) -> Array:
        """Return better (rows, outputs) for these rows."""
        return outputs

    def shares(self, marks: Marks, n_columns: int) -> Array:
        """Return each column's share of what `outputs` changed, for each row or for all."""
        return np.full(n_columns, 1 / n_columns)

    def effects(self, column: int, values: NDArray[Any]) -> Array | None:
        """Return the (values, outputs) steps that a column's values add, if they add any."""
        return None

    def importances(self, measured: Importances) -> Importances:
        """Add to the stack's importances, as rises in its loss."""
        return measured

    def bounds(
        self, marks: Marks, X: Matrix, predictions: Array, bounds: Array, coverage: float
    ) -> Array:
        """Return better (2, rows) bounds around these predictions."""
        return bounds

    def sets(self, marks: Marks, outputs: Array, sets: Mask, coverage: float) -> Mask:
        """Return better sets of classes for these rows."""
        return sets


@record
@dataclass(frozen=True)
class Predictor:
    """A stack, from encoded rows to outputs in the target's own units."""

    features: Features
    stack: Stack
    link: Link

    def __call__(self, encoded: Matrix) -> Array:
        return self.link.centre + self.link.unit * self.features.apply(self.stack, encoded)


@record
@dataclass(frozen=True)
class Scale:
    """Says whether effects add to a prediction, multiply it, or add to the scores of classes."""

    kind: Literal["identity", "log", "classes"]

    @classmethod
    def of(cls, combiner: Combiner, *, has_classes: bool) -> "Scale":
        is_log = isinstance(combiner, LogLinear) or combiner.explains_logarithm
        return cls("classes" if has_classes else "log" if is_log else "identity")

    def means(self, outputs: Array) -> Array:
        """Return the predictions, or the probabilities."""
        return np.asarray(softmax(outputs, axis=-1)) if self.kind == "classes" else outputs

    def outputs(self, means: Array) -> Array:
        return np.log(np.maximum(means, _TINY)) if self.kind == "classes" else means

    def moved(self, outputs: Array, steps: Array) -> Array:
        if self.kind == "log":
            return np.asarray(outputs * np.exp(steps.clip(-_LARGEST_STEP, _LARGEST_STEP)))
        moved = outputs + steps
        return np.asarray(log_softmax(moved, axis=-1)) if self.kind == "classes" else moved

    def flattened(self, outputs: Array, variances: Array | float) -> Array:
        """Average probabilities over noise in the classes' scores, as MacKay (1992) does."""
        if self.kind != "classes":
            return outputs
        of_log_odds = 2 * (count := outputs.shape[1]) / (count - 1) * np.reshape(variances, (-1, 1))
        return np.asarray(log_softmax(outputs / np.sqrt(1 + np.pi / 8 * of_log_odds), axis=1))

    def units(self, predictions: Array) -> Array | float:
        """Return the size in which each prediction's error is measured."""
        return np.maximum(predictions, _TINY) if self.kind == "log" else 1.0

    def steps(self, start: Array, end: Array) -> Array:
        """Return the steps that move some outputs to others. For classes, they add up to zero."""
        if self.kind == "log":
            return np.asarray(np.log(np.maximum(end, _TINY)) - np.log(np.maximum(start, _TINY)))
        steps = end - start
        return steps - steps.mean(axis=-1, keepdims=True) if self.kind == "classes" else steps


def widened(bounds: Array, predictions: Array, squares: Array) -> Array:
    """Add to the square of each side of (2, rows) bounds, as variances add."""
    return np.asarray(predictions + np.sqrt((bounds - predictions) ** 2 + squares) * [[-1], [1]])


def hull(bounds: Array, others: Array) -> Array:
    """Return the narrowest (2, rows) bounds that contain both."""
    return np.array([np.minimum(bounds[0], others[0]), np.maximum(bounds[1], others[1])])


def positions_in(keys: Indices, wanted: Indices) -> Indices:
    """Return the position of each wanted key among some sorted ones, or -1."""
    positions = keys.searchsorted(wanted) % len(keys)
    return np.where(keys[positions] == wanted, positions, -1)
