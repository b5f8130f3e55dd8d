"""What every type of column does, and the matrix of features that a table's columns make."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._columns.column import Column
from stopwise._columns.inputs import Input, Traced
from stopwise._diagnostics import Diagnostic
from stopwise._graph import NoGraphError
from stopwise._memory import Budget
from stopwise._text import counted, quote
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask, Matrix

if TYPE_CHECKING:
    from stopwise._columns.encoders.number import Number


class Role(IntEnum):
    """What a feature is. Those of the last three roles are mostly 0, and are a column's last."""

    NUMBER = 0
    FLAG = 1  # 0 or 1
    LEVEL = 2  # the same, and at most one of a row's levels is 1
    POOL = 3  # the level that all rare labels share
    TERM = 4  # one of many, which a stack reads only through what they predict together


Feature = tuple[str, Role]


class Encoder(ABC):
    """Turns a column's cells into features, in the way that it learned from the training rows."""

    kind: ClassVar[str]  # as users see it
    is_ordered: ClassVar[bool] = False  # whether `values` are on a scale
    column: str

    @abstractmethod
    def features(self) -> list[Feature]:
        """Return the name and the role of each feature."""

    @abstractmethod
    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""

    def entries(self, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
        """Return what `encode` would write, as a sparse matrix, and its diagnostics."""
        diagnostics = self.encode(features := np.zeros((self.width, len(column.cells))), column)
        return sparse.coo_array(features), diagnostics

    def fill(self, features: Array, cell: Any) -> bool:
        """Do as `encode` does for one cell: a number, a time, clean text, or NaN for a gap.

        Return False instead if the cell would have to be parsed, or if it `lacks` or is unusual.
        """
        return False

    @property
    def takes_text(self) -> bool:
        """Whether a graph's input is strings, and not doubles."""
        return False

    @property
    def graph_input(self) -> str:
        """What a graph's input holds, in a user's words."""
        return "strings" if self.takes_text else "doubles"

    def graph(self, cells: Input) -> Traced:
        """Do as `encode` does for a graph's input."""
        raise self._no_graph(f"holds a {self.kind} in each cell")

    def _no_graph(self, fact: str, advice: str = "make plain columns of it") -> NoGraphError:
        return NoGraphError(
            f"Column {quote(self.column)} {fact}, which an ONNX graph cannot read. Fit again with "
            f"ignore= for that column, or {advice}."
        )

    def values(self, column: Column) -> Array:
        """Return a number for each cell, which equal cells share, or NaN if it is missing."""
        return column.labels.by_row(np.arange(len(column.labels.distinct), dtype=float))

    def lacks(self, column: Column) -> Mask:
        """Mark the cells of a kind that training did not have, such as its first gaps."""
        return np.isnan(self.values(column)) & (not getattr(self.scaled or self, "has_gaps", True))

    def labelled_rows(self, column: Column, rows: Indices) -> tuple[Sequence[str | None], Matrix]:
        """Return what to show effects for, if values are not ordered, and which rows have each."""
        return [], sparse.csr_array((0, len(rows)))

    def shown(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return values or labels in the dtype that users expect."""
        return values

    def is_unknown(self, column: Column) -> bool:
        """Say whether no cell is like those in training, and that is unlikely to be chance."""
        return False

    @property
    def scaled(self) -> "Number | None":
        """The first feature's scale and range, if a new value can be out of range."""
        return None

    @property
    def rises(self) -> bool:
        """Whether the cells have an order, and the first feature rises in it."""
        return self.scaled is not None

    @property
    def longest_cycle(self) -> float:
        """The period of the slowest feature that repeats, in the units of `values`, or 0."""
        return 0.0

    @property
    def labels(self) -> Sequence[str]:
        """The labels that have features of their own."""
        return ()

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [name for name, _ in self.features()]

    @cached_property
    def roles(self) -> Indices:
        """The features' roles."""
        return np.array([role for _, role in self.features()], dtype=np.intp)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.roles)

    @cached_property
    def n_dense(self) -> int:
        """The number of features that are numbers or flags."""
        return int(np.count_nonzero(self.roles <= Role.FLAG))


def feature_matrix(
    encoders: Sequence[Encoder], columns: Sequence[Column]
) -> tuple[Matrix, list[Diagnostic]]:
    """Return the matrix of features, and diagnostics for cells that are unlike those in training.

    The matrix is sparse if most entries are the zeros of categories and text. Encoders return
    their diagnostics, because a warning from a worker thread could not point at the caller's line.
    """
    n_rows, widths = len(columns[0].cells), [encoder.width for encoder in encoders]
    if sum(widths) > max(10 * sum(encoder.n_dense or 1 for encoder in encoders), 200):
        pairs = zip(encoders, columns, strict=True)
        parts, diagnostics = zip(*(own.entries(column) for own, column in pairs), strict=True)
        return sparse.csr_array(sparse.vstack(parts).T), list(chain(*diagnostics))

    purpose = f"Encoding {n_rows:,} rows as {sum(widths):,} features"
    Budget.of(None).require(n_rows * sum(widths), purpose, "Take fewer rows or columns.")
    features = np.zeros((sum(widths), n_rows))
    jobs = zip(encoders, np.split(features, np.cumsum(widths)[:-1]), columns, strict=True)
    by_column = thread_map(lambda job: job[0].encode(*job[1:]), jobs, 10 * n_rows)
    return features.T, list(chain(*by_column))


def gap_feature(column: str, has_gaps: bool) -> list[Feature]:
    """Return the flag for a missing value, which a column has only if training had one."""
    return [(f"{column} is missing", Role.FLAG)] * has_gaps


def unexpected_gaps(column: str, had_gaps: bool, is_missing: Mask) -> list[Diagnostic]:
    """Report missing values in a column that has no feature for them."""
    if had_gaps or not (count := int(np.count_nonzero(is_missing))):
        return []
    fact = (
        f"{quote(column)} has no value in {counted(count, 'row')}, and had too few such "
        "rows in training to learn from. Their predictions are less certain."
    )
    return [Diagnostic("unexpected_missing", fact)]
