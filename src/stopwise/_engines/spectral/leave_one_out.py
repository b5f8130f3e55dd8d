"""Exact leave-one-out predictions at every step, from the full fit's decomposition alone.

Ridge has the shortcut residual / (1 - leverage), and descent does not. But the formula also holds
for complex penalties, and an iterate of descent is a linear combination of such ridge fits.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from stopwise._engines.dynamics import SETTLING_TIME, Dynamics
from stopwise._engines.filter_path import HeldOut
from stopwise._engines.problem import Problem
from stopwise._engines.spectral.shifts import Complex, RidgeCombination
from stopwise._engines.spectral.spectrum import Spectrum
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense, squared_norms
from stopwise._types import Array, Indices, Mask

# Below this weight, a row's entries in the eigenvectors are only rounding. The full fit scores it.
_NEGLIGIBLE_WEIGHT = 1e-16
# Above this weight a row is refitted, as the spectrum without it is too far from the full one.
_DOMINANT_WEIGHT = 0.999
# The shortcut divides by 1 - leverage. Below this it loses too many digits, so refit the row.
_SMALLEST_DENOMINATOR = 1e-8
# If such refits would take more operations than this, the path ends while the shortcut is accurate.
_REFIT_WORK = 2e9
# Reorthogonalise if rounding is amplified more than this, which would leave under eleven digits.
_MOST_AMPLIFICATION = 1e5


class LeaveOneOut:
    """Finds the rows for which the ridge shortcut is accurate, and computes their residuals."""

    def __init__(self, problem: Problem, spectrum: Spectrum) -> None:
        self._problem, self._eigenvalues = problem, spectrum.eigenvalues
        rows = np.flatnonzero(problem.weights)
        weights = problem.weights[rows]
        roots = np.sqrt(weights)
        residuals = problem.residuals(problem.weights)[:, rows]
        targets = residuals
        if (gradient := problem.ridge_gradient) is not None:
            # The penalty's gradient at a nonzero start enters as extra targets: its predictions.
            targets = np.vstack([targets, spectrum.operator.forward(gradient)[:, rows]])
        targets = (targets - (targets @ problem.centring(weights))[:, None]) * roots

        vectors, unexplained, one_minus_h = _split_row_space(problem, spectrum, targets)
        self._projections = targets @ vectors
        # Leaving a row out shrinks no eigenvalue by more than 1 - leverage, or else to zero.
        lowest = spectrum.slowest(problem) * np.where(one_minus_h > 0, one_minus_h, 1)
        needs_refit, is_light = weights > _DOMINANT_WEIGHT, weights <= _NEGLIGIBLE_WEIGHT
        #: The shortcut is accurate up to this time.
        self.time_limit = math.inf
        if spectrum.row_vectors is None:
            limits = _time_limits(vectors, one_minus_h, self._eigenvalues, is_light)
            cost = problem.operator.n_rows * problem.operator.n_coefs * len(self._eigenvalues)
            if np.count_nonzero(limits < math.inf) <= max(3, _REFIT_WORK / max(cost, 1)):
                needs_refit |= limits < math.inf
            else:
                self.time_limit = float(limits.min())
        has_shortcut = ~needs_refit & ~is_light

        #: Rows that need a real refit, and rows whose weight is too small to change the fit.
        self.refitted: Indices = rows[needs_refit]
        self.negligible = np.delete(np.arange(len(problem.weights)), rows[needs_refit | ~is_light])
        #: A lower bound on the nonzero eigenvalues of the fits that the shortcut covers.
        self.slowest = float(lowest[has_shortcut].min(initial=math.inf))
        self._rows, self._weights = rows[has_shortcut], weights[has_shortcut]
        self._vectors, self._one_minus_h = vectors[has_shortcut], one_minus_h[has_shortcut]
        self._unexplained = unexplained[:, has_shortcut]
        # Leaving row i out moves the mean, which multiplies its centred values by this factor.
        self._recentring = 1 / (1 - problem.centring(self._weights))
        self._start_residuals = residuals[:, has_shortcut] * self._recentring

    def exact_top(self) -> float:
        """Return the largest eigenvalue of any fit without one of the shortcut's rows."""
        values = self._eigenvalues
        if not values.size:
            return 0.0
        # Each is a rank-one downdate. Find its top eigenvalue by bisecting the secular equation.
        removed = self._vectors**2 * values * self._recentring[:, None]
        low = np.full(len(removed), values[1] if len(values) > 1 else 0.0)
        high = np.full(len(removed), values[0])
        for _ in range(50):
            middle = (low + high) / 2
            with np.errstate(divide="ignore", invalid="ignore"):
                is_below = np.sum(removed / (values - middle[:, None]), axis=1) < 1
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return float(np.max(high / (1 - self._weights), initial=0))

    def held_out(self, dynamics: Dynamics, last_step: float) -> HeldOut:
        """Return the leave-one-out residuals of the shortcut's rows, up to `last_step`."""
        bound = self._eigenvalues.max(initial=0) / (1 - self._weights.max(initial=0))
        top = min(bound, dynamics.top)
        combination = RidgeCombination.fit(dynamics, self.slowest, top, last_step)
        shifts = combination.shifts
        shape = (*self._start_residuals.shape, len(shifts))
        self._problem.budget.require(
            4 * math.prod(shape),
            f"Leave-one-out for {shape[0]:,} targets on {shape[1]:,} rows",
            "Use stop='cv'.",
        )
        changes = np.empty(shape, dtype=np.complex128)
        for rows, shrinkage, offsets in self._groups(np.argsort(self._weights), shifts):
            vectors, roots = self._vectors[rows], np.sqrt(self._weights[rows])[:, None]
            # Sum 1 - leverage from its terms, as subtracting from 1 would cancel near leverage 1.
            inside = _shrunk(vectors**2, np.ones((1, len(shrinkage))), shrinkage, offsets)
            denominators = (inside[0] + self._one_minus_h[rows, None]) * roots
            for targets in blocks(shape[0], len(rows) * 2 * len(shifts)):
                residuals = self._ridge_residuals(targets, rows, shrinkage, offsets)
                if self._problem.ridge_gradient is not None:
                    extra = slice(targets.start + shape[0], targets.stop + shape[0])
                    residuals += self._ridge_residuals(extra, rows, shrinkage, offsets) / shifts
                residuals /= denominators
                changes[targets, rows] = self._start_residuals[targets, rows, None] - residuals
        change = combination.expansion(changes)
        problem, start = self._problem, self._start_residuals
        if problem.recentres:
            start = problem.held_out_residuals(problem.weights, self._rows)[:]
        return HeldOut(self._rows, problem.held_out_weights[self._rows], start, change)

    def _ridge_residuals(
        self, targets: slice, rows: Indices, shrinkage: Complex, offsets: Array
    ) -> Complex:
        inside = _shrunk(self._vectors[rows], self._projections[targets], shrinkage, offsets)
        inside += self._unexplained[targets, rows, None]
        return inside

    def _groups(self, rows: Indices, shifts: Complex) -> Iterator[tuple[Indices, Complex, Array]]:
        """Split rows, sorted by weight, into groups whose penalties are nearly the same.

        Renormalising the weights without row i is the same as scaling its penalty by 1 - w_i.
        Yields each group with shrinkage = penalty / (eigenvalue + penalty) at its central
        weight, and the share by which each row's penalty falls short of the central one.
        """
        if not rows.size:
            return
        weights = self._weights[rows]
        centre = (weights[0] + weights[-1]) / 2
        penalties = (1 - centre) * shifts
        shrinkage = penalties / (self._eigenvalues[:, None] + penalties)
        offsets = (weights - centre) / (1 - centre)
        if offsets[-1] * np.abs(shrinkage).max(initial=1) <= 0.01:
            yield rows, shrinkage, offsets
        else:
            cut = np.clip(np.searchsorted(weights, centre), 1, len(rows) - 1)
            yield from self._groups(rows[:cut], shifts)
            yield from self._groups(rows[cut:], shifts)


def _shrunk(vectors: Array, projections: Array, shrinkage: Complex, offsets: Array) -> Complex:
    """Return Σ_j vectors[i, j] projections[t, j] f_ijq, with each row's own shrinkage f.

    A penalty smaller by the share δ has f = (1 - δ) f₀ / (1 - δ f₀). Expanding that in δ
    keeps the work in a few matrix products.
    """
    ratio = np.abs(offsets).max() * np.abs(shrinkage).max(initial=1)
    n_terms = math.ceil(-16 / math.log10(ratio)) if ratio > 1e-16 else 1
    terms: Complex = projections[:, :, None] * shrinkage
    total = (vectors @ terms.view(np.float64)).view(np.complex128)
    for order in range(1, n_terms):
        terms *= shrinkage
        product = (vectors @ terms.view(np.float64)).view(np.complex128)
        total += offsets[:, None] ** order * product
    total *= 1 - offsets[:, None]
    return total


def _split_row_space(
    problem: Problem, spectrum: Spectrum, targets: Array
) -> tuple[Array, Array, Array]:
    """Return the unit eigenvectors over the rows, and what lies outside their span.

    That is each target's least-squares residual, and 1 - h for each row's least-squares leverage
    h. Both are made exactly zero for rows of leverage one.
    """
    if spectrum.row_vectors is not None and (null := spectrum.null_row_vectors) is not None:
        vectors, noise = spectrum.row_vectors.T, 1e-14
        unexplained, one_minus_h = targets @ null.T @ null, np.sum(null**2, axis=0)
    else:
        span, noise = _orthonormal_span(problem, spectrum), 1e-22
        vectors = span[:, int(problem.centres) :]
        unexplained = _outside(span, targets)
        one_minus_h = 1 - squared_norms(span)
        if span.shape[0] == span.shape[1]:
            one_minus_h[:] = 0
        else:
            # Near leverage one that subtraction cancels, so measure those rows directly.
            close = np.flatnonzero(one_minus_h < 1e-3)
            units = np.equal.outer(close, np.arange(len(span))).astype(np.float64)
            outside = _outside(span, units)
            one_minus_h[close] = np.sum(outside**2, axis=1)
            unexplained[:, close] = unexplained @ outside.T
    is_leverage_one = one_minus_h < noise
    unexplained[:, is_leverage_one] = one_minus_h[is_leverage_one] = 0
    return vectors, unexplained, one_minus_h


def _orthonormal_span(problem: Problem, spectrum: Spectrum) -> Array:
    """Return the weighted constant, if there is an intercept, and the left singular vectors."""
    rows = np.flatnonzero(problem.weights)
    scaled = as_dense(spectrum.directions) / np.sqrt(spectrum.eigenvalues)[:, None]
    images = spectrum.operator.centred(scaled, spectrum.mean_row, rows)
    constant = np.ones((int(problem.centres), len(rows)))
    span = np.vstack([constant, images]) * np.sqrt(problem.weights[rows])
    # Orthogonality is lost in proportion to the condition number, and matters at high leverage.
    smallest = spectrum.eigenvalues.min(initial=spectrum.top)
    if spectrum.top < _MOST_AMPLIFICATION * smallest * (1 - squared_norms(span.T).max()):
        return np.asarray(span.T)
    # One step of Cholesky QR restores it, and changes the small eigenvalues' vectors the most.
    root = np.linalg.cholesky(span @ span.T)
    return np.asarray(blas.dtrsm(1.0, root.T, span.T, side=1, overwrite_b=True))


def _outside(span: Array, vectors: Array) -> Array:
    """Project rows off the span, twice, so that what remains is orthogonal even if tiny."""
    for _ in range(2):
        vectors = vectors - vectors @ span @ span.T
    return vectors


def _time_limits(vectors: Array, one_minus_h: Array, eigenvalues: Array, is_light: Mask) -> Array:
    """Return the time up to which each row's shortcut is accurate. For most it is infinite."""
    if not eigenvalues.size:
        return np.full(len(vectors), math.inf)
    # Time t acts as the penalty 1 / t, and 1 - leverage shrinks with the penalty.
    times = np.geomspace(1 / eigenvalues[0], SETTLING_TIME / eigenvalues[-1], 32)
    denominators = one_minus_h[:, None] + vectors**2 @ (1 / (1 + np.outer(eigenvalues, times)))
    is_accurate = denominators >= _SMALLEST_DENOMINATOR
    # The full fit predicts a row of negligible weight, which is right until its leverage grows.
    is_accurate[is_light] = denominators[is_light] > 1 - 1e-10
    # If a row of leverage nearly 1 is left out, its direction is learnt later than all of `times`.
    is_late = (one_minus_h > 0) & (one_minus_h < _SMALLEST_DENOMINATOR)
    last = times[np.maximum(is_accurate.sum(axis=1) - 1, 0)]
    return np.where(is_accurate[:, -1] & ~is_late, math.inf, last)
