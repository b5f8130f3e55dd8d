"""Signs that a table is not what it seems, or that the held-out score flatters the model."""

import math
import re
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from stopwise._app.scores import Outcomes
from stopwise._app.training import Training
from stopwise._diagnostics import Diagnostic
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import COPY_GAP, MOST_ROWS, REPLICATE_GAP, twin_shares
from stopwise._tables.encoders import Category, Date, Number
from stopwise._tables.text import counted, listing, loosely, quote
from stopwise._types import Array, Indices

_ROWS_READ, _TWINS_SOUGHT = 50_000, 200
# Fewer repeats than this share of the rows, or a weaker correlation than this, flatter little.
_MANY_REPEATS, _STRONG_CORRELATION = 0.1, 0.2
_MOST_OF_THE_VARIANCE = 0.9
_ROWS_TO_SWAMP = 100  # for each coefficient: a linear model then cannot learn a row by heart


def about_values(training: Training) -> Iterator[Diagnostic]:
    """Warn of guesses in reading, of codes for no value, and of labels that may be one."""
    yield from training.table.diagnostics
    yield from _about_codes(training)
    if not training.classes and len(y := training.y) >= 30:
        squares = np.square(y - y.mean())
        if (is_wild := squares > _MOST_OF_THE_VARIANCE * squares.sum()).any():
            yield Diagnostic(
                "target_outlier",
                f"{training.target.cite(is_wild)}, which outweighs all other rows together.",
                "If it is a total or a slip, remove it; if not, try --loss huber:THRESHOLD.",
            )

    labelled = {e.column: e.levels for e in training.encoders if isinstance(e, Category)}
    for name, labels in (labelled | {training.target.name: training.classes or []}).items():
        firsts: dict[str, str] = {}
        twins = (label for label in labels if firsts.setdefault(loosely(label), label) != label)
        if second := next(twins, None):
            yield Diagnostic(
                "similar_labels",
                f"{quote(name)} has both {quote(firsts[loosely(second)])} and {quote(second)}, "
                "which count as different.",
                "If they are the same, spell them alike.",
            )


def about_score(
    training: Training, outcomes: Outcomes, rows: Indices, *, has_kernel: bool
) -> Iterator[Diagnostic]:
    """Warn where the held-out `rows` were closer to the fitted ones than new rows will be."""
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
    if (correlation := _serial_correlation(training, outcomes, rows)) > _STRONG_CORRELATION:
        dates = [e.column for e in training.encoders if isinstance(e, Date)]
        yield Diagnostic(
            "serial_correlation",
            f"Errors on neighbouring rows are alike (correlation {correlation:.2f}), so shuffled "
            "rows are easier to predict than new ones will be, and the score is likely too good.",
            f"If the rows are in time order, add --time {quote(dates[0]) if dates else 'COLUMN'}; "
            "if they come in batches, add --group COLUMN.",
        )


def about_skill(record: dict[str, Any]) -> Iterator[Diagnostic]:
    """Warn if the model gains next to nothing."""
    metric = "log_loss" if "log_loss" in record["scores"] else record["metric"]
    if metric:
        ours, constant = record["scores"][metric], record["baselines"][metric]
        if ours <= constant if metric == "accuracy" else ours >= 0.99 * constant:
            yield Diagnostic(
                "no_pattern",
                "The model is hardly better than a constant: it has found no pattern.",
                "--kernel rbf may find a curved one." if record["kernel"] == "linear" else "",
            )


def _about_codes(training: Training) -> Iterator[Diagnostic]:
    sample = slice(None, None, 1 + len(training.y) // _ROWS_READ)
    kinds = {e.column: e.kind for e in training.encoders if isinstance(e, Number | Date)}
    kinds |= {} if training.classes else {training.target.name: "number"}
    suspects: dict[str, list[str]] = {}
    for column in training.table.select(list(kinds)):
        is_date = kinds[column.name] == "date"
        values = (column.days() if is_date else column.measured).values
        for code in _likely_codes(values[sample], is_signed=not is_date):
            cell = str(column.cells.iloc[np.argmax(values == code)]) if is_date else f"{code:.15g}"
            suspects.setdefault(cell, []).append(column.name)
    for cell, names in suspects.items():
        # A small number may be a true value in other columns.
        option = f" {quote(f'{names[0]}={cell}')}" if len(cell) < 3 else f"={shlex.quote(cell)}"
        yield Diagnostic(
            "missing_value_code",
            f"{cell} looks like a code for no value in {listing(names)}, but was read as a value.",
            f"If it is a code, add --missing{option}.",
        )


def _likely_codes(values: Array, *, is_signed: bool) -> Iterator[float]:
    """Yield each extreme that is all nines, or whole and repeated, and unlike the other values."""
    for extreme in sorted({np.fmin.reduce(values), np.fmax.reduce(values)} - {0}):
        is_nines = bool(re.fullmatch(r"-?9{2,}(\.9+)?", f"{extreme:.15g}"))
        if not (is_nines or (extreme.is_integer() and np.count_nonzero(values == extreme) >= 3)):
            continue
        others = np.unique(values[(values != extreme) & ~np.isnan(values)])
        if len(others) < (2 if is_nines else 3):
            continue
        is_far = max(others[0] - extreme, extreme - others[-1]) > np.ptp(others)
        is_only_negative = is_signed and extreme < 0 <= others[0]
        if is_far or (is_only_negative and (is_nines or len(others) > 10)):
            yield float(extreme)


def _share_duplicated(training: Training, *, has_kernel: bool) -> float:
    X, y, n_classes = training.X, training.y, len(training.classes or [])
    n_rows = len(y)
    if not has_kernel and n_rows > max(_ROWS_READ, _ROWS_TO_SWAMP * X.shape[1]):
        return 0.0
    targets = np.equal.outer(np.arange(n_classes), y) * 1.0 if n_classes else y[None]
    problem = Problem.of_rows(X, targets)
    sought = min(_TWINS_SOUGHT, max(20_000_000 // n_rows, 20))
    # In a column or two, rows fall on the same few values without being the same thing.
    if len(training.encoders) > 2:
        near = twin_shares(problem, sought, REPLICATE_GAP, n_classes).agreeing
        if near > MOST_ROWS:
            return near
    # Rows also coincide by chance where features have few values, but then their targets differ.
    twinned, agreeing = twin_shares(problem, sought, COPY_GAP, n_classes)
    return agreeing if agreeing > max(_MANY_REPEATS, 0.9 * twinned) else 0.0


def _serial_correlation(training: Training, outcomes: Outcomes, rows: Indices) -> float:
    """Return the correlation of each row's error with the next's, if it is more than chance."""
    steps = np.diff(training.y)
    # In a file that is sorted by its target, neighbours' errors are alike for that reason alone.
    is_in_classes = np.count_nonzero(steps) < len(training.classes or [])
    if steps.min() >= 0 or steps.max() <= 0 or is_in_classes:
        return 0.0
    errors = np.zeros((len(training.y), *outcomes.outputs.shape[1:]))
    if outcomes.has_classes:
        errors[rows] = -softmax(outcomes.outputs, axis=1)
        errors[rows, outcomes.y] += 1
    else:
        errors[rows] = outcomes.y - outcomes.outputs
    errors -= errors.mean(axis=0)
    products = (errors[1:] * errors[:-1]).reshape(len(steps), -1).sum(axis=1)
    is_clear = products.sum() > 3 * math.sqrt(products @ products)
    return float(products.sum() / np.sum(errors**2)) if is_clear else 0.0
