"""Arithmetic on rows that are grouped by whole-number codes."""

import numpy as np
from scipy import sparse

from stopwise._types import Array, Indices


def firsts_of(codes: Indices) -> Indices:
    """Return the first row that has each code."""
    return np.unique(codes, return_index=True)[1]


def sums_by(codes: Indices, values: Array) -> Array:
    """Add up the (rows, ...) values that have each code."""
    indicators = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return np.asarray(indicators @ values)
