"""Numbers as people write them."""

import re
from collections import Counter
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
_CELLS_TRIED, _FEW_UNITS = 1_000, 3


def symbol_of(text: pd.Series) -> str:
    """Return the currency or per cent sign that most cells have, if they have one."""
    counts = Counter(char for char in "".join(text.dropna()[:_CELLS_TRIED]) if char in _SYMBOLS)
    [(symbol, count)] = counts.most_common(1) or [("", 0)]
    return symbol if count > min(text.count(), _CELLS_TRIED) / 2 else ""


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """Return the number in each cell, or NaN if it holds none."""
    text = text.str.replace("−", "-")
    # One symbol throughout is a format. Several would be different units.
    if symbol := symbol_of(text):
        bare = text.str.replace(rf"^([+-]?)[{symbol}] ?| ?[{symbol}]$", r"\1", regex=True)
        text = bare.where(bare != text)
    scale = 100 if symbol == "%" else 1
    digits = text.where(text.str.fullmatch(_NUMBER[decimal]))
    digits = digits.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
    return np.asarray(digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan) / scale)


def decimal_mark(cells: Iterable[str], *, trusts_points: bool) -> str | None:
    """Return the mark that most cells need in order to be numbers, if any cell needs one.

    Where commas separate, one point settles it: "1,2" is then more often a list than a number.
    """
    point, comma = (re.compile(_NUMBER[mark]).fullmatch for mark in ".,")
    lead = 0
    for cell in cells:
        bare = " ".join(cell.split()).strip(f"{_SYMBOLS}−- ")
        if point(bare) and (cell[0] in "$£" or (trusts_points and "." in bare)):
            return "."
        lead += bool(point(bare)) - bool(comma(bare))
    return None if lead == 0 else "." if lead > 0 else ","


def either_way(marks: str) -> str:
    """Return the pattern of cells, such as 1,234, where a mark may or may not be decimal."""
    return rf"[^0-9.,]*[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}[^0-9.,]*"


def resemble_numbers(text: pd.Series) -> Mask:
    """Say which cells are numbers with one of a few things on them, such as a unit or brackets."""
    before = rf"([A-Z]{{3}} |[A-Z]{{1,2}}\$|[-−+(<>~≈{_SYMBOLS}]| )*"
    is_shaped = text.str.fullmatch(rf"{before}[0-9][0-9.,:' ]*[^0-9]{{0,12}}")
    affixes = text[is_shaped].str.replace("[-−0-9.,:' ]", "", regex=True)
    return np.asarray(is_shaped & (affixes.nunique() <= _FEW_UNITS), dtype=bool)


def write_number(number: float, decimal: str) -> str:
    """Return a number as a label, which is the same whether it was stored as 3 or as 3.0."""
    return str(number).removesuffix(".0").replace(".", decimal)
