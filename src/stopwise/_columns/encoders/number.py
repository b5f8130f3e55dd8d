"""Columns of numbers, however they are written."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from stopwise._columns.column import Column, Numbers
from stopwise._columns.encoders.base import Encoder, Feature, Role, gap_feature, unexpected_gaps
from stopwise._columns.inputs import UNSEEN, Input, Traced
from stopwise._columns.notation import BARE, Notation
from stopwise._columns.quantities import PLAIN
from stopwise._diagnostics import Diagnostic
from stopwise._graph import OneHot, take
from stopwise._memory import blocks
from stopwise._records import record
from stopwise._types import Array

_BLOCK = 2**15  # long columns are processed in blocks of this length, which fit in the cache
_PLAIN = Notation()
#: Ordinary new values fall a little outside the range. A value is unusual if it is outside by more
#: than this many standard deviations.
UNUSUAL = 1.0


@record
@dataclass(frozen=True)
class Number(Encoder):
    """Standardises a number. A gap or a word becomes the mean, and sets a flag.

    Each common form but the commonest, such as "<#" or "n.d.", has a flag too.
    """

    kind: ClassVar = "number"
    is_ordered: ClassVar = True
    column: str
    mean: float
    scale: float
    low: float
    high: float
    has_gaps: bool
    notation: Notation = _PLAIN

    @classmethod
    def fit(
        cls, name: str, numbers: Numbers, weights: Array | None, notation: Notation = _PLAIN
    ) -> Self:
        """Compute the mean, standard deviation and range. At least one number must be present."""
        values, (low, high, has_missing) = numbers
        if has_missing:
            is_known = ~np.isnan(values)
            values, weights = values[is_known], None if weights is None else weights[is_known]
        mean, variance = float(np.average(values, weights=weights)), 0.0
        for rows in blocks(len(values), 1, _BLOCK):
            deviations = values[rows] - mean
            weighted = deviations if weights is None else deviations * weights[rows]
            variance += float(deviations @ weighted)
        scale = math.sqrt(variance / (len(values) if weights is None else weights.sum()))
        scale = scale if low < high and scale else 1.0
        return cls(name, mean, scale, low, high, has_missing, notation)

    def features(self) -> list[Feature]:
        forms = [(f"{self.column} is {form}", Role.FLAG) for form in self.notation.forms[1:]]
        return [(self.column, Role.NUMBER), *gap_feature(self.column, self.has_gaps), *forms]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        diagnostics = self.standardise(features, self.notation.numbers(column))
        if n_forms := len(self.notation.forms[1:]):
            forms = self.notation.form_of_rows(column)
            features[-n_forms:] = forms == np.arange(1, n_forms + 1)[:, None]
        return [*self.notation.surprises(column), *diagnostics]

    def standardise(self, features: Array, numbers: Numbers) -> list[Diagnostic]:
        """Write the number and its flag for a gap, as the first features."""
        values, (_, _, has_missing) = numbers
        for rows in blocks(len(values), 1, _BLOCK):
            np.multiply(values[rows] - self.mean, 1 / self.scale, out=features[0, rows])
        if not has_missing:
            return []
        features[1 : 1 + self.has_gaps] = is_missing = np.isnan(values)
        features[0, is_missing] = 0
        return unexpected_gaps(self.column, self.has_gaps, is_missing)

    def fill(self, features: Array, cell: Any) -> bool:
        if (read := self.notation.read(cell)) is None:
            return False
        if (form := read[1]) > 0:
            features[self.has_gaps + form] = 1
        if (number := read[0]) != number:
            features[1 : 1 + self.has_gaps] = 1
            return self.has_gaps
        margin = UNUSUAL * self.scale
        if is_usual := self.low - margin < number < self.high + margin:
            features[0] = (number - self.mean) * (1 / self.scale)
        return is_usual

    @property
    def takes_text(self) -> bool:
        return self.notation.is_text

    def graph(self, cells: Input) -> Traced:
        notation, n_forms = self.notation, len(self.notation.forms[1:])
        if not (notation.is_text or n_forms):
            return self.traced(cells.numbers, cells)
        if (spellings := notation.spellings) is None:
            raise self._no_graph("has numbers that are written as text", "convert it to numbers")
        values, forms = zip(*spellings.values(), (np.nan, -1), (np.nan, -1), strict=True)
        indices, bare = cells.indices_in(list(spellings)), cells.numbers_written_as(BARE)
        is_bare = (indices == UNSEEN) & ~np.isnan(bare)
        own = self.traced(np.where(is_bare, bare, take(values, indices)), cells)
        form = np.where(is_bare, notation.place_of(PLAIN), take(forms, indices))
        flags = [OneHot(np.maximum(form - 1, -1), n_forms)] if n_forms else []
        return own._replace(blocks=[*own.blocks, *flags])

    def traced(self, values: Any, cells: Input) -> Traced:
        """Do as `standardise` does for a graph's numbers."""
        is_missing = np.isnan(values)
        standardised = np.where(is_missing, 0.0, (values - self.mean) * (1 / self.scale))
        features = np.column_stack([standardised, *[is_missing] * self.has_gaps])
        return Traced([features], values, is_missing & (not self.has_gaps), cells.cells)

    def values(self, column: Column) -> Array:
        return self.notation.numbers(column).values

    def is_unknown(self, column: Column) -> bool:
        return not self.has_gaps and math.isnan(self.notation.numbers(column).value_range.low)

    @property
    def scaled(self) -> Self:
        return self
