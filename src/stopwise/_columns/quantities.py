"""Parsing numbers that are written with text: units, currencies, bounds and ranges.

A cell's pattern is its text with # for each number, such as "# kg", "<#" or "#-#". A column has few
patterns, so each is interpreted once. One that holds no quantity, such as "n.d.", is a word.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stopwise._columns.numbers import CURRENCIES, OTHER_MARK, read_plain, with_ascii_digits
from stopwise._types import Array, Indices, Mask

PLAIN = "#"
_DIGITS = r"(?:[0-9]+(?:[.,][0-9]+|['’ ][0-9]{3})*|\B[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
# Accounts write a negative amount in brackets, or with a minus after its decimals.
_BRACKETED = rf"^([{CURRENCIES}]?) ?\( ?([^-+()]+?) ?\)( ?[{CURRENCIES}%]?)$"
_MINUS_LAST = r"^([^-+]*[.,][0-9]+)-$"
DURATION = r"^(?:([0-9]+) days?,? )?(?:([0-9]+):)?([0-9]+):([0-5][0-9](?:\.[0-9]+)?)$"
_BOUND = (
    r"[<>≤≥=~≈]{1,2}|(about|approx|approximately|around|circa|min|max)\.?|ca?\.|ca |under|over|"
    r"below|above|(less|more|fewer|greater)( than)?|up ?to|at (least|most)|[lg]te?"
)
_OPEN_END = r"\+|plus|(or|and) (more|less|over|under|above|below|up|older)"
_CURRENCY = (
    rf"[{CURRENCIES}]|[a-z]{{1,2}}\$|(rs|kr|rp)\.?|"
    "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|dkk|nok|pln"
)
_UNIT = r" ?[^-#\s.,:;+–~][^#]{0,15}?"
_COMPOUND = r"""^([0-9]+) ?([a-z]+|') ?([0-9]+(?:\.[0-9]+)?) ?([a-z]+|")$"""  # such as 5 ft 2 in
_PATTERN = re.compile(
    rf"(?i)(?P<bound>{_BOUND})? ?"
    rf"(?P<sign>[-+]?)(?P<currency>{_CURRENCY})? ?(?P<late_sign>[-+]?)#"
    rf"(?P<range>(?P<first_unit>{_UNIT})?? ?(-|–|~|to) ?({_CURRENCY})? ?(?P<last_sign>-?)#)??"
    rf"(?P<unit>{_UNIT})??(?P<open_end> ?({_OPEN_END}))?"
)
_UNUSUAL = r"[０-９−±/(:']|-$|[a-z] ?[0-9]|^True$|^False$"  # all that `_respelled` changes
_EXACT = rf"[-+]?([{CURRENCIES}%] ?)?[-+]?#( ?[{CURRENCIES}%])?"
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
# Without a currency, "5 m" is a length, "300 K" a temperature, and "12B" a seat.
_SURE_POWER = re.compile(r"[kKM]| ?\w{2,}")
_DAY = 86_400
_FAMILIES: list[dict[str, float]] = [
    {"mm": 1e-3, "cm": 1e-2, "m meter metre": 1, "km": 1e3}
    | {'in inch inches "': 0.0254, "ft feet '": 0.3048, "mi mile": 1609.344},
    {"mg": 1e-3, "g gram": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237},
    {"ml": 1e-3, "cl": 1e-2, "l liter litre": 1},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3_600, "d day": _DAY}
    | {"wk week": 7 * _DAY, "mo month": 365.25 / 12 * _DAY, "y yr year": 365.25 * _DAY},
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
]
_SIZES = {
    name + ending: (next(iter(sizes)), size)
    for ending in ("s", "")  # the singular comes last, so that "ms" is not metres
    for sizes in _FAMILIES
    for names, size in sizes.items()
    for name in names.split()
}


class Form(NamedTuple):
    """How a cell is written, apart from its numbers, their signs, and factors such as K."""

    text: str
    unit: str = ""
    is_word: bool = False


class Quantities(NamedTuple):
    """What each of some cells says."""

    values: Array  # in the cell's own unit, or NaN. A range gives its middle.
    codes: Indices  # of each cell's form
    forms: list[Form]  # the first is that of a plain number
    is_exact: Mask  # whether the cell has nothing but a number and a sign such as $ or %
    has_other_mark: Mask  # whether it is a number only with the other decimal mark

    def in_unit(self, unit: str) -> Array:
        """Return the values, converted where their unit is another size of this one."""
        factors = np.array([conversion(form.unit, unit) or 1 for form in self.forms])
        return self.values if np.all(factors == 1) else self.values * factors[self.codes]


def read_quantities(text: pd.Series, decimal: str) -> Quantities:
    """Parse cells, none of which is missing."""
    values, codes = read_plain(text, decimal), np.zeros(len(text), dtype=np.intp)
    is_exact, has_other_mark = ~np.isnan(values), np.zeros(len(text), dtype=bool)
    places = {Form(PLAIN): 0}
    if (left := np.flatnonzero(~is_exact)).size:
        text = _respelled(text.iloc[left])
        own, patterns = pd.factorize(text.str.replace(_DIGITS, PLAIN, regex=True))
        forms, first, last = zip(*map(_interpreted, patterns), strict=True)
        codes[left] = np.array([places.setdefault(form, len(places)) for form in forms])[own]
        is_exact[left] = patterns.str.fullmatch(_EXACT)[own]
        values[left], has_other_mark[left] = _numbers(text, "", decimal)
        values[left] *= np.take(first, own)
        if (is_range := np.take(last, own) != 0).any():
            high = _numbers(text[is_range], _DIGITS, decimal)[0] * np.take(last, own[is_range])
            low = values[left[is_range]]
            values[left[is_range]] = np.where(low <= high, (low + high) / 2, np.nan)  # not 2019-20
    return Quantities(values, codes, list(places), is_exact, has_other_mark & ~np.isnan(values))


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """Return each cell's number, or NaN unless it is exact and has the usual sign, such as $."""
    values, codes, _, is_exact, has_other_mark = read_quantities(text, decimal)
    is_usual = codes == np.bincount(codes[is_exact], minlength=1).argmax()
    return np.where(is_exact & is_usual & ~has_other_mark, values, np.nan)


def family_of(unit: str) -> str:
    """Return a name that all sizes of a unit share, such as grams and pounds."""
    return _SIZES.get(unit, (unit, 1))[0]


def conversion(unit: str, wanted: str) -> float | None:
    """Return the factor from one unit to another, or None if none is known."""
    size, other = (_SIZES.get(own, (own, 1))[1] for own in (unit, wanted))
    return size / other if family_of(unit) == family_of(wanted) else None


def _summed(parts: re.Match[str]) -> str:
    """Rewrite a quantity in two units, such as 2h 15m, in the first of them."""
    whole, unit, rest, smaller = parts.groups()
    factor = conversion("min" if (unit, smaller) == ("h", "m") else smaller, unit)
    return f"{int(whole) + factor * float(rest)} {unit}" if factor else parts[0]


def _in_seconds(durations: pd.Series) -> pd.Series:
    """Rewrite durations such as 47:10, 1:02:03 and 2 days 01:00:00."""
    parts = durations.str.extract(DURATION).astype(float).fillna(0)
    return (parts @ [_DAY, 3_600, 60, 1]).astype("str") + " s"


def _respelled(text: pd.Series) -> pd.Series:
    if not text.str.contains(_UNUSUAL).any():
        return text
    text = with_ascii_digits(text).str.replace("−", "-").replace({"False": "0", "True": "1"})
    text = text.str.replace(r" ?(±|\+/-) ?[0-9.,]+", "", regex=True)
    for digit, power in ("2", "²"), ("3", "³"):
        text = text.str.replace(rf"(m|ft){digit}\b", rf"\1{power}", regex=True)
    if (is_compound := text.str.fullmatch(_COMPOUND)).any():
        text = text.mask(
            is_compound, text[is_compound].str.replace(re.compile(_COMPOUND), _summed, regex=True)
        )
    if text.str.contains("(", regex=False).any():
        text = text.str.replace(_BRACKETED, r"-\1\2\3", regex=True)
    if text.str.endswith("-").any():
        text = text.str.replace(_MINUS_LAST, r"-\1", regex=True)
    if (is_duration := text.str.contains(":", regex=False)).any():
        is_duration &= text.str.fullmatch(DURATION)
        text = text.mask(is_duration, _in_seconds(text[is_duration]))
    return text


def _numbers(text: pd.Series, after: str, decimal: str) -> tuple[Array, Mask]:
    """Return the first number after a pattern, and whether it needs the other decimal mark."""
    found = pc.extract_regex(pa.array(text), f"{after and after + '[^0-9]+?'}(?P<own>{_DIGITS})")
    digits = pd.Series(pc.struct_field(found, 0), dtype="str")
    values = read_plain(digits, decimal)
    if (is_left := np.isnan(values)).any():
        values[is_left] = read_plain(digits[is_left], OTHER_MARK[decimal])
    return values, is_left


def _interpreted(pattern: str) -> tuple[Form, float, float]:
    """Return a pattern's form, the factor of its first number, and that of a range's end."""
    if not (parts := _PATTERN.fullmatch(pattern)):
        return Form(pattern, is_word=True), np.nan, 0
    found = parts.groupdict("")
    sign = -1 if "-" in found["sign"] + found["late_sign"] else 1
    last, unit = _scale_and_unit(found["unit"], found["currency"])
    words = found["bound"], "#-#" if found["range"] else "#", unit, found["open_end"].strip()
    form = Form(" ".join(filter(None, words)).casefold(), unit)
    if not found["range"]:
        return form, sign * last, 0
    first, first_unit = _scale_and_unit(found["first_unit"] or found["unit"], found["currency"])
    first *= conversion(first_unit, unit) or 1
    return form, sign * first, -last if found["last_sign"] else last


def _scale_and_unit(suffix: str, currency: str) -> tuple[float, str]:
    """Split what follows a number into a factor, as for % or M, and the unit."""
    word = re.match(r" ?\w*", suffix)[0]  # type: ignore[index]
    power = _POWERS.get(word.strip().lower(), 0) if currency or _SURE_POWER.fullmatch(word) else 0
    if power and not currency and "/" in suffix:  # as in 5M/s
        power = 0
    unit = (currency.rstrip(".") + suffix[len(word) * bool(power) :]).strip(" .").casefold()
    return 0.01 if unit == "%" else 10.0**power, unit
