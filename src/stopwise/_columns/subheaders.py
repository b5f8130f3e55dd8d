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
    words = []
    for cell, column in zip(cells, columns, strict=False):
        if cell in missing:
            continue
        if cell in column:
            return False
        if holds_values(column):
            words += [cell] * bool(re.search(r"[^\W\d]|[%°$€£¥₹]", cell))
        elif holds_labels(column):
            # A label may be rare, but it is seldom a question, or far longer than the others.
            words += [cell] * (1 + (cell[-1] == "?" or len(cell) > 2 * max(map(len, column))))
        elif re.search("[0-9]", cell) and all(re.search("[0-9]", other) for other in column):
            return False
    # One word among other text is more likely a faulty cell in a row of data.
    # A dash stands for no unit.
    is_alone = sum(cell not in missing and cell not in "-–—" for cell in cells) == 1 < len(cells)
    return len(words) > 1 or (len(words) == 1 and (is_alone or words[0][0] in "(["))
