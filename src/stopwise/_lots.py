"""Random numbers that belong to positions, so that cutting rows into chunks cannot change them."""

import numpy as np

from stopwise._types import Array


def lots(seed: int, first: int, count: int) -> Array:
    """Return a uniform number for each of `count` positions from `first`."""
    return np.random.Generator(np.random.PCG64(seed).advance(int(first))).random(count)
