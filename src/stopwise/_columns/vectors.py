"""Reading cells that each hold several numbers, as lists or arrays, or as text like [0.1, 2]."""

from typing import Any

import numpy as np

from stopwise._types import Array

_NONE = np.empty(0)


def read_vector(cell: Any) -> Array:
    """Return a cell's numbers. There are none if it is missing, or holds anything else."""
    if isinstance(cell, str):
        text = cell.strip()
        is_bracketed = text[:1] + text[-1:] in ("[]", "()")
        cell = text[1:-1].replace(",", " ").split() if is_bracketed else _NONE
    elif not isinstance(cell, list | tuple | np.ndarray):
        return _NONE
    try:
        return np.asarray(cell, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        return _NONE
