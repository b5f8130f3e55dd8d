"""Searching for a kernel's gamma, with the stop tuned afresh at each value."""

from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from stopwise._diagnostics import Diagnostic, warn

# Trials are this factor apart, and go no more than this many times it from the first.
_STRIDE, _FARTHEST = 3.0, 8
# As shares of the least error: what is no better than it, and what is clearly worse.
_LEVEL, _CLEAR_RISE = 1e-3, 1e-2


def best_gamma(error_at: Callable[[float], float], first: float) -> float:
    """Stride from `first` until the error has turned on both sides, and interpolate its minimum."""

    @cache
    def error(rung: int) -> float:
        return error_at(first * _STRIDE**rung)

    def excess(rung: int) -> float:
        return (error(rung) - error(best)) / (abs(error(best)) or 1.0)

    # Too wide a kernel sees nothing of a fine signal, so a level stretch is crossed upwards.
    best = 0
    for rung in range(1, _FARTHEST + 1):
        if excess(rung) > _CLEAR_RISE:
            break
        if excess(rung) < -_LEVEL:
            best = rung
    # Ever wider kernels tend to polynomials, so a level stretch downwards has no end.
    while -_FARTHEST < best <= 0 and excess(best - 1) < -_LEVEL:
        best -= 1

    if best == _FARTHEST:
        warn(
            Diagnostic(
                "largest_gamma",
                f"The held-out error was still falling at the largest gamma that is searched, "
                f"{first * _STRIDE**best:.3g}.",
                "Standardise the features, or give a larger gamma.",
                ConvergenceWarning,
            )
        )
    if abs(best) == _FARTHEST:
        return first * _STRIDE**best
    below, above = excess(best - 1), excess(best + 1)
    offset = (below - above) / (below + above) / 2 if below + above > _LEVEL else 0.0
    return float(first * _STRIDE ** (best + np.clip(offset, -0.5, 0.5)))
