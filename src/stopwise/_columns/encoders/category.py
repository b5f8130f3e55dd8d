"""Columns of labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING, Column
from stopwise._columns.encoders.base import Encoder, Feature, Role, unexpected_gaps
from stopwise._columns.inputs import (
    MISSING,
    UNSEEN,
    Input,
    Traced,
    differ_as_doubles,
    number_in,
    too_long_for_doubles,
)
from stopwise._diagnostics import Diagnostic
from stopwise._graph import OneHot, take
from stopwise._records import record
from stopwise._text import Matcher, counted, natural_sort, quote, quote_list
from stopwise._types import Array, Indices, Mask, Matrix

MOST_CATEGORIES = 100_000
RARE = "(rare)"  # what users see in place of the labels that are pooled
_USUALLY_RARE = 0.02  # with this share of rare labels, the held-out rows show what new ones cost
_TRUTH_VALUES = {"false", "true"}
_BY_CHANCE = 1e-4  # with this chance, all of some rows have labels that were rare in training


@record
@dataclass(frozen=True)
class Category(Encoder):
    """One-hot encodes labels. Rare labels share one feature, which unseen labels get too.

    If training had no rare label, an unseen one gets all zeros, and so counts as the average.
    """

    kind: ClassVar = "category"
    column: str
    levels: list[str]
    has_gaps: bool  # whether training had missing values, which then have their own feature
    rare_share: float = 0.0  # of the training rows, whose labels are not among the levels
    is_open: bool = False  # whether new labels are expected, as those of patients are
    of_numbers: bool | None = None  # whether the cells were stored as numbers, if that is known
    spellings: Mapping[str, str] | None = None  # of levels and gaps, as a graph cannot clean text

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Collect as many labels as a category may have, of those that enough rows share."""
        (codes, distinct), (common, counts) = (
            column.labels,
            column.labels.commonest(MOST_CATEGORIES),
        )
        levels = natural_sort(common[(counts >= FEWEST_SHARING) & (common != RARE)].tolist())
        if ranks := {label: rank for rank, label in enumerate(column.order)}:
            levels.sort(key=lambda level: ranks.get(level, len(ranks)))
        # A rare spelling of a level is matched to that level, so it does not count as rare.
        is_rare = len(levels) < len(distinct) and (column.indices_in(levels)[0] < 0) & (codes >= 0)
        own = levels, bool(np.any(codes < 0)), float(np.mean(is_rare))
        kept = {"", *levels}
        spellings = {text: label for text, label in column.spellings.items() if label in kept}
        return cls(column.name, *own, False, column.came_as_numbers, spellings or None)

    @property
    def has_rare(self) -> bool:
        """Whether the last feature is that of the rare labels."""
        return self.rare_share > 0

    @property
    def labels(self) -> Sequence[str]:
        return self.levels

    def features(self) -> list[Feature]:
        endings = [f"= {level}" for level in self.levels] + ["is missing"] * self.has_gaps
        pool = [(f"{self.column} = {RARE}", Role.POOL)] * self.has_rare
        return [(f"{self.column} {ending}", Role.LEVEL) for ending in endings] + pool

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        ones, diagnostics = self._ones(column)
        features[ones] = 1
        return diagnostics

    def entries(self, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
        (ones, diagnostics), shape = self._ones(column), (self.width, len(column.cells))
        return sparse.coo_array((np.ones(len(ones[0])), ones), shape), diagnostics

    def fill(self, features: Array, cell: Any) -> bool:
        if (label := label_of(cell)) is None:
            return False
        if label and (index := self._matcher.index(label)) >= 0:
            features[index] = 1
            return True
        if (place := self._place_of_others[bool(label)]) >= 0:
            features[place] = 1
        return not self._lacks(bool(label), not label)

    @property
    def takes_text(self) -> bool:
        if self.of_numbers is None:
            return bool(np.isnan(list(map(number_in, self.levels))).any())
        return not self.of_numbers

    def graph(self, cells: Input) -> Traced:
        if not (self.takes_text or differ_as_doubles(self.levels)):
            raise too_long_for_doubles(self.column)
        indices = cells.indices_in(self.levels, self.spellings)
        places = take([*range(len(self.levels)), *self._place_of_others], indices)
        lacks = self._lacks(indices == UNSEEN, indices == MISSING)
        return Traced([OneHot(places, self.width)], None, lacks, cells.cells)

    def lacks(self, column: Column) -> Mask:
        is_missing = column.labels.codes < 0
        is_unseen = (column.indices_in(self._matcher)[0] < 0) & ~is_missing
        return np.asarray(self._lacks(is_unseen, is_missing))

    def _lacks(self, is_unseen: Any, is_missing: Any) -> Any:
        is_seldom = self.rare_share < _USUALLY_RARE
        return ((is_unseen & is_seldom) | (is_missing & (not self.has_gaps))) & (not self.is_open)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.levels)

    @cached_property
    def _place_of_others(self) -> tuple[int, int]:
        """The feature of a gap, and that of a label that is not a level. Each may be -1."""
        return len(self.levels) if self.has_gaps else -1, self.width - 1 if self.has_rare else -1

    def labelled_rows(self, column: Column, rows: Indices) -> tuple[Sequence[str | None], Matrix]:
        labels = [*self.levels, *[None] * self.has_gaps, *[RARE] * self.has_rare]
        return labels, self.entries(column)[0].tocsr()[:, rows]

    def is_unknown(self, column: Column) -> bool:
        n_rows = len(column.cells)
        if self.is_open or len(self.levels) > n_rows or self.rare_share**n_rows > _BY_CHANCE:
            return False
        return not np.any(self._ones(column)[0][0] < len(self.levels) + self.has_gaps)

    def _ones(self, column: Column) -> tuple[tuple[Indices, Indices], list[Diagnostic]]:
        """Return the (features, rows) indices of the entries that are 1, and any diagnostics."""
        (indices, unseen), is_missing = column.indices_in(self._matcher), column.labels.codes < 0
        diagnostics = unexpected_gaps(self.column, self.has_gaps, is_missing) + self.unseen(unseen)
        if unseen and not self.has_rare and {own.lower() for own in self.levels} == _TRUTH_VALUES:
            # Other categories may gain levels, but here a third one is a slip.
            is_odd = np.asarray(column.labels.distinct.isin(unseen))
            fact, advice = "which is neither true nor false.", "Write it as in the training rows."
            diagnostics += column.about_labels(is_odd, "unread_cells", fact, advice)
        indices = np.where(indices < 0, np.where(is_missing, *self._place_of_others), indices)
        rows = np.flatnonzero(indices >= 0)
        return (indices[rows], rows), [] if self.is_open else diagnostics

    def unseen(self, labels: list[str]) -> list[Diagnostic]:
        """Report labels that are not among the levels."""
        if not labels:
            return []
        count = counted(len(labels), "category", "categories")
        fact = f"{quote(self.column)} has {count} that training did not have"
        outcome = "Each counts as none of the known ones."
        if self.has_rare:
            fact += f", or had in under {FEWEST_SHARING} rows"
            outcome = "They all count as one rare category."
        quoting, discreet = f"{fact}: {quote_list(labels)}. {outcome}", f"{fact}. {outcome}"
        return [Diagnostic("unseen_categories", quoting, _discreet=discreet)]


def label_of(cell: Any) -> str | None:
    """Return a plain cell's label, which is empty for a gap. None means that it is unclear."""
    if type(cell) is float:  # The label of a fraction depends on its column's precision.
        return "" if cell != cell else str(int(cell)) if cell % 1 == 0 and abs(cell) < 1e7 else None
    return str(cell) if isinstance(cell, str | int) else None
