"""Approximate held-out curves for very many targets, at about the cost of scoring two steps.

The share of a direction that has been learnt, 1 - Φ, is smooth in its curvature. Interpolate that
linearly between knots, and every iterate's predictions become a combination of one vector for each
knot. Each eigenvector enters only two of those, and their inner products give the whole curve.
The interpolation is exact for the first steps and for the limit, and within 0.01 in between.
"""

import math

import numpy as np

from stopwise._engines.filter_path import FilterPath, HeldOut
from stopwise._memory import blocks
from stopwise._threads import thread_map
from stopwise._types import Array

_KNOTS_PER_DECADE = 6
# Curvatures below this / (the path's time) are raised to that value: their gain is nearly the same.
_FLAT = 0.01
_TARGETS_AT_ONCE = 128
# float32 is twice as fast, and rounds to about 1e-6. Targets are redone in float64 if a loss that
# may be the minimum suffers cancellation: its terms are over 1e3 times as large as it is.
_MOST_CANCELLATION, _SINGLE_ROUNDING = 1e3, 1e-6


def can_interpolate(path: FilterPath) -> bool:
    """Say whether the curves are smooth, and all targets share each fit's eigenvectors."""
    changes = [part.change for part in path.held_out]
    is_shared = all(c.mixing is None and c.basis.ndim == 2 and c.nodes.size for c in changes)
    return is_shared and path.search_end > 0 and not path.dynamics.overshoots


def interpolated_losses(path: FilterPath, steps: Array) -> Array:
    """Return approximate pooled mean squared errors, (targets, steps)."""
    dynamics, floor = path.dynamics, _FLAT / path.time(steps[-1])
    curvatures = [np.maximum(p.change.nodes + dynamics.ridge, floor) for p in path.held_out]
    knots = _knots(np.concatenate(curvatures))
    parts = [_KnotBasis(*pair, knots) for pair in zip(path.held_out, curvatures, strict=True)]
    learnt = dynamics.filter(steps).gain(knots - dynamics.ridge) * knots
    multipliers = np.column_stack([np.ones(len(steps)), -learnt])
    pairs = (multipliers[:, :, None] * multipliers[:, None]).reshape(len(steps), -1)

    def summed_losses(targets: slice) -> Array:
        for precision in np.float32, np.float64:
            grams = np.sum([part.grams(targets, precision) for part in parts], axis=0)
            losses = grams.reshape(len(grams), -1) @ pairs.T
            sizes = (np.sqrt(grams.diagonal(0, 1, 2)) @ np.abs(multipliers).T) ** 2
            may_be_least = losses - _SINGLE_ROUNDING * sizes <= losses.min(axis=1, keepdims=True)
            if not np.any(may_be_least & (sizes > _MOST_CANCELLATION * losses)):
                break
        return np.asarray(losses)

    work = len(path.targets) * sum(part.change.basis.size for part in path.held_out)
    batches = blocks(len(path.targets), 1, _TARGETS_AT_ONCE)
    totals = np.vstack(thread_map(summed_losses, batches, work))
    return np.asarray(totals / sum(part.weights.sum() for part in path.held_out))


def _knots(curvatures: Array) -> Array:
    """Return log-spaced knots, descending, but only those next to some curvature."""
    low, high = curvatures.min(), curvatures.max()
    knots = np.geomspace(low, high, math.ceil(_KNOTS_PER_DECADE * math.log10(high / low)) + 1)
    above = knots.searchsorted(curvatures).clip(max=len(knots) - 1)
    return np.asarray(knots[np.union1d(above, np.maximum(above - 1, 0))][::-1])


class _KnotBasis:
    """Combines one fit's held-out predictions, by descending curvature, into a vector per knot."""

    def __init__(self, part: HeldOut, curvatures: Array, knots: Array) -> None:
        self._part, self._roots = part, np.sqrt(part.weights)
        # Scale vectors to unit length, so that float32 neither overflows nor underflows.
        basis = part.change.basis
        lengths = np.sqrt(np.einsum("ij,ij,j->i", basis, basis, part.weights))
        self._lengths = np.where(lengths > 0, lengths, 1)[:, None]
        self._scales = lengths / curvatures
        self._single = np.empty(basis.shape, np.float32)
        for rows in blocks(basis.shape[1], len(basis)):
            self._single[:, rows] = self._scaled(rows)
        #: For each knot, the directions between its neighbours, and their interpolation weights.
        self._interp = []
        for unit in np.eye(len(knots)):
            near = np.flatnonzero(shares := np.interp(-curvatures, -knots, unit))
            span = slice(near[0], near[-1] + 1) if near.size else slice(0)
            self._interp.append((span, shares[span]))

    def grams(self, targets: slice, precision: type) -> Array:
        """Return each target's inner products among its residuals and the knots' predictions."""
        residuals = self._part.start_residuals[targets] * self._roots
        amplitudes = self._part.change.amplitudes[targets] * self._scales
        units = np.sqrt(np.vecdot(residuals, residuals) + np.vecdot(amplitudes, amplitudes))
        units = np.where(units > 0, units, 1)[:, None]
        amplitudes /= units
        by_knot = [(amplitudes[:, span] * share).astype(precision) for span, share in self._interp]
        n_vectors, (n_targets, n_rows) = 1 + len(by_knot), residuals.shape
        grams = np.zeros((n_targets, n_vectors, n_vectors))
        for rows in blocks(n_rows, n_targets * n_vectors):
            vectors = np.empty((n_vectors, n_targets, rows.stop - rows.start), precision)
            basis = self._single[:, rows] if precision is np.float32 else self._scaled(rows)
            vectors[0] = residuals[:, rows] / units
            for vector, own, (span, _) in zip(vectors[1:], by_knot, self._interp, strict=True):
                np.matmul(own, basis[span], out=vector)
            grams += vectors.transpose(1, 0, 2) @ vectors.transpose(1, 2, 0)
        return np.asarray(grams * units[:, None] ** 2)

    def _scaled(self, rows: slice) -> Array:
        return np.asarray(self._part.change.basis[:, rows] * self._roots[rows] / self._lengths)
