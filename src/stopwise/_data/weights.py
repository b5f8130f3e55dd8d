"""Very uneven sample weights, under which a few rows would decide the stop."""

from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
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


def effective_rows(weights: Array) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def uneven_weights(weights: Array, classes: Indices | None) -> UnevenWeights | None:
    """Describe weights that sum to one, or return None unless they are very uneven."""
    used = weights > 0
    n_rows = int(np.count_nonzero(used))
    enough, n_effective = min(_FEW_ROWS, _SMALL_SHARE * n_rows), effective_rows(weights)
    if n_effective >= enough:
        return None
    # Compare rows within their class, since class weights are meant to make a rare class count.
    labels = np.zeros(len(weights), dtype=np.intp) if classes is None else classes
    typical = np.ones_like(weights)
    for label in np.unique(labels[used]):
        typical[labels == label] = np.median(weights[used & (labels == label)])
    # Logarithms, since the ratios can overflow.
    logs = np.log(weights[used]) - np.log(typical[used])
    if effective_rows(np.exp(logs - logs.max())) >= enough:
        return None
    # A cap at the median makes at least half the rows count. Higher caps chose worse stops.
    capped = np.minimum(weights, typical)
    return UnevenWeights(n_rows, n_effective, capped / capped.sum(), weights > _DOMINANT)
