"""Inferring what most of a column's cells hold, and what task a target suggests."""

import re
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from stopwise._columns import dates, days
from stopwise._columns.calendar import numbers_as_days
from stopwise._columns.column import LABELS_TRIED, Column
from stopwise._columns.quantities import DURATION, read_numbers, read_quantities
from stopwise._columns.vectors import read_vector
from stopwise._text import name_in_words, natural_sort, normalised, quote
from stopwise._types import Array, Indices, Mask

Kind: TypeAlias = Literal["number", "date", "time of day", "vector", "text", "empty"]

_VECTORS_TRIED = 20
_MAY_BE_TIME = r"(?i)[0-9０-９]{2}|[0-9][-/.][0-9]|[0-9] ?[ap]m"
_FEW_SLIPS = 0.02  # of the labels
# One number in thirty from this range is a date like 20240131, so a few that all are show dates.
_COMPACT_DATES, _FEWEST_COMPACT = (1.8e7, 2.2e7), 5
# Nothing in its cells tells a spreadsheet's serial dates from amounts. Under such a name they get
# a date's cycles besides their trend, so a wrong guess loses nothing.
_DATE = re.compile(r"(.* )?(?<!to )(date|datetime|datum|fecha)|(date|datum|fecha) .*")
MOST_CLASSES = 1_000
# A target of 0, 1, 2... is taken as classes if it has at most this many values, and the rarest has
# at least this share of the commonest one's rows.
_MOST_CODES, _RAREST_CODE = 30, 0.2
_NAMES_OF_CLASSES = re.compile(r"\b(class|label|category|type|species|variety|cultivar)\b")


def kind_of(column: Column) -> Kind:
    """Return the kind of most cells. Numbers with units or in ranges count as text."""
    if column.is_temporal:
        return "empty" if np.isnan(column.stored_days).all() else "date"
    if column.is_numeric:
        values, value_range = column.stored_numbers
        return "empty" if np.isnan(value_range.low) else _number_or_date(column, values)
    if _has_vectors(column):
        return "vector"
    if not len(column.labels.distinct):
        return "empty"
    if isinstance(column.declared, pd.PeriodDtype):
        return "date"
    if not column.labels.distinct.str.contains("[0-9０-９]").any():
        return "text"

    # Parse only the commonest labels, which is enough to find the kind of most cells.
    text, counts = column.labels.commonest(LABELS_TRIED)
    values = read_numbers(text, column.cell_format.decimal)

    def share(fits: Mask) -> float:
        return float(max(counts[fits].sum() / counts.sum(), fits.mean()))

    if text.str.fullmatch(r"\([0-9]+\)").all():  # labels such as (1) and (2), not debts
        return "text"
    if share(~np.isnan(values)) > 0.5:
        return _number_or_date(column, values)
    if not text.str.contains(_MAY_BE_TIME).any():  # which saves most of the time for plain labels
        return "text"
    form = days.given_format(column)
    if form and share(~np.isnan(dates.read_formatted(text, form))) > 0.5:
        return "date"
    is_date = ~np.isnan(np.fmax(dates.read_dates(text, True), dates.read_dates(text, False)))
    is_clock = ~np.isnan(dates.read_clock(text))
    # Seasons such as 2013-14 show that those such as 2010-11 are not months.
    are_seasons = np.mean(text.str.fullmatch("[0-9]{4}[-/][0-9]{2}") & ~is_date) > _FEW_SLIPS
    if share(is_date) > max(0.5, share(is_clock)) and not are_seasons:
        return "date"
    # Cells such as 31:10 show that those such as 12:30 are durations too.
    are_durations = np.mean(text.str.fullmatch(DURATION) & ~is_clock) > _FEW_SLIPS
    return "time of day" if share(is_clock) > 0.5 and not are_durations else "text"


def _number_or_date(column: Column, values: Array) -> Kind:
    is_named = bool(_DATE.fullmatch(name_in_words(column.name)))
    if is_named and days.given_format(column):
        return "date"
    if not (
        is_named or _COMPACT_DATES[0] < np.fmax.reduce(values[:LABELS_TRIED]) < _COMPACT_DATES[1]
    ):
        return "number"
    known = np.unique(values[~np.isnan(values)])
    is_compact = len(known) >= _FEWEST_COMPACT and known[0] > _COMPACT_DATES[0]
    is_possible = known[0] >= 3_000 if is_named else is_compact and not np.any(known % 1)
    return "date" if is_possible and not np.isnan(numbers_as_days(known)).any() else "number"


def _has_vectors(column: Column) -> bool:
    """Say whether most cells list numbers, and nearly all of those list equally many."""
    head = column.cells.iloc[:LABELS_TRIED].dropna()
    first = (head if len(head) else column.cells.dropna()).iloc[:_VECTORS_TRIED]
    fewest = 1 if column.cells.dtype == object else 2  # text such as (5) is a debt
    if not any(len(read_vector(cell)) >= fewest for cell in first):
        return False
    lengths = np.fromiter(map(len, column.vectors), np.intp)
    lengths = lengths[lengths > 0]
    is_even = np.bincount(lengths).max() >= (1 - _FEW_SLIPS) * len(lengths) - 1
    return bool(is_even and len(lengths) > column.cells.count() / 2)


def _have_one_unit(labels: pd.Series, decimal: str) -> bool:
    found = read_quantities(labels, decimal)
    forms = [found.forms[code].text for code in np.unique(found.codes)]
    is_read = np.isnan(found.values).mean() < 0.1
    return bool(is_read and len(forms) <= 3 and not any("#-#" in form for form in forms))


def infer_task(target: Column) -> tuple[str, str]:
    """Return the task that a target suggests, and a note if the other task is plausible too."""
    kind = kind_of(target)
    if kind == "text":
        labels = target.labels.distinct.iloc[:LABELS_TRIED]
        if len(labels) > 4 and _have_one_unit(labels, target.cell_format.decimal):
            raise ValueError(
                f"The target {quote(target.name)} has numbers with text on them, such as "
                f"{quote(labels[0])}. Remove the text, or add --task classification."
            )
        return "classification", ""
    if kind != "number":
        raise ValueError(
            f"The target {quote(target.name)} holds a {kind} in each row. Give a column of "
            "numbers or classes, or use --task classification."
        )
    values = target.numbers()
    if len(np.unique(values[:1_000])) > _MOST_CODES:
        return "regression", ""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > _MOST_CODES or np.any(distinct % 1) or counts.mean() < 2:
        return "regression", ""
    # Counts are also 0, 1, 2..., but unlike class codes their largest values are rare.
    are_codes = np.array_equal(distinct, np.arange(len(distinct)))
    are_codes &= counts.min() >= _RAREST_CODE * counts.max()
    has_class_name = _NAMES_OF_CLASSES.search(normalised(target.name).replace("_", " "))
    if len(distinct) == 2 or are_codes or has_class_name:
        return "classification", "--task regression would treat them as amounts"
    return "regression", f"--task classification would treat its {len(distinct)} values as classes"


def classes_of(target: Column) -> tuple[list[str], Indices]:
    """Return the sorted class labels, and each row's index in them."""
    labels, name = target.labels.distinct, quote(target.name)
    if len(labels) > MOST_CLASSES or target.labels.counts.mean() < 2:
        raise ValueError(
            f"The target {name} has {len(labels):,} different labels in {len(target.cells):,} "
            f"rows. There can be {MOST_CLASSES:,} classes at most, with two rows each on average."
            "\nIf they are amounts, use --task regression."
        )
    classes = natural_sort(labels.tolist())
    return classes, target.indices_in(classes)[0]
