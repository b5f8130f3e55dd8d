"""What a model needs of a case, and the scale on which cases move its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stopwise._classes import log_softmax, softmax
from stopwise._columns.column import Column
from stopwise._columns.inputs import Traced
from stopwise._graph import Blocks
from stopwise._records import record
from stopwise._solve.intervals import Intervals, coverage_of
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
    Its `outputs` and `bounds` take a graph's values too.
    """

    @abstractmethod
    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        """Find the rows of this case, given their encoding and a way to each encoder's column."""

    def meet_plain(self, cells_at: Callable[[int], Sequence[Any]]) -> Met | None:
        """Do as `meet` does, from cells that `Encoder.fill` took, if that is quicker."""
        return None

    @abstractmethod
    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        """Say whether each of a graph's rows is of this case, and give all of them marks."""

    @property
    def moves_outputs(self) -> bool:
        return type(self).outputs is not Case.outputs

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

    def quantiles(
        self, marks: Marks, X: Matrix, predictions: Array, values: Array, levels: tuple[float, ...]
    ) -> Array:
        """Return better (levels, rows) quantiles. Each moves as the bound at its level would."""
        steps = []
        for level, own in zip(levels, values, strict=True):
            bounds = np.sort([own, predictions], axis=0)
            moves = self.bounds(marks, X, predictions, bounds, coverage_of(level)) - bounds
            steps.append(moves.mean(axis=0) if level == 0.5 else moves[int(level > 0.5)])
        return np.asarray(values + steps)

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
        return softmax(outputs) if self.kind == "classes" else outputs

    def outputs(self, means: Array) -> Array:
        return np.log(np.maximum(means, _TINY)) if self.kind == "classes" else means

    def moved(self, outputs: Array, steps: Array) -> Array:
        if self.kind == "log":
            return outputs * np.exp(np.clip(steps, -_LARGEST_STEP, _LARGEST_STEP))
        moved = outputs + steps
        return log_softmax(moved) if self.kind == "classes" else moved

    def flattened(self, outputs: Array, variances: Array | float) -> Array:
        """Average probabilities over noise in the classes' scores, as MacKay (1992) does."""
        if self.kind != "classes":
            return outputs
        of_log_odds = 2 * (count := outputs.shape[1]) / (count - 1) * np.reshape(variances, (-1, 1))
        return log_softmax(outputs / np.sqrt(1 + np.pi / 8 * of_log_odds))

    def units(self, predictions: Array) -> Array | float:
        """Return the size in which each prediction's error is measured."""
        return np.maximum(predictions, _TINY) if self.kind == "log" else 1.0

    def steps(self, start: Array, end: Array) -> Array:
        """Return the steps that move some outputs to others. For classes, they add up to zero."""
        if self.kind == "log":
            return np.log(np.maximum(end, _TINY)) - np.log(np.maximum(start, _TINY))
        steps = end - start
        means = steps.sum(axis=-1, keepdims=True) / steps.shape[-1]
        return steps - means if self.kind == "classes" else steps


def widened(bounds: Array, predictions: Array, squares: Array) -> Array:
    """Add to the square of each side of (2, rows) bounds, as variances add."""
    sides: Array = np.sqrt((bounds - predictions) ** 2 + squares) * np.array([[-1.0], [1.0]])
    return predictions + sides


def hull(bounds: Array, others: Array) -> Array:
    """Return the narrowest (2, rows) bounds that contain both."""
    return np.stack([np.minimum(bounds[0], others[0]), np.maximum(bounds[1], others[1])])
