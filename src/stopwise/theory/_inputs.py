"""Checking the arrays and schedules that users pass to the theory."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from stopwise._checks import ROW_FORMATS, canonical, check_magnitude
from stopwise._engines.precision import Precision
from stopwise._operators.arrays import as_dense, within_range
from stopwise._operators.decompositions import eigenvalues
from stopwise._types import Array, Matrix
from stopwise.schedules import Schedule


def as_rows(X: ArrayLike) -> Matrix:
    """Return a checked design matrix."""
    return within_range(canonical(check_array(X, input_name="X", **ROW_FORMATS)))


def as_shaped(name: str, values: Any, *shapes: tuple[int, ...]) -> Array:
    """Return a finite float64 copy of `values`, which must have one of these shapes."""
    if np.shape(values) not in shapes:
        allowed = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{name} must have shape {allowed}; got {np.shape(values)}.")
    checked = check_array(
        values, accept_sparse=True, ensure_2d=False, dtype=np.float64, copy=True, input_name=name
    )
    return np.asarray(as_dense(checked))


def as_data(name: str, values: Any, *shapes: tuple[int, ...]) -> Array:
    """Return targets or coefficients, checked so that their squares cannot overflow."""
    array = as_shaped(name, values, *shapes)
    check_magnitude(name, np.abs(array).max())
    return array


def as_non_negative(name: str, values: Any, size: int) -> Array:
    """Return a non-negative number for each direction. Negative rounding errors become zero."""
    array = as_shaped(name, values, (size,))
    if array.min() < -1e-12 * array.max(initial=0):
        raise ValueError(f"{name} must not be negative; entry {array.argmin()} is {array.min():g}.")
    return np.maximum(array, 0)


def as_spectrum(values: Any) -> Array:
    """Return eigenvalues, with those that are only a solver's rounding error set to zero."""
    eigenvalues = as_non_negative("eigenvalues", values, np.size(values))
    check_magnitude("The root of the eigenvalues", np.sqrt(eigenvalues.max()))
    return np.where(Precision.of(eigenvalues, eigenvalues.max()).is_null, 0.0, eigenvalues)


def as_covariance(values: Any, size: int) -> Array:
    """Return a test covariance that is symmetric and positive semidefinite, up to rounding."""
    matrix = as_shaped("test_cov", values, (size, size))
    # Check the correlation matrix, so that a large column cannot hide an error in a small one.
    units = np.sqrt(np.abs(matrix.diagonal()))
    units[units == 0] = units.max() or 1
    scaled = matrix / np.outer(units, units)
    # If every entry is exact in float32, it was probably computed in float32: allow more error.
    with np.errstate(over="ignore"):
        is_single = np.array_equal(matrix.astype(np.float32), matrix)
    rounding = size * (1e-6 if is_single else 1e-12)
    if np.abs(scaled - scaled.T).max() > rounding:
        raise ValueError("test_cov is not symmetric. For test rows Z, it is Z.T @ Z / len(Z).")
    try:
        np.linalg.cholesky(scaled + rounding * np.eye(size))
    except np.linalg.LinAlgError:
        raise ValueError(
            "test_cov is not positive semidefinite: it has an eigenvalue of "
            f"{eigenvalues(matrix)[-1]:.3g}. For test rows Z, it is Z.T @ Z / len(Z)."
        ) from None
    return (matrix + matrix.T) / 2


def as_absolute(schedule: object, curvature: float) -> Schedule:
    """Return a copy of a schedule in absolute rates."""
    if not isinstance(schedule, Schedule):
        raise ValueError(
            f"schedule must be one of stopwise.schedules, such as Constant(0.1); got {schedule!r}."
        )
    return schedule.resolve(curvature or 1.0)


def as_step(schedule: Schedule, step: ArrayLike) -> Array:
    """Return one checked step."""
    if (count := schedule._checked_steps(step)).ndim:
        raise ValueError(f"step must be a single step; got shape {count.shape}.")
    return count


def as_direction_steps(schedule: Schedule, steps: ArrayLike, size: int) -> Array:
    """Return a checked step for each direction."""
    counts = schedule._checked_steps(steps)
    if counts.shape != (size,):
        raise ValueError(
            f"per_direction=True needs a step for each of the {size} directions; "
            f"got shape {counts.shape}."
        )
    return counts
