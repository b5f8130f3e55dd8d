"""The rows that can be learnt from or scored, with their targets and weights."""

import re
from collections.abc import Sequence

import numpy as np

from stopwise._tables.column import Column
from stopwise._tables.encoders import in_order, places_among
from stopwise._tables.kinds import kind_of
from stopwise._tables.table import Table
from stopwise._tables.text import counted, loosely, quote
from stopwise._types import Array, Indices, Mask

MOST_CLASSES = 1_000
# Whole numbers pass for codes of classes if they are this few, and the rarest is not this rare.
_MOST_CODES, _RAREST_CODE = 30, 0.2
_NAMES_OF_CLASSES = re.compile(r"\b(class|label|category|type|species|variety|cultivar)\b")


def usable_rows(table: Table, needed: Sequence[str | None], weight: str | None) -> Table:
    """Set aside the rows that lack a needed value or have no weight, and a last row of totals."""
    is_kept, notes = np.ones(len(table), dtype=bool), []

    def set_aside(is_unfit: Mask, reason: str) -> None:
        if count := int(np.count_nonzero(is_unfit & is_kept)):
            notes.append(f"set aside {counted(count, 'row')} {reason}")
            is_kept[is_unfit] = False
        if not is_kept.any():
            raise ValueError(f"{table.source} has only rows {reason}.")

    if _ends_with_totals(table):
        set_aside(table.rows == table.rows[-1], "of totals")
    for column in table.select([name for name in (*needed, weight) if name is not None]):
        set_aside(_are_missing(column), f"with no {quote(column.name)}")
    if weight is not None:
        column = table.get(weight)
        if (is_negative := column.numbers() < 0).any():
            column.refuse_rows(is_negative, "and a weight cannot be negative.")
        set_aside(column.numbers() == 0, "of weight 0")
    return table.take(is_kept).noting(*notes)


def weights_of(table: Table, weight: str | None) -> Array:
    """Return the rows' weights."""
    return np.ones(len(table)) if weight is None else table.get(weight).numbers()


def task_of(target: Column) -> tuple[str, str]:
    """Return the task that a target suggests, and a word on why if it could be the other."""
    kind = kind_of(target)
    if kind == "text":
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
    # A count also starts at 0, but it has a thin tail.
    are_codes = np.array_equal(distinct, np.arange(len(distinct)))
    are_codes &= counts.min() >= _RAREST_CODE * counts.max()
    is_named_so = _NAMES_OF_CLASSES.search(loosely(target.name).replace("_", " "))
    if len(distinct) == 2 or are_codes or is_named_so:
        return "classification", "--task regression would treat them as amounts"
    return "regression", f"--task classification would treat its {len(distinct)} values as classes"


def classes_of(target: Column) -> tuple[list[str], Indices]:
    """Return the labels, and each row's place among them."""
    labels, name = target.labels.distinct, quote(target.name)
    if len(labels) > MOST_CLASSES or target.labels.counts.mean() < 2:
        raise ValueError(
            f"The target {name} has {len(labels):,} different labels in {len(target.cells):,} "
            f"rows. There can be {MOST_CLASSES:,} classes at most, with two rows each on average."
        )
    classes = in_order(labels.tolist())
    return classes, places_among(classes, target)[0]


def _are_missing(column: Column) -> Mask:
    return np.isnan(column.numbers()) if column.is_numeric else column.labels.codes < 0


def _ends_with_totals(table: Table) -> bool:
    """Say whether most numbers in the last row are the sums of those above them."""
    are_sums = []
    for column in table.columns:
        if column.is_numeric:
            values = np.asarray(column.cells, dtype=np.float64)
        elif len(table) < 100_000 and not column.is_temporal:  # totals are a spreadsheet's habit
            values = column.labels.by_row(column.label_numbers)
        else:
            continue
        if np.isfinite(last := values[-1]) and last:
            above = values[:-1]
            # A sum outgrows its terms, and looking at a few rules most columns out at once.
            is_large = len(above) > 3 and abs(last) > 2 * np.fmax.reduce(np.abs(above[:1_000]))
            are_sums.append(is_large and np.isclose(last, np.nansum(above), rtol=1e-3))
    return 0 < sum(are_sums) >= len(are_sums) / 3
