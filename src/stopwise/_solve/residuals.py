"""Held-out residuals, and their quantiles for conformal prediction."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from stopwise._classes import Classes
from stopwise._engines.path import ScoredRows
from stopwise._types import Array, Indices
from stopwise.losses import Loss

# Subtracted before rounding up to a rank, so that floating-point error cannot add one to the rank.
_SLACK = 1e-4


@dataclass(frozen=True)
class Residuals:
    """How far off each held-out row was. For a class, that is minus its log probability."""

    sizes: Array  # (targets, scored rows)
    weights: Array | None  # None if they are all equal
    n_rows: int  # the effective sample size

    @classmethod
    def of(cls, scored: ScoredRows, sizes: Array, uncapped: Array | None = None) -> "Residuals":
        """Keep the sizes of the scored rows that have any weight.

        Coverage is promised under the user's weights: give them if the rows' own were capped.
        """
        if uncapped is not None and scored.rows is not None:
            scored = scored._replace(weights=uncapped[scored.rows] / uncapped[scored.rows].sum())
        used = np.flatnonzero(scored.weights)
        weights, sizes = scored.weights[used], sizes[:, used]
        n_rows = round(effective_rows(weights, None if scored.rows is None else scored.rows[used]))
        return cls(sizes, weights if np.ptp(weights) else None, n_rows)

    def radius(self, coverage: float) -> Array:
        """Return each target's residual of rank ⌈(n + 1)·coverage⌉."""
        n_rows, coverage = self.n_rows, checked_coverage(coverage)
        rank = max(math.ceil((n_rows + 1) * coverage - _SLACK), 1)
        if rank > n_rows:
            raise self.too_few(coverage, math.ceil((coverage - _SLACK) / (1 - coverage)))
        level = (rank - _SLACK) / n_rows
        return np.asarray(
            np.quantile(self.sizes, level, axis=1, method="inverted_cdf", weights=self.weights)
        )

    def too_few(self, coverage: float, needed: int) -> ValueError:
        """Return the error for a coverage that needs more rows than these."""
        return ValueError(
            f"A coverage of {coverage:g} needs {needed:,} held-out rows or more, but this model "
            f"has {self.n_rows:,}{'' if self.weights is None else ', allowing for weights'}. "
            "Ask for less, or fit on more rows."
        )


def effective_rows(weights: Array, rows: Indices | None = None) -> float:
    """Return Kish's effective sample size. A row that repeats counts once, with summed weight."""
    by_row = weights if rows is None else np.bincount(rows, weights)
    return float(by_row.sum() ** 2 / (by_row @ by_row or 1))


def checked_coverage(coverage: object) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)


def errors_of(loss: Loss, classes: Classes | None, targets: Array, outputs: Array) -> Array:
    """Return the sizes of the residuals of (outputs, rows) values."""
    if not classes:
        return np.asarray(np.abs(targets - loss._mean(outputs)))
    targets, outputs = (
        values[0] if len(values) == 1 else values.T for values in (targets, outputs)
    )
    logs = classes.log_probabilities(outputs)
    return np.asarray(-np.take_along_axis(logs, classes.positions(targets)[:, None], axis=1).T)
