"""Signs that held-out rows resemble the training rows more than new rows will."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from stopwise._diagnostics import Diagnostic
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import COPY_GAP, DUPLICATE_SHARE, REPLICATE_GAP, duplicate_shares
from stopwise._solve.serial import rows_examined, serial_dependence
from stopwise._table.checks.entities import MANY_REPEATS, repeated_identifiers
from stopwise._table.preparing import Prepared
from stopwise._text import quote
from stopwise._types import Array
from stopwise.losses import Loss

_DUPLICATE_SAMPLE = 200
# Skip the check for duplicates if a linear model has over 50,000 rows and over 100 rows for each
# coefficient. Such a model cannot memorise a row, so duplicates do not bias its score.
_MANY_ROWS, _ROWS_PER_COEFFICIENT = 50_000, 100


def check_rows(
    prepared: Prepared, loss: Loss, held_out: Array, *, is_curved: bool
) -> Iterator[Diagnostic]:
    """Report repeated identifiers, duplicates, and rows that depend on their neighbours."""
    yield from repeated_identifiers(prepared)
    if share := _share_duplicated(prepared, is_curved=is_curved):
        yield Diagnostic(
            "duplicate_rows",
            f"About {share:.0%} of the rows have a duplicate or near-duplicate, which helps to "
            "predict them when they are held out, so the score may be too good.",
            "Remove the repeats, or pass groups= to fit, to say which belong together.",
        )
    yield from _serial_correlation(prepared, loss, held_out, is_curved=is_curved)


def _share_duplicated(prepared: Prepared, *, is_curved: bool) -> float:
    """Return the share of rows that have a near-duplicate, or 0 if too few do to matter."""
    training, n_classes = prepared.training, len(prepared.targets.classes)
    n_rows, n_features = training.X.shape
    if not is_curved and n_rows > max(_MANY_ROWS, _ROWS_PER_COEFFICIENT * n_features):
        return 0.0
    problem = Problem.of_rows(training.X, training.targets.T)
    n_sampled = min(_DUPLICATE_SAMPLE, max(20_000_000 // n_rows, 20))
    # Look for near-duplicates only in three or more columns. In fewer, rows are close by chance.
    if len(prepared.columns) > 2:
        near = duplicate_shares(problem, n_sampled, REPLICATE_GAP, n_classes).agreeing
        if near > DUPLICATE_SHARE:
            return near
    # Count copies only if their targets nearly always agree. Features with few values give equal
    # rows by chance, but those rows have different targets.
    twinned, agreeing = duplicate_shares(problem, n_sampled, COPY_GAP, n_classes)
    return agreeing if agreeing > max(MANY_REPEATS, 0.9 * twinned) else 0.0


def _serial_correlation(
    prepared: Prepared, loss: Loss, held_out: Array, *, is_curved: bool
) -> Iterator[Diagnostic]:
    training = prepared.training
    rows, targets = rows_examined(training.weights), training.targets.T
    if prepared.targets.classes:
        errors = softmax(held_out[rows], axis=1).T[-len(targets) :] - targets[:, rows]
        targets = 2 * targets - 1
    else:
        outputs = held_out[rows].T
        errors = loss._gradient(targets[:, rows], np.log(outputs) if loss._power else outputs)
    pairs = zip(prepared.encoding.encoders, prepared.columns, strict=True)
    dates = {column.name: own.values(column) for own, column in pairs if own.kind == "date"}
    is_dated = any(map(_is_in_order, dates.values()))
    if fact := serial_dependence(
        training.X, training.weights, targets, errors, is_kernel=is_curved, has_dates=is_dated
    ):
        names = tuple(dates)[:1]
        advice = (
            f"If the rows are in time order, pass times={''.join(map(quote, names))} to fit. If "
            "they come in batches, pass groups=. If they are independent, shuffle them."
        )
        yield Diagnostic("serial_correlation", fact, advice, columns=names)


def _is_in_order(days: Array) -> bool:
    steps = np.diff(days[~np.isnan(days)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))
