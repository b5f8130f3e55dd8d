"""What a column's cells and the target show about how to use it. Its name is no evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.special import chdtrc

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING, LABELS_TRIED, Column, Numbers
from stopwise._columns.encoders.text import UNSPACED
from stopwise._columns.notation import Notation
from stopwise._columns.quantities import PLAIN, family_of, read_quantities
from stopwise._solve.serial import is_sorted_by_target
from stopwise._types import Array, Indices, Mask

#: The members that take the features: named ones, kernel estimators alone, or other estimators.
Readers: TypeAlias = Literal["named", "kernels", "estimators"]

MANY_LABELS = 20
FEW_ROWS = 10  # for each label
# This share of a column's numbers have this many kinds of unit, unlike seats or addresses.
_USUAL, _FEW_UNITS = 0.8, 2
_PHRASE = rf" |[{UNSPACED}].{{3}}|.{{25}}"
_HEXADECIMAL = r"(?i)\{?[0-9a-f-]{8,}\}?"
_YEARS = 1_800, 2_200
_STEADY = 0.45  # a median logarithm of the ratio of adjacent steps; that of random ones is 1.1
# Codes are sought in a sample of rows, and for the first classes.
_ROWS_TRIED, _TARGETS_TRIED = 30_000, 20
# The named members' curves can bend at each of a dozen values anyway.
_FEWEST_CODES, _FEWEST_FOR_NAMED = 3, 13
# A smooth effect must have under this chance to look so rough, with each value's part capped.
# The effect must also have this share of the roughness that it would have in random order.
_CHANCE, _LARGEST_SQUARE, _ROUGH = 3e-5, 25.0, 0.5
_SHUFFLES = 50
_FEW_GAPS, _CLEAR = 50, 3.0  # the second is in standard errors


def has_quantities(column: Column) -> bool:
    """Say whether most cells, or most different cells, hold a number."""
    text, counts = column.labels.commonest(LABELS_TRIED)
    if text.str.fullmatch(r"\([0-9]+\)|True|False").mean() > 0.5:  # labels, not debts or ones
        return False
    found = read_quantities(text, column.cell_format.decimal)
    is_number = ~np.isnan(found.values)
    if max(is_number.mean(), np.average(is_number, weights=counts)) <= 0.5:
        return False
    # Scores such as 2-1, and shifts such as 22-6, only look like ranges.
    is_shaped = ~np.array([form.is_word for form in found.forms])[found.codes]
    if is_number[is_shaped].mean() < _USUAL:
        return False
    families = pd.factorize(pd.Series([family_of(form.unit) for form in found.forms]))[0]
    sizes = np.bincount(families[found.codes], counts * is_number)
    return bool(np.sort(sizes)[-_FEW_UNITS:].sum() >= _USUAL * sizes.sum())


def has_labels_of_numbers(column: Column, notation: Notation) -> bool:
    """Say whether numbers that are written with text may mean more than their values.

    That holds for a few labels such as "18-24", and for codes such as "250.1" and "250.10".
    """
    if list(notation.forms) in ([], [PLAIN]):
        return False
    counts = column.labels.counts
    _, firsts = np.unique(column.labels.codes, return_index=True)
    values = notation.numbers(column).values[firsts[-len(counts) :]][counts >= FEW_ROWS]
    values = values[~np.isnan(values)]
    is_written = notation.forms[0] != PLAIN and counts.mean() >= FEW_ROWS
    return bool(is_written or len(np.unique(values)) < len(values))


def are_serials(column: Column) -> bool:
    """Say whether the labels differ only in one number, as P-017 does, or are hexadecimal keys."""
    text = column.labels.distinct.iloc[:: 1 + len(column.labels.distinct) // LABELS_TRIED]
    if (are_keys := bool(text.str.fullmatch(_HEXADECIMAL).all())) or not _have_one_pattern(text):
        return are_keys
    return bool(np.sum(text.str.split("[^0-9]+", expand=True).nunique() > 1) == 1)


def _have_one_pattern(text: pd.Series) -> bool:
    return bool(text.str.replace("[0-9]+", "0", regex=True).nunique() == 1)


def is_free_text(column: Column) -> bool:
    """Say whether new rows will often have new labels, of which only parts can be recognised."""
    counts = column.labels.counts
    n_rare = np.count_nonzero(counts < FEWEST_SHARING)
    if n_rare < min(MANY_LABELS / 2, counts.sum()) or are_serials(column):
        return False
    if counts.mean() < 2:
        return True
    are_phrases = column.labels.distinct.iloc[:LABELS_TRIED].str.contains(_PHRASE).mean() > 0.5
    return bool(are_phrases and (counts.mean() < FEW_ROWS or n_rare > len(counts) / 2))


@dataclass(frozen=True)
class Evidence:
    """The training rows."""

    columns: Sequence[Column]
    targets: Array  # (targets, rows), with ±1 for classes
    weights: Array | None
    readers: Readers

    def counts_sorted_rows(self, numbers: Numbers) -> bool:
        """Say whether these number the rows of a table that was sorted by its target.

        The rows may since have been shuffled, and up to half taken away. Years are not row numbers.
        """
        values, (low, high, has_missing) = numbers
        if has_missing or not (low >= 0 and MANY_LABELS <= len(values) <= high - low + 1):
            return False
        if high - low > 2 * len(values) or _YEARS[0] <= low <= high <= _YEARS[1] or low % 1:
            return False
        steps = np.diff(values[order := values.argsort()])
        is_counter = np.all(steps >= 1) and not np.any(steps % 1)
        return bool(is_counter) and self._sorts_targets(order)

    def labels_sorted_rows(self, column: Column) -> bool:
        """Say whether labels such as INV-2024-17 were given to rows in the order of the target."""
        codes, text = column.labels
        if len(text) < max(len(codes), MANY_LABELS) or not _have_one_pattern(text[:LABELS_TRIED]):
            return False
        return any(map(self._sorts_targets, (codes, text.argsort().to_numpy())))

    def _sorts_targets(self, order: Indices) -> bool:
        """Say whether an order sorts the target, and not because the target grows steadily.

        The steps between sorted random values are exponential, and so are very uneven.
        """
        if not is_sorted_by_target(targets := self.targets[:, order]):
            return False
        steps = np.abs(np.diff(targets[0]))
        return not (steps.all() and np.median(np.abs(np.diff(np.log(steps)))) < _STEADY)

    def are_codes(self, numbers: Numbers) -> bool:
        """Say whether whole numbers have effects of their own, as the numbers of shops do."""
        # A table with more columns than rows is one of measurements, and is slow to test.
        if len(self.columns) > len(numbers.values) or np.any(numbers.values[:LABELS_TRIED] % 1 > 0):
            return False
        values = numbers.values[self._sample]
        fewest = _FEWEST_FOR_NAMED if self.readers == "named" else _FEWEST_CODES
        if np.any(values % 1 > 0) or not _is_rough(values, self._ranks, fewest):
            return False
        # Copies of rows agree in every column, so they are no evidence.
        return _is_rough(values[self._firsts], self._ranks[:, self._firsts], fewest)

    def are_stray(self, is_missing: Mask) -> bool:
        """Say whether gaps are too few to learn from, and show no clear relation to the target."""
        if (count := int(is_missing.sum())) > min(_FEW_GAPS, len(is_missing) / 10):
            return False
        targets = self.targets[:_TARGETS_TRIED]
        shifts = np.abs(targets[:, is_missing].mean(axis=1) - targets.mean(axis=1))
        # A row or two may be anything, so they show nothing.
        return count < FEWEST_SHARING or bool(
            np.all(shifts * np.sqrt(count) <= _CLEAR * targets.std(axis=1))
        )

    def are_related(self, terms: sparse.coo_array) -> bool:
        """Say whether (terms, rows) features covary with the target more than with its shuffles."""
        terms, generator = terms.tocsc()[:, self._sample], np.random.default_rng(0)
        ranks = (self._ranks - self._ranks.mean(axis=1, keepdims=True)).T
        shuffled = [np.sum((terms @ generator.permutation(ranks)) ** 2) for _ in range(_SHUFFLES)]
        return bool(np.sum((terms @ ranks) ** 2) > max(shuffled))

    @cached_property
    def _sample(self) -> slice:
        return slice(None, None, 1 + self.targets.shape[1] // _ROWS_TRIED)

    @cached_property
    def _ranks(self) -> Array:
        return np.asarray(pd.DataFrame(self.targets[:_TARGETS_TRIED, self._sample]).rank(axis=1))

    @cached_property
    def _firsts(self) -> Indices:
        """The rows of the sample that are not copies of earlier ones."""
        cells = [own.cells.iloc[self._sample] for own in self.columns if own.cells.dtype != object]
        return np.flatnonzero(~pd.concat(cells, axis=1, ignore_index=True).duplicated())


def _is_rough(values: Array, targets: Array, fewest: int) -> bool:
    """Compare the mean target at each common value with a line between those on either side."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_common = (counts >= FEWEST_SHARING) & ~np.isnan(distinct)
    if np.count_nonzero(is_common) < fewest:
        return False
    distinct, counts, is_known = distinct[is_common], counts[is_common], is_common[codes]
    codes, n_repeats = (np.cumsum(is_common) - 1)[codes[is_known]], np.sum(counts - 1)
    targets, steps = targets[:, is_known], np.diff(distinct)
    means = np.array([np.bincount(codes, own) for own in targets]) / counts
    within = np.sum((targets - means[:, codes]) ** 2, axis=1, keepdims=True) / n_repeats + 1e-9
    share = steps[:-1] / (steps[:-1] + steps[1:])
    contrast = np.column_stack([share - 1, np.ones_like(share), -share])
    noise = within * np.sum(contrast**2 / sliding_window_view(counts, 3), axis=1)
    squares = np.sum(contrast * sliding_window_view(means, 3, axis=1), axis=2) ** 2 / noise
    # Without any effect, each square has a mean of 1. Neighbouring ones share rows, as classes do.
    freedom = max(1 / (2 / len(share) + 1 / n_repeats), 1)
    if chdtrc(freedom, freedom * np.minimum(squares, _LARGEST_SQUARE).mean()) > _CHANCE:
        return False
    between = targets.var(axis=1, keepdims=True) - within
    return bool(
        squares.mean() - 1 > _ROUGH * np.mean(between * np.sum(contrast**2, axis=1) / noise)
    )
