"""Fitting a table's encoders again on other rows, with each column keeping its kind."""

from dataclasses import replace

import numpy as np

from stopwise._columns.column import Column, Numbers
from stopwise._columns.encoders import Category, Clock, Date, Encoder, Number
from stopwise._columns.free_text import Text
from stopwise._types import Array


def refitted(encoder: Encoder, column: Column, weights: Array | None) -> Encoder:
    """Return an encoder with this column's mean, scale or categories. Dates keep their cycles."""
    match encoder:
        case Number():
            return _number(encoder.column, column.parsed_numbers, weights, column.symbol)
        case Category():
            return replace(Category.fit(column), column=encoder.column)
        case Date() if encoder.trend:
            days = column.days(encoder.day_first)
            return replace(encoder, trend=_number(encoder.column, days, weights, ""))
        case Text():
            return replace(Text.fit(column), column=encoder.column)
        case Date() | Clock():
            return encoder


def _number(name: str, numbers: Numbers, weights: Array | None, symbol: str) -> Number:
    counted = numbers.values if weights is None else numbers.values[weights > 0]
    if np.isnan(counted).all():  # a fold may have no value in a mostly empty column
        return Number(name, 0.0, 1.0, 0.0, 0.0, True, symbol)
    return Number.fit(name, numbers, weights, symbol)
