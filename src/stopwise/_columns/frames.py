"""Turning what a program gives as a table into a pandas frame."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from stopwise._data.arrays import refuse_lazy_frame
from stopwise._text import quote


def in_pandas(data: Any) -> Any:
    """Convert a polars or pyarrow frame or column, whose names pandas's constructor would lose."""
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        raise ValueError("X is a lazy frame. Call its collect() first.")
    if _is_arrow(data):
        # Floats would round the long integers of a column that has gaps, as narwhals's do.
        frame = data.to_pandas(integer_object_nulls=True)
        return _with_index_columns(frame, getattr(data, "column_names", ()))
    return data


def _with_index_columns(frame: Any, stored: Container[str]) -> Any:
    """Move back the `stored` columns that Arrow has made the index, as they once were in pandas."""
    names = enumerate(frame.index.names)
    levels = [level for level, name in names if name is not None and str(name) in stored]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame


def as_frame(X: Any) -> pd.DataFrame:
    """Return a data frame, a dict of columns or an array as a pandas frame that is not empty."""
    advice = "Fit to X.compute() or a sample of it, and predict with X.map_partitions."
    refuse_lazy_frame("X", X := in_pandas(X), advice)
    if is_array(X):
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    elif isinstance(X, Mapping) and any(map(pd.api.types.is_scalar, X.values())):
        if lists := [name for name, own in X.items() if not pd.api.types.is_scalar(own)]:
            raise ValueError(
                f"X has one value for some columns, but several for {quote(lists[0])}. For one "
                "row, put the dict in a list. For several, give every column a value for each."
            )
        X = [X]  # one row
    elif isinstance(X, list) and not all(isinstance(row, Mapping) for row in X):
        raise ValueError("X is a list of dicts, but some of its items are not dicts.")
    if (frame := pd.DataFrame(X)).empty:
        raise ValueError(f"X has no {'columns' if len(frame) else 'rows'}.")
    if complex_names := list(frame.select_dtypes("complex")):
        raise ValueError(f"Column {quote(complex_names[0])} holds complex numbers.")
    return frame


def is_array(X: Any) -> bool:
    """Say whether X is of a kind that has no labels for its columns."""
    is_table = isinstance(X, pd.DataFrame | Mapping) or _is_records(X) or _is_arrow(X)
    return bool(sparse.issparse(X) or not is_table)


def has_names(frame: pd.DataFrame) -> bool:
    """Say whether the columns have names, and not just the positions that an array gives them."""
    return list(frame.columns) != list(range(frame.shape[1]))


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("polars", "pyarrow")


def _is_records(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    return isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)
