"""Gradient descent as a combination of ridge regressions with complex penalties.

If G_k(s) = Re Σ c_q(k) / (s + shift_q) for every eigenvalue s that a fit can have, then
anything linear in the fit's iterate k is that same combination of its ridge solutions.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, qr

from stopwise._engines.dynamics import SETTLING_TIME, Dynamics
from stopwise._engines.expansion import Expansion, apply
from stopwise._threads import blas_held
from stopwise._types import Array

Complex = NDArray[np.complex128]

# Shifts are log-spaced along a complex ray: this many for each decade, at this angle in radians.
_PER_DECADE, _ANGLE = 6, 1.2
# The multipliers are fitted by least squares, at this many sample eigenvalues for each shift.
_NODES_PER_SHIFT = 4
# The error allowed in that fit, relative to the largest filter, and the rank cutoff of its QR.
_TOLERANCE, _CUTOFF = 2e-8, 1e-13
# The smallest distance from the top of the spectrum that is resolved, as a share of the top.
_FINEST_AT_TOP = 1e-6


@dataclass(frozen=True)
class RidgeCombination:
    """Complex penalties, and the linear map from a filter's values at `nodes` to their weights."""

    shifts: Complex
    nodes: Array
    # The least-squares solve stays in two factors, as their product would lose half the digits.
    analysis: Array  # (nodes, terms)
    synthesis: Array  # (terms, 2 * shifts), real and imaginary parts interleaved
    last_step: float

    @classmethod
    def fit(
        cls, dynamics: Dynamics, lowest: float, top: float, last_step: float
    ) -> "RidgeCombination":
        """Match the filters up to `last_step`, for nonzero eigenvalues from `lowest` to `top`."""
        top = top or 1e-9 * dynamics.curvature
        lowest, duration = min(lowest, top), dynamics.time(last_step)
        # A filter varies on scales down to 1 / time, but scales far below `lowest` do not matter.
        settled = (lowest + dynamics.ridge) / (8 * SETTLING_TIME)
        is_long_settled = duration * settled > 1
        finest = min(settled if is_long_settled else 0.5 / (duration or 1 / top), top / 4)
        steps = dynamics.grid(last_step, per_decade=8)
        for n_ellipse in (0, 16, 64, 256):
            shifts, nodes = _layout(dynamics, finest, top, n_ellipse)
            nodes = nodes[nodes >= is_long_settled * lowest / 4]
            importance = nodes + dynamics.ridge + finest
            columns = importance[:, None] / (nodes[:, None] + shifts)
            sizes = np.abs(columns).max(axis=0)
            left, synthesis = _span((columns / sizes).view(np.float64))
            synthesis /= sizes.repeat(2)
            filters = dynamics.filter(steps).gain(nodes) * importance
            if np.abs(filters - filters @ left @ left.T).max() <= _TOLERANCE:
                return cls(shifts, nodes, left * importance[:, None], synthesis, last_step)
        raise ValueError(
            f"The steps of {dynamics.schedule!r} are too large and irregular for the "
            "leave-one-out shortcut. Use stop='cv', with cv=LeaveOneOut() for true refits."
        )

    def expansion(self, ridge_values: Complex) -> Expansion:
        """Turn (targets, rows, shifts) values under ridge into their values under descent."""
        basis = apply(ridge_values.view(np.float64), self.synthesis.T).swapaxes(1, 2)
        return Expansion(self.nodes, np.ones(len(self.nodes)), self.analysis, basis, self.last_step)


def _span(columns: Array) -> tuple[Array, Array]:
    """Return an orthonormal basis by pivoted QR, and each vector as a combination of `columns`."""
    with blas_held():  # SciPy's BLAS threads would busy-wait afterwards, slowing NumPy's
        basis, triangle, order = qr(columns, mode="economic", pivoting=True, check_finite=False)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > _CUTOFF * abs(triangle[0, 0]))
        mixes = np.zeros((rank, len(order)))
        mixes[:, order[:rank]] = lapack.dtrtri(triangle[:rank, :rank])[0].T
    return basis[:, :rank], mixes


def _layout(dynamics: Dynamics, finest: float, top: float, n_ellipse: int) -> tuple[Complex, Array]:
    """Return shifts for filters that vary on scales down to `finest`, and nodes in [0, top]."""
    ray = _log_spaced(finest, 8 * top, _PER_DECADE) * np.exp(1j * _ANGLE)
    near_zero = _log_spaced(finest / 30, top, _PER_DECADE * _NODES_PER_SHIFT)
    across = top * np.sin(np.linspace(0, np.pi / 2, 32 + 2 * _NODES_PER_SHIFT * n_ellipse)) ** 2
    # A filter depends on eigenvalue + ridge, so the ray of poles starts from -ridge.
    shifts, nodes = [ray + dynamics.ridge], [near_zero, across]
    if dynamics.overshoots:
        # A rate near 2 / top makes the filter vary quickly near `top` too, so mirror the ray there.
        shifts.append(-top - ray[np.abs(ray) > _FINEST_AT_TOP * top])
        nodes.append(top - near_zero[near_zero > _FINEST_AT_TOP * top / 30])
    if n_ellipse:
        # Irregular large rates make it oscillate throughout, so add poles on an ellipse around it.
        angles = np.pi * (np.arange(n_ellipse) + 0.5) / n_ellipse
        shifts.append(-top * np.sin((angles + 8j / n_ellipse) / 2) ** 2)
    return np.concatenate(shifts), np.unique(np.concatenate(nodes).clip(0))


def _log_spaced(low: float, high: float, per_decade: int) -> Array:
    return np.geomspace(low, high, math.ceil(per_decade * math.log10(high / low) + 0.5))
