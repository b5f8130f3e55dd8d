"""Rows that lack a value which training always had, or that have a level which it never had.

The stack reads such a cell as an average one, and so misses what the column would have said. The
mean of that corrects the prediction, and the errors that remain widen the interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.inputs import Traced
from stopwise._graph import Blocks
from stopwise._operators.decompositions import svd
from stopwise._records import record
from stopwise._table.cases.base import Case, Marks, Met, Scale, hull, widened
from stopwise._table.cases.hiding import LEVELS, Hidden, Repair
from stopwise._table.features import Features
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask, Matrix

_MOST_COLUMNS, _MOST_STAND_INS, _FACTORS = 200, 12, 12
_TIE = 1e-9  # so that rounding cannot put a row outside a radius that it equals


@record
@dataclass(frozen=True)
class Gaps(Case):
    """Repairs for the columns that matter most.

    Several gaps in a row add up. What the sum over all columns gets wrong is put down to pairs.
    """

    encoders: Sequence[Encoder]
    features: Features
    scale: Scale
    columns: Indices  # among the encoders, with the most missed first
    repairs: Sequence[Repair]  # for each of those
    stand_ins: dict[int, Repair]  # for a row that lacks only the column at this place among them
    of_all: Repair  # for a row that lacks every column
    loadings: Array  # (columns, factors), whose products are the covariances of what is missed
    errors: Array  # of whole rows, as a repair has them
    pools: Indices  # the row of a repair's errors that each class takes

    @classmethod
    def fit(cls, encoders: Sequence[Encoder], hidden: Hidden) -> Self:
        deviations = hidden.missed[:-1] - hidden.missed[:-1].mean(axis=1, keepdims=True)
        columns = np.argsort(-np.sum(deviations**2, axis=(1, 2)), kind="stable")[:_MOST_COLUMNS]
        vectors, sizes, _ = svd(flat := deviations[columns].reshape(len(columns), -1))
        stand_ins = enumerate(thread_map(hidden.stand_in, columns[:_MOST_STAND_INS]))
        return cls(
            encoders,
            hidden.features,
            hidden.scale,
            columns,
            list(map(hidden.repair, columns)),
            {place: own for place, own in stand_ins if own},
            hidden.repair(-1),
            (vectors * sizes)[:, :_FACTORS] / np.sqrt(flat.shape[1]),
            hidden.errors(np.zeros(1), 0.0),
            hidden.pools,
        )

    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        lacks = np.transpose([self.encoders[own].lacks(column_at(own)) for own in self.columns])
        return Met(rows := np.flatnonzero(lacks.any(axis=1)), lacks[rows])

    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        lacks = np.column_stack([columns[own].lacks for own in self.columns])
        return lacks.any(axis=1), lacks

    def outputs(self, marks: Marks, X: Matrix, outputs: Array) -> Array:
        each, variances = np.array([own.intercept for own in self.repairs]), self._variances(marks)
        unexplained = self.of_all.intercept - each.sum(axis=0)
        steps: Array = marks @ each + self._pairs(marks)[:, None] * unexplained
        features = self.features(X) if self.stand_ins else X
        for own, is_own in self._alone(marks):
            steps = np.where(is_own[:, None], features @ own.coef + own.intercept, steps)
            variances = np.where(is_own, own.variance, variances)
        if self.features.are_unchanged:  # an estimator keeps its own scores, but for a quantile
            return outputs + steps
        return self.scale.flattened(self.scale.moved(outputs, steps), variances)

    def shares(self, marks: Marks, n_columns: int) -> Array:
        shares = np.zeros((len(marks), n_columns))
        shares[:, self.columns] = marks * self._sizes
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def bounds(
        self, marks: Marks, X: Matrix, predictions: Array, bounds: Array, coverage: float
    ) -> Array:
        def squares(errors: Array) -> Array:
            sides = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, errors[0])
            return np.asarray((sides * [-1, 1]).clip(0)[:, None] ** 2)

        def rise(own: Repair) -> Array:
            return np.maximum(squares(own.errors) - squares(self.errors), 0)

        # Each side grows as it does for the row's own gaps, in proportion to their joint variance.
        rises, apart = np.hstack(list(map(rise, self.repairs))) @ marks.T, marks @ self._sizes**2
        pairs, of_all = self._pairs(marks), rise(self.of_all) / (self.of_all.variance or 1)
        added = ((1 - pairs) * rises / apart + pairs * of_all) * self._variances(marks)
        for own, is_own in self._alone(marks):
            added = np.where(is_own, rise(own), added)
        # An interval that is already wider than usual may have learned of a few such gaps.
        units = self.scale.units(predictions)
        usual = widened(np.stack([predictions] * 2), predictions, squares(self.errors) * units**2)
        return hull(bounds, widened(bounds.clip(*usual), predictions, added * units**2))

    def sets(self, marks: Marks, outputs: Array, sets: Mask, coverage: float) -> Mask:
        def radii(own: Repair, level: float = coverage) -> Array:
            return np.array([np.interp(level, LEVELS, each) for each in own.errors])[self.pools]

        # A row takes each class's largest radius among its gaps, and moves to that of all gaps.
        # Either of two large gaps may make it miss, so they share the chance of that.
        sizes, largest = marks * self._sizes, np.zeros_like(outputs)
        others = np.minimum(sizes.sum(axis=1) / sizes.max(axis=1) - 1, 1)[:, None]
        for place in np.flatnonzero(marks.any(axis=0)).tolist():
            own, is_own = self.repairs[place], marks[:, place]
            extra = others[is_own] * (radii(own, (1 + coverage) / 2) - radii(own))
            largest[is_own] = np.maximum(largest[is_own], radii(own) + extra)
        largest += self._pairs(marks)[:, None] * np.maximum(radii(self.of_all) - largest, 0)
        for own, rows in self._alone(marks):
            largest[rows] = radii(own)
        return np.asarray(sets | (-log_softmax(outputs, axis=1) <= largest + _TIE))

    @property
    def _sizes(self) -> Array:
        """The standard deviation of what is missed of each column. It is never quite zero."""
        return np.sqrt([own.variance + 1e-200 for own in self.repairs])

    def _pairs(self, marks: Marks) -> Array:
        """Return the share of all pairs of columns, weighted by size, that each row lacks."""
        sizes = self._sizes / self._sizes.max()
        own, total = (marks @ sizes) ** 2 - marks @ sizes**2, sizes.sum() ** 2 - sizes @ sizes
        shares: Array = own / max(total, 1e-9)
        return shares.clip(0, 1)

    def _variances(self, marks: Marks) -> Array:
        """Return the variance of all that is missed of each row."""
        unshared = self._sizes**2 - np.sum(self.loadings**2, axis=1)
        own, of_all = (
            np.sum((each @ self.loadings) ** 2, axis=1) + each @ unshared
            for each in (marks, np.ones((1, len(self.columns))))
        )
        variances: Array = np.maximum(own + self._pairs(marks) * (self.of_all.variance - of_all), 0)
        return variances

    def _alone(self, marks: Marks) -> list[tuple[Repair, Mask]]:
        """Return each stand-in, and mark the rows that lack only its column."""
        is_alone = marks.sum(axis=1) == 1
        return [(own, is_alone & marks[:, place]) for place, own in self.stand_ins.items()]
