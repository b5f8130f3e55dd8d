"""Random numbers that belong to positions, so that cutting rows into chunks cannot change them."""

import numpy as np

from stopwise._types import Array


def lots(seed: int, first: int, count: int) -> Array:
    """Return a uniform number for each of `count` positions from `first`."""
    # NumPy promises this stream in every release, but not how a Generator would consume it.
    bits = np.random.PCG64(seed).advance(int(first)).random_raw(count)
    return np.asarray((bits >> 11) * 2.0**-53)
