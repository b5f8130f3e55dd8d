"""Checks for suspicious values in a table, and for reasons why a held-out score is too good."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stopwise._app.training import Training
from stopwise._columns.encoders import Category, Date, Number
from stopwise._diagnostics import Diagnostic
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import COPY_GAP, DUPLICATE_SHARE, REPLICATE_GAP, duplicate_shares
from stopwise._solve.serial import serial_dependence
from stopwise._solve.solution import Curve
from stopwise._text import counted, normalised, quote, quote_list
from stopwise._types import Array, Mask

# On a large table, the checks for missing-value codes and for duplicates sample this many rows.
_CODE_SAMPLE, _DUPLICATE_SAMPLE = 50_000, 200
# A smaller share of repeated rows hardly biases the score.
_MANY_REPEATS = 0.1
_MOST_OF_THE_VARIANCE, _FEWEST_ROWS = 0.9, 30
# A feature's outliers each have this share of its variance. With fewer distinct values than this, a
# feature may be a flag or a count that is seldom set.
_OUTLIER_SHARE, _FEWEST_VALUES = 0.1, 20
# Skip the check for duplicates if a linear model has over 50,000 rows and over 100 rows for each
# coefficient. Such a model cannot memorise a row, so duplicates do not bias its score.
_MANY_ROWS, _ROWS_PER_COEFFICIENT = 50_000, 100


def check_values(training: Training, *, is_stack: bool = False) -> Iterator[Diagnostic]:
    """Report guesses in reading, missing-value codes, outliers, and near-equal labels."""
    yield from training.table.diagnostics
    yield from (codes := list(_missing_value_codes(training)))
    # A stack also reads each number's rank, which outliers do not compress.
    yield from [] if codes or is_stack else _feature_outliers(training)
    if not training.classes and len(y := training.y) >= _FEWEST_ROWS:
        squares = np.square(y - y.mean())
        if (is_outlier := squares > _MOST_OF_THE_VARIANCE * squares.sum()).any():
            yield Diagnostic(
                "target_outlier",
                f"{training.target.describe_rows(is_outlier)}, which outweighs all other rows "
                "together.",
                "If it is a total or a slip, remove it; if not, try --loss huber:THRESHOLD"
                + (" in place of --model." if is_stack else "."),
            )

    labelled = {e.column: e.levels for e in training.encoders if isinstance(e, Category)}
    for name, labels in (labelled | {training.target.name: training.classes or []}).items():
        firsts: dict[str, str] = {}
        similar = (text for text in labels if firsts.setdefault(normalised(text), text) != text)
        if second := next(similar, None):
            first = firsts[normalised(second)]
            yield Diagnostic(
                "similar_labels",
                f"{quote(name)} has both {quote(first)} and {quote(second)}, "
                "which count as different.",
                "If they are the same, spell them alike.",
            )


def check_time_feature(training: Training) -> Iterator[Diagnostic]:
    """Report a kernel whose only feature is the elapsed time of the --time column."""
    name, first = training.roles.time, training.encoders[0]
    has_trend = isinstance(first, Number) or (isinstance(first, Date) and first.trend)
    if name and first.column == training.table.get(name).name and has_trend:
        yield Diagnostic(
            "time_only",
            f"The only feature is the time in {quote(first.column)}, and a kernel cannot "
            "extrapolate past the last one.",
            "Leave out --kernel to fit a trend, or --time to fit a curve within these times.",
        )


def check_leakage(
    training: Training, get_curve: Callable[[], Curve], *, has_kernel: bool
) -> Iterator[Diagnostic]:
    """Report signs that the held-out rows resemble the training rows more than new rows will."""
    if training.roles.group or training.roles.time:
        return
    for column in training.identifiers:
        counts = column.labels.counts
        if column.name and counts[counts > 1].sum() >= _MANY_REPEATS * len(training.y):
            yield Diagnostic(
                "repeated_identifier",
                f"{quote(column.name)} looks like an identifier, and repeats: "
                f"{counted(len(counts), 'value')} in {counted(int(counts.sum()), 'row')}. If the "
                "model is for new ones, the score is too good.",
                f"Add --group {quote(column.name)} to hold each one's rows out together.",
            )
    if share := _share_duplicated(training, has_kernel=has_kernel):
        yield Diagnostic(
            "duplicate_rows",
            f"About {share:.0%} of the rows have a duplicate or near-duplicate, which helps to "
            "predict them when they are held out, so the score may be too good.",
            "Remove the repeats, or give --group a column that says which belong together.",
        )
    curve, dates = get_curve(), [e.column for e in training.encoders if isinstance(e, Date)]
    if fact := serial_dependence(
        training.X,
        training.weights,
        curve.path,
        curve.average,
        curve.fit.loss,
        is_kernel=has_kernel,
        has_dates=any(_is_in_order(training.table.get(name).days().values) for name in dates),
    ):
        yield Diagnostic(
            "serial_correlation",
            fact,
            f"If the rows are in time order, add --time {quote(dates[0]) if dates else 'COLUMN'}; "
            "if they come in batches, add --group COLUMN.",
        )


def check_against_baseline(record: dict[str, Any]) -> Iterator[Diagnostic]:
    """Report a model that scores hardly better than a constant."""
    metric = "log_loss" if "log_loss" in record["scores"] else record["metric"]
    if metric:
        ours, constant = record["scores"][metric], record["baselines"][metric]
        if ours <= constant if metric == "accuracy" else ours >= 0.99 * constant:
            yield Diagnostic(
                "no_pattern",
                "The model is hardly better than a constant: it has found no pattern.",
                "--model auto may find a curved one." if record["kernel"] == "linear" else "",
            )


def _feature_outliers(training: Training) -> Iterator[Diagnostic]:
    """Report the columns whose scale is set by a few outliers, so that other values look equal."""
    # The range rules most columns out, without a pass over their values.
    far = np.sqrt(_OUTLIER_SHARE * len(training.y))
    suspects = [
        e.column
        for e in training.encoders
        if isinstance(e, Number)
        and (e.has_gaps or max(e.high - e.mean, e.mean - e.low) > far * e.scale)
    ]
    found = [
        (column, is_outlier)
        for column in training.table.select(suspects)
        if (is_outlier := _outliers(column.numbers())).any()
    ]
    if found:
        (column, is_outlier), others = found[0], [column.name for column, _ in found[1:]]
        yield Diagnostic(
            "feature_outlier",
            f"{column.describe_rows(is_outlier)}, so far out that the model can hardly tell its "
            "other values apart."
            + (f" The same holds for {quote_list(others)}." if others else ""),
            "If it is a slip, correct it or give its row to --skip-rows; if not, transform the "
            "column, such as to its logarithm.",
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


def _missing_value_codes(training: Training) -> Iterator[Diagnostic]:
    sample = slice(None, None, 1 + len(training.y) // _CODE_SAMPLE)
    kinds = {e.column: e.kind for e in training.encoders if isinstance(e, Number | Date)}
    kinds |= {} if training.classes else {training.target.name: "number"}
    suspects: dict[str, list[str]] = {}
    for column in training.table.select(list(kinds)):
        is_date = kinds[column.name] == "date"
        values = (column.days() if is_date else column.parsed_numbers).values
        for code in _likely_codes(values[sample], is_signed=not is_date):
            cell = str(column.cells.iloc[np.argmax(values == code)]) if is_date else f"{code:.15g}"
            suspects.setdefault(cell, []).append(column.name)
    for cell, names in suspects.items():
        # For a short code such as -1, suggest --missing COLUMN=CODE, because the same number may be
        # a real value in other columns.
        option = f" {quote(f'{names[0]}={cell}')}" if len(cell) < 3 else f"={shlex.quote(cell)}"
        yield Diagnostic(
            "missing_value_code",
            f"{cell} looks like a code for no value in {quote_list(names)}, but was read as a "
            "value.",
            f"If it is a code, add --missing{option}.",
        )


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


def _share_duplicated(training: Training, *, has_kernel: bool) -> float:
    """Return the share of rows that have a near-duplicate, or 0 if too few do to matter."""
    X, y, n_classes = training.X, training.y, training.n_classes
    n_rows = len(y)
    if not has_kernel and n_rows > max(_MANY_ROWS, _ROWS_PER_COEFFICIENT * X.shape[1]):
        return 0.0
    targets = np.equal.outer(np.arange(n_classes), y) * 1.0 if n_classes else y[None]
    problem = Problem.of_rows(X, targets)
    n_sampled = min(_DUPLICATE_SAMPLE, max(20_000_000 // n_rows, 20))
    # Look for near-duplicates only in three or more columns. In fewer, rows are close by chance.
    if len(training.encoders) > 2:
        near = duplicate_shares(problem, n_sampled, REPLICATE_GAP, n_classes).agreeing
        if near > DUPLICATE_SHARE:
            return near
    # Count copies only if their targets nearly always agree. Features with few values give equal
    # rows by chance, but those rows have different targets.
    twinned, agreeing = duplicate_shares(problem, n_sampled, COPY_GAP, n_classes)
    return agreeing if agreeing > max(_MANY_REPEATS, 0.9 * twinned) else 0.0


def _is_in_order(days: Array) -> bool:
    steps = np.diff(days[~np.isnan(days)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))
