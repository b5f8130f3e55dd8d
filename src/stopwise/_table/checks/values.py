"""Suspicious values in a table: codes for a missing value, outliers, and near-equal labels."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from stopwise._columns.encoding import COUNTS_ROWS
from stopwise._diagnostics import Diagnostic
from stopwise._table.preparing import Prepared
from stopwise._text import normalised, quote, quote_list
from stopwise._types import Array, Mask

_CODE_SAMPLE = 50_000  # of a large table, the rows in which codes for a missing value are sought
_MOST_OF_THE_VARIANCE, _FEWEST_ROWS = 0.9, 30
# A feature's outliers each have this share of its variance. With fewer distinct values than this, a
# feature may be a flag or a count that is seldom set.
_OUTLIER_SHARE, _FEWEST_VALUES = 0.1, 20
_SERIALS = 36_526, 49_310  # the years 2000 to 2034


def check_values(prepared: Prepared, *, has_ranks: bool) -> Iterator[Diagnostic]:
    """Report what looks like a mistake. Outliers do no harm to features that are ranks."""
    targets = prepared.targets
    yield from (codes := list(_missing_value_codes(prepared)))
    yield from _serial_dates(prepared)
    for name in (name for name, why in prepared.encoding.set_aside.items() if why == COUNTS_ROWS):
        fact = f"{quote(name)} is not used: it is {COUNTS_ROWS}."
        advice = "If it is a dose or a time, which new rows will have too, list it in numeric=."
        yield Diagnostic("row_count", fact, advice, columns=(name,))
    yield from [] if codes or has_ranks else _feature_outliers(prepared)
    if not targets.classes and len(y := prepared.training.given.y) >= _FEWEST_ROWS:
        squares = np.square((y - y.mean()) / (np.ptp(y) or 1))
        if (is_outlier := squares > _MOST_OF_THE_VARIANCE * squares.sum()).any():
            cell = targets.column.describe_rows(is_outlier)
            fact = f"{cell}, which outweighs all other rows together."
            advice = "If it is a total or a slip, remove it; if not, try the Huber loss."
            yield Diagnostic("target_outlier", fact, advice)

    labelled = {encoder.column: encoder.labels for encoder in prepared.encoding.encoders}
    for name, labels in (labelled | {targets.column.name: targets.classes}).items():
        firsts: dict[str, str] = {}
        similar = (text for text in labels if firsts.setdefault(normalised(text), text) != text)
        if second := next(similar, None):
            first = firsts[normalised(second)]
            yield Diagnostic(
                "similar_labels",
                f"{quote(name)} has both {quote(first)} and {quote(second)}, "
                "which count as different.",
                "If they are the same, spell them alike.",
                columns=(name,),
            )


def check_time_feature(prepared: Prepared) -> Iterator[Diagnostic]:
    """Report a kernel whose only feature is the elapsed time by which rows are held out."""
    first, *others = prepared.encoding.encoders
    if first.column == prepared.names.get("time") and first.scaled and not others:
        yield Diagnostic(
            "time_only",
            f"The only feature is the time in {quote(first.column)}, and a kernel cannot "
            "extrapolate past the last one.",
            "Use a linear model to fit a trend, or leave out times= to fit a curve within them.",
        )


def _serial_dates(prepared: Prepared) -> Iterator[Diagnostic]:
    """Report numbers that could all be the days by which a spreadsheet stores dates."""
    for encoder, column in zip(prepared.encoding.encoders, prepared.columns, strict=True):
        own = encoder.scaled if encoder.kind == "number" else None
        if not (own and _SERIALS[0] <= own.low and own.high <= _SERIALS[1]):
            continue
        values = np.unique(encoder.values(column)[:_CODE_SAMPLE])
        are_days = len(values) >= _FEWEST_VALUES and np.mean(values % 5 == 0) < 0.5
        if are_days and not own.notation.unit and column.name not in prepared.listed:
            yield Diagnostic(
                "serial_dates",
                f"{quote(column.name)} was read as numbers, which could be a spreadsheet's dates.",
                'If they are, save them as dates, or end the name in "date". If not, list the '
                "column in numeric=.",
                columns=(column.name,),
            )


def _feature_outliers(prepared: Prepared) -> Iterator[Diagnostic]:
    """Report the columns whose scale is set by a few outliers, so that other values look equal."""
    # The range rules most columns out, without a pass over their values.
    far = np.sqrt(_OUTLIER_SHARE * len(prepared.training))
    found = [
        (column, is_outlier)
        for e, column in zip(prepared.encoding.encoders, prepared.columns, strict=True)
        if e.kind == "number"
        and (own := e.scaled)
        and (own.has_gaps or max(own.high - own.mean, own.mean - own.low) > far * own.scale)
        and (is_outlier := _outliers(e.values(column))).any()
    ]
    if found:
        (column, is_outlier), others = found[0], [column.name for column, _ in found[1:]]
        yield Diagnostic(
            "feature_outlier",
            f"{column.describe_rows(is_outlier)}, so far out that the model can hardly tell its "
            "other values apart."
            + (f" The same holds for {quote_list(others)}." if others else ""),
            "If it is a slip, correct it; if not, transform the column, such as to its logarithm.",
            columns=(column.name, *others),
        )


def _outliers(values: Array) -> Mask:
    """Mark the few values that make up most of the variance, if there are such. NaN is missing."""
    squares = np.nan_to_num(np.square(values - np.nanmean(values)))
    is_outlier = squares > _OUTLIER_SHARE * squares.sum()
    if squares[is_outlier].sum() > _MOST_OF_THE_VARIANCE * squares.sum():
        known = values[~np.isnan(values)]
        if len(known) >= _FEWEST_ROWS and len(np.unique(known)) >= _FEWEST_VALUES:
            return np.asarray(is_outlier)
    return np.zeros(len(values), dtype=bool)


def _missing_value_codes(prepared: Prepared) -> Iterator[Diagnostic]:
    sample = slice(None, None, 1 + len(prepared.training) // _CODE_SAMPLE)
    pairs = zip(prepared.encoding.encoders, prepared.columns, strict=True)
    ordered = chain(
        ((c, e.values(c), e.kind == "date") for e, c in pairs if e.kind in ("number", "date")),
        [] if (y := prepared.targets).classes else [(y.column, y.column.numbers(), False)],
    )
    suspects: dict[str, list[str]] = {}
    for column, values, is_date in ordered:
        for code in _likely_codes(values[sample], is_signed=not is_date):
            cell = str(column.cells.iloc[np.argmax(values == code)]) if is_date else f"{code:.15g}"
            suspects.setdefault(cell, []).append(column.name)
    for cell, names in suspects.items():
        fact = f"{cell} looks like a code for no value in {quote_list(names)}, "
        fact += "but was read as a value."
        advice = "If it is a code, replace it with NaN, or list it in missing=."
        yield Diagnostic("missing_value_code", fact, advice, columns=tuple(names), value=cell)


def _likely_codes(values: Array, *, is_signed: bool) -> Iterator[float]:
    """Yield the minimum and the maximum if they look like codes for a missing value.

    A code is all nines, or a repeated whole number. It is also far from the other values, or is
    the only negative one.
    """
    for extreme in sorted({np.fmin.reduce(values), np.fmax.reduce(values)} - {0}):
        is_nines = bool(re.fullmatch(r"-?9{2,}(\.9+)?", f"{extreme:.15g}"))
        if not (is_nines or (extreme.is_integer() and np.count_nonzero(values == extreme) >= 3)):
            continue
        others = np.unique(values[(values != extreme) & ~np.isnan(values)])
        if len(others) < (2 if is_nines else 3):
            continue
        is_far = max(others[0] - extreme, extreme - others[-1]) > np.ptp(others)
        # The last of a scale such as 100, 1000, 5000, 10000 is far from the others too.
        if not is_nines and 0 < others[-2] < others[-1] < extreme <= others[-1] ** 2 / others[-2]:
            continue
        is_only_negative = is_signed and extreme < 0 <= others[0]
        if is_far or (is_only_negative and (is_nines or len(others) > 10)):
            yield float(extreme)
