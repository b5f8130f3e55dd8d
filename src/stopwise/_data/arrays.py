"""Checks of single arguments: weights, groups, and the kinds of X that must not be converted."""

from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array

from stopwise._checks import canonical, check_labels, check_magnitude
from stopwise._operators.arrays import as_dense, within_range
from stopwise._operators.devices import detached, device_of, fetch, is_on_device, namespace
from stopwise._operators.matrix_free import Products, is_matrix_free
from stopwise._types import Array, Matrix

NO_WEIGHT = "Every sample_weight is zero. At least one must be positive."


def is_left_in_place(X: Any) -> bool:
    """Say whether X must not be converted: an operator, or a memory-mapped, GPU or Dask array."""
    refuse_lazy_frame("X", X)
    is_mapped = isinstance(X, np.memmap) and X.dtype.kind in "biuf"
    return is_mapped or is_matrix_free(X) or is_on_device(X) or compat.is_dask_array(X)


def shape_of(X: Any) -> tuple[int, int]:
    """Return the numbers of rows and columns of an unconverted X, which must be a real matrix."""
    require_known_shape("X", X)
    if len(X.shape) != 2:
        raise ValueError(
            f"X must have two dimensions, for rows and columns; got shape {tuple(X.shape)}. "
            "For a single feature, use X[:, None]."
        )
    if compat.is_torch_array(X) and "strided" not in str(X.layout):
        raise ValueError("X is a sparse tensor. Pass X.to_dense(), or a SciPy sparse array.")
    if not is_matrix_free(X) and namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError("X is complex. Put its real and imaginary parts side by side.")
    return int(X.shape[0]), int(X.shape[1])


def as_rows(X: Any, converted: Matrix) -> Matrix:
    """Return X ready for an operator, using scikit-learn's `converted` copy if X may be copied."""
    if not is_left_in_place(X):
        return _finite(canonical(converted))
    if is_matrix_free(X):
        return Products.of(X)
    if compat.is_dask_array(X):
        return X
    return _finite(detached(X) if is_on_device(X) else np.asarray(X))


def _finite(X: Matrix) -> Matrix:
    """Return rows unchanged, unless they hold NaN or infinity. A large X is checked in threads."""

    def check(rows: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            is_suspect = not xp.isfinite(xp.sum(X[rows, :]))
        if is_suspect:
            assert_all_finite(fetch(as_dense(X[rows, :])), input_name="X")

    if sparse.issparse(X):
        assert_all_finite(X, input_name="X")
    elif not get_config()["assume_finite"]:
        device, xp = device_of(X), namespace(X)
        device.map(check, device.blocks(*X.shape), X.shape[0] * X.shape[1])
    return X


def on_same_device(X: Any, name: str, values: Any) -> Any:
    """Return another argument unchanged, unless it is on a device that X is not on."""
    refuse_lazy_frame(name, values)
    if is_on_device(values) and (own := device_of(values).name) != (home := device_of(X).name):
        raise ValueError(
            f"{name} is on the device {own}, but X is on {home}. Move them to one device, or "
            f"pass {name} as a NumPy array."
        )
    return values


def in_numpy(X: Any, name: str, values: Any) -> Any:
    """Copy an argument such as y to NumPy if it is on a device, which must be the device of X."""
    if not is_on_device(on_same_device(X, name, values)):
        return values
    # Convert floats on the device first, since NumPy lacks types such as bfloat16.
    is_float = namespace(values).isdtype(values.dtype, "real floating")
    return fetch(as_dense(values) if is_float else values)


def require_known_shape(name: str, values: Any) -> None:
    """Refuse a Dask array whose chunk sizes are unknown."""
    if compat.is_dask_array(values) and np.isnan(values.shape).any():
        raise ValueError(
            f"The sizes of {name}'s chunks are unknown. Call {name}.compute_chunk_sizes() first, "
            "or make it from a data frame with to_dask_array(lengths=True)."
        )


def refuse_lazy_frame(name: str, values: Any, advice: str = "") -> None:
    """Refuse a Dask data frame, which scikit-learn would silently load into memory."""
    if hasattr(type(values), "to_dask_array"):
        advice = advice or f"Pass {name}.to_dask_array(lengths=True)."
        raise ValueError(f"{name} is a Dask data frame or series. {advice}")


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return a non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one weight for each of the {n_rows} rows; "
            f"got shape {weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative at row {weights.argmin()}. To ignore a row, give it 0."
        )
    return np.asarray(weights)


def normalised(weights: Array) -> tuple[Array, float]:
    """Return row weights that sum to one, and what they summed to."""
    if not weights.any():
        raise ValueError(NO_WEIGHT)
    largest = float(weights.max())
    weights = weights / largest
    check_balance(1.0, np.delete(weights, weights.argmax()).sum(), f"at row {weights.argmax()}")
    return weights / weights.sum(), largest * float(weights.sum())


def check_balance(heaviest: float, others: float, where: str) -> None:
    """Refuse a weight so large that adding all the others to it is lost in rounding."""
    if 0 < others < 1e-14 * heaviest:
        raise ValueError(
            f"sample_weight {where} outweighs all other rows over 1e14-fold, "
            "so they are lost in rounding. Lower it, or give them 0."
        )


def checked_groups(groups: ArrayLike | None, n_rows: int) -> Any:
    """Return one checked group label for each row, or None."""
    if groups is None:
        return None
    labels = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got shape {labels.shape}."
        )
    check_labels("groups", labels)
    return labels


def check_range(X: Matrix, y: Array, *, is_whole: bool) -> None:
    """Refuse X or y whose products would overflow or, unless they are only a chunk, underflow."""
    if not isinstance(X, Products):
        within_range(X, is_whole=is_whole)
    check_magnitude("y", np.maximum(y.max(axis=0), -y.min(axis=0)), is_whole=is_whole)


def by_target(y: Array) -> Array:
    """Return (rows,) or (rows, targets) values as (targets, rows)."""
    return np.ascontiguousarray(y.reshape(len(y), -1).T)
