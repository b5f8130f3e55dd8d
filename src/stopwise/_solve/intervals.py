"""Prediction intervals from the sizes of held-out residuals."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from stopwise._engines.path import ScoredRows
from stopwise._types import Array

# Subtracted before rounding up to a rank, so that floating-point error cannot add one to the rank.
_SLACK = 1e-4


@dataclass(frozen=True)
class Residuals:
    """How far each held-out prediction was from its target."""

    sizes: Array  # (targets, scored rows)
    weights: Array | None  # unless they are all the same
    n_rows: int  # the number of equally weighted rows that would tell as much

    @classmethod
    def of(cls, scored: ScoredRows, predictions: Array) -> "Residuals":
        """Measure the predictions for the scored rows that have any weight."""
        used = np.flatnonzero(scored.weights)
        weights, sizes = scored.weights[used], np.abs(scored.targets - predictions)[:, used]
        # This is Kish's count. A row that was held out repeatedly is one row, of more weight.
        by_row = weights if scored.rows is None else np.bincount(scored.rows[used], weights)
        n_rows = round(by_row.sum() ** 2 / (by_row @ by_row))
        return cls(sizes, weights if np.ptp(weights) else None, n_rows)

    def radius(self, coverage: float) -> Array:
        """Return each target's residual of rank ⌈(n + 1)·coverage⌉."""
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
        n_rows, coverage = self.n_rows, float(coverage)
        rank = max(math.ceil((n_rows + 1) * coverage - _SLACK), 1)
        if rank > n_rows:
            needed = math.ceil((coverage - _SLACK) / (1 - coverage))
            raise ValueError(
                f"A coverage of {coverage:g} needs {needed:,} held-out rows or more, but this "
                f"model has {n_rows:,}{'' if self.weights is None else ', allowing for weights'}. "
                "Ask for less, or fit on more rows."
            )
        level = (rank - _SLACK) / n_rows
        return np.asarray(
            np.quantile(self.sizes, level, axis=1, method="inverted_cdf", weights=self.weights)
        )
