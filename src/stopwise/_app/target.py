"""Whether a target is numbers or classes, and which classes."""

import re

import numpy as np

from stopwise._tables.column import Column
from stopwise._tables.kinds import kind_of
from stopwise._tables.labels import in_order, places_among
from stopwise._tables.numbers import resemble_numbers
from stopwise._tables.text import loosely, quote
from stopwise._types import Indices

MOST_CLASSES = 1_000
# Whole numbers pass for codes of classes if they are this few, and the rarest is not this rare.
_MOST_CODES, _RAREST_CODE = 30, 0.2
_NAMES_OF_CLASSES = re.compile(r"\b(class|label|category|type|species|variety|cultivar)\b")


def task_of(target: Column) -> tuple[str, str]:
    """Return the task that a target suggests, and a word on why if it could be the other."""
    kind = kind_of(target)
    if kind == "text":
        if len(labels := target.labels.distinct) > 4 and resemble_numbers(labels).all():
            raise ValueError(
                f"The target {quote(target.name)} has numbers with text on them, such as "
                f"{quote(labels[0])}. Remove the text, or add --task classification."
            )
        return "classification", ""
    if kind != "number":
        raise ValueError(
            f"The target {quote(target.name)} holds a {kind} in each row. Give a column of "
            "numbers or classes, or use --task classification."
        )
    values = target.numbers()
    if len(np.unique(values[:1_000])) > _MOST_CODES:
        return "regression", ""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > _MOST_CODES or np.any(distinct % 1) or counts.mean() < 2:
        return "regression", ""
    # A count also starts at 0, but it has a thin tail.
    are_codes = np.array_equal(distinct, np.arange(len(distinct)))
    are_codes &= counts.min() >= _RAREST_CODE * counts.max()
    is_named_so = _NAMES_OF_CLASSES.search(loosely(target.name).replace("_", " "))
    if len(distinct) == 2 or are_codes or is_named_so:
        return "classification", "--task regression would treat them as amounts"
    return "regression", f"--task classification would treat its {len(distinct)} values as classes"


def classes_of(target: Column) -> tuple[list[str], Indices]:
    """Return the labels, and each row's place among them."""
    labels, name = target.labels.distinct, quote(target.name)
    if len(labels) > MOST_CLASSES or target.labels.counts.mean() < 2:
        raise ValueError(
            f"The target {name} has {len(labels):,} different labels in {len(target.cells):,} "
            f"rows. There can be {MOST_CLASSES:,} classes at most, with two rows each on average."
        )
    classes = in_order(labels.tolist())
    return classes, places_among(classes, target)[0]
