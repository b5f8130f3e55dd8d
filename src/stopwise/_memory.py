"""Refusing work that cannot fit in memory, and cutting work into blocks that do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from stopwise._types import Array

# Temporaries of this many float64 values (8 MB) are recycled by the allocator and stay in cache.
BLOCK_SIZE = 2**20
_CONTROL_GROUP = Path("/sys/fs/cgroup")  # version 2, as a container sees its own
# A VectorBuffer starts with room for at most 256 vectors, and all together with at most 1 GB.
_INITIAL_CAPACITY, _MOST_RESERVED = 256, 2**27


def blocks(length: int, width: int, size: int = BLOCK_SIZE) -> Iterator[slice]:
    """Cut `length` rows of `width` values each into slices of about `size` values."""
    stride = max(1, size // max(1, width))
    return (slice(start, min(start + stride, length)) for start in range(0, length, stride))


def even_blocks(length: int, count: int) -> list[slice]:
    """Cut `range(length)` into `count` slices of nearly one size, or fewer if some are empty."""
    count = max(1, min(count, length))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def pieces(span: slice, longest: int) -> list[slice]:
    """Cut a slice into the fewest even ones that are no longer than `longest`."""
    length = span.stop - span.start
    parts = even_blocks(length, -(-length // max(longest, 1)))
    return [slice(span.start + part.start, span.start + part.stop) for part in parts]


class VectorBuffer:
    """A growable array of vectors. `expected` and `n_buffers` only limit its initial capacity."""

    def __init__(self, length: int, n_buffers: int, expected: int) -> None:
        # The OS allocates pages only when they are written, so spare capacity is free.
        capacity = min(_INITIAL_CAPACITY, expected, _MOST_RESERVED // max(n_buffers * length, 1))
        self._store, self._size = np.empty((capacity, length)), 0

    @property
    def array(self) -> Array:
        """A view of the vectors so far, as rows."""
        return self._store[: self._size]

    def append(self, vector: Array) -> None:
        """Add a vector."""
        if self._size == len(self._store):
            store = np.empty((2 * self._size + 1, len(vector)))
            store[: self._size] = self.array
            self._store = store
        self._store[self._size] = vector
        self._size += 1


@dataclass(frozen=True)
class Budget:
    """Bytes of working memory that a fit may use."""

    limit: float
    is_set: bool = False  # whether it is the user's memory_limit, rather than the free memory
    device: str | None = None

    @classmethod
    def of(cls, memory_limit: float | None) -> "Budget":
        """Return the budget that the user set, or else what is free now."""
        if memory_limit is None:
            return cls(min(psutil.virtual_memory().available, _free_in_container()))
        return cls(memory_limit, is_set=True)

    def on_device(self, free: float, name: str) -> "Budget":
        """Return the budget on a device with this many free bytes."""
        return self if self.is_set and self.limit < free else Budget(free, device=name)

    def allows(self, n_values: float) -> bool:
        """Say whether `n_values` float64 values fit."""
        return 8 * n_values <= self.limit

    def require(self, n_values: float, purpose: str, advice: str) -> None:
        """Raise, before anything is allocated, unless `n_values` float64 values fit."""
        if not self.allows(n_values):
            source = "allowed by memory_limit" if self.is_set else "free"
            where = f" on {self.device}" if self.device else ""
            raise MemoryError(
                f"{purpose} needs about {_readable(8 * n_values)} of memory, but only "
                f"{_readable(self.limit)} is {source}{where}. {advice}"
            )


def _readable(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"


def _free_in_container() -> float:
    """Return what the control group's limit leaves, which the machine's figure ignores."""
    if (limit := _container_limit()) == math.inf:
        return limit
    # The group's usage also counts cached files, which are given up on demand.
    lines = (_CONTROL_GROUP / "memory.stat").read_text().splitlines()
    return limit - int(dict(map(str.split, lines))["anon"])


@cache
def _container_limit() -> float:
    file = _CONTROL_GROUP / "memory.max"
    text = file.read_text().strip() if file.exists() else "max"
    return math.inf if text == "max" else int(text)
