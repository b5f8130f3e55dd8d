"""Random numbers keyed by a row's position or by a name, so that chunking cannot change them."""

from hashlib import blake2b

import numpy as np
from sklearn.utils import check_random_state

from stopwise._types import Array


def seed_from(random_state: object) -> int:
    """Return a seed for the functions below, given an estimator's ``random_state``."""
    return int(check_random_state(random_state).randint(2**31))


def uniform_by_position(seed: int, first: int, count: int) -> Array:
    """Return a uniform number for each of `count` positions from `first`."""
    # Use the raw bits: NumPy keeps those the same in every release, but not a Generator's output.
    bits = np.random.PCG64(seed).advance(int(first)).random_raw(count)
    return np.asarray((bits >> 11) * 2.0**-53)


def uniform_by_name(seed: int, name: str) -> int:
    """Return a uniform 32-bit number for a name."""
    return int.from_bytes(blake2b(ascii((int(seed), name)).encode(), digest_size=4).digest())
