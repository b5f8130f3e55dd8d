"""The residuals at step 0, computed a block at a time, as a copy may be as large as the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stopwise._memory import blocks
from stopwise._threads import thread_map
from stopwise._types import Array, Indices

# Blocks of this many values (1 MB) stay in cache between being written and being read.
_BLOCK_SIZE = 2**17


@dataclass(frozen=True)
class StartResiduals:
    """The array (values - level - means)[:, rows]. Index it by targets, or by targets and rows."""

    values: Array  # (targets, all rows)
    #: Subtracting one of the values before their mean makes a constant target exactly zero.
    level: Array
    means: Array
    rows: Indices | None = None  # by default, all

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.values.shape[1] if self.rows is None else len(self.rows)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: slice | tuple[slice, Indices | slice]) -> Array:
        targets, rows = key if isinstance(key, tuple) else (key, slice(None))
        values, rows = self.values[targets], rows if self.rows is None else self.rows[rows]
        block = values[:, rows].copy() if isinstance(rows, slice) else values.take(rows, axis=1)
        block = block.astype(np.result_type(block, 0.0), copy=False)  # signs may be bytes
        block -= self.level[targets, None]
        block -= self.means[targets, None]
        return block

    def of_rows(self, rows: Indices | None) -> Self:
        """Return the residuals of these training rows."""
        return replace(self, rows=rows)

    def centred(self, weights: Array) -> Self:
        """Return the residuals less their means under these weights."""
        return replace(self, means=self.means + self.reduced(lambda block: block @ weights))

    def reduced(self, statistic: Callable[[Array], Array]) -> Array:
        """Return a number for each target, from a function of some targets' residuals."""
        parts = blocks(*self.shape, _BLOCK_SIZE)
        work = self.shape[0] * self.shape[1]
        return np.concatenate(thread_map(lambda targets: statistic(self[targets]), parts, work))
