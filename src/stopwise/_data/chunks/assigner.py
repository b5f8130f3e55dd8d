"""Assigning rows to folds by their position or group, without seeing the other rows.

Rows that have the same role in every fold form a part. For K-fold, the parts are the K test sets.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import PredefinedSplit, check_cv

from stopwise._checks import check_count
from stopwise._data.folds import as_positions, is_shuffled
from stopwise._engines.problem import Fold
from stopwise._random import uniform_by_name, uniform_by_position
from stopwise._records import record
from stopwise._types import Array, Indices, Mask

_FOLDS = 5
# A limit on memory, since each part's moments take n_columns² values.
_MOST_PARTS = 64
# The first groups go to the folds in turn, so that even a few groups fill all folds. After this
# many, a hash of the label decides, which needs no memory and is even enough.
_GROUPS_REMEMBERED = 1_000
# After this many rows, assign runs of 32 rows together. Runs are copied twice as fast as single
# rows, and with so many rows the folds are still well mixed.
_ROWS_ASSIGNED_SINGLY, _RUN = 50_000, 32
_WHAT_WORKS = "Use a number as cv, with groups if need be, or PredefinedSplit."


@record
@dataclass(frozen=True)
class FoldAssigner:
    """Gives each row a part, by position or group. Each fold trains and tests on whole parts."""

    trains: Mask  # (folds, parts)
    tests: Mask
    seed: int
    listed: NDArray[np.uint8] | None = None  # each row's part, if the user's splitter chose it
    #: The first _GROUPS_REMEMBERED, in order of appearance. Their labels are hashed, since a model
    #: file must not hold text such as a patient's name.
    groups_seen: tuple[int, ...] = ()
    first: int = 0  # the position of the first row to assign

    @classmethod
    def of(cls, cv: Any, seed: int, n_rows: int | None, *, has_groups: bool) -> "FoldAssigner":
        """Return the assigner that `cv` describes. `n_rows` is None for a stream."""
        if is_shuffled(cv):
            check_count("cv, if a number,", count := _FOLDS if cv is None else cv, at_least=2)
            if count > _MOST_PARTS:
                raise ValueError(f"Rows in chunks take at most {_MOST_PARTS} folds; got cv={cv}.")
            return cls(~np.eye(count, dtype=bool), np.eye(count, dtype=bool), seed)
        if n_rows is None and isinstance(cv, PredefinedSplit):
            n_rows = len(cv.test_fold)
        if n_rows is None or has_groups:
            name = type(cv).__name__
            raise ValueError(f"cv is a {name}, which needs all the rows at once. {_WHAT_WORKS}")
        try:
            return cls._of_splits(check_cv(cv).split(np.empty((n_rows, 0))), n_rows)
        except TypeError as error:
            raise ValueError(f"cv needs more than the number of rows. {_WHAT_WORKS}") from error

    @classmethod
    def _of_splits(cls, splits: Any, n_rows: int) -> "FoldAssigner":
        parts, roles = np.zeros(n_rows, dtype=np.uint8), np.zeros((0, 1), dtype=np.uint8)
        for number, (train, test) in enumerate(as_positions(splits, n_rows), start=1):
            role = np.zeros(n_rows, dtype=np.uint8)
            role[train] += 1
            role[test] += 2
            # Split each part by its rows' roles here. A code is 4 * (the part so far) + the role.
            codes = np.flatnonzero(np.bincount(refined := 4 * parts + role))
            repeats = len(train) > np.count_nonzero(role % 2)
            if repeats or max(len(codes), number) > _MOST_PARTS:
                raise ValueError(
                    f"The splits of cv repeat rows, or cut them into over {_MOST_PARTS} kinds, "
                    f"which rows in chunks do not allow. {_WHAT_WORKS}"
                )
            parts = np.searchsorted(codes, np.arange(256)).astype(np.uint8)[refined]
            roles = np.vstack([roles[:, codes // 4], codes % 4])
        return cls(roles % 2 == 1, roles >= 2, 0, parts)

    @property
    def n_parts(self) -> int:
        return int(self.tests.shape[1])

    def with_groups(self, labels: list[str]) -> "FoldAssigner":
        """Return the assigner with these group labels, from `first_labels`, recorded as seen."""
        seen = tuple(dict.fromkeys([*self.groups_seen, *self._hashed(labels)]))
        return replace(self, groups_seen=seen[:_GROUPS_REMEMBERED])

    def for_rows(self, first: int, count: int) -> "FoldAssigner":
        """Return the assigner for `count` rows from position `first`, small enough to pickle."""
        if self.listed is None:
            return replace(self, first=first)
        if first + count > len(self.listed):
            raise ValueError(
                f"cv gives the folds of {len(self.listed):,} rows, but this chunk would make "
                f"{first + count:,}. {_WHAT_WORKS}"
            )
        return replace(self, listed=self.listed[first : first + count], first=first)

    def parts(self, count: int, groups: Any) -> NDArray[np.integer]:
        """Return the parts of the first `count` rows."""
        if self.listed is not None:
            return self.listed[:count]
        if groups is None:
            return self._by_position(self.first, count)
        in_turn = self._round_robin(0, len(self.groups_seen)).tolist()
        known = dict(zip(self.groups_seen, in_turn, strict=True))
        labels, inverse = np.unique(groups, return_inverse=True)
        parts = [known.get(key, key) for key in self._hashed(_names(labels))]
        return np.asarray((np.array(parts) % self.n_parts)[inverse])

    def _hashed(self, names: list[str]) -> list[int]:
        return [uniform_by_name(self.seed, name) for name in names]

    def _by_position(self, first: int, count: int) -> NDArray[np.integer]:
        n_single = min(max(_ROWS_ASSIGNED_SINGLY - first, 0), count)
        n_runs_before, skipped = divmod(max(first - _ROWS_ASSIGNED_SINGLY, 0), _RUN)
        n_runs = (skipped + count) // _RUN + 1
        runs = self._round_robin(_ROWS_ASSIGNED_SINGLY + n_runs_before, n_runs)
        later = runs.repeat(_RUN)[skipped : skipped + count - n_single]
        return np.concatenate([self._round_robin(first, n_single), later])

    def _round_robin(self, first: int, count: int) -> NDArray[np.integer]:
        """Assign positions round-robin, with each round starting at a random part.

        So parts have equal sizes however rows are chunked, and cannot align with periodic data.
        """
        n_parts = self.n_parts
        first_round, skipped = divmod(first, n_parts)
        n_rounds = (skipped + count) // n_parts + 1
        starts = n_parts * uniform_by_position(self.seed, first_round, n_rounds)
        rotations = np.add.outer(turns := np.arange(n_parts, dtype=np.uint8), turns) % n_parts
        rounds = rotations.take(starts.astype(np.intp), axis=0)
        return np.asarray(rounds.ravel()[skipped : skipped + count])

    def folds(self, parts: Indices, weights: Array) -> list[Fold]:
        """Return the folds that can be fitted and scored, given each summary row's part."""
        pairs = zip(self.trains[:, parts] * weights, self.tests[:, parts], strict=True)
        return [
            Fold(fit / fit.sum(), np.flatnonzero(test))
            for fit, test in pairs
            if fit.any() and test.any()
        ]


def first_labels(groups: Any) -> list[str]:
    """Return a chunk's first few distinct groups, in order of appearance."""
    labels, places = np.unique(groups, return_index=True)
    return _names(labels[np.argsort(places)[:_GROUPS_REMEMBERED]])


def _names(labels: Any) -> list[str]:
    """Convert labels to strings that do not depend on the chunk's dtype, so 1.0 equals 1."""
    if (kind := labels.dtype.kind) in "mM":
        labels = labels.astype(f"{kind}8[us]")
    return [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels.tolist()]
