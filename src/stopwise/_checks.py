"""Checks of settings and arrays, with one wording for their errors."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from stopwise._types import Array, Matrix

# Options for scikit-learn's `check_array`: the formats that X is converted to.
ROW_FORMATS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
# The allowed magnitudes of data. A fit multiplies up to six values, and float64 ends near 1e±308.
_SMALLEST, LARGEST = 1e-50, 1e50


def check_number(
    name: str, value: object, *, above: float | None = None, at_most: float = math.inf
) -> None:
    """Require a finite number that is non-negative, or greater than `above`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        is_large_enough = number >= 0 if above is None else number > above
        if is_large_enough and number <= at_most and math.isfinite(number):
            return
    lower = ">= 0" if above is None else f"> {above:g}"
    upper = "" if at_most == math.inf else f" and <= {at_most:g}"
    raise ValueError(f"{name} must be a finite number {lower}{upper}; got {value!r}.")


def check_count(name: str, value: object, *, at_least: int = 1) -> None:
    """Require a whole number. Floats are accepted, since users write step counts like 1e12."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number >= at_least and number.is_integer():
            return
    raise ValueError(f"{name} must be a whole number >= {at_least}; got {value!r}.")


def check_option(name: str, value: object, options: Collection[str | bool | None]) -> None:
    """Require one of a few named options."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_per_target(name: str, unit: str, shape: tuple[int, ...], n_targets: int) -> None:
    """Require a single value, or one for each target."""
    if shape not in [(), (n_targets,)]:
        raise ValueError(
            f"{name} must be one {unit}, or one for each of the {n_targets} target(s); "
            f"got shape {shape}."
        )


def check_labels(name: str, labels: NDArray[Any]) -> None:
    """Require labels that can be sorted."""
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"{name} mixes text with other values. Give each row a label of one kind.")


def as_steps(steps: ArrayLike, name: str = "k") -> Array:
    """Convert step counts to float64, which holds counts past 2**63 and infinity."""
    given = np.asarray(steps)
    # Python integers past 2**63 arrive as objects.
    if given.dtype.kind in "iuf" or all(type(step) in (int, float) for step in given.flat):
        counts = given.astype(np.float64)
        if np.all((counts >= 0) & (counts == np.floor(counts))):
            return counts
    raise ValueError(f"{name} must count steps: a whole number >= 0, or math.inf; got {steps!r}.")


def target_steps(k: ArrayLike, name: str, n_targets: int) -> Array:
    """Return one step as shape (1,), or one for each target."""
    steps = as_steps(k, name)
    check_per_target(name, "step", steps.shape, n_targets)
    return np.atleast_1d(steps)


def as_count(step: float) -> int | float:
    """Convert a float64 step to its public form: an int, or math.inf."""
    return int(step) if math.isfinite(step) else math.inf


def as_step_limit(max_steps: float | None) -> float:
    """Return the last step that the user allows."""
    if max_steps is None or (isinstance(max_steps, float) and max_steps == math.inf):
        return math.inf
    check_count("max_steps", max_steps)
    return float(max_steps)


def check_magnitude(name: str, largest: ArrayLike, *, is_whole: bool = True) -> None:
    """Refuse values whose products would overflow or, unless they are only a chunk, underflow."""
    largest = np.asarray(largest, dtype=np.float64)
    if np.any((largest > LARGEST) | (is_whole & (largest > 0) & (largest < _SMALLEST))):
        raise ValueError(
            f"{name} is so large or so small that its products overflow or vanish. "
            f"Rescale it to between {_SMALLEST:g} and {LARGEST:g}."
        )


def canonical(X: Matrix) -> Matrix:
    """Return sparse X as canonical CSR. Otherwise SciPy would sort the caller's arrays in place."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
