"""Projecting coefficients onto given signs, in the metric of a preconditioner.

Clipping would do only for a diagonal one. Otherwise the projection is a complementarity problem,
which block principal pivoting (Júdice and Pires, 1994) solves. SciPy's `nnls` cannot start from the
last step's solution, which leaves a pivot or two to take.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from stopwise._types import Array

_MOST_PIVOTS, _TOLERANCE = 25, 1e-7


class Orthant:
    """The coefficients that have some signs, for several fits at once. A sign of 0 is free."""

    def __init__(self, signs: Array, n_fits: int) -> None:
        self._bounded = np.flatnonzero(signs)
        self._signs = signs[self._bounded]
        self._are_zero = np.zeros((n_fits, len(self._bounded)), dtype=bool)

    def nearest(self, coefs: Array, rates: Array) -> Array:
        """Move each row of `coefs` into the orthant, by least in the inverse of `rates`."""
        pushes = rates[self._bounded] * self._signs[:, None]
        gram, slacks = pushes[:, self._bounded] * self._signs, coefs[:, self._bounded] * self._signs
        forces = np.zeros(slacks.shape)
        for slack, force, is_zero in zip(slacks, forces, self._are_zero, strict=True):
            for _ in range(_MOST_PIVOTS):
                force[:] = 0
                if (held := np.flatnonzero(is_zero)).size:
                    force[held] = dposv(gram[held][:, held], -slack[held])[1]
                margins = np.where(is_zero, force * gram.diagonal(), slack + force @ gram)
                if not (is_wrong := margins < -_TOLERANCE).any():
                    break
                is_zero ^= is_wrong
        moved: Array = (coefs + forces @ pushes).astype(coefs.dtype)
        # The signs are exact, whatever rounding or a cycle of pivots has left.
        moved[:, self._bounded] = self._signs * (moved[:, self._bounded] * self._signs).clip(0)
        return moved
