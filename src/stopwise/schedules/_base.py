"""The base classes of the schedules. Public methods check input, then call the abstract ones."""

import math
from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import as_steps, check_count, check_number, check_option
from stopwise._component import Component
from stopwise._search import first_step
from stopwise._types import Array, Mask
from stopwise.schedules._product import Product

# The largest finite step count. Multiplying it by a rate and an eigenvalue does not overflow.
MAX_STEP = 1e200


class Schedule(Component, ABC):
    """The common interface of the schedules, for type annotations and ``isinstance``.

    Schedules print, pickle and clone as scikit-learn estimators do, so a grid search can
    set ``schedule__rate``, or ``schedule__base__rate`` for a `Cyclic`. For `Chain` and `Explicit`
    it can only set the whole list. Writing new subclasses is not supported; use `Explicit`.
    """

    def rates(self, n: int) -> Array:
        """Return the sizes of the first `n` steps.

        Parameters
        ----------
        n : int
            Number of steps.

        Returns
        -------
        ndarray of shape (n,)
        """
        check_count("n", n, at_least=0)
        self._checked_steps(n)
        return self._rates(np.arange(1.0, n + 1))

    def elapsed(self, k: ArrayLike) -> Array:
        """Return the time t_k, the sum of the first `k` step sizes.

        Parameters
        ----------
        k : int, math.inf or array-like of them
            Number of steps.

        Returns
        -------
        float or ndarray, shaped as `k`
        """
        steps = self._checked_steps(k)
        return self._elapsed(steps.ravel()).reshape(steps.shape)[()]

    def residual_factor(self, k: ArrayLike, eigenvalues: ArrayLike) -> Array:
        """Return Φ_k, the share of the initial error that `k` steps leave in each direction.

        Φ_k(s) is the product of ``1 - rate_i * s`` over the steps i = 1, ..., k. The cost does not
        grow with `k`, except for `Explicit`.

        Parameters
        ----------
        k : int, math.inf or array-like of them
            Number of steps.
        eigenvalues : float or array-like
            Curvatures of the objective: eigenvalues of X'X/n, plus any ridge.

        Returns
        -------
        float or ndarray of shape ``k.shape + eigenvalues.shape``
            Infinite where descent overflows, and NaN where it has no limit.
        """
        steps = self._checked_steps(k)
        spectrum = np.asarray(eigenvalues, dtype=np.float64)
        # Allow tiny negative values, because rounding often makes a zero eigenvalue negative.
        if not np.isfinite(spectrum).all() or np.any(spectrum < -1e-12 * spectrum.max(initial=0)):
            raise ValueError(f"eigenvalues must be finite and non-negative; got {eigenvalues!r}.")
        product = self._product(steps.ravel(), np.maximum(spectrum, 0).ravel())
        return product.value().reshape(steps.shape + spectrum.shape)[()]

    def resolve(self, curvature: float) -> Self:
        """Return a copy in absolute rates.

        Parameters
        ----------
        curvature : float
            The objective's largest curvature. Relative rates are divided by it.

        Returns
        -------
        Schedule
        """
        check_number("curvature", curvature, above=0)
        resolved = deepcopy(self)
        if self._is_relative:
            resolved.set_params(**self._absolute_params(float(curvature)))
        return resolved

    def to_torch(self, optimizer: Any, *, mse_outputs: int | None = None) -> Any:
        """Return a PyTorch scheduler that gives an optimiser these rates, in place of its own.

        Call its ``step()`` after each step of the optimiser. Past the schedule's end, the rate
        is 0.

        Parameters
        ----------
        optimizer : torch.optim.Optimizer
        mse_outputs : int, optional
            If the loss is `torch.nn.MSELoss`, the model's number of outputs. By default the loss
            is *half* the squared error, summed over the outputs and averaged over the rows.

        Returns
        -------
        torch.optim.lr_scheduler.LRScheduler
        """
        from stopwise.schedules._scheduler import Scheduler

        self.rates(1)  # which refuses relative rates
        return Scheduler(optimizer, deepcopy(self), loss_factor(mse_outputs))

    @property
    def _short_name(self) -> str:
        return repr(self) if len(repr(self)) <= 50 else f"{type(self).__name__}(...)"

    @property
    def n_steps(self) -> float:
        """The number of steps, which is infinite if the schedule has no end."""
        return math.inf

    @property
    @abstractmethod
    def _is_relative(self) -> bool: ...

    @property
    @abstractmethod
    def _peak(self) -> float:
        """The largest step size, which decides whether descent can overshoot. It is 0 for flow."""

    @abstractmethod
    def _grows_by(self, step: float) -> bool:
        """Say whether any step up to this one is larger than the one before it."""

    @abstractmethod
    def _absolute_params(self, curvature: float) -> dict[str, Any]: ...

    @abstractmethod
    def _rates(self, steps: Array) -> Array: ...

    @abstractmethod
    def _elapsed(self, steps: Array) -> Array: ...

    @abstractmethod
    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        """Return Φ, with a row for each step and a column for each eigenvalue."""

    def _flows(self, steps: Array) -> Mask:
        """Say which steps are intervals of continuous gradient flow, and not discrete steps."""
        return np.zeros(steps.shape, dtype=bool)

    def _gain(self, steps: Array, eigenvalues: Array) -> Array:
        """Return G = (1 - Φ) / eigenvalue, which maps the first gradient to the iterate."""
        is_flat = eigenvalues == 0
        gain = self._product(steps, eigenvalues).complement() / np.where(is_flat, 1, eigenvalues)
        if is_flat.any():
            gain[:, is_flat] = self._elapsed(steps)[:, None]
        return gain

    def _step_at(self, times: Array) -> Array:
        """Return the first step whose elapsed time reaches each time, or else the last step."""
        last = np.full(times.shape, float(min(self.n_steps, MAX_STEP)))
        return first_step(lambda steps: self._elapsed(steps) >= times, last)

    def _checked_steps(self, k: ArrayLike) -> Array:
        if self._is_relative:
            raise ValueError(
                f"{self!r} has rates relative to a curvature that it does not know yet. "
                "Call resolve(curvature) first, or use a fitted model's schedule_."
            )
        steps = as_steps(k)
        self._check_reaches(steps.max(initial=0))
        return steps

    def _check_reaches(self, step: float) -> None:
        if step > self.n_steps:
            raise ValueError(
                f"Step {step:.15g} is past the end of {self!r}, whose last step is "
                f"{self.n_steps:.15g}. Stop earlier, or continue it with Chain or Cyclic."
            )


class RateSchedule(Schedule):
    """A schedule whose steps start at `rate`, and never grow."""

    rate: float
    relative: bool

    def __post_init__(self) -> None:
        check_number("rate", self.rate, above=0)
        check_option("relative", self.relative, (True, False))

    @property
    def _is_relative(self) -> bool:
        return self.relative

    @property
    def _peak(self) -> float:
        return self.rate

    def _grows_by(self, step: float) -> bool:
        return False

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return {"rate": self.rate / curvature, "relative": False}


def loss_factor(mse_outputs: int | None) -> float:
    """Return a PyTorch run's loss over ours. `MSELoss` is not halved, and averages the outputs."""
    if mse_outputs is None:
        return 1.0
    check_count("mse_outputs", mse_outputs)
    return 2 / mse_outputs
