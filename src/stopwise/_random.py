"""Random numbers keyed by a row's position or by a name, so that chunking cannot change them."""

import math
from hashlib import blake2b

import numpy as np
from sklearn.utils import check_random_state

from stopwise._types import Array, Indices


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


def spread_sample(items: Indices, count: int) -> Indices:
    """Return about `count` items, or all if there are no more. No random numbers are drawn."""
    if len(items) <= count:
        return items
    # A golden-ratio sequence spreads the sample evenly, without aliasing with periodic rows.
    places = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * len(items)
    return np.unique(items[places.astype(np.intp)])
