"""Steps that are shortened along a kernel's leading eigenvectors."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from stopwise._checks import check_number
from stopwise._types import Array, Mask
from stopwise.schedules._base import Schedule
from stopwise.schedules._product import Product


@dataclass(repr=False, eq=False)
class Preconditioned(Schedule):
    """Rates for a model whose largest eigenvalues are all lowered to `ceiling`.

    Along an eigenvector whose eigenvalue s is over the ceiling, each rate is multiplied by
    ceiling / s. Far larger rates are then stable, so the other directions need fewer steps. This
    is EigenPro's preconditioner (Ma and Belkin, 2017). It runs on the descent engine, for a
    kernel or for dense rows, and takes no ``ridge``.

    Parameters
    ----------
    base : Schedule, optional
        The rates of the other directions. By default they adapt, and with a rule that holds rows
        out ``momentum="auto"`` is then on.
    ceiling : float, optional
        The largest eigenvalue to leave in the features' second moments. By default a kernel
        gets one that leaves the directions near the noise as they are, and a linear model gets its
        twelfth eigenvalue.

    Examples
    --------
    >>> from stopwise.schedules import Constant, Preconditioned
    >>> Preconditioned(Constant(5.0), ceiling=0.1).residual_factor(1, [8.0, 0.1, 0.01])
    array([0.5 , 0.5 , 0.95])
    """

    base: Schedule | None = None
    ceiling: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.base, Schedule | None) or isinstance(self.base, Preconditioned):
            raise ValueError(f"base must be a schedule such as Constant(0.1); got {self.base!r}.")
        if self.ceiling is not None:
            check_number("ceiling", self.ceiling, above=0)

    @property
    def _known(self) -> Schedule:
        if self.base is None or self.ceiling is None:
            raise ValueError(f"{self!r} is completed by a fit. Use a fitted model's schedule_.")
        return self.base

    @property
    def n_steps(self) -> float:
        return super().n_steps if self.base is None else self.base.n_steps

    @property
    def _is_relative(self) -> bool:
        return self._known._is_relative

    @property
    def _peak(self) -> float:
        return self._known._peak

    def _grows_by(self, step: float) -> bool:
        return self._known._grows_by(step)

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError(
            "Preconditioned rates differ between directions, and only the kernel estimators apply "
            "them. Use it as one's schedule, or use its base for plain steps."
        )

    resolve = to_torch = _absolute_params = _refuse  # type: ignore[assignment]

    def _rates(self, steps: Array) -> Array:
        return self._known._rates(steps)

    def _flows(self, steps: Array) -> Mask:
        return self._known._flows(steps)

    def _elapsed(self, steps: Array) -> Array:
        return self._known._elapsed(steps)

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        return self._known._product(steps, np.clip(eigenvalues, None, self.ceiling))
