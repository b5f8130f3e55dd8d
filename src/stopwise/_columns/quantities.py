"""Parsing numbers that are written with text: units, currencies, bounds and ranges.

A cell's *form* is its text with # for each number, such as "# kg", "<#" or "#-#". A column has few
forms, so each is interpreted once. A word such as "n.d." is a form that has no meaning.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stopwise._columns.numbers import CURRENCIES, OTHER_MARK, read_plain
from stopwise._types import Array, Indices, Mask

PLAIN = "#"
_DIGITS = r"(?:[0-9]+(?:[.,][0-9]+|['’ ][0-9]{3})*|\B[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
# Accounts write a negative amount in brackets, or with a minus after its decimals.
_BRACKETED = rf"^([{CURRENCIES}]?) ?\( ?([^-+()]+?) ?\)( ?[{CURRENCIES}%]?)$"
_MINUS_LAST = r"^([^-+]*[.,][0-9]+)-$"
_BOUND = (
    r"[<>≤≥=~≈]{1,2}|(about|approx|approximately|around|circa|ca?|min|max)\.?|under|over|below|"
    r"above|(less|more|fewer|greater)( than)?|up ?to|at (least|most)|[lg]te?"
)
_CURRENCY = rf"[{CURRENCIES}]|[a-z]{{1,2}}\$|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|[ds]e?k?k|nok|pln"
_UNIT = r" ?[^-#\s.,:;+–~][^#]{0,15}?((?<=[a-z])#)?"  # the last # is a power, as in m2
_FORM = re.compile(
    rf"(?i)({_BOUND})? ?(?P<sign>[-+]?)(?P<currency>{_CURRENCY})? ?(?P<late_sign>[-+]?)#\.?"
    rf"((?P<first_unit>{_UNIT})?? ?(-|–|~|to) ?({_CURRENCY})? ?(?P<last_sign>-?)#)??"
    rf"(?P<unit>{_UNIT})??( ?(\+|plus|(or|and) (more|less|over|under|above|below|up|older)))?"
)
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
# Without a currency, "5 m" is a length, "300 K" a temperature, and "12B" a seat.
_SURE_POWER = re.compile(r"[kKM]| ?\w{2,}")
_DAY = 86_400
_FAMILIES: list[dict[str, float]] = [
    {"mm": 1e-3, "cm": 1e-2, "m meter metre": 1, "km": 1e3}
    | {"in inch inches": 0.0254, "ft feet": 0.3048, "mi mile": 1609.344},
    {"mg": 1e-3, "g gram": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237},
    {"ml": 1e-3, "cl": 1e-2, "l liter litre": 1},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3_600, "d day": _DAY}
    | {"wk week": 7 * _DAY, "mo month": 365.25 / 12 * _DAY, "y yr year": 365.25 * _DAY},
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
]
_SIZES = {
    name + ending: (family, size)
    for ending in ("s", "")  # the singular comes last, so that "ms" is not metres
    for family, sizes in enumerate(_FAMILIES)
    for names, size in sizes.items()
    for name in names.split()
}


class Meaning(NamedTuple):
    """The factors of a form's numbers, and its unit. The second factor is that of a range's end."""

    first: float = np.nan
    last: float = 0.0
    unit: str = ""

    @property
    def is_word(self) -> bool:
        return bool(np.isnan(self.first))


class Quantities(NamedTuple):
    """What each of some cells says."""

    values: Array  # in the cell's own unit, or NaN. A range gives its middle.
    codes: Indices  # of each cell's form
    forms: list[str]
    meanings: list[Meaning]
    has_other_mark: Mask  # whether the cell is a number only with the other decimal mark

    def in_unit(self, unit: str) -> Array:
        """Return the values, converted where their unit is another size of this one."""
        factors = np.array([conversion(each.unit, unit) or 1 for each in self.meanings])
        return self.values if np.all(factors == 1) else self.values * factors[self.codes]


def read_quantities(text: pd.Series, decimal: str) -> Quantities:
    """Parse cells, none of which is missing."""
    values, codes = read_plain(text, decimal), np.zeros(len(text), dtype=np.intp)
    has_other_mark = np.zeros(len(text), dtype=bool)
    if not (left := np.flatnonzero(np.isnan(values))).size:
        return Quantities(values, codes, [PLAIN], [Meaning(1)], has_other_mark)
    text = _with_usual_signs(text.iloc[left])
    own, forms = pd.factorize(
        pd.concat([pd.Series([PLAIN]), text.str.replace(_DIGITS, PLAIN, regex=True)])
    )
    codes[left], meanings = own[1:], list(map(_meaning, forms))
    factors = np.array([each[:2] for each in meanings])[own[1:]]
    values[left], has_other_mark[left] = _numbers(text, "", decimal)
    values[left] *= factors[:, 0]
    if (is_range := factors[:, 1] != 0).any():
        low, high = values[left[is_range]], _numbers(text[is_range], _DIGITS, decimal)[0]
        high *= factors[is_range, 1]
        values[left[is_range]] = np.where(low <= high, (low + high) / 2, np.nan)  # not 2019-20
    has_other_mark &= ~np.isnan(values)
    return Quantities(values, codes, forms.tolist(), meanings, has_other_mark)


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """Return each cell's number, or NaN unless it is exact and has only the usual sign, like $5."""
    values, codes, forms, meanings, has_other_mark = read_quantities(text, decimal)
    usual = meanings[np.bincount(codes[~np.isnan(values)], minlength=1).argmax()].unit
    is_exact = [
        meaning.unit == usual and form.strip(f"+- {CURRENCIES}%") == PLAIN and form[-1] != "+"
        for form, meaning in zip(forms, meanings, strict=True)
    ]
    return np.where(np.array(is_exact)[codes] & ~has_other_mark, values, np.nan)


def conversion(unit: str, wanted: str) -> float | None:
    """Return the factor from one unit to another, or None if none is known."""
    (family, size), (other_family, other_size) = (_SIZES.get(u, (u, 1)) for u in (unit, wanted))
    return size / other_size if family == other_family else None


def _with_usual_signs(text: pd.Series) -> pd.Series:
    text = text.str.replace("−", "-").replace({"False": "0", "True": "1"})
    if text.str.contains("(", regex=False).any():
        text = text.str.replace(_BRACKETED, r"-\1\2\3", regex=True)
    if text.str.endswith("-").any():
        text = text.str.replace(_MINUS_LAST, r"-\1", regex=True)
    return text


def _numbers(text: pd.Series, after: str, decimal: str) -> tuple[Array, Mask]:
    """Return the first number after a pattern, and whether it needs the other decimal mark."""
    found = pc.extract_regex(pa.array(text), f"{after and after + '[^0-9]+?'}(?P<own>{_DIGITS})")
    digits = pd.Series(pc.struct_field(found, 0), dtype="str")
    values = read_plain(digits, decimal)
    if (is_left := np.isnan(values)).any():
        values[is_left] = read_plain(digits[is_left], OTHER_MARK[decimal])
    return values, is_left


def _meaning(form: str) -> Meaning:
    if not (parts := _FORM.fullmatch(form)):
        return Meaning()
    currency, sign = parts["currency"] or "", -1 if "-" in parts.group("sign", "late_sign") else 1
    last, unit = _scale_and_unit(parts["unit"] or "", currency)
    if parts["last_sign"] is None:
        return Meaning(sign * last, 0, unit)
    first, first_unit = _scale_and_unit(parts["first_unit"] or parts["unit"] or "", currency)
    first *= conversion(first_unit, unit) or 1
    return Meaning(sign * first, -last if parts["last_sign"] else last, unit)


def _scale_and_unit(suffix: str, currency: str) -> tuple[float, str]:
    """Split what follows a number into a factor, as for % or M, and the unit."""
    word = re.match(r" ?\w*", suffix)[0]  # type: ignore[index]
    power = _POWERS.get(word.strip().lower(), 0) if currency or _SURE_POWER.fullmatch(word) else 0
    if power and not currency and re.search("[/#]", suffix):  # as in 5M/s or 5M2
        power = 0
    unit = (currency or suffix[len(word) * bool(power) :]).strip(" .").casefold()
    return 0.01 if unit == "%" else 10.0**power, unit
