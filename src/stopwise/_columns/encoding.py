"""Choosing and fitting an encoder for each column of a table.

skrub's `TableVectorizer` does a similar job. It takes five to fifteen times as long to fit or to
encode, does not read numbers such as 1.234,5 or $5, and could not be saved as plain data.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from stopwise._columns.column import FEWEST_SHARING, Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoders.category import Category
from stopwise._columns.encoders.date import DAYS_OF_MONTH, ENDS_OF_MONTH, Clock, Date
from stopwise._columns.encoders.graded import Coded, Ordered
from stopwise._columns.encoders.number import Number
from stopwise._columns.encoders.text import Text
from stopwise._columns.encoders.vector import Vector
from stopwise._columns.evidence import (
    Evidence,
    Readers,
    has_labels_of_numbers,
    has_quantities,
    is_free_text,
)
from stopwise._columns.kinds import kind_of
from stopwise._columns.notation import Notation
from stopwise._columns.table import NO_NAME, Table
from stopwise._text import normalised, quote
from stopwise._threads import thread_map
from stopwise._types import Array

ONLY_ORDERS = "only puts the rows in order"
COUNTS_ROWS = "a count of the rows, which were sorted by the target"
TOO_RARE = (
    f"made of labels in under {FEWEST_SHARING} rows each",
    f"text in which no {FEWEST_SHARING} rows share a term",
)
_EMPTY = "empty"
NOT_FEATURES = "target", "weight", "exposure", "group", "ignore"
# The named members shrink a column's terms by themselves. An estimator has one stop for all its
# features, so each one that is useless costs accuracy, and most of all in a kernel.
_MONTH = {"named": DAYS_OF_MONTH, "estimators": ENDS_OF_MONTH, "kernels": ()}


class Encoding(NamedTuple):
    """How the columns of a table become features."""

    encoders: list[Encoder]
    set_aside: dict[str, str]  # each column that cannot help on new rows, with the reason

    @classmethod
    def fit(
        cls,
        table: Table,
        role_of: Mapping[str, str],
        targets: Array,
        weights: Array | None,
        readers: Readers,
    ) -> "Encoding":
        """Encode each column as its role says, such as "categorical", or else as its cells show."""
        columns = [c for c in table.columns if role_of.get(c.name) not in NOT_FEATURES]
        evidence = Evidence(columns, targets, weights, readers)

        def fit_column(column: Column) -> Encoder | str:
            # A kernel gets no elapsed time from the column that orders the rows. It cannot
            # extrapolate a trend, and past the last date it would find every row dissimilar.
            has_trend = not (readers == "kernels" and role_of.get(column.name) == "time")
            use = _encoder(column, role_of.get(column.name), evidence, has_trend=has_trend)
            if use == ONLY_ORDERS and len(columns) == 1:  # which draws a warning
                return _encoder(column, "time", evidence, has_trend=True)
            return _without_stray_gaps(use, column, evidence)

        uses = thread_map(fit_column, columns, 10 * len(table))
        pairs = list(zip(columns, uses, strict=True))
        counts = Counter(column.name for column in columns)
        # A name may repeat only over empty columns, as stray separators make them.
        if repeated := [
            c.name for c, use in pairs if c.name and counts[c.name] > 1 and use != _EMPTY
        ]:
            raise table.duplicate_name_error(repeated[0], counts[repeated[0]])
        set_aside = {c.name or NO_NAME: use for c, use in pairs if isinstance(use, str)}
        set_aside |= {name: "ignored" for name, role in role_of.items() if role == "ignore"}
        # Sort by name, so that the order of the table's columns does not even change the rounding.
        encoders = [use for use in uses if not isinstance(use, str)]
        encoders.sort(key=lambda encoder: (normalised(encoder.column), encoder.column))
        return cls(encoders, set_aside)


def _encoder(column: Column, role: str | None, rows: Evidence, *, has_trend: bool) -> Encoder | str:
    """Return a column's fitted encoder, or the reason why the column is not used."""
    if not column.name:
        return "without a name to find it by"
    match role or ("categorical" if column.is_categorical else None), kind_of(column):
        case _, "empty":
            return _EMPTY
        case "entity", _:
            return replace(Category.fit(column), is_open=True)  # even if all its labels are rare
        case "text", _:
            return _text(column)
        case "monotone", _ if column.is_categorical:
            is_ordered = column.order and not column.is_constant
            return Ordered.fit(column, rows.weights) if is_ordered else _category(column, rows)
        case "monotone", "text" if order := _false_then_true(column):
            return Ordered.fit(replace(column, declared=order), rows.weights)
        case "categorical", _:
            return _category(column, rows)
        case ("numeric", _) | (_, "number"):
            return _number(column, rows, is_given=role is not None) if has_trend else ONLY_ORDERS
        case _, "date":
            has_phases, month = role == "time" and rows.readers == "named", _MONTH[rows.readers]
            date = Date.fit(
                column, rows.weights, has_trend=has_trend, month=month, has_phases=has_phases
            )
            return date if date.width else "constant" if has_trend else ONLY_ORDERS
        case _, "time of day":
            clock = Clock.fit(column)
            return "constant" if column.is_constant and not clock.has_gaps else clock
        case _, "vector":
            return Vector.fit(column, rows.weights)
    if has_quantities(column):
        return _number(column, rows, is_given=False)
    if rows.labels_sorted_rows(column):
        return "an identifier"
    if is_free_text(column) and isinstance(text := _text(column), Text):
        # Useless terms would blur every distance of a kernel. Other members can ignore them.
        is_harmless = rows.readers != "kernels" or len(rows.columns) == 1
        is_used = is_harmless or rows.are_related(text.entries(column)[0])
        return text if is_used else "text that shows no relation to the target"
    return _category(column, rows)


def _without_stray_gaps(use: Encoder | str, column: Column, rows: Evidence) -> Encoder | str:
    """Drop the feature for gaps if they are few. A stack then treats them as if it had none."""
    if rows.readers != "named" or not (isinstance(use, Number | Category) and use.has_gaps):
        return use
    # The flag must stay if it is all that varies, or if words have flags beside it.
    is_spare = use.width == 2 and use.low < use.high if isinstance(use, Number) else use.width > 2
    is_stray = is_spare and rows.are_stray(np.isnan(use.values(column)))
    return replace(use, has_gaps=False) if is_stray else use


def _number(column: Column, rows: Evidence, *, is_given: bool) -> Encoder | str:
    numbers = (notation := Notation.of(column)).numbers(column)
    if math.isnan(numbers.value_range.low):
        if is_given and not column.order:
            raise ValueError(f"numeric= names {quote(column.name)}, which has no number.")
        return _category(column, rows)
    number = Number.fit(column.name, numbers, rows.weights, notation)
    if number.low == number.high and number.width == 1:
        return "constant" if column.is_constant else _category(column, rows)
    if not is_given and len(rows.columns) > 1 and rows.counts_sorted_rows(numbers):
        return COUNTS_ROWS
    if not is_given and (has_labels_of_numbers(column, notation) or rows.are_codes(numbers)):
        return Coded(column.name, number, Category.fit(column))
    return number


def _category(column: Column, rows: Evidence) -> Encoder | str:
    if len(column.order) > 2 and not column.is_constant:
        return Ordered.fit(column, rows.weights)
    if (category := Category.fit(column)).width > 1:
        return category
    if not category.has_rare or column.is_constant:
        return "constant"
    is_unique = column.labels.counts.max() == 1
    return "an identifier" if is_unique else TOO_RARE[0]


def _false_then_true(column: Column) -> pd.CategoricalDtype | None:
    """Return the order of a column's cells, if they are booleans or are written as them."""
    cells = sorted(column.cells[column.labels.codes >= 0].unique()[:3], key=str)
    words = [str(cell).strip().lower() for cell in cells]
    return pd.CategoricalDtype(cells, True) if words in (["false", "true"], ["no", "yes"]) else None


def _text(column: Column) -> Encoder | str:
    text = Text.fit(column)
    return text if text.terms else TOO_RARE[1]
