"""Offsets: a known term of each row's linear predictor, such as the logarithm of an exposure."""

from typing import Any

import array_api_compat as compat
import numpy as np
from sklearn.utils.validation import check_array

from stopwise._alignment import require_aligned
from stopwise._checks import check_magnitude
from stopwise._data.arrays import by_target, in_numpy
from stopwise._types import Array


def checked_offsets(offset: Any, X: Any, n_rows: int, target_shape: tuple[int, ...]) -> Array:
    """Return (rows, *target_shape) offsets, given those or one for each row."""
    require_aligned(X=X, offset=offset)
    given = offset.compute() if compat.is_dask_array(offset) else in_numpy(X, "offset", offset)
    given = np.full(n_rows, given) if np.isscalar(given) else given
    values = check_array(given, ensure_2d=False, dtype=np.float64, input_name="offset")
    if values.shape not in (shapes := dict.fromkeys([(n_rows,), (n_rows, *target_shape)])):
        raise ValueError(
            f"offset must have shape {' or '.join(map(str, shapes))}; got {values.shape}."
        )
    check_magnitude("offset", np.abs(values).max(initial=1))
    return np.broadcast_to(values.T, (*target_shape, n_rows)).T.copy()


def less_offsets(X: Any, y: Any, offset: Any) -> tuple[Array, Array]:
    """Return y less the offsets, and the offsets with targets as their first axis."""
    require_aligned(X=X, y=y)
    y = check_array(np.asarray(in_numpy(X, "y", y)), ensure_2d=False, dtype=float, input_name="y")
    offsets = checked_offsets(offset, X, len(y), y.shape[1:])
    return y - offsets, by_target(offsets)


def refuse_validation_rows(X_val: Any) -> None:
    """Raise if there are validation rows, since `fit` takes no offsets for them."""
    if X_val is not None:
        raise ValueError(
            "X_val has no offsets. Put those rows in X, and hold them out with "
            "cv=PredefinedSplit(...)."
        )
