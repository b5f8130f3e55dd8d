"""Parsing numbers from text, with thousands separators, decimal commas and currency signs."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stopwise._types import Array, Mask

# The keys of these patterns are the decimal mark.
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
# Accounts write a negative amount in brackets, or with a minus after its decimals.
_BRACKETED = rf"^([{_SYMBOLS}]?) ?\( ?([^-+()]+?) ?\)( ?[{_SYMBOLS}]?)$"
_MINUS_LAST = r"^([^-+]*[.,][0-9]+)-$"
_CELLS_TRIED, _FEW_UNITS = 1_000, 3


def symbol_of(text: pd.Series) -> str:
    """Return the currency or per cent sign that most cells have, if they have one."""
    counts = Counter(char for char in "".join(text.dropna()[:_CELLS_TRIED]) if char in _SYMBOLS)
    [(symbol, count)] = counts.most_common(1) or [("", 0)]
    return symbol if count > min(text.count(), _CELLS_TRIED) / 2 else ""


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """Return the number in each cell, or NaN if it holds none."""
    text = text.str.replace("−", "-")
    if text.str.contains("(", regex=False).any():
        text = text.str.replace(_BRACKETED, r"-\1\2\3", regex=True)
    if text.str.endswith("-").any():
        text = text.str.replace(_MINUS_LAST, r"-\1", regex=True)
    # Strip the commonest symbol. A cell without it may be in other units, so that cell gives NaN.
    if symbol := symbol_of(text):
        bare = text.str.replace(rf"^([+-]?)[{symbol}] ?| ?[{symbol}]$", r"\1", regex=True)
        text = bare.where(bare != text)
    scale = 100 if symbol == "%" else 1
    digits = text.where(text.str.fullmatch(_NUMBER[decimal]))
    digits = digits.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
    return np.asarray(digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan) / scale)


def decimal_mark(cells: Iterable[str], *, trusts_points: bool) -> str | None:
    """Return the decimal mark with which more cells parse as numbers, or None for a tie.

    With `trusts_points`, one number with a point decides. That suits comma-separated files, in
    which "1,2" is more often a list than a number.
    """
    point, comma = (re.compile(_NUMBER[mark]).fullmatch for mark in ".,")
    margin = 0
    for cell in cells:
        bare = " ".join(cell.split()).strip(f"{_SYMBOLS}−-() ")
        if point(bare) and (cell[0] in "$£" or (trusts_points and "." in bare)):
            return "."
        margin += bool(point(bare)) - bool(comma(bare))
    return None if margin == 0 else "." if margin > 0 else ","


def ambiguous_pattern(marks: str) -> str:
    """Return the pattern of cells, such as 1,234, whose mark could be decimal or for thousands."""
    return rf"[^0-9.,]*[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}[^0-9.,]*"


def resemble_numbers(text: pd.Series) -> Mask:
    """Say which cells are numbers with a prefix or suffix, such as a unit or brackets.

    If more than a few different ones occur, the cells are labels such as "12A", and none counts.
    """
    before = rf"([A-Z]{{3}} |[A-Z]{{1,2}}\$|[-−+(<>~≈{_SYMBOLS}]| )*"
    is_shaped = text.str.fullmatch(rf"{before}[0-9][0-9.,:' ]*[^0-9]{{0,12}}")
    affixes = text[is_shaped].str.replace("[-−0-9.,:' ]", "", regex=True)
    return np.asarray(is_shaped & (affixes.nunique() <= _FEW_UNITS), dtype=bool)


def write_number(number: float, decimal: str) -> str:
    """Return a number as text. 3 and 3.0 give the same text, so that they are the same label."""
    return str(number).removesuffix(".0").replace(".", decimal)
