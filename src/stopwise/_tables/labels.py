"""Ordering a column's labels, and finding them among known ones."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stopwise._tables.text import loosely, match
from stopwise._types import Indices

if TYPE_CHECKING:  # loading a model does not need pandas
    from stopwise._tables.column import Column


def in_order(labels: list[str]) -> list[str]:
    """Sort labels as a person would: numbers by size, and words whatever their case."""

    def key(label: str) -> tuple[float, str, str]:
        plain = loosely(label)
        is_number = plain.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(plain) if is_number else math.inf, plain, label

    return sorted(labels, key=key)


def places_among(levels: Sequence[str], column: "Column") -> tuple[Indices, list[str]]:
    """Return each row's place in `levels`, or -1; and the labels that are not there."""
    codes, distinct = column.labels
    labels = distinct.tolist()
    places = [found[0] if len(found) == 1 else -1 for found in match(labels, levels)]
    unseen = [label for label, place in zip(labels, places, strict=True) if place < 0]
    return np.array([*places, -1])[codes], unseen
