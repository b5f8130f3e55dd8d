"""The few points that stand for the training rows when a prediction is explained.

Herding (Chen, Welling and Smola, 2010) chooses them among means of neighbouring rows. Means are
less spread out than rows are, so each feature is then given back its distribution.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from stopwise._features.means import ROWS_PER_MEAN, Neighbourhoods
from stopwise._operators.kernels import squared_distances
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Matrix

#: Past this many columns, those that matter least are changed together, and share their value.
MOST_PLAYERS = 48
_ROWS_SEARCHED, _ROWS_MATCHED, _CANDIDATES = 10_000, 1_000, 384
_FEWEST_POINTS, _MOST_POINTS, _MOST_STARTS = 8, 128, 64
# A prediction takes about as long as its features and _OVERHEAD more. Explaining a row may take
# _WORK of those units, which is under two milliseconds, or else _FEWEST_PREDICTIONS.
_WORK, _OVERHEAD, _FEWEST_PREDICTIONS = 38_000, 14, 192


@record
@dataclass(frozen=True)
class Reference:
    """What a row is compared with."""

    rows: Matrix  # which give the baseline and the effects
    starts: Matrix  # fewer, which are changed into each row that is explained
    term_means: dict[str, Array]  # the weighted mean of each ramp of each member that is a sum

    @classmethod
    def of(cls, stack: Stack, features: Features, training: Training, held_out: Array) -> Self:
        shares = training.weights / training.weights.sum()
        means = {name: own.ramps.means(training.X, shares) for name, own in stack.sums.items()}
        if stack.is_additive:  # any row then gives the constant
            return cls(zeros := np.zeros((1, training.X.shape[1])), zeros, means)
        rows = training.random_rows(_ROWS_SEARCHED)
        X, owners = training.X[rows], training.owners_of(rows)
        # More means than this would overlap so much that the rows could be solved for.
        most = max(len(rows) // ROWS_PER_MEAN, 1)
        n_owners = len(np.unique(training.copy_codes[rows] if owners is None else owners))
        count = min(max(n_owners // ROWS_PER_MEAN, _FEWEST_POINTS), _MOST_POINTS, most)
        shares = _capped(shares[rows], 1 / (ROWS_PER_MEAN * count))

        order = np.argsort(held_out[rows] @ np.arange(1, held_out.shape[1] + 1), kind="stable")
        seeds, sample = (
            order[np.cumsum(shares[order]).searchsorted((np.arange(size) + 0.5) / size)]
            for size in (min(most, _CANDIDATES), min(len(rows), _ROWS_MATCHED))
        )
        read = slice(None) if features.are_unchanged else features.warped
        neighbourhoods = Neighbourhoods(X[:, read], owners)
        candidates = features.means(neighbourhoods.shares(seeds), X)
        spread = _Marginals(X, shares, features)
        chosen = candidates[_herded(spread(candidates)[:, read], X[sample][:, read], count)]

        def kept(own: Matrix) -> Matrix:
            # If columns have few values, spreading is a vote, which often gives one row back.
            points = spread(own)
            if (is_row := neighbourhoods.are_rare_rows(points[:, read])).any():
                points[is_row] = own[is_row]
            return points

        return cls(kept(chosen), kept(chosen[: _n_starts(features)]), means)


def _n_starts(features: Features) -> int:
    """Each start costs two predictions for each column."""
    n_predictions = max(_WORK // (len(features.columns) + _OVERHEAD), _FEWEST_PREDICTIONS)
    return min(n_predictions // (2 * min(features.columns.max() + 1, MOST_PLAYERS)), _MOST_STARTS)


def _capped(shares: Array, most: float) -> Array:
    """Lower the largest shares to about `most`, so that no point is one heavy row."""
    for _ in range(20):
        shares = np.minimum(shares / shares.sum(), most)
    return np.asarray(shares / shares.sum())


class _Marginals:
    """The distribution of each feature of some rows. Sparse rows are left as they are."""

    def __init__(self, X: Matrix, shares: Array, features: Features) -> None:
        self._integrals = []
        for feature in range(0 if sparse.issparse(X) else X.shape[1] - len(features.codes)):
            order = np.argsort(values := X[:, feature])
            terms = np.pad([shares[order], shares[order] * values[order]], ((0, 0), (1, 0)))
            self._integrals.append(terms.cumsum(axis=1))

    def __call__(self, points: Matrix) -> Matrix:
        """Give the points, in the order of their values, the means of equal slices of the rows."""
        points, count = points.copy(), points.shape[0]
        for feature, integral in enumerate(self._integrals):
            means = count * np.diff(np.interp(np.arange(count + 1) / count, *integral))
            points[np.argsort(points[:, feature], kind="stable"), feature] = means
        return points


def _herded(candidates: Matrix, rows: Matrix, count: int) -> Indices:
    """Choose each next point so that those so far have about the rows' mean Gaussian kernel."""
    to_rows, among = (squared_distances(candidates, own) for own in (rows, candidates))
    width = to_rows.mean() or 1.0
    wanted, among = np.exp(-to_rows / width).mean(axis=1), np.exp(-among / width)
    chosen, totals = [], np.full(len(wanted), 0.5)
    for number in range(1, count + 1):
        chosen.append(best := int(np.argmin(totals / number - wanted)))
        totals += among[best]
        totals[best] = np.inf
    return np.array(chosen)
