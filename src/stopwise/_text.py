"""Comparing, sorting and quoting the user's column names and labels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from stopwise._caching import cached_property

_LONGEST_QUOTE, _MOST_LISTED = 60, 8


def normalised(text: str) -> str:
    """Return a key for comparing text regardless of case, spaces, a full stop and its dtype."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    plain = plain.removesuffix(".") or plain
    if re.fullmatch(r"-?[0-9]+[.,][0-9]{7,}(e-[0-9]+)?", plain):  # a float32 that was widened
        plain = _as_float32(float(plain.replace(",", ".")))
    if number := re.fullmatch(r"(-?)0*([0-9]+)(?:[.,]00?|[.,]([0-9]+))?", plain):
        return "{}{}.{}".format(*number.groups("")).removesuffix(".")
    plain = plain.removesuffix(" 00:00:00")
    return {"false": "0", "true": "1"}.get(plain, plain)


def _as_float32(number: float) -> str:
    import numpy as np  # which the command's help does without

    return str(np.float32(number)) if abs(number) < 1e30 else str(number)


def name_in_words(name: str) -> str:
    """Return a name such as "PatientID" or "patient_id" as "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


class Matcher:
    """Finds a text's indices among some known ones: exact matches, or else `normalised` ones."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known, self._exact = known, _indices(known)

    def __call__(self, text: str) -> list[int]:
        return self._exact.get(text) or self._loose.get(normalised(text), [])

    def index(self, text: str) -> int:
        """Return the index of the only match, or -1."""
        return found[0] if len(found := self(text)) == 1 else -1

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _indices(map(normalised, self._known))  # which is slow


def _indices(texts: Iterable[str]) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        indices.setdefault(text, []).append(index)
    return indices


def find_matches(wanted: Sequence[str], known: Sequence[str]) -> list[list[int]]:
    """Return what a `Matcher` finds for each wanted text."""
    return list(map(Matcher(known), wanted))


def natural_sort(labels: list[str]) -> list[str]:
    """Sort labels with numbers first, by value, and then words, regardless of case."""

    def key(label: str) -> tuple[float, str, str]:
        plain = normalised(label)
        is_number = plain.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(plain) if is_number else math.inf, plain, label

    return sorted(labels, key=key)


def quote(text: object) -> str:
    """Return text for a message: shortened, in quotes, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def quote_list(texts: Sequence[object]) -> str:
    """Quote the first few texts, and say how many more there are."""
    rest = f" and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(map(quote, texts[:_MOST_LISTED])) + rest


def listed_rows(numbers: Sequence[int]) -> str:
    """Return a phrase such as "row 4" or "rows 4, 7, 9 and 12 more"."""
    rest = f" and {len(numbers) - 3:,} more" if len(numbers) > 3 else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:3]))}{rest}"


def step_in_words(step: float) -> str:
    """Return a step as text, such as "step 1,200", or "the limit" for infinity."""
    if math.isinf(step):
        return "the limit"
    return f"step {step:,.0f}" if step < 1e15 else f"step {step:.3g}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "2 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
