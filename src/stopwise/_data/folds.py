"""Turning scikit-learn's ``cv`` and ``groups`` into weighted folds."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from stopwise._data.data import Data
from stopwise._data.groups import firsts_of
from stopwise._engines.problem import Fold
from stopwise._memory import Budget
from stopwise._operators.devices import HOST
from stopwise._operators.matrix_free import Products
from stopwise._types import Array, Indices

_MANY_GROUPS = 500


class RareClassesError(ValueError):
    """The classes have too few rows, or too few groups, for some to be held out.

    The first argument is the cause. A second is advice that applies only to some callers.
    """

    def __str__(self) -> str:
        return " ".join(self.args)


def make_folds(
    data: Data,
    cv: Any,
    default_count: int,
    random_state: Any,
    budget: Budget,
    *,
    only_first: bool = False,
) -> list[Fold]:
    """Return the folds that `cv` and the data's groups ask for."""
    classes = data.schema.classes.positions(data.y) if data.schema.classes else None
    if is_shuffled(cv):
        splits = _shuffled_splits(data, cv, default_count, classes, random_state)
    else:
        # A splitter can read X only if it is an ordinary array. Most need just its length.
        is_ordinary = data.device is HOST and not isinstance(data.X, Products)
        rows = data.X if is_ordinary else np.empty((len(data.y), 0))
        splits = check_cv(cv).split(rows, data.labels, data.groups)
    folds = _weighted_folds(islice(splits, 1 if only_first else None), data.weights, budget)
    return folds if classes is None else _with_seen_classes(folds, data, classes, cv)


def is_shuffled(cv: Any) -> bool:
    """Say whether `cv` leaves it to us to shuffle the rows into folds."""
    return cv is None or isinstance(cv, Integral)


def as_positions(
    splits: Iterable[tuple[Any, Any]], n_rows: int
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the training and test rows of each split, which may give them as masks."""
    rows = np.arange(n_rows)
    for number, (train, test) in enumerate(splits, start=1):
        try:
            yield rows[train], rows[test]
        except IndexError as error:
            raise ValueError(f"Split {number} of cv does not fit X's {n_rows} rows.") from error


def _weighted_folds(
    splits: Iterable[tuple[Any, Any]], weights: Array, budget: Budget
) -> list[Fold]:
    """Return a fold for each pair of training and test rows."""
    n_rows, folds = len(weights), []
    for number, (train, test) in enumerate(as_positions(splits, n_rows), start=1):
        advice = "Use fewer folds, or stop='loo' to leave out one row at a time."
        budget.require(3 * number * n_rows, f"Keeping {number:,} folds or more", advice)
        # A row that a split repeats, as the bootstrap does, counts each time.
        fold_weights = weights * np.bincount(train, minlength=n_rows)
        if not fold_weights.any():
            raise ValueError(
                f"Split {number} of cv has no training row of positive weight. Use other splits."
            )
        if test.size:
            folds.append(Fold(fold_weights / fold_weights.sum(), np.flatnonzero(np.bincount(test))))
    if not any(weights[fold.test].any() for fold in folds):
        raise ValueError(
            "cv holds out no row of positive weight. If it is a generator that an earlier fit "
            "used up, pass a list or a splitter."
        )
    return folds


def _shuffled_splits(
    data: Data, count: Any, default_count: int, classes: Indices | None, random_state: Any
) -> Iterator[tuple[Indices, Indices]]:
    """Shuffle the rows of positive weight into folds, and stratify by class."""
    used, groups = np.flatnonzero(data.weights), data.groups
    # Many groups balance by chance, so one row stands for each. That is far quicker.
    if groups is not None and len(firsts := firsts_of(groups[used])) > _MANY_GROUPS:
        split, used_groups = used[firsts], None
    else:
        split, used_groups = used, None if groups is None else groups[used]
    available = len(split if used_groups is None else np.unique(used_groups))
    if available < 2:
        raise ValueError("groups holds a single group, but cross-validation needs two or more.")
    kinds: Any = KFold, GroupKFold
    used_classes = None
    if classes is not None:
        kinds, used_classes = (StratifiedKFold, StratifiedGroupKFold), classes[split]
        available = min(available, np.bincount(used_classes).max())
        if available < 2:
            raise RareClassesError("No class has more than 1 sample to hold out.")
    n_folds = min(default_count, available) if count is None else count
    splitter = kinds[used_groups is not None](n_folds, shuffle=True, random_state=random_state)
    labels = np.zeros(len(data.weights), dtype=np.intp)
    with warnings.catch_warnings():
        # Losses are pooled over the folds, so a rare class need not be in every one.
        warnings.filterwarnings("ignore", "The least populated class")
        for label, (_, test) in enumerate(splitter.split(split, used_classes, used_groups)):
            labels[split[test] if groups is None else np.isin(groups, groups[split[test]])] = label
    if data.uneven:
        # Keep dominant rows in every refit, as long as two folds have other rows to hold out.
        is_kept = data.uneven.is_dominant
        is_kept = is_kept if groups is None else np.isin(groups, groups[is_kept])
        if len(np.unique(labels[used][~is_kept[used]])) > 1:
            labels[is_kept] = -1
    tests = (labels == label for label in range(splitter.n_splits))
    return ((np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tests)


def _with_seen_classes(folds: list[Fold], data: Data, classes: Indices, cv: Any) -> list[Fold]:
    """Score only the test rows whose class their fold trains on. Raise if under half are such."""
    marked = [
        replace(f, is_scored=np.bincount(classes, f.weights)[classes[f.test]] > 0) for f in folds
    ]
    is_seen = np.concatenate([np.compress(data.weights[f.test] > 0, f.is_scored) for f in marked])
    if is_seen.mean() < 0.5:
        if data.groups is not None:
            cause = "A class needs rows in two groups or more."
        elif is_shuffled(cv):
            cause = "A class needs two rows or more."
        else:
            cause = (
                "If the rows are sorted by class, hold them out in shuffled folds, as by default."
            )
        raise RareClassesError(
            "Most held-out rows are of a class that their fold has no training row of, so they "
            f"cannot show where to stop. {cause}"
        )
    return marked
