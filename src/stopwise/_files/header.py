"""Finding a table's column names among the first rows of a text file or a sheet."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from stopwise._columns.column import MISSING_CODES
from stopwise._columns.subheaders import (
    ROWS_COMPARED,
    count_subheaders,
    filled_columns,
    holds_labels,
    holds_values,
    is_value,
)
from stopwise._files.read_options import ReadOptions
from stopwise._text import normalised, quote_list

#: Rows of cells as text, by row number.
Rows: TypeAlias = dict[int, list[str]]

#: The header is sought among this many first rows.
HEADER_ROWS = 50
_ROWS_COMPARED = 50  # with the row of names
_WORD = re.compile(r"[^\W\de]|^e")  # matches any letter except the e in a number such as 1e5


class Header(NamedTuple):
    """The column names, and the rows that they came from."""

    names: list[str]
    first: int  # the number of the header's first row, or 0 if there is no header
    last: int  # the data start after this row
    set_aside: tuple[int, ...] = ()  # rows of units or descriptions under the names


def likeliest_header(rows: Rows, options: ReadOptions) -> tuple[int, int]:
    """Return the number of the row that has most of the wanted names, and how many it has.

    A tie goes to the first row with the most cells that contain letters, because a title has few
    cells and a row of data has numbers. But a label can be a wanted name too, as "spam" is in a
    column of that name, so a full row above that has the name in the same column goes first.
    """
    keys = set(map(normalised, options.wanted))

    def score(row: int) -> tuple[int, int]:
        names = set(map(normalised, rows.get(row, [])))
        return len(keys & names), sum(bool(_WORD.search(name)) for name in names)

    if options.header_row is not None:
        return options.header_row, score(options.header_row)[0]
    candidates = [row for row in itertools.islice(rows, HEADER_ROWS) if not options.skips(row)]
    best = max(candidates, key=score, default=1)
    best = next((n for n in candidates if n < best and _heads(rows[n], rows[best], keys)), best)
    return best, score(best)[0]


def _heads(upper: list[str], lower: list[str], keys: set[str]) -> bool:
    """Say whether a row spans a lower one, and has its wanted names in the same columns."""
    places = [
        index for index, cell in enumerate(lower) if cell.strip() and normalised(cell) in keys
    ]
    above, below = ([i for i, cell in enumerate(row) if cell.strip()] for row in (upper, lower))
    if not places or len(above) <= len(below) / 2 or above[-1] < below[-1]:
        return False
    return all(normalised(upper[index]) == normalised(lower[index]) for index in places)


def find_header(rows: Rows, options: ReadOptions, source: str) -> Header:
    """Return the header. Raise if the row that seems to be the header looks like data."""
    row, _ = likeliest_header(rows, options)
    names = rows.get(row, [])
    if options.header_row is not None:
        if row and not any(map(str.strip, names)):
            raise ValueError(f"--header-row is {row}, but that row of {source} is empty.")
        return Header(names, row, row)

    below = [n for n in rows if n > row and not options.skips(n) and any(map(str.strip, rows[n]))]
    body = [rows[n] for n in below[:ROWS_COMPARED]]
    missing = {"", *MISSING_CODES, *(c.rpartition("=")[2] for c in options.cell_format.missing)}
    if _looks_like_data(names, filled_columns(body[:_ROWS_COMPARED], missing)):
        raise ValueError(
            f"Row {row} of {source} looks like data, not names: {quote_list(names[:4])}.\n"
            "Give --no-header, which names the columns 1, 2 and so on, or give the row of names, "
            f"such as --header-row {row}."
        )
    header = Header(names, row, row)
    above = [] if options.skips(row - 1) else rows.get(row - 1, [])
    is_upper_row = sum(map(bool, above)) > 1 and not any(map(is_value, above))
    if is_upper_row and (joined := _joined(above, names, body)) != _joined([], names, body):
        header = Header(joined, row - 1, row)
    for number, cells in zip(below, body[: count_subheaders(body, missing)], strict=False):
        pairs = itertools.zip_longest(names, cells, fillvalue="")
        has_groups = any(cell.strip() and not name.strip() for name, cell in pairs)
        if has_groups and number == row + 1 and len(cells) <= len(names):
            header = Header(_joined(names, cells, body), row, number)
        else:
            header = header._replace(last=number, set_aside=(*header.set_aside, number))
    return header


def _looks_like_data(row: list[str], columns: list[list[str]]) -> bool:
    """Say whether a row has values, and no cell that is unlike the cells below it."""
    values = []
    for cell, column in zip(map(str.strip, row), columns, strict=False):
        if not cell or cell in MISSING_CODES or not column:
            continue
        if holds_values(column):
            if not is_value(cell):
                return False
            values.append((cell, column))
        elif cell not in column and holds_labels(column):
            return False
    # Rising years, and evenly rising whole numbers such as 0, 1, 2, are usually names.
    if len(values) > 1 and all(cell.isdecimal() for cell, _ in values):
        steps = {float(b) - float(a) for (a, _), (b, _) in itertools.pairwise(values)}
        are_years = all(1900 <= float(cell) <= 2100 for cell, _ in values)
        is_even = len(steps) == 1 and (min(steps) == 1 or len(values) > 2)
        if min(steps) > 0 and (are_years or is_even):
            return all(cell in column for cell, column in values)
    return bool(values)


def _joined(upper: list[str], lower: list[str], body: Sequence[list[str]]) -> list[str]:
    """Return the names in a header of two rows, whose upper cells may span several columns.

    The lower cell is the name. The upper one stands in for an empty name, and goes before a name
    that several columns share.
    """
    counts, names, group = Counter(map(str.strip, lower)), [], ""
    for index, pair in enumerate(itertools.zip_longest(upper[: len(lower)], lower, fillvalue="")):
        top, name = map(str.strip, pair)
        group = top or group
        if name:
            names.append(f"{group} {name}".strip() if counts[name] > 1 else name)
        else:
            has_cells = any(any(row[index : index + 1]) for row in body)
            names.append(top if has_cells and top not in counts else "")
    return names + upper[len(lower) :] * any(len(row) > len(lower) for row in body)
