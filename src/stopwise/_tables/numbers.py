"""Numbers as people write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stopwise._types import Array, Mask

_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}
_WHOLE = {
    mark: f"([0-9]+|[1-9][0-9]{{0,2}}({between}[0-9]{{3}})+)"
    for mark, between in _THOUSANDS.items()
}
_NUMBER = {
    mark: f"[+-]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, whole in _WHOLE.items()
}
_SYMBOLS = "$€£¥₹%"


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """Return the number in each cell, or NaN if it holds none."""
    text, scale = text.str.replace("−", "-"), 1
    # One symbol throughout is a format. Several would be different units.
    for symbol in _SYMBOLS:
        if text.str.contains(symbol, regex=False).sum() > text.count() / 2:
            pattern = rf"^([+-]?)[{symbol}] ?| ?[{symbol}]$"
            has_symbol = text.str.contains(symbol, regex=False)
            text = text.str.replace(pattern, r"\1", regex=True).where(has_symbol)
            scale = 100 if symbol == "%" else 1
    digits = text.where(text.str.fullmatch(_NUMBER[decimal]))
    digits = digits.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
    return np.asarray(digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan) / scale)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most cells need in order to be numbers, if any cell needs one."""
    point, comma = (re.compile(_NUMBER[mark]).fullmatch for mark in ".,")
    bare = (" ".join(cell.split()).strip(f"{_SYMBOLS}−- ") for cell in cells)
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in bare)
    return None if lead == 0 else "." if lead > 0 else ","


def either_way(marks: str) -> str:
    """Return the pattern of cells, such as 1,234, where a mark may or may not be decimal."""
    return rf"[^0-9.,]*[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}[^0-9.,]*"


def resemble_numbers(text: pd.Series) -> Mask:
    """Say which cells are a number with something on it, such as a unit or brackets."""
    pattern = rf"[-−+(<>~≈{_SYMBOLS} ]*[0-9][0-9.,' ]*[^0-9 ]{{0,8}}"
    return np.asarray(text.str.fullmatch(pattern), dtype=bool)


def write_number(number: float, decimal: str = ".") -> str:
    """Return a number as a label, which is the same whether it was stored as 3 or as 3.0."""
    return str(number).removesuffix(".0").replace(".", decimal)
