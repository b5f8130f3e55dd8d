"""A stack without some rows, in which its columns are then shuffled or hidden."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._table.features import Features, mixed
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask, Matrix

_BLOCK = 2**20  # about this many of the members' outputs are combined at once
_VALUES = 2**23  # and this many features are changed


class Trial(NamedTuple):
    """A stack, and the rows that it has not seen."""

    stack: Stack
    is_test: Mask | None
    columns: Indices  # of each feature

    def changed(self, X: Matrix, others: Matrix) -> Iterator[Array]:
        """Take each column in turn from other rows. Yield blocks of (columns, rows, outputs).

        A member that is a sum predicts only once, and the others only for the rows that change.
        """
        stack, columns, outputs = self.stack, self.columns, self.stack.outputs(X)
        sums = {index: own for index, member in stack.used if (own := member.as_sum)}
        moves = {index: own.ramps(others) - own.ramps(X) for index, own in sums.items()}
        owned = sparse.eye_array(columns.max() + 1, format="csr")[columns].T
        is_moved = as_dense(owned @ (others != X).T) > 0
        reads = {
            index: np.array([member.reads(columns == own) for own in range(len(is_moved))])
            for index, member in stack.used
            if index not in sums
        }
        for block in blocks(columns.max() + 1, outputs.size, _BLOCK):
            after = np.repeat(outputs[:, None], block.stop - block.start, axis=1)
            for index, member in stack.used:
                if index in sums:
                    after[index] += sums[index].terms(moves[index], columns, block).swapaxes(0, 1)
                    continue
                places, rows = np.nonzero(is_moved[block] & reads[index][block, None])
                # Few and large calls are the quickest, short of those that would load Numba.
                for some in blocks(len(rows), 1, min(MANY_ROWS - 1, 1 + _VALUES // len(columns))):
                    is_taken = columns == block.start + places[some, None]
                    changed = mixed(X[rows[some]], others[rows[some]], is_taken)
                    after[index, places[some], rows[some]] = member(changed)
            combined = stack.combiner(after.reshape(len(after), -1, after.shape[3]))
            yield combined.reshape(*after.shape[1:3], -1)


@dataclass(frozen=True)
class Trials:
    """A trial for each part of some rows. Rows that have no parts are all new to the stack."""

    stack: Stack
    features: Features
    training: Training
    of_parts: Sequence[Stack] = ()  # If the fit did not keep these, they are refitted when wanted.

    def samples(self, count: int) -> list[tuple[Trial, Indices]]:
        """Return each trial with some of its rows, which are at most `count` in all."""
        count = max(count // (len(self.training.parts) or 1), 1)
        return [(own, self.training.random_rows(count, own.is_test)) for own in self._each]

    @property
    def stacks(self) -> list[Stack]:
        """The stack as it is without each part."""
        return [own.stack for own in self._each]

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Share work among threads, unless the members are estimators, which do so themselves."""
        return thread_map(task, items, 0 if self.features.are_unchanged else math.inf)

    @cached_property
    def _each(self) -> list[Trial]:
        stack, training, columns = self.stack, self.training, self.features.columns
        if not training.parts:
            return [Trial(stack, None, columns)]
        each: Sequence[Stack | None] = self.of_parts
        each = each or [
            stack.refitted(training, self.features, number) if part.test.size else None
            for number, part in enumerate(training.parts)
        ]
        pairs = zip(each, training.parts, strict=True)
        return [Trial(own, part.is_test, columns) for own, part in pairs if own and part.test.size]
