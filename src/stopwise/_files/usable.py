"""Which rows of a file can be fitted or scored."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from stopwise._columns.amounts import amounts, lost_counts
from stopwise._columns.column import Column
from stopwise._columns.kinds import kind_of
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._text import counted, listed_rows, quote
from stopwise._types import Mask

# A row of totals is sought in this many last rows, by looking at this many first columns.
_ROWS_OF_FOOTER, _COLUMNS_TRIED = 4, 200
# These codes for a missing value are also words. One is taken as a code without asking only if the
# file has it among numbers too, and it is in under this share of the rows.
_POSSIBLE_LABELS, _FEW_GAPS = ("NA", "N/A", "n/a", "NULL", "null"), 0.1


def usable_rows(
    table: Table,
    needed: Sequence[str | None],
    weight: str | None,
    exposure: str | None,
    *,
    is_training: bool,
) -> Table:
    """Drop totals, rows that lack a `needed` value, and rows of no weight or exposure.

    The first of `needed` is the target.
    """
    is_kept, notes, diagnostics = np.ones(len(table), dtype=bool), [], list[Diagnostic]()

    def set_aside(is_unusable: Mask, reason: str) -> None:
        if len(own := table.rows[is_unusable & is_kept]):
            notes.append(f"set aside {counted(len(own), 'row')} {reason} ({listed_rows(own)})")
            is_kept[is_unusable] = False
        if not is_kept.any():
            raise ValueError(f"{table.source} has only rows {reason}.")

    rows = np.arange(len(table))
    if _are_totals(table, 0, slice(1, None)):
        set_aside(rows == 0, "of totals")
    for row in rows[-_ROWS_OF_FOOTER:]:
        if _are_totals(table, row, slice(row)):
            set_aside(rows >= row, "from the totals down")
    for column in table.select([name for name in (*needed, weight, exposure) if name is not None]):
        is_missing = _are_missing(column)
        if is_missing.any() and kind_of(column) == "text":
            diagnostics += _codes_or_labels(column, table, may_guess=not is_training)
        set_aside(is_missing, f"with no {quote(column.name)}")
    for name, noun in (weight, "weight"), (exposure, "exposure"):
        if name is not None:
            amounts((column := table.get(name)).take(is_kept), noun)
            if noun == "exposure":
                diagnostics += lost_counts(table.get(needed[0] or ""), column)
            set_aside(column.numbers() == 0, f"of {noun} 0")
    return table.take(is_kept).with_notes(*notes).with_diagnostics(*diagnostics)


def _codes_or_labels(column: Column, table: Table, *, may_guess: bool) -> Iterator[Diagnostic]:
    """Ask whether a word such as NA is a label, unless the file shows that it means no value."""
    cells, cell_format = column.cells.str.strip(), column.cell_format
    for code in _POSSIBLE_LABELS:
        is_undecided = code in cell_format.usual_codes and code not in cell_format.missing
        if is_undecided and (is_code := np.asarray(cells == code)).any():
            option = shlex.quote(f"{column.name}={code}")
            advice = f"If it is a label, give --not-missing {option}."
            if not (may_guess or (code in table.gap_codes and is_code.mean() < _FEW_GAPS)):
                advice += f" If not, give --missing {option} to set those rows aside."
                column.raise_for_rows(is_code, "which could be a label or mean no value.", advice)
            fact = f"{column.describe_rows(is_code)}, which was taken to mean no value."
            yield Diagnostic("na_label", fact, advice)


def _are_missing(column: Column) -> Mask:
    if column.is_temporal:
        return np.isnan(column.stored_days)
    return np.isnan(column.stored_numbers.values) if column.is_numeric else column.labels.codes < 0


def _are_totals(table: Table, row: int, others: slice) -> bool:
    """Say whether at least a third of the numbers in a row are the sums of the `others` rows."""
    are_sums = []
    for column in table.columns[:_COLUMNS_TRIED]:
        if column.is_numeric:
            values = np.asarray(column.cells)
        elif len(table) < 100_000 and column.cells.dtype == "str":
            # Parse text only in small tables, because rows of totals come from spreadsheets.
            values = column.labels.by_row(column.label_numbers)
        else:
            continue
        total, terms = float(values[row]), values[others]
        if total and np.isfinite(total) and len(terms) > 3:
            # Require a total to be over twice the largest of the first 1,000 terms. This rules out
            # most columns without summing them.
            is_large = abs(total) > 2 * float(np.fmax.reduce(np.abs(terms[:1_000])))
            are_sums.append(is_large and np.isclose(total, np.nansum(terms), rtol=1e-3))
    return 0 < sum(are_sums) >= len(are_sums) / 3
