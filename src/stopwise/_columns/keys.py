"""Keys by which rows and labels are recognised without keeping them, in Python and in a graph."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from stopwise._columns.column import Column
from stopwise._columns.inputs import differ_as_doubles, number_in, rounded, too_long_for_doubles
from stopwise._graph import NoGraphError, matches, positions_in, take
from stopwise._random import uniform_by_position
from stopwise._records import record
from stopwise._text import quote
from stopwise._types import Array, Indices

#: Digits and factors are under this, so the sum of thousands of their products is a whole number
#: under 2⁵³, which floating-point arithmetic gets exactly, in any order.
PRIME = 1_048_573
_LONGEST = 100  # characters


@lru_cache(16)
def factors(n_digits: int) -> Array:
    """Return the (digits, 2) factors of two random projections."""
    return np.floor(PRIME * uniform_by_position(0, 0, 2 * n_digits)).reshape(-1, 2)


def keys_from(projections: Array) -> Indices:
    """Return 40 bits for each row."""
    keys: Indices = (projections % PRIME @ np.array([PRIME, 1.0])).astype(np.int64)
    return keys


@record
@dataclass(frozen=True)
class LabelKeys:
    """Keys of labels that a graph can compute, as it cannot their digests.

    ONNX has no operator that gives a string's characters. A regular expression can test one of
    them, though, so each bit of a character's place in the alphabet takes one.
    """

    keys: Indices
    alphabet: str | None  # None if the labels are numbers
    length: int  # of the longest label
    respelled: Sequence[int] = ()  # the label of each of the last keys, which are of its spellings
    are_distinct: bool = True  # whether numbers differ as doubles

    @classmethod
    def of(cls, labels: Iterable[str], column: Column) -> Self:
        """Take some of a column's labels."""
        labels = list(labels)
        if column.came_as_numbers:
            keys = _keys(_digits(np.nan_to_num(list(map(number_in, labels)))))
            return cls(keys, None, 0, are_distinct=differ_as_doubles(labels))
        index = {label: place for place, label in enumerate(labels)}
        others = {text: index[own] for text, own in column.spellings.items() if own in index}
        labels = [label[: _LONGEST + 1] for label in (*labels, *others)]
        alphabet, length = "".join(sorted({*"".join(labels)} - {" "})), max(map(len, labels))
        points = (
            np.array([label.ljust(length) for label in labels]).view(np.uint32).reshape(-1, length)
        )
        places = np.searchsorted(list(map(ord, alphabet)), points, "right")
        keys = _keys(1.0 * places * (points != ord(" ")))
        return cls(keys, alphabet, length, list(others.values()))

    def positions(self, cells: Any, column: str) -> Any:
        """Return the position of each of a graph's cells among the labels, or -1."""
        if self.length > _LONGEST:
            raise NoGraphError(
                f"Column {quote(column)} has labels of over {_LONGEST} characters, which a graph "
                "cannot recognise. Fit with shorter ones."
            )
        if not self.are_distinct:
            raise too_long_for_doubles(column)
        if (self.alphabet is None) != (cells.dtype.kind == "f"):
            raise NoGraphError(
                f"Column {quote(column)} has numbers that are stored as text, and the model "
                "remembers each one. Convert it to numbers, or fit with categorical= for it."
            )
        if self.alphabet is None:
            is_possible, digits = ~np.isnan(cells), _digits(np.nan_to_num(cells))
        else:
            is_possible = matches(cells, rf" *[{_class(self.alphabet)} ]{{0,{self.length}}} *")
            digits = np.column_stack([self._place(cells, at) for at in range(self.length)])
        order = np.argsort(self.keys)
        labels = np.array([*range(len(order) - len(self.respelled)), *self.respelled])
        found = take([*labels[order], -1], positions_in(self.keys[order], _keys(digits)))
        return np.where(is_possible, found, -1)

    def _place(self, cells: Any, position: int) -> Any:
        """Return the place in the alphabet of the character at this position, from 1, or 0."""
        assert self.alphabet
        before, place = rf" *[^ ].{{{position - 1}}}" if position else " *", 0.0
        for bit in range(len(self.alphabet).bit_length()):
            having = (own for at, own in enumerate(self.alphabet, 1) if at >> bit & 1)
            place += 2.0**bit * matches(cells, f"(?s){before}[{_class(having)}].*")
        return place


def _keys(digits: Array) -> Indices:
    return keys_from(digits @ factors(digits.shape[1]))


def _digits(numbers: Array) -> Array:
    """Write numbers in the base 2¹⁹, with two digits after the point."""
    scaled = rounded(numbers)[:, None] * 2.0 ** np.array([38, 19, 0, -19, -38])
    digits: Array = np.fmod(np.floor(scaled), 2.0**19)
    return digits


def _class(characters: Iterable[str]) -> str:
    return re.sub(r"[\\\[\]^-]", r"\\\g<0>", "".join(characters))
