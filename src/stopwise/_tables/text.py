"""Comparing and quoting the user's names and labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_LONGEST_QUOTE, _MOST_LISTED = 60, 8


def loosely(text: str) -> str:
    """Return what is left without letter case, spare spaces, or the zeros that pad a number."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if number := re.fullmatch(r"(-?)0*([0-9]+)(?:[.,]00?|[.,]([0-9]+))?", plain):
        return "{}{}.{}".format(*number.groups("")).removesuffix(".")
    return {"false": "0", "true": "1"}.get(plain, plain)


def match(wanted: Iterable[str], known: Sequence[str]) -> list[list[int]]:
    """Return the places in `known` of each wanted text: the exact matches, or else the loose."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, text in enumerate(known):
        exact.setdefault(text, []).append(place)
        loose.setdefault(loosely(text), []).append(place)
    return [exact.get(text) or loose.get(loosely(text), []) for text in wanted]


def quote(text: object) -> str:
    """Return text as a message shows it: short, in quotes, and with its controls spelt out."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def listing(texts: Sequence[object]) -> str:
    """Quote the first few, and count the rest."""
    rest = f" and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(map(quote, texts[:_MOST_LISTED])) + rest


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
