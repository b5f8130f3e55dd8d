"""Fitting a stack within a time limit, on as many rows as that allows."""

import math
import time
from collections.abc import Callable

import numpy as np

from stopwise._ensemble.progress import Progress
from stopwise._ensemble.stack import Stacked
from stopwise._ensemble.training import Training

_FIRST_ROWS = 1_000
_MARGIN = 0.9  # the share of the time left that a fit is planned to take


def fit_in_time(
    fit: Callable[[Training, Progress], Stacked], training: Training, progress: Progress
) -> Stacked:
    """Fit ever larger samples, each sized by the time that the one before took.

    All members on some rows are usually better than the quickest member on all of them.
    """
    if progress.deadline == math.inf or len(training) <= 2 * _FIRST_ROWS:
        return fit(training, progress)
    best, count = None, _FIRST_ROWS
    while True:
        start, rows = time.monotonic(), training.random_rows(count)
        stacked = fit(training.take(rows), progress.portion(count / len(training)))
        if best and len(stacked.stack.members) < len(best.stack.members):
            return best
        held_out = np.full((len(training), stacked.held_out.shape[1]), np.nan)
        held_out[rows] = stacked.held_out
        best, now = stacked._replace(held_out=held_out), time.monotonic()
        # The time grows at most in proportion to the rows.
        affordable = count * _MARGIN * (progress.deadline - now) / max(now - start, 1e-3)
        if count == len(training) or affordable < min(1.5 * count, len(training)):
            return best
        count = int(min(affordable, len(training)))
