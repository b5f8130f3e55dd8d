"""Checking the kinds of X that scikit-learn would convert, and that must stay as they are."""

from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import assert_all_finite

from stopwise._checks import canonical
from stopwise._operators.arrays import as_dense
from stopwise._operators.devices import detached, device_of, fetch, is_on_device, namespace
from stopwise._operators.matrix_free import Products, is_matrix_free
from stopwise._types import Matrix


def is_left_in_place(X: Any) -> bool:
    """Say whether X is an operator, or an array that is on a disk, a device or a cluster."""
    refuse_lazy_frame("X", X)
    is_mapped = isinstance(X, np.memmap) and X.dtype.kind in "biuf"
    return is_mapped or is_matrix_free(X) or is_on_device(X) or compat.is_dask_array(X)


def shape_of(X: Any) -> tuple[int, int]:
    """Return the numbers of rows and columns of such an X, if it is a real matrix."""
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
    """Return X ready for an operator, given what scikit-learn made of it or of its stand-in."""
    if not is_left_in_place(X):
        return _finite(canonical(converted))
    if is_matrix_free(X):
        return Products.of(X)
    if compat.is_dask_array(X):
        return X
    return _finite(detached(X) if is_on_device(X) else np.asarray(X))


def _finite(X: Matrix) -> Matrix:
    """Return rows unchanged, unless they hold NaN or infinity. A large X is read by all cores."""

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


def beside(X: Any, name: str, values: Any) -> Any:
    """Return another argument unchanged, unless it is on a device that X is not on."""
    refuse_lazy_frame(name, values)
    if is_on_device(values) and (own := device_of(values).name) != (home := device_of(X).name):
        raise ValueError(
            f"{name} is on the device {own}, but X is on {home}. Move them to one device, or "
            f"pass {name} as a NumPy array."
        )
    return values


def vector(X: Any, name: str, values: Any) -> Any:
    """Return an argument that engines keep in NumPy, such as y, from wherever X allows it to be."""
    if not is_on_device(beside(X, name, values)):
        return values
    # NumPy lacks some narrow floats.
    is_float = namespace(values).isdtype(values.dtype, "real floating")
    return fetch(as_dense(values) if is_float else values)


def require_known_shape(name: str, values: Any) -> None:
    """Refuse a Dask array whose chunks have not been counted."""
    if compat.is_dask_array(values) and np.isnan(values.shape).any():
        raise ValueError(
            f"The sizes of {name}'s chunks are unknown. Call {name}.compute_chunk_sizes() first, "
            "or make it from a data frame with to_dask_array(lengths=True)."
        )


def refuse_lazy_frame(name: str, values: Any) -> None:
    """Refuse a Dask data frame, which scikit-learn would quietly collect."""
    if hasattr(type(values), "to_dask_array"):
        raise ValueError(
            f"{name} is a Dask data frame or series. Pass {name}.to_dask_array(lengths=True)."
        )
