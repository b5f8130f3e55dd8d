"""Held-out residuals, and their quantiles for conformal prediction."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from stopwise._caching import cached_property, remembers_last
from stopwise._classes import Classes, log_softmax
from stopwise._data.weights import effective_rows
from stopwise._engines.path import ScoredRows
from stopwise._records import record
from stopwise._types import Array, Indices, Mask
from stopwise.losses import Loss

# Subtracted before rounding up to a rank, so that floating-point error cannot add one to the rank.
_SLACK = 1e-4


@record
@dataclass(frozen=True)
class Residuals:
    """How far off each held-out row was. For a class, that is minus its log probability."""

    sizes: Array  # (targets, scored rows)
    weights: Array | None  # None if they are all equal
    n_rows: int  # the effective sample size
    classes: Indices | None = None  # of each row, if each class has a radius of its own

    @classmethod
    def of(
        cls,
        scored: ScoredRows,
        sizes: Array,
        uncapped: Array | None = None,
        classes: Indices | None = None,
    ) -> "Residuals":
        """Keep the sizes of the scored rows that have any weight, sorted by any classes.

        Coverage is promised under the user's weights: give them if the rows' own were capped.
        """
        if uncapped is not None and scored.rows is not None:
            scored = scored._replace(weights=uncapped[scored.rows] / uncapped[scored.rows].sum())
        used = np.flatnonzero(scored.weights)
        if classes is not None:
            classes = classes[used := used[np.lexsort((sizes[0, used], classes[used]))]]
        weights, sizes = scored.weights[used], sizes[:, used]
        n_rows = round(effective_rows(weights, None if scored.rows is None else scored.rows[used]))
        return cls(sizes, weights if np.ptp(weights) else None, n_rows, classes)

    @remembers_last
    def radius(self, coverage: float) -> Array:
        """Return each target's residual of rank ⌈(n + 1)·coverage⌉."""
        n_rows, coverage = self.n_rows, checked_coverage(coverage)
        if (rank := _rank(n_rows, coverage)) > n_rows:
            needed = math.ceil((coverage - _SLACK) / (1 - coverage))
            raise self.too_few(f"A coverage of {coverage:g}", needed)
        level = (rank - _SLACK) / n_rows
        return np.asarray(
            np.quantile(self.sizes, level, axis=1, method="inverted_cdf", weights=self.weights)
        )

    @remembers_last
    def class_radii(self, coverage: float, n_classes: int) -> Array:
        """Return each class's `radius` among its own rows, for class-conditional coverage.

        The classes with too few rows for that share one. If they are too few even together, it
        covers them all, and is no less than the radius of all rows.
        """
        radii = np.full(n_classes, self.radius(coverage)[0])
        if self.classes is None:
            return radii
        ends = self.classes.searchsorted(np.arange(n_classes + 1))
        is_rare = np.ones(n_classes, dtype=bool)
        for label in np.flatnonzero(np.diff(ends)):
            own = self._take(slice(ends[label], ends[label + 1]))
            if _rank(own.n_rows, coverage) <= own.n_rows:
                radii[label], is_rare[label] = own.radius(coverage)[0], False
        if (rows := np.flatnonzero(is_rare[self.classes])).size:
            rare = self._take(rows)
            is_enough = _rank(rare.n_rows, coverage) <= rare.n_rows
            largest = np.maximum(radii[is_rare], rare.sizes.max())
            radii[is_rare] = rare.radius(coverage) if is_enough else largest
        return radii

    def sets(self, scores: Array, coverage: float) -> Mask:
        """Mark the classes in each row's set, given scores whose softmax is the probabilities."""
        radii = self.class_radii(checked_coverage(coverage), scores.shape[1])
        return class_sets(radii, log_softmax(scores))

    def _take(self, rows: Indices | slice) -> "Residuals":
        """Return some rows' residuals. They repeat as often as all the rows do, on average."""
        sizes, weights = self.sizes[:, rows], None if self.weights is None else self.weights[rows]
        return Residuals(sizes, weights, round(_effective(sizes, weights) * self._distinct_share))

    @cached_property
    def _distinct_share(self) -> float:
        return self.n_rows / _effective(self.sizes, self.weights)

    def too_few(self, wanted: str, needed: int) -> ValueError:
        """Return the error for a coverage or a quantile that needs more rows than these."""
        return ValueError(
            f"{wanted} needs {needed:,} held-out rows or more, but this model "
            f"has {self.n_rows:,}{'' if self.weights is None else ', allowing for weights'}. "
            "Ask for less, or fit on more rows."
        )


def _effective(sizes: Array, weights: Array | None) -> float:
    return sizes.shape[1] if weights is None else effective_rows(weights)


def _rank(n_rows: int, coverage: float) -> int:
    return max(math.ceil((n_rows + 1) * coverage - _SLACK), 1)


def class_sets(radii: Array, log_probabilities: NDArray[np.floating]) -> Mask:
    """Mark each row's likeliest class, and those whose log probability is within their radius."""
    is_likeliest = np.arange(len(radii)) == log_probabilities.argmax(axis=1, keepdims=True)
    # Rows have ties, and rounding must not put one of them outside a radius that it equals.
    slack = 64 * np.finfo(log_probabilities.dtype).eps * (1 + radii)
    return np.asarray(is_likeliest | (-log_probabilities <= radii + slack))


def checked_coverage(coverage: object) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)


def residuals_of(
    loss: Loss, classes: Classes | None, scored: ScoredRows, outputs: Array, uncapped: Array | None
) -> Residuals:
    """Return the residuals of (outputs, scored rows) values. `uncapped` is as in `Residuals.of`."""
    if not classes:
        return Residuals.of(scored, np.abs(scored.targets - loss._mean(outputs)), uncapped)
    signs, scores = (own[0] if len(own) == 1 else own.T for own in (scored.targets, outputs))
    labels = classes.positions(signs)
    sizes: Array = np.asarray(-classes.log_probabilities(scores)[np.arange(len(labels)), labels])
    return Residuals.of(scored, sizes[None], uncapped, labels)
