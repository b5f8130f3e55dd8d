"""The rows that can be learnt from or scored, with their targets and weights."""

from collections.abc import Sequence

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._tables.column import Column
from stopwise._tables.kinds import kind_of
from stopwise._tables.table import Table
from stopwise._tables.text import counted, quote
from stopwise._types import Array, Mask

_ROWS_OF_FOOTER, _COLUMNS_TRIED = 4, 200


def usable_rows(table: Table, needed: Sequence[str | None], weight: str | None) -> Table:
    """Set aside the rows that lack a needed value or have no weight, and totals."""
    is_kept, notes, diagnostics = np.ones(len(table), dtype=bool), [], []

    def set_aside(is_unfit: Mask, reason: str) -> None:
        if count := int(np.count_nonzero(is_unfit & is_kept)):
            notes.append(f"set aside {counted(count, 'row')} {reason}")
            is_kept[is_unfit] = False
        if not is_kept.any():
            raise ValueError(f"{table.source} has only rows {reason}.")

    places = np.arange(len(table))
    if _are_totals(table, 0, slice(1, None)):
        set_aside(places == 0, "of totals")
    for place in places[-_ROWS_OF_FOOTER:]:
        if _are_totals(table, place, slice(place)):
            set_aside(places >= place, "from the totals down")
    for column in table.select([name for name in (*needed, weight) if name is not None]):
        set_aside(is_gap := _are_missing(column), f"with no {quote(column.name)}")
        is_na = is_gap & np.asarray(column.cells == "NA")
        if is_na.any() and kind_of(column) == "text":
            fact = f"{column.cite(is_na)}, which means no value."
            diagnostics.append(Diagnostic("na_label", fact, "If it is a label, rename it."))
    if weight is not None:
        column = table.get(weight)
        if (is_negative := column.numbers() < 0).any():
            column.refuse_rows(is_negative, "and a weight cannot be negative.")
        set_aside(column.numbers() == 0, "of weight 0")
    return table.take(is_kept).noting(*notes).with_diagnostics(*diagnostics)


def weights_of(table: Table, weight: str | None) -> Array:
    """Return the rows' weights."""
    return np.ones(len(table)) if weight is None else table.get(weight).numbers()


def _are_missing(column: Column) -> Mask:
    if column.is_temporal:
        return np.isnan(column.days().values)
    return np.isnan(column.numbers()) if column.is_numeric else column.labels.codes < 0


def _are_totals(table: Table, place: int, others: slice) -> bool:
    """Say whether many of the numbers in one row are the sums of those in other rows."""
    are_sums = []
    for column in table.columns[:_COLUMNS_TRIED]:
        if column.is_numeric:
            values = np.asarray(column.cells)
        elif len(table) < 100_000 and not column.is_temporal:  # totals are a spreadsheet's habit
            values = column.labels.by_row(column.label_numbers)
        else:
            continue
        total, terms = float(values[place]), values[others]
        if total and np.isfinite(total) and len(terms) > 3:
            # A sum outgrows its terms, and looking at a few rules most columns out at once.
            is_large = abs(total) > 2 * float(np.fmax.reduce(np.abs(terms[:1_000])))
            are_sums.append(is_large and np.isclose(total, np.nansum(terms), rtol=1e-3))
    return 0 < sum(are_sums) >= len(are_sums) / 3
