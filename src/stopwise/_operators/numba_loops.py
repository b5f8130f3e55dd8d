"""Running compiled loops if Numba is installed and works. Callers have another way too."""

import logging
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from stopwise._types import Array

#: Models predict in compiled loops from this many rows on. Fewer do not repay loading Numba.
MANY_ROWS = 8_192
#: So many running sums fit in registers.
TILE = 32
_FAILED = (
    "Numba failed, so large inputs will be slower: %r. If its cache is damaged, delete the .nbi "
    "and .nbc files in stopwise/_operators/__pycache__, or in NUMBA_CACHE_DIR."
)
_logger = logging.getLogger("stopwise")
#: Once a loop has failed to compile or to load from its cache, none is tried again.
_failures: list[Exception] = []


def has_compiled_loops() -> bool:
    """Say whether Numba is installed, is turned on, and has not failed."""
    return not _failures and _can_import_loops()


def ran(loop: str, *arguments: Any) -> bool:
    """Run a loop such as "compiled.dense", and say whether it could. If not, it changed nothing."""
    if not has_compiled_loops():
        return False
    module, name = loop.split(".")
    try:
        getattr(import_module(f"{__package__}.{module}"), name)(*arguments)
    except Exception as error:  # Numba passes on whatever its cache or compiler raises.
        _failures.append(error)
        _logger.warning(_FAILED, error)
    return not _failures


def tiled(matrix: Array) -> Array:
    """Return a copy in double precision, with columns of zeros up to a multiple of TILE."""
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // TILE) * TILE))
    padded[:, : matrix.shape[1]] = matrix
    return padded


@cache
def _can_import_loops() -> bool:
    try:
        return bool(import_module(f"{__package__}.compiled").IS_ENABLED)
    except (ImportError, OSError):  # OSError is llvmlite's, if its library does not load
        return False
