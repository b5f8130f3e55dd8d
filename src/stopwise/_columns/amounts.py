"""Columns that say how much each row counts: weights and exposures."""

import numpy as np

from stopwise._columns.column import Column
from stopwise._diagnostics import Diagnostic
from stopwise._types import Array


def amounts(column: Column, noun: str) -> Array:
    """Return a column's numbers, or raise if one is negative or missing."""
    values, article = column.numbers(), "an" if noun == "exposure" else "a"
    if (is_negative := values < 0).any():
        column.raise_for_rows(is_negative, f"and {article} {noun} cannot be negative.")
    if (is_missing := np.isnan(values)).any():
        column.raise_for_rows(is_missing, f"but every row needs {article} {noun}.")
    return values


def lost_counts(target: Column, exposure: Column) -> list[Diagnostic]:
    """Report counts that were observed over no exposure, and so have no rate."""
    if not (is_lost := (exposure.numbers() == 0) & (target.numbers() > 0)).any():
        return []
    fact = f"{target.describe_rows(is_lost)}, where the exposure is 0. Such rows are set aside."
    return [Diagnostic("zero_exposure", fact, "Correct their exposures, or the rate is too low.")]
