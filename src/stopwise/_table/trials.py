"""Refits of a stack without some rows, on which its columns are shuffled or hidden."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stopwise._memory import blocks
from stopwise._table.features import Features, mixed
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask, Matrix

_BLOCK = 2**20  # about this many of the members' outputs are combined at once


class Trial(NamedTuple):
    """A stack, and the rows that it has not seen."""

    stack: Stack
    is_test: Mask | None
    columns: Indices  # of each feature

    def changed(self, X: Matrix, others: Matrix) -> Iterator[Array]:
        """Take each column in turn from other rows. Yield blocks of (columns, rows, outputs).

        A member that is a sum, or that does not read the column, predicts only once.
        """
        stack, columns, outputs = self.stack, self.columns, self.stack.outputs(X)
        sums = {index: own for index, member in stack.used if (own := member.as_sum)}
        moves = {index: own.ramps(others) - own.ramps(X) for index, own in sums.items()}
        for block in blocks(columns.max() + 1, outputs.size, _BLOCK):
            after = np.repeat(outputs[:, None], block.stop - block.start, axis=1)
            for index, member in stack.used:
                if index in sums:
                    after[index] += sums[index].terms(moves[index], columns, block).swapaxes(0, 1)
                    continue
                for column, own in enumerate(after[index], block.start):
                    if member.reads(is_changed := columns == column):
                        own[:] = member(mixed(X, others, is_changed))
            combined = stack.combiner(after.reshape(len(after), -1, after.shape[3]))
            yield combined.reshape(*after.shape[1:3], -1)


@dataclass(frozen=True)
class Trials:
    """A trial for each part of some rows. They are refitted when they are first wanted.

    If the rows have no parts, the stack has not seen any of them, and is not refitted.
    """

    stack: Stack
    features: Features
    training: Training

    def samples(self, count: int) -> list[tuple[Trial, Indices]]:
        """Return each trial with some of its rows, which are at most `count` in all."""
        count //= len(self.training.parts) or 1
        return [(own, self.training.random_rows(count, own.is_test)) for own in self._each]

    @cached_property
    def _each(self) -> list[Trial]:
        stack, training, columns = self.stack, self.training, self.features.columns
        if not training.parts:
            return [Trial(stack, None, columns)]
        return [
            Trial(refit, part.is_test, columns)
            for number, part in enumerate(training.parts)
            if part.test.size and (refit := stack.refitted(training, self.features, number))
        ]
