"""Comparing, sorting and quoting the user's column names and labels."""

import math
import re
import unicodedata
from collections.abc import Sequence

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


def find_matches(wanted: Sequence[str], known: Sequence[str]) -> list[list[int]]:
    """Return each wanted text's indices in `known`: exact matches, or else `normalised` ones."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for index, text in enumerate(known):
        exact.setdefault(text, []).append(index)
    if not all(text in exact for text in wanted):  # normalising is slow
        for index, text in enumerate(known):
            loose.setdefault(normalised(text), []).append(index)
    return [exact.get(text) or loose.get(normalised(text), []) for text in wanted]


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
