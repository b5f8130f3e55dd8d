"""Refusing pandas arguments that would be matched differently by label and by position."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def require_aligned(**arguments: Any) -> None:
    """Refuse pandas arguments whose indexes have the same labels in another order.

    Matching their rows by position and by label would differ, and either may be meant.
    """
    if sum(values is not None for values in arguments.values()) < 2:
        return
    indexed = [(name, own) for name, values in arguments.items() for own in _indexes(values)]
    for (first, labels), (name, own) in itertools.combinations(indexed, 2):
        if _is_reordered(own, labels):
            by_label = f"pass {name}.loc[{first}.index]" if own.is_unique else "sort both indexes"
            raise ValueError(
                f"The index of {name} has the labels of {first}'s index in another order, so it is "
                f"unclear which rows go together. To match them by label, {by_label}. To match "
                f"them by position, pass {name}.to_numpy()."
            )


def require_column_order(X: Any, **arguments: Any) -> None:
    """Refuse a pandas argument that has a value for each column of X, but in another order."""
    for name, values in arguments.items():
        if _is_pandas(X) and _is_pandas(values) and _is_reordered(values.axes[-1], X.columns):
            raise ValueError(
                f"The index of {name} has X's columns in another order. To match them by label, "
                f"pass {name}[X.columns]. To match them by position, pass {name}.to_numpy()."
            )


def _is_reordered(index: Any, other: Any) -> bool:
    """Say whether two pandas indexes have the same labels as often, but in another order."""
    if len(index) != len(other) or index.equals(other) or index[0] not in other:
        return False
    both = index.to_flat_index().append(other.to_flat_index())
    own, others = both.factorize()[0].reshape(2, -1)
    return np.array_equal(np.sort(own), np.sort(others)) and not np.array_equal(own, others)


def _indexes(values: Any) -> list[Any]:
    """Return the index that the rows have, if any. That of a dict is the one that pandas gives."""
    if isinstance(values, Mapping) and any(map(_is_pandas, values.values())):
        values = pd.DataFrame(values)
    return [values.index] if _is_pandas(values) else []


def _is_pandas(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)
