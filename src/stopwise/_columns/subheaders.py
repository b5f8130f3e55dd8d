"""Recognising rows of units, questions or descriptions between the names and the data."""

import itertools
import re
from collections.abc import Collection, Sequence

#: A row is compared with this many rows below it, in this many first columns.
ROWS_COMPARED, _COLUMNS_COMPARED = 200, 200
# Survey tools write up to two rows under the names, and a row of units may follow.
_MOST_SUBHEADERS = 3
_VALUE = re.compile(r"[-+−($€£¥₹\s]*[.,]?[0-9][-+0-9.,:/'’\sTZeE]*[%$€£¥₹)\s]*")
_ROWS_PER_LABEL = 5  # with this many, a new label in the first row is a surprise
_QUESTION = re.compile(r'.*[?？]|\{".*\}|(Open-Ended )?Response')  # as survey tools write them
# The signs of a header: a new label, a word above numbers or a phrase above shorter labels, and a
# question. One odd cell is more likely a slip or a rare answer, so they must add up to a question.
_WEAK, _STRONG, _SURE = 1, 2, 4


def is_value(cell: str) -> bool:
    """Say whether a cell is a number, or a date or time in digits."""
    return bool(_VALUE.fullmatch(cell))


def filled_columns(body: Sequence[list[str]], missing: Collection[str]) -> list[list[str]]:
    """Return the cells that are not missing, for each of the first columns."""
    columns = itertools.islice(itertools.zip_longest(*body, fillvalue=""), _COLUMNS_COMPARED)
    return [[cell for cell in map(str.strip, cells) if cell not in missing] for cells in columns]


def holds_values(column: list[str]) -> bool:
    return sum(map(is_value, column)) > len(column) / 2


def holds_labels(column: list[str]) -> bool:
    return 0 < _ROWS_PER_LABEL * len(set(column)) <= len(column)


def count_subheaders(body: Sequence[list[str]], missing: Collection[str]) -> int:
    """Return how many of the first rows are not data."""
    counts = range(1, min(_MOST_SUBHEADERS, len(body)) + 1)
    # Each is compared with the rows under all of them, since two may share a cell.
    for count in reversed(counts):
        if not any(is_value(cell.strip()) for row in body[:count] for cell in row):
            columns = filled_columns(body[count:], missing)
            if all(_is_subheader(row, columns, missing) for row in body[:count]):
                return count
    return 0


def _is_subheader(row: list[str], columns: list[list[str]], missing: Collection[str]) -> bool:
    """Say whether a row has words above values or a few labels, and no cell like those below it."""
    if (cells := [cell.strip() for cell in row])[0].startswith("# "):
        return False
    signs, filled = 0, [cell for cell in cells if cell not in missing and cell not in "-–—"]
    for cell, column in zip(cells, columns, strict=False):
        if cell in missing:
            continue
        if cell in column:
            return False
        if holds_values(column):
            if re.search(r"[^\W\d]|[%°$€£¥₹]", cell):
                is_unit = cell[0] in "([" or len(filled) == 1 < len(cells)
                signs += _SURE if is_unit else _STRONG
        elif re.search("[0-9]", cell) and all(re.search("[0-9]", other) for other in column):
            return False
        elif _QUESTION.fullmatch(cell) and len(cell) > 1 and 2 * len(set(column)) <= len(column):
            signs += _SURE
        elif holds_labels(column):
            signs += _STRONG if " " in cell and len(cell) > max(map(len, column)) else _WEAK
    return signs >= _SURE
