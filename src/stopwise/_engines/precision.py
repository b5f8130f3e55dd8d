"""How far along the path the eigenvalues of a matrix of inner products can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from stopwise._types import Array, Mask

EPSILON = float(np.finfo(np.float64).eps)
# Relative to a matrix's norm: the rounding error in its computed eigenvalues, the smallest
# eigenvalue that has five correct digits, and the most negative one that rounding could cause.
NOISE, _RESOLVABLE, _INDEFINITE = 64 * EPSILON, 1e5 * EPSILON, -1e-6
# Eigenvalues within rounding of zero count as null only if all others exceed the rounding by this
# factor. Without such a gap they may be the tail of a decaying spectrum.
_GAP = 1e5


def check_semidefinite(eigenvalues: Array, scale: float, entry_error: float = 0.0) -> float:
    """Return the most negative eigenvalue, or zero, unless it is too large to be rounding.

    If a kernel's entries are wrong by at most `entry_error`, then so are its eigenvalues under any
    weights that sum to one.
    """
    lowest = float(eigenvalues.min(initial=0))
    if lowest < _INDEFINITE * scale - entry_error:
        raise ValueError(
            f"The kernel matrix is indefinite: it has an eigenvalue of {lowest / scale:.3g} times "
            "its norm, so gradient descent on it diverges. Use a positive semidefinite kernel, "
            "or clip the matrix's negative eigenvalues to zero."
        )
    return lowest


@dataclass(frozen=True)
class Precision:
    """Which computed eigenvalues are really zero, and for how long the rest give good iterates.

    An eigenvalue that is wrong by δ changes the iterate at time t by about t·δ, relatively. So at
    `time_limit`, which is about 4e10 / norm, predictions are wrong by about 1e-4 of y's spread.
    """

    is_null: Mask
    time_limit: float

    @classmethod
    def of(
        cls,
        eigenvalues: Array,
        scale: float,
        may_be_null: Mask | bool = True,
        entry_error: float = 0.0,
    ) -> "Precision":
        """Classify the eigenvalues of a matrix whose norm, before any centring, was `scale`."""
        lowest = check_semidefinite(eigenvalues, scale, entry_error)
        # If the matrix was computed in lower precision, its negative eigenvalues measure the error.
        noise = max(NOISE * scale, -2 * lowest)
        is_noise = eigenvalues <= noise
        is_null = is_noise & may_be_null
        smallest = eigenvalues[~is_null].min(initial=math.inf)
        resolvable = max(_RESOLVABLE * scale, -100 * lowest)
        if smallest > (_GAP * noise if is_null.any() else resolvable):
            return cls(is_null, math.inf)
        return cls(np.zeros_like(is_null), 1 / resolvable if resolvable else math.inf)
