"""Bounds on the stability and risk of gradient descent on a convex, Lipschitz, smooth loss."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import as_steps, check_count, check_number
from stopwise._types import Array
from stopwise.losses import Loss
from stopwise.losses._names import as_loss
from stopwise.theory._conditions import rate_within, require


@dataclass(frozen=True, init=False)
class Stability:
    """The bounds of Ciliberto's lecture *Early Stopping* (2018), with their constants.

    They hold for T steps of size η on the mean loss of n independent rows, from zero, with no
    momentum, intercept or ridge. Neither η, T nor the kernel may depend on the rows.

    Parameters
    ----------
    loss : Loss or str
        With Lipschitz constant L and smoothness M₀. The squared loss is refused. ``"logistic"``
        means two classes; for more, pass ``Multinomial()`` or a fitted model's ``loss_``.
    n_samples : int
        The number of training rows, n.
    kernel_bound : float, default=1.0
        κ, such that K(x, x) ≤ κ² for every possible row. For a linear model it is the
        largest possible length of a row; for RBF, Laplacian and Matérn kernels it is 1.
    rate : float, optional
        η, at most 2 / M. By default it is 1 / M.

    Attributes
    ----------
    lipschitz : float
        Lκ, the loss's Lipschitz constant as a function of the model.
    smoothness : float
        M = M₀κ², the loss's smoothness as a function of the model.
    rate : float

    Examples
    --------
    >>> from stopwise.theory import Stability
    >>> bounds = Stability("logistic", n_samples=10_000)
    >>> float(bounds.uniform_stability(25))
    0.02
    >>> bounds.optimal_stop(norm_bound=8.0)
    100
    """

    loss: Loss
    _: KW_ONLY
    n_samples: int
    kernel_bound: float
    rate: float

    def __init__(
        self,
        loss: Loss | str,
        *,
        n_samples: int,
        kernel_bound: float = 1.0,
        rate: float | None = None,
    ) -> None:
        loss = as_loss(loss)
        if loss.lipschitz == math.inf:
            advice = "Use losses.Huber, or theory.Risk for the exact risk of least squares."
            raise ValueError(
                f"The stability bounds need a Lipschitz loss, and {loss!r} is not one: its "
                f"gradient has no bound. {'Hold rows out instead.' if loss._power else advice}"
            )
        check_count("n_samples", n_samples)
        check_number("kernel_bound", kernel_bound, above=0)
        vars(self).update(loss=loss, n_samples=int(n_samples), kernel_bound=float(kernel_bound))
        if rate is not None:
            check_number("rate", rate, above=0)
        vars(self).update(rate=1 / self.smoothness if rate is None else float(rate))
        require("Stability", rate_within(self.rate, 2, self.smoothness))

    @property
    def lipschitz(self) -> float:
        """Lκ."""
        return self.loss.lipschitz * self.kernel_bound

    @property
    def smoothness(self) -> float:
        """M₀κ²."""
        return self.loss.smoothness * self.kernel_bound**2

    def iterate_norm(self, steps: ArrayLike) -> Array:
        """Return TηLκ, a bound on the norm of the model.

        Parameters
        ----------
        steps : int or array-like of them

        Returns
        -------
        float or ndarray, shaped as `steps`
        """
        return self.rate * as_steps(steps, "steps") * self.lipschitz

    def iterate_distance(self, steps: ArrayLike) -> Array:
        """Return 2TηLκ / n, a bound on how far replacing one row can move the model, in norm.

        Parameters
        ----------
        steps : int or array-like of them

        Returns
        -------
        float or ndarray, shaped as `steps`
        """
        return 2 * self.iterate_norm(steps) / self.n_samples

    def uniform_stability(self, steps: ArrayLike) -> Array:
        """Return 2TηL²κ² / n, a bound on how far replacing one row can move the loss anywhere.

        It also bounds the expected gap between the test loss and the training loss.

        Parameters
        ----------
        steps : int or array-like of them

        Returns
        -------
        float or ndarray, shaped as `steps`
        """
        return self.lipschitz * self.iterate_distance(steps)

    def excess_risk(self, steps: ArrayLike, norm_bound: float) -> Array:
        """Return 2TηL²κ² / n + B² / (2Tη), a bound on the expected excess risk. η ≤ 1 / M.

        Parameters
        ----------
        steps : int or array-like of them
        norm_bound : float
            B. The excess is over the risk of any model whose norm is at most this.

        Returns
        -------
        float or ndarray, shaped as `steps`
        """
        require("The bound on the excess risk", rate_within(self.rate, 1, self.smoothness))
        return self._excess_risk(self.rate * as_steps(steps, "steps"), norm_bound)

    def optimal_stop(self, norm_bound: float) -> int:
        """Return the step, near B√n / (2ηLκ), at which `excess_risk` is least.

        It minimises the bound, which is 2LκB / √n there, and need not minimise the risk.

        Parameters
        ----------
        norm_bound : float

        Returns
        -------
        int
        """
        below = max(math.floor(1 / (self.optimal_ridge(norm_bound) * self.rate)), 1)
        return below + int(np.argmin(self.excess_risk([below, below + 1], norm_bound)))

    def tikhonov_excess_risk(self, ridge: ArrayLike, norm_bound: float) -> Array:
        """Return 2L²κ² / (nλ) + λB² / 2, the bound for the minimiser of loss + λ‖f‖² / 2.

        It is `excess_risk` with λ in the place of 1 / (Tη).

        Parameters
        ----------
        ridge : float or array-like
            λ.
        norm_bound : float

        Returns
        -------
        float or ndarray, shaped as `ridge`
        """
        for penalty in np.ravel(ridge).tolist():
            check_number("ridge", penalty, above=0)
        return self._excess_risk(1 / np.asarray(ridge, dtype=np.float64), norm_bound)

    def optimal_ridge(self, norm_bound: float) -> float:
        """Return 2Lκ / (B√n), the λ at which `tikhonov_excess_risk` is least.

        Parameters
        ----------
        norm_bound : float

        Returns
        -------
        float
        """
        check_number("norm_bound", norm_bound, above=0)
        return 2 * self.lipschitz / (norm_bound * math.sqrt(self.n_samples))

    def _excess_risk(self, times: Array, norm_bound: float) -> Array:
        check_number("norm_bound", norm_bound, above=0)
        with np.errstate(divide="ignore"):
            return 2 * self.lipschitz**2 * times / self.n_samples + norm_bound**2 / (2 * times)


@dataclass(frozen=True)
class Guarantee:
    """Bounds on the effect of replacing one training row. Its truth value is `holds`.

    An estimator's ``stability`` method returns it; print it for a summary. For a classifier, the
    new row must belong to a class that was seen in training.

    Attributes
    ----------
    holds : bool
        Whether the theorem's conditions are met.
    reasons : tuple of str
        The conditions that are not met.
    bound : float or None
        The most that the loss of any row, seen or not, can change. It also bounds the expected
        gap between test loss and training loss. With several targets, or with classes each
        fitted against the rest, it is for each one's own loss.
    distance : float or None
        The most that the model can move, in the norm of its coefficients or kernel.
    norm : float or None
        The most that the model's own norm can be.
    """

    holds: bool
    reasons: tuple[str, ...] = ()
    bound: float | None = None
    distance: float | None = None
    norm: float | None = None

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.holds:
            return (
                f"Replacing one training row changes no row's loss by more than {self.bound:.4g}."
            )
        return "\n- ".join(["No stability guarantee:", *self.reasons])
