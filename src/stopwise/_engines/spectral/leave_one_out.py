"""Exact leave-one-out predictions at every step, from the full fit's decomposition alone.

Ridge has the shortcut residual / (1 - leverage), and descent does not. But the shortcut is
algebra that holds for complex penalties too, and descent is a combination of those.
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

# A row lighter than this has only noise for its share of the eigenvectors.
_WEIGHTLESS = 1e-16
# Without a row this heavy, the other rows' spectrum is too far from the full one.
_DOMINANT = 0.999
# The shortcut divides by 1 - leverage. Below this it loses too many digits, so refit the row.
_SMALLEST_DENOMINATOR = 1e-8
# Unless the refits would take more operations than this: then the path ends early instead.
_REFIT_WORK = 2e9
# Magnifying rounding this much leaves eleven digits.
_MILD = 1e5


class LeaveOneOut:
    """Sorts the rows by how they can be left out, and does it for those with the shortcut."""

    def __init__(self, problem: Problem, spectrum: Spectrum) -> None:
        self._problem, self._eigenvalues = problem, spectrum.eigenvalues
        rows = np.flatnonzero(problem.weights)
        weights = problem.weights[rows]
        roots = np.sqrt(weights)
        residuals = problem.residuals(problem.weights)[:, rows]
        # The ridge's pull on a start acts as more targets: the start's own predictions.
        pulled = (
            [] if (pull := problem.ridge_gradient) is None else [spectrum.operator.forward(pull)]
        )
        targets = np.vstack([residuals, *(values[:, rows] for values in pulled)])
        targets = (targets - (targets @ problem.centring(weights))[:, None]) * roots

        vectors, unexplained, unleveraged = _split_row_space(problem, spectrum, targets)
        self._projections = targets @ vectors
        # Leaving a row out shrinks no eigenvalue by more than 1 - leverage, or else to zero.
        lowest = spectrum.slowest(problem) * np.where(unleveraged > 0, unleveraged, 1)
        needs_refit, is_light = weights > _DOMINANT, weights <= _WEIGHTLESS
        #: The shortcut is accurate up to this time.
        self.time_limit = math.inf
        if spectrum.row_vectors is None:
            limits = _time_limits(vectors, unleveraged, self._eigenvalues, is_light)
            cost = problem.operator.n_rows * problem.operator.n_coefs * len(self._eigenvalues)
            if np.count_nonzero(limits < math.inf) <= max(3, _REFIT_WORK / max(cost, 1)):
                needs_refit |= limits < math.inf
            else:
                self.time_limit = float(limits.min())
        has_shortcut = ~needs_refit & ~is_light

        #: Rows that must really be refitted, and rows whose absence changes nothing.
        self.refitted: Indices = rows[needs_refit]
        self.weightless = np.delete(np.arange(len(problem.weights)), rows[needs_refit | ~is_light])
        #: No eigenvalue that matters to a row with the shortcut is smaller.
        self.slowest = float(lowest[has_shortcut].min(initial=math.inf))
        self._rows, self._weights = rows[has_shortcut], weights[has_shortcut]
        self._vectors, self._unleveraged = vectors[has_shortcut], unleveraged[has_shortcut]
        self._unexplained = unexplained[:, has_shortcut]
        # Without row i, the mean moves away from it by this factor.
        self._stretch = 1 / (1 - problem.centring(self._weights))
        self._start_residuals = residuals[:, has_shortcut] * self._stretch

    def exact_top(self) -> float:
        """Return the largest eigenvalue of any fit without one of the shortcut's rows."""
        values = self._eigenvalues
        if not values.size:
            return 0.0
        # Each is a rank-one downdate, whose top eigenvalue is a root of the secular equation.
        removed = self._vectors**2 * values * self._stretch[:, None]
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
            # Neither side is formed by subtracting from one, which would cancel at leverage 1.
            spare = _shrunk(vectors**2, np.ones((1, len(shrinkage))), shrinkage, offsets)
            denominators = (spare[0] + self._unleveraged[rows, None]) * roots
            for targets in blocks(shape[0], len(rows) * 2 * len(shifts)):
                residuals = self._ridge_residuals(targets, rows, shrinkage, offsets)
                if self._problem.ridge_gradient is not None:
                    pulled = slice(targets.start + shape[0], targets.stop + shape[0])
                    residuals += self._ridge_residuals(pulled, rows, shrinkage, offsets) / shifts
                residuals /= denominators
                changes[targets, rows] = self._start_residuals[targets, rows, None] - residuals
        change = combination.expansion(changes)
        return HeldOut(self._rows, self._weights, self._start_residuals, change)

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

    That is the part of each target which no iterate explains, and each row's 1 - leverage at
    least squares. Both are made exactly zero for rows of leverage one.
    """
    if spectrum.row_vectors is not None and (null := spectrum.null_row_vectors) is not None:
        vectors, noise = spectrum.row_vectors.T, 1e-14
        unexplained, unleveraged = targets @ null.T @ null, np.sum(null**2, axis=0)
    else:
        span, noise = _orthonormal_span(problem, spectrum), 1e-22
        vectors = span[:, int(problem.fit_intercept) :]
        unexplained = _outside(span, targets)
        unleveraged = 1 - squared_norms(span)
        if span.shape[0] == span.shape[1]:
            unleveraged[:] = 0
        else:
            # Near leverage one that subtraction cancels, so measure those rows directly.
            close = np.flatnonzero(unleveraged < 1e-3)
            units = np.equal.outer(close, np.arange(len(span))).astype(np.float64)
            outside = _outside(span, units)
            unleveraged[close] = np.sum(outside**2, axis=1)
            unexplained[:, close] = unexplained @ outside.T
    is_leverage_one = unleveraged < noise
    unexplained[:, is_leverage_one] = unleveraged[is_leverage_one] = 0
    return vectors, unexplained, unleveraged


def _orthonormal_span(problem: Problem, spectrum: Spectrum) -> Array:
    """Return the weighted constant, if there is an intercept, and the left singular vectors."""
    rows = np.flatnonzero(problem.weights)
    scaled = as_dense(spectrum.directions) / np.sqrt(spectrum.eigenvalues)[:, None]
    images = spectrum.operator.centred(scaled, spectrum.mean_row, rows)
    constant = np.ones((int(problem.fit_intercept), len(rows)))
    span = np.vstack([constant, images]) * np.sqrt(problem.weights[rows])
    # Orthogonality is lost in proportion to the condition number, and matters at high leverage.
    if spectrum.top < _MILD * spectrum.eigenvalues.min(initial=spectrum.top) * (
        1 - squared_norms(span.T).max()
    ):
        return np.asarray(span.T)
    # One Cholesky step restores it, and moves the faintest vectors the most.
    root = np.linalg.cholesky(span @ span.T)
    return np.asarray(blas.dtrsm(1.0, root.T, span.T, side=1, overwrite_b=True))


def _outside(span: Array, vectors: Array) -> Array:
    """Project rows off the span, twice, so that what remains is orthogonal even if tiny."""
    for _ in range(2):
        vectors = vectors - vectors @ span @ span.T
    return vectors


def _time_limits(vectors: Array, unleveraged: Array, eigenvalues: Array, is_light: Mask) -> Array:
    """Return the time up to which each row's shortcut is accurate, which for most is for ever."""
    if not eigenvalues.size:
        return np.full(len(vectors), math.inf)
    # Time t acts as the penalty 1 / t, and 1 - leverage shrinks with the penalty.
    times = np.geomspace(1 / eigenvalues[0], SETTLING_TIME / eigenvalues[-1], 32)
    denominators = unleveraged[:, None] + vectors**2 @ (1 / (1 + np.outer(eigenvalues, times)))
    is_accurate = denominators >= _SMALLEST_DENOMINATOR
    # A light row is predicted by the full fit, which holds until that starts to learn from it.
    is_accurate[is_light] = denominators[is_light] > 1 - 1e-10
    # Without a row of leverage nearly one, the others learn its direction after all these times.
    is_late = (unleveraged > 0) & (unleveraged < _SMALLEST_DENOMINATOR)
    last = times[np.maximum(is_accurate.sum(axis=1) - 1, 0)]
    return np.where(is_accurate[:, -1] & ~is_late, math.inf, last)
