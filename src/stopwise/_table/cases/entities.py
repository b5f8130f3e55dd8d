"""Rows of an entity that training had, such as a known patient.

The model's own stack suits new entities. For a known one, it is moved by the entity's mean error,
as in a mixed model. That is best if entities have few rows, and differ only in level. A second
stack, which held out single rows, can learn more of each. Known rows get a blend of the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stopwise._columns.column import Column, digests_of
from stopwise._columns.encoders.category import label_of
from stopwise._columns.inputs import Traced
from stopwise._columns.keys import LabelKeys
from stopwise._data.groups import firsts_of, sums_by
from stopwise._graph import Blocks, positions_in, take
from stopwise._records import record
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.cases.base import Calibration, Case, Marks, Met, Predictor, Scale
from stopwise._table.cases.credibility import Credibility
from stopwise._table.importance import Importances
from stopwise._table.judge import Judge
from stopwise._types import Array, Indices, Mask, Matrix

_BLENDS = np.linspace(0, 1, 6)


class Known(NamedTuple):
    """The case, and its outputs for each training row from its entity's other rows, or NaN."""

    case: "Entities"
    outputs: Array


@record
@dataclass(frozen=True)
class Entities(Case):
    """Predicts the rows of known entities, and judges them by held-out rows of known entities."""

    column: int  # among the encoders
    name: str
    second: Predictor | None
    share: float  # of the second stack
    scale: Scale
    calibration: Calibration
    importance: Importances  # of knowing the entity
    digests: Indices  # of the labels, ascending. The rest have a row for each.
    keys: LabelKeys
    offsets: Array
    doubts: Array
    mean_steps: Array  # from the outputs for a new entity to those for this one

    @classmethod
    def fit(
        cls, first: Judge, second: Judge, codes: Indices, position: int, column: Column
    ) -> Known | None:
        """Take the stack for new entities, the one for known ones, and each row's entity."""
        scale, as_new, counts = first.scale, first.held_out, np.bincount(codes)[:, None]
        own, other = (Credibility.of(judge, codes) for judge in (first, second))
        start = own.held_out(first)
        apart = scale.steps(start, other.held_out(second))
        if not (rows := np.flatnonzero(~np.isnan(apart[:, 0]))).size:
            return None
        share = min(_BLENDS, key=lambda at: first.loss(rows, scale.moved(start, at * apart)[rows]))
        known = scale.moved(start, share * apart)
        steps = np.nan_to_num(scale.steps(as_new, known))
        mistaken = scale.moved(as_new[rows], np.random.default_rng(0).permutation(steps[rows]))
        rises = first.losses(rows, mistaken) - first.losses(rows, known[rows])
        doubts = own.doubts(own.without(first.training.copy_codes)[rows])

        # The whole fit has seen the entity, so it has already learned a part of its offset.
        fitted = first.response.in_units(first.stack(first.training.X))
        learned = sums_by(codes, np.nan_to_num(scale.steps(as_new, fitted))) / counts
        offsets = (1 - share) * (own.offsets(own.totals()) - learned)
        offsets += share * other.offsets(other.totals())
        labels = column.labels.codes[firsts_of(codes)]  # -1 for a row that names no entity
        digests = digests_of(column.labels.distinct)[labels]
        order = (named := np.flatnonzero(labels >= 0))[np.argsort(digests[named])]
        case = cls(
            position,
            column.name,
            second.predictor if share else None,
            share,
            scale,
            first.calibrated(rows, known[rows], doubts),
            Importances.of(rises[None], first.weights[rows]),
            digests[order],
            LabelKeys.of(column.labels.distinct.iloc[labels[order]], column),
            offsets[order],
            own.doubts(own.totals())[order],
            (sums_by(codes, steps) / counts)[order],
        )
        return Known(case, known)

    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        codes, labels = column_at(self.column).labels
        return self._met(labels, codes)

    def meet_plain(self, cells_at: Callable[[int], Sequence[Any]]) -> Met | None:
        cells = cells_at(self.column)
        labels = list(filter(None, map(label_of, cells)))
        return self._met(labels, np.arange(len(cells))) if len(labels) == len(cells) else None

    def _met(self, labels: Iterable[str], codes: Indices) -> Met:
        positions = np.append(positions_in(self.digests, digests_of(labels)), -1)[codes]
        return Met(rows := np.flatnonzero(positions >= 0), positions[rows])

    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        positions = self.keys.positions(columns[self.column].cells, self.name)
        return positions >= 0, positions

    def outputs(self, marks: Marks, X: Matrix, outputs: Array) -> Array:
        steps = take(self.offsets, marks)
        if self.second:
            steps += self.share * self.scale.steps(outputs, self.second(X))
        return self.scale.moved(outputs, steps)

    def shares(self, marks: Marks, n_columns: int) -> Array:
        return np.where(np.arange(n_columns) == self.column, 1.0, 0.0)

    def effects(self, column: int, labels: NDArray[Any]) -> Array | None:
        if column != self.column or labels.dtype != object:
            return None
        positions = positions_in(self.digests, digests_of(label or "" for label in labels))
        return np.where(positions[:, None] >= 0, self.mean_steps[positions], 0.0)

    def importances(self, measured: Importances) -> Importances:
        is_own = np.arange(len(measured.means)) == self.column
        means, errors = is_own * self.importance.means, is_own * self.importance.errors
        return Importances(measured.means + means, np.hypot(measured.errors, errors))

    def bounds(
        self, marks: Marks, X: Matrix, predictions: Array, bounds: Array, coverage: float
    ) -> Array:
        assert isinstance(self.calibration, Intervals)
        doubts = take(self.doubts, marks)
        return self.calibration.bounds(predictions[None], coverage, doubts[None])[:, 0]

    def quantiles(
        self, marks: Marks, X: Matrix, predictions: Array, values: Array, levels: tuple[float, ...]
    ) -> Array:
        assert isinstance(self.calibration, Intervals)
        return self.calibration.quantiles(predictions[None], levels, self.doubts[None, marks])[:, 0]

    def sets(self, marks: Marks, outputs: Array, sets: Mask, coverage: float) -> Mask:
        assert isinstance(self.calibration, Residuals)
        return self.calibration.sets(outputs, coverage)
