"""Columns that are both numbers and labels: ordered categories, and numbers that are codes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stopwise._columns.column import Column, Numbers, digests_of
from stopwise._columns.encoders.base import Encoder, Feature, Role
from stopwise._columns.encoders.category import Category, label_of
from stopwise._columns.encoders.number import Number
from stopwise._columns.inputs import Input, Traced
from stopwise._columns.keys import LabelKeys
from stopwise._diagnostics import Diagnostic
from stopwise._graph import take
from stopwise._records import record
from stopwise._types import Array, Indices, Mask, Matrix


@dataclass(frozen=True)
class Graded(Encoder):
    """Encodes a cell as a number, and by a term for what the number leaves unexplained."""

    column: str
    number: Number
    category: Category

    @abstractmethod
    def _encode_number(self, features: Array, column: Column) -> list[Diagnostic]:
        """Write the features of `number`. Return the column's diagnostics."""

    def features(self) -> list[Feature]:
        return self.number.features() + [(name, Role.TERM) for name in self.category.names]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        self.category.encode(features[self.number.width :], column)
        return self._encode_number(features[: self.number.width], column)

    def entries(self, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
        diagnostics = self._encode_number(
            own := np.zeros((self.n_dense, len(column.cells))), column
        )
        terms, _ = self.category.entries(column)
        return sparse.vstack([sparse.coo_array(own), terms], "coo"), diagnostics


@record
@dataclass(frozen=True)
class Coded(Graded):
    """Whole numbers whose values have effects of their own, as the numbers of shops do."""

    kind: ClassVar = "number"
    is_ordered: ClassVar = True

    def _encode_number(self, features: Array, column: Column) -> list[Diagnostic]:
        return self.number.encode(features, column)

    def fill(self, features: Array, cell: Any) -> bool:
        self.category.fill(features[self.number.width :], cell)
        return label_of(cell) is not None and self.number.fill(features, cell)

    @property
    def takes_text(self) -> bool:
        return self.number.takes_text

    def graph(self, cells: Input) -> Traced:
        own = self.number.graph(cells)
        return own._replace(blocks=[*own.blocks, *self.category.graph(cells).blocks])

    def lacks(self, column: Column) -> Mask:
        return self.number.lacks(column)

    def values(self, column: Column) -> Array:
        return self.number.values(column)

    def is_unknown(self, column: Column) -> bool:
        return self.number.is_unknown(column)

    @property
    def scaled(self) -> Number:
        return self.number


@record
@dataclass(frozen=True)
class Ordered(Graded):
    """An ordered category. The number is a level's place in the order that its dtype declares."""

    kind: ClassVar = "category"
    digests: Indices  # of the levels in order, since the text of a rare one is not kept
    keys: LabelKeys  # the same for a graph

    @classmethod
    def fit(cls, column: Column, weights: Array | None) -> Self:
        places = _places(column, digests := digests_of(column.order))
        number = Number.fit(column.name, Numbers.of(places), weights)
        return cls(
            column.name, number, Category.fit(column), digests, LabelKeys.of(column.order, column)
        )

    def fill(self, features: Array, cell: Any) -> bool:
        if (label := label_of(cell)) is None:
            return False
        self.category.fill(features[self.number.width :], cell)
        places = np.flatnonzero(self.digests == digests_of([label]))
        return self.number.fill(features, float(places.mean()) if places.size else np.nan)

    @property
    def takes_text(self) -> bool:
        return self.category.takes_text

    def graph(self, cells: Input) -> Traced:
        places = take(
            [*range(len(self.digests)), np.nan], self.keys.positions(cells.cells, self.column)
        )
        own = self.number.traced(places, cells)
        return own._replace(blocks=[*own.blocks, *self.category.graph(cells).blocks])

    def _encode_number(self, features: Array, column: Column) -> list[Diagnostic]:
        places = _places(column, self.digests)
        of_gaps = self.number.standardise(features, Numbers.of(places))
        unknown = column.labels.distinct[~np.isin(digests_of(column.labels.distinct), self.digests)]
        return self.category.unseen(unknown.tolist()) or of_gaps

    def lacks(self, column: Column) -> Mask:
        return np.isnan(_places(column, self.digests)) & (not self.number.has_gaps)

    def labelled_rows(self, column: Column, rows: Indices) -> tuple[Sequence[str | None], Matrix]:
        return self.category.labelled_rows(column, rows)

    def is_unknown(self, column: Column) -> bool:
        return not self.number.has_gaps and bool(np.isnan(_places(column, self.digests)).all())

    @property
    def rises(self) -> bool:
        return True

    @property
    def labels(self) -> Sequence[str]:
        return self.category.levels


def _places(column: Column, digests: Indices) -> Array:
    places = pd.Series(np.arange(len(digests)), digests).groupby(level=0).mean()
    return column.labels.by_row(places.reindex(digests_of(column.labels.distinct)).to_numpy())
