"""A schedule given as a list of step sizes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_option
from stopwise._types import Array
from stopwise.schedules._varying import VaryingSchedule


@dataclass(repr=False, eq=False)
class Explicit(VaryingSchedule):
    """Any finite list of step sizes. Evaluating it costs one pass over the list.

    Parameters
    ----------
    values : array-like of shape (n_steps,)
        Non-negative step sizes, at least one of them positive.
    relative : bool, default=False
        Whether `values` are multiples of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Explicit
    >>> Explicit([0.5, 0.25]).residual_factor([1, 2], 1.0)
    array([0.5  , 0.375])
    """

    values: ArrayLike
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_option("relative", self.relative, (True, False))
        values = np.array(self.values, dtype=np.float64)
        if values.ndim != 1 or not np.all(np.isfinite(values) & (values >= 0)) or not values.any():
            raise ValueError(
                "values must be a flat list of finite, non-negative step sizes, "
                f"at least one of them positive; got {values!r}."
            )
        self._values = values
        self._times = np.concatenate([[0], np.cumsum(values)])
        self._largest = float(values.max())

    @property
    def n_steps(self) -> float:
        return float(len(self._values))

    @property
    def _is_relative(self) -> bool:
        return self.relative

    @property
    def _peak(self) -> float:
        return self._largest

    def _grows_by(self, step: float) -> bool:
        return bool(np.any(np.diff(self._values[: int(step)]) > 0))

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return {"values": self._values / curvature, "relative": False}

    def _rates(self, steps: Array) -> Array:
        return self._values[steps.astype(np.intp) - 1]

    def _elapsed(self, steps: Array) -> Array:
        return self._times[steps.astype(np.intp)]
