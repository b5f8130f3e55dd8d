"""Offsets: a known term of each row's linear predictor, such as the logarithm of an exposure."""

from typing import Any

import array_api_compat as compat
import numpy as np
from sklearn.utils.validation import check_array, check_consistent_length

from stopwise._alignment import require_aligned
from stopwise._checks import check_magnitude
from stopwise._data.arrays import by_target, in_numpy
from stopwise._types import Array


def checked_offsets(
    offset: Any, X: Any, shape: tuple[int, ...], *, has_classes: bool = False
) -> Array:
    """Return offsets of this shape, (rows, ...), given those or one for each row."""
    require_aligned(X=X, offset=offset)
    given = offset.compute() if compat.is_dask_array(offset) else in_numpy(X, "offset", offset)
    given = np.full(shape[0], given) if np.isscalar(given) else given
    values = check_array(given, ensure_2d=False, dtype=np.float64, input_name="offset")
    # The same offset for every class would cancel.
    shapes = dict.fromkeys([shape] if has_classes else [shape[:1], shape])
    if values.shape not in shapes:
        raise ValueError(
            f"offset must have shape {' or '.join(map(str, shapes))}; got {values.shape}."
        )
    check_magnitude("offset", np.abs(values).max(initial=1))
    return np.broadcast_to(values.T, shape[::-1]).T.copy()


def less_offsets(X: Any, y: Any, offset: Any) -> tuple[Array, Array]:
    """Return y less the offsets, and the offsets with targets as their first axis."""
    require_aligned(X=X, y=y)
    y = check_array(np.asarray(in_numpy(X, "y", y)), ensure_2d=False, dtype=float, input_name="y")
    check_consistent_length(X, y)
    offsets = checked_offsets(offset, X, y.shape)
    return y - offsets, by_target(offsets)


def refuse_validation_rows(X_val: Any) -> None:
    """Raise if there are validation rows, since `fit` takes no offsets for them."""
    if X_val is not None:
        raise ValueError(
            "X_val has no offsets. Put those rows in X, and hold them out with "
            "cv=PredefinedSplit(...)."
        )
