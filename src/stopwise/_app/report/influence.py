"""Which columns matter to a model, and how its output depends on each of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise._app import summary
from stopwise._app.models.base import SavedModel
from stopwise._app.models.single import SingleModel
from stopwise._app.models.stack import StackModel
from stopwise._app.report.scored import Scored
from stopwise._table.estimators.base import ensemble_of
from stopwise._table.grids import typical_values
from stopwise._types import Array, Indices, Matrix

# A kernel predicts about _PREDICTIONS rows to rank at most _MOST_COLUMNS columns, and averages each
# effect over _REFERENCE_ROWS.
_PREDICTIONS, _MOST_COLUMNS, _REFERENCE_ROWS = 20_000, 500, 128
_MOST_ROWS, _MOST_VALUES = 20_000, 2**24  # in the sample of rows


class Importance(NamedTuple):
    """How much a column matters."""

    column: int  # its position among the encoders
    value: float
    error: float | None  # the standard error, if it was measured
    is_clear: bool


class Effect(NamedTuple):
    """The mean output if every row had each of some values of a column, less the mean output."""

    values: NDArray[Any]  # as in a `Grid`
    changes: Array  # (values, labels)


class Influence(ABC):
    """Measures the columns of one kind of model. A label is a class's position, or 0."""

    @abstractmethod
    def importances(self, labels: list[int]) -> list[Importance]:
        """Return each column's importance for these labels, with the largest first."""

    @abstractmethod
    def effect(self, column: int, labels: list[int]) -> Effect:
        """Return a column's partial dependence."""


def influence_of(saved: SavedModel, scored: Scored) -> Influence | None:
    """Return None for a model without encoders, or for a kernel of too many columns."""
    if isinstance(saved, StackModel):
        return _OfStack(saved)
    assert isinstance(saved, SingleModel)
    if saved.can_explain and not saved.loss._power:
        return _OfLinear(saved, scored)
    return _OfKernel(saved, scored) if 0 < len(saved.encoders) <= _MOST_COLUMNS else None


@dataclass(frozen=True)
class _OfStack(Influence):
    """Reads what the stack measured on its training rows."""

    saved: StackModel

    def importances(self, labels: list[int]) -> list[Importance]:
        record = self.saved.summary
        positions = {encoder.column: index for index, encoder in enumerate(self.saved.encoders)}
        errors, clear = record["importances_std"], set(summary.clearly_important(record))
        return [
            Importance(positions[name], value, errors[name], name in clear)
            for name, value in record["importances"].items()
        ]

    def effect(self, column: int, labels: list[int]) -> Effect:
        ensemble = ensemble_of(self.saved.estimator)
        changes = [ensemble.effects(column, int(own)) for own in self.saved.positions[labels]]
        return Effect(ensemble.grids[column].values, np.transpose(changes))


@dataclass(frozen=True)
class _OfSingle(Influence):
    """A column's importance is the standard deviation of the output as only that column varies."""

    saved: SingleModel
    scored: Scored

    def importances(self, labels: list[int]) -> list[Importance]:
        spreads = np.sqrt(self._variances(labels))
        order = np.argsort(-spreads, kind="stable").tolist()
        return [Importance(j, spreads[j], None, spreads[j] > 0.01 * spreads.max()) for j in order]

    def effect(self, column: int, labels: list[int]) -> Effect:
        encoder, cells = self.saved.encoders[column], self.scored.columns[column]
        values, rows_with = typical_values(encoder, cells, self._rows)
        return Effect(values, self._changes(column, self._rows[rows_with.argmax(axis=1)], labels))

    @cached_property
    def _rows(self) -> Indices:
        """A sample of the rows, in random order."""
        n_rows, most = len(self.scored.weights), _MOST_VALUES // len(self.saved.encoders)
        size = min(n_rows, _MOST_ROWS, most)
        return np.random.default_rng(0).choice(n_rows, size, replace=False)

    def _mean(self, values: Array, rows: Indices) -> Array:
        return np.asarray(np.average(values, axis=0, weights=self.scored.weights[rows]))

    @abstractmethod
    def _variances(self, labels: list[int]) -> Array:
        """Return the variance that each column causes, averaged over the labels."""

    @abstractmethod
    def _changes(self, column: int, sources: Indices, labels: list[int]) -> Array:
        """Return the effects of the values that a column has in these rows."""


class _OfLinear(_OfSingle):
    """Reads each column's term, which is exact."""

    def _variances(self, labels: list[int]) -> Array:
        rows, X = self._rows, self.scored.X[self._rows]
        terms = (self.saved.contributions(X, label) for label in labels)
        variances = [self._mean((own - self._mean(own, rows)) ** 2, rows) for own in terms]
        return np.asarray(np.mean(variances, axis=0))

    def _changes(self, column: int, sources: Indices, labels: list[int]) -> Array:
        X = self.scored.X[sources]
        return np.transpose([self.saved.contributions(X, label)[:, column] for label in labels])


class _OfKernel(_OfSingle):
    """Predicts for rows in which one column is taken from another row."""

    def _variances(self, labels: list[int]) -> Array:
        # Jansen's (1999) estimate of the total effect: half the mean squared change.
        rows = self._rows[: _PREDICTIONS // len(self.saved.encoders)]
        before, others = self.saved.outputs(self.scored.X[rows]), np.roll(rows, 1)
        columns = range(len(self.saved.encoders))
        moves = ((self._outputs(rows, j, others) - before)[:, labels] for j in columns)
        return np.array([self._mean(own**2 / 2, rows).mean() for own in moves])

    def _changes(self, column: int, sources: Indices, labels: list[int]) -> Array:
        rows = self._rows[:_REFERENCE_ROWS]
        before = self.saved.outputs(self.scored.X[rows])
        moves = (self._outputs(rows, column, np.full_like(rows, row)) - before for row in sources)
        return np.array([self._mean(own[:, labels], rows) for own in moves])

    def _outputs(self, rows: Indices, column: int, sources: Indices) -> Array:
        X, is_own = self.scored.X, self.saved.owners == column
        mixed: Matrix = X[rows] * ~is_own + X[sources] * is_own
        return self.saved.outputs(sparse.csr_array(mixed) if sparse.issparse(X) else mixed)
