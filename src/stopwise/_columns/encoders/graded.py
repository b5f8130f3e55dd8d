"""Categories whose levels also have a place on a scale: ordered categories, and numeric codes."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stopwise._columns.column import Column, Numbers
from stopwise._columns.encoders.base import Encoder, Feature, Role
from stopwise._columns.encoders.category import Category
from stopwise._columns.encoders.number import Number
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._text import normalised
from stopwise._types import Array, Indices, Matrix


@record
@dataclass(frozen=True)
class Graded(Encoder):
    """Encodes a label by its place, and by a term for what the place leaves unexplained."""

    kind: ClassVar = "category"
    column: str
    place: Number
    category: Category
    #: A digest of each level of an ordered category, since the text of a rare one is not kept.
    #: A code has none, because it is its own place.
    digests: Indices | None = None

    @classmethod
    def of_order(cls, column: Column, weights: Array | None) -> Self:
        """Take a level's place from the order that its dtype declares."""
        digests = _digests(column.order)
        place = Number.fit(column.name, Numbers.of(_ranks(column, digests)), weights)
        return cls(column.name, place, Category.fit(column), digests)

    @property
    def labels(self) -> Sequence[str]:
        return self.category.levels

    def features(self) -> list[Feature]:
        return [(self.column, Role.NUMBER), *((name, Role.TERM) for name in self.category.names)]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        features[0] = self._places(column)
        return self._unless_placed(self.category.encode(features[1:], column), column)

    def entries(self, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
        terms, diagnostics = self.category.entries(column)
        both = sparse.vstack([sparse.coo_array(self._places(column)[None]), terms], "coo")
        return both, self._unless_placed(diagnostics, column)

    def labelled_rows(self, column: Column, rows: Indices) -> tuple[Sequence[str | None], Matrix]:
        return self.category.labelled_rows(column, rows)

    def is_unknown(self, column: Column) -> bool:
        return self.category.is_unknown(column) and not self._are_placed(column)

    def _places(self, column: Column) -> Array:
        """Return standardised places. A code has no trend to follow past its range."""
        own = self.place
        if self.digests is None:
            places = np.clip(own.values(column), own.low, own.high)
        else:
            places = _ranks(column, self.digests)
        return np.asarray(np.nan_to_num((places - own.mean) / own.scale))

    def _are_placed(self, column: Column) -> bool:
        """Say whether there are labels, and the declared order has them all."""
        if self.digests is None or not len(labels := column.labels.distinct):
            return False
        return bool(np.isin(_digests(labels), self.digests).all())

    def _unless_placed(self, diagnostics: list[Diagnostic], column: Column) -> list[Diagnostic]:
        others = [each for each in diagnostics if each.code != "unseen_categories"]
        return others if others != diagnostics and self._are_placed(column) else diagnostics


def _digests(labels: Iterable[str]) -> Indices:
    each = (hashlib.blake2b(normalised(label).encode(), digest_size=8) for label in labels)
    return np.frombuffer(b"".join(own.digest() for own in each), "<i8")


def _ranks(column: Column, digests: Indices) -> Array:
    ranks = pd.Series(np.arange(len(digests)), digests).groupby(level=0).mean()
    return column.labels.by_row(ranks.reindex(_digests(column.labels.distinct)).to_numpy())
