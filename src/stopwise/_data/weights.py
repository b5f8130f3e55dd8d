"""Very uneven sample weights, under which a few rows would decide the stop."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._types import Array, Indices, Mask

# Weights are very uneven if the effective number of rows is below both _FEW_ROWS and _SMALL_SHARE
# of the rows. Above that they are used as given: small weights may mark rows that should not count.
_FEW_ROWS, _SMALL_SHARE = 30.0, 0.25
# Without a row that has more than this share of the weight, a refit is unlike the full fit.
_DOMINANT = 0.2


class UnevenWeights(NamedTuple):
    """How to hold rows out when a few of them have most of the weight."""

    n_rows: int  # of positive weight
    n_effective: float
    capped: Array  # the rows' weights in the held-out error, summing to one
    is_dominant: Mask

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic(
            "uneven_weights",
            f"The weights are so uneven that the {self.n_rows:,} rows count as only "
            f"{self.n_effective:.1f} rows of equal weight. A few rows dominate the fit.",
            "Check the largest values of sample_weight, and cap them unless they are intended.",
        )


@record
@dataclass(frozen=True)
class WeightTotals:
    """What is kept of weights that come in chunks. `+` merges them."""

    count: int  # of the positive ones
    heaviest: float
    others: float  # the sum of all but the heaviest
    norm: float  # the square root of the sum of their squares
    log_sum: float

    @classmethod
    def of(cls, weights: Array) -> "WeightTotals":
        if not (used := weights[weights > 0]).size:
            return NO_ROWS
        heaviest, others = float(used.max()), float(np.delete(used, used.argmax()).sum())
        norm = heaviest * float(np.linalg.norm(used / heaviest))
        return cls(len(used), heaviest, others, norm, float(np.log(used).sum()))

    def __add__(self, other: "WeightTotals") -> "WeightTotals":
        lighter, heavier = sorted((self.heaviest, other.heaviest))
        others, norm = self.others + other.others + lighter, math.hypot(self.norm, other.norm)
        count, log_sum = self.count + other.count, self.log_sum + other.log_sum
        return WeightTotals(count, heavier, others, norm, log_sum)

    @property
    def n_effective(self) -> float:
        return ((self.heaviest + self.others) / self.norm) ** 2

    @property
    def geometric_mean(self) -> float:
        return math.exp(self.log_sum / self.count)


NO_ROWS = WeightTotals(0, 0.0, 0.0, 0.0, 0.0)


def effective_rows(weights: Array, rows: Indices | None = None) -> float:
    """Return Kish's effective sample size. A row that repeats counts once, with summed weight."""
    by_row = weights if rows is None else np.bincount(rows, weights)
    return float(by_row.sum() ** 2 / (by_row @ by_row or 1))


def are_uneven(n_effective: float, n_rows: int) -> bool:
    """Say whether rows with this effective number would let a few of them decide the stop."""
    return n_effective < min(_FEW_ROWS, _SMALL_SHARE * n_rows)


def uneven_weights(weights: Array, classes: Indices | None) -> UnevenWeights | None:
    """Describe weights that sum to one, or return None unless they are very uneven."""
    used = weights > 0
    n_rows = int(np.count_nonzero(used))
    if not are_uneven(n_effective := effective_rows(weights), n_rows):
        return None
    # Compare rows within their class, since class weights are meant to make a rare class count.
    labels = np.zeros(len(weights), dtype=np.intp) if classes is None else classes
    typical = np.ones_like(weights)
    for label in np.unique(labels[used]):
        typical[labels == label] = np.median(weights[used & (labels == label)])
    # Logarithms, since the ratios can overflow.
    logs = np.log(weights[used]) - np.log(typical[used])
    if not are_uneven(effective_rows(np.exp(logs - logs.max())), n_rows):
        return None
    # A cap at the median makes at least half the rows count. Higher caps chose worse stops.
    capped = np.minimum(weights, typical)
    return UnevenWeights(n_rows, n_effective, capped / capped.sum(), weights > _DOMINANT)
