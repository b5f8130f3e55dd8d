"""Choosing and fitting an encoder for each column of a table.

skrub's `TableVectorizer` does a similar job. It takes five to fifteen times as long to fit or to
encode, does not read numbers such as 1.234,5 or $5, and could not be saved as plain data.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from stopwise._columns.column import FEWEST_SHARING, Column
from stopwise._columns.encoders import Category, Clock, Date, Encoder, Number
from stopwise._columns.free_text import Text
from stopwise._columns.kinds import Usage, infer_usage, kind_of, usage_of_many_labels
from stopwise._columns.table import Table
from stopwise._text import normalised
from stopwise._threads import thread_map
from stopwise._types import Array

ONLY_ORDERS = "only puts the rows in order"
_NOT_FEATURES = "target", "weight", "exposure", "group", "ignore"


class Encoding(NamedTuple):
    """How the columns of a table become features."""

    encoders: list[Encoder]
    set_aside: dict[str, str]  # each column that could not be used, with the reason
    identifiers: list[Column]  # columns in which a repeated value may mean the same entity

    @classmethod
    def fit(
        cls,
        table: Table,
        role_of: Mapping[str, str],
        weights: Array | None,
        *,
        has_kernel: bool = False,
        takes_many_labels: bool = False,
        may_count_rows: bool = True,
    ) -> "Encoding":
        """Encode each column as its role says, such as "categorical", or else as inferred.

        With `takes_many_labels`, free text and labels that seldom repeat are features too.
        """
        columns = [c for c in table.columns if role_of.get(c.name) not in _NOT_FEATURES]
        for name, count in Counter(column.name for column in columns).items():
            if name and count > 1:
                raise table.duplicate_name_error(name, count)

        def fit_column(column: Column) -> tuple[Encoder | str, bool]:
            role, is_alone = role_of.get(column.name), len(columns) == 1
            usage = _usage(column, role, may_count_rows=may_count_rows and not is_alone)
            if takes_many_labels and column.name:
                usage = usage_of_many_labels(column, usage, is_given=role is not None)
            # A kernel gets no elapsed time from the column that orders the rows. It cannot
            # extrapolate a trend, and past the last date it would find every row dissimilar.
            has_trend = not (has_kernel and role == "time")
            encoder = _encoder(column, usage, weights, has_trend=has_trend)
            if is_alone and encoder == ONLY_ORDERS:  # the command warns of this
                encoder = _encoder(column, usage, weights, has_trend=True)
            return encoder, usage.identifies_entity

        fitted = list(zip(columns, thread_map(fit_column, columns, 10 * len(table)), strict=True))
        set_aside = {c.name or "(no name)": use for c, (use, _) in fitted if isinstance(use, str)}
        set_aside |= {name: "ignored" for name, role in role_of.items() if role == "ignore"}
        # Sort by name, so that the order of the table's columns does not even change the rounding.
        encoders = [use for _, (use, _) in fitted if not isinstance(use, str)]
        encoders.sort(key=lambda encoder: (normalised(encoder.column), encoder.column))
        return cls(encoders, set_aside, [c for c, (_, is_entity) in fitted if is_entity])


def _usage(column: Column, role: str | None, *, may_count_rows: bool) -> Usage:
    if not column.name:
        return Usage("identifier")
    if role is None:
        return infer_usage(column, may_count_rows=may_count_rows)
    if (kind := kind_of(column)) == "empty":
        return Usage("empty")
    if role == "time":
        return Usage("date" if kind == "text" else kind)
    return Usage("category" if role == "categorical" else "number")


def _encoder(
    column: Column, usage: Usage, weights: Array | None, *, has_trend: bool
) -> Encoder | str:
    """Return a column's fitted encoder, or the reason why the column is not used."""
    encoder: Encoder
    match usage.use:
        case "number" if not has_trend:
            return ONLY_ORDERS
        case "number":
            encoder = Number.fit(column.name, column.parsed_numbers, weights, column.symbol)
            is_constant = encoder.low == encoder.high and not encoder.has_gaps
        case "category" | "common categories":
            encoder = (Category.fit if usage.use == "category" else Category.of_commonest)(column)
            if (is_constant := len(encoder.values) == 1) and encoder.has_rare:
                return f"made of labels that are each in under {FEWEST_SHARING} rows"
        case "text":
            encoder = Text.fit(column)
            return encoder if encoder.terms else "an identifier"
        case "date":
            encoder = Date.fit(column, weights, has_trend=has_trend)
            is_constant = not encoder.names
        case "time of day":
            encoder, is_constant = Clock(column.name), len(column.labels.distinct) == 1
        case "identifier":
            return "an identifier" if column.is_numeric else "an identifier or free text"
        case "empty":
            return "empty"
    return encoder if not is_constant else "constant" if has_trend else ONLY_ORDERS
