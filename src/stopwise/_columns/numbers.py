"""Parsing plain numbers from text, with thousands separators and decimal commas."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stopwise._types import Array, Mask

_LAKHS = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
# The keys of these patterns are the decimal mark.
_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}
_WHOLE = {
    mark: f"([0-9]+|[1-9][0-9]{{0,2}}({between}[0-9]{{3}})+{_LAKHS * (mark == '.')})"
    for mark, between in _THOUSANDS.items()
}
_NUMBER = {
    mark: f"[+-]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, whole in _WHOLE.items()
}
CURRENCIES = "$€£¥₹₩₽₺₪฿₫₱₦"
OTHER_MARK = {".": ",", ",": "."}


def with_ascii_digits(text: pd.Series) -> pd.Series:
    """Replace the full-width digits and marks of East Asian keyboards."""
    is_wide = text.str.contains("[０-９]")
    return text.mask(is_wide, text[is_wide].str.normalize("NFKC")) if is_wide.any() else text


def read_plain(text: pd.Series, decimal: str) -> Array:
    """Return the number in each cell, or NaN if it holds anything else."""
    digits = text.where(text.str.fullmatch(_NUMBER[decimal]))
    digits = digits.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
    return np.array(digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))


def votes_for_point(cells: Iterable[str], *, trusts_points: bool) -> float:
    """Count the cells that are numbers only with a decimal point, less those only with a comma.

    With `trusts_points`, one number with a point decides. That suits comma-separated files, in
    which "1,2" is more often a list than a number.
    """
    point, comma = (re.compile(_NUMBER[mark]).fullmatch for mark in ".,")
    margin = 0
    for cell in cells:
        bare = " ".join(cell.split()).strip(f"{CURRENCIES}%−-() ")
        if point(bare) and (cell[0] in "$£" or (trusts_points and "." in bare)):
            return np.inf
        margin += bool(point(bare)) - bool(comma(bare))
    return margin


def ambiguous_pattern(marks: str) -> str:
    """Return the pattern of cells, such as 1,234, whose mark could be decimal or for thousands."""
    return rf"[^0-9.,]*[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}[^0-9.,]*"


def are_ambiguous(text: pd.Series, marks: str) -> Mask:
    """Say which cells have that pattern."""
    return np.asarray(text.str.fullmatch(ambiguous_pattern(marks)), dtype=bool)


def write_number(number: float, decimal: str) -> str:
    """Return a number as text. 3 and 3.0 give the same text, so that they are the same label."""
    return str(number).removesuffix(".0").replace(".", decimal)
