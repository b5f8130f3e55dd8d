"""Checks of scalar settings, with one wording for their errors."""

import math
from collections.abc import Collection
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from stopwise._types import Array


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
    """Require a whole number. Floats such as 1e12 count, as step counts are written so."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number >= at_least and number.is_integer():
            return
    raise ValueError(f"{name} must be a whole number >= {at_least}; got {value!r}.")


def check_option(name: str, value: object, options: Collection[str | bool]) -> None:
    """Require one of a few named options."""
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def as_steps(steps: ArrayLike, name: str = "k") -> Array:
    """Convert step counts to float64, which holds counts past 2**63 and infinity."""
    given = np.asarray(steps)
    # Python integers past 2**63 arrive as objects.
    if given.dtype.kind in "iuf" or all(type(step) in (int, float) for step in given.flat):
        counts = given.astype(np.float64)
        if np.all((counts >= 0) & (counts == np.floor(counts))):
            return counts
    raise ValueError(f"{name} must count steps: a whole number >= 0, or math.inf; got {steps!r}.")
