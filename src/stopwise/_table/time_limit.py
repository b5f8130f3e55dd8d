"""Fitting a stack within a time limit, on as many rows as that allows."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypeAlias

from stopwise._diagnostics import Diagnostic
from stopwise._progress import Progress
from stopwise._table.stack import Stacked
from stopwise._table.training import Training
from stopwise._text import quote_list

_FIRST_ROWS = 1_000
_MARGIN = 0.9  # the share of the time left that a fit is planned to take


Fitter: TypeAlias = Callable[[Training, Progress], Stacked]


def fit_within_limit(
    fit: Fitter, names: Sequence[str], training: Training, progress: Progress
) -> Stacked:
    """Fit the members of these names, and say what the time limit left out."""
    stacked, n_rows = _largest_fit(fit, training, progress)
    lacks = [f"was fitted on {n_rows:,} of the {len(training):,} rows"] * (n_rows < len(training))
    if left_out := [name for name in names if name not in stacked.stack.members]:
        lacks.append(f"lacks {quote_list(left_out)}")
    fact = f"The time ran out, so the stack {' and '.join(lacks)}."
    late = [Diagnostic("out_of_time", fact, "Give a larger time_limit.")] if lacks else []
    return stacked._replace(diagnostics=[*stacked.diagnostics, *late])


def _largest_fit(fit: Fitter, training: Training, progress: Progress) -> tuple[Stacked, int]:
    """Fit ever larger samples, each sized by the time that the one before took. Count the last.

    All members on some rows are usually better than the quickest member on all of them.
    """
    if progress.deadline == math.inf or len(training) <= 2 * _FIRST_ROWS:
        return fit(training, progress), len(training)
    best: tuple[Stacked, int] | None = None
    count = _FIRST_ROWS
    while True:
        start, rows = time.monotonic(), training.random_rows(count)
        stacked = fit(training.take(rows), progress.portion(count / len(training)))
        if best and len(stacked.stack.members) < len(best[0].stack.members):
            return best
        best, now = (stacked.among(rows, len(training)), count), time.monotonic()
        # The time grows at most in proportion to the rows.
        affordable = count * _MARGIN * (progress.deadline - now) / max(now - start, 1e-3)
        if count == len(training) or affordable < min(1.5 * count, len(training)):
            return best
        count = int(min(affordable, len(training)))
