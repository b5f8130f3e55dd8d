"""Forecasting a run of PyTorch's SGD, and choosing its schedule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import as_steps, check_count
from stopwise._diagnostics import Diagnostic, warn
from stopwise._types import Array, Indices
from stopwise.schedules import Explicit, Schedule
from stopwise.theory._sgd.experiment import Experiment
from stopwise.theory._sgd.search import best_rates

_MOST_STEPS = 10**8


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The expected course of a training run. `forecast` returns it.

    Attributes
    ----------
    steps : ndarray of int
        Numbers of steps.
    train, test : ndarray, shaped as `steps`
        The expected mean squared error after each, over rows and targets. It is not halved, and
        has no ridge penalty. It is infinite once a run has overflowed.
    best_step : int
        The step, up to the last of `steps`, with the least test error.
    best_test : float
        That error.
    stable_rate : float
        The largest constant rate at which the expected error stays bounded.
    diverges : bool
        Whether rates above `stable_rate` last to the end, or more than double the first error.
    suggested_schedule : Explicit or None
        With ``suggest=True``, the result of `best_schedule` for a run of the same length.
    suggested : Forecast or None
        Its forecast.
    """

    steps: Indices
    train: Array
    test: Array
    best_step: int
    best_test: float
    stable_rate: float
    diverges: bool
    suggested_schedule: Explicit | None = None
    suggested: "Forecast | None" = None

    def __repr__(self) -> str:
        outcome = f"least test error {self.best_test:.4g} at step {self.best_step:,}"
        outcome = "it diverges" if self.diverges else outcome
        return f"<Forecast: {outcome}; rates are stable below {self.stable_rate:.4g}>"


def forecast(
    X: ArrayLike,
    y: ArrayLike,
    schedule: Schedule,
    steps: ArrayLike,
    *,
    momentum: float = 0.0,
    batch_size: int | None = None,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
    nesterov: bool = False,
    reshuffle: bool = False,
    drop_last: bool = False,
    ridge: float = 0.0,
    coef_init: ArrayLike | None = None,
    kernel: str | Callable[..., Any] | None = None,
    gamma: float | str = "scale",
    kernel_params: Mapping[str, Any] | None = None,
    suggest: bool = False,
) -> Forecast:
    """Predict the errors of `torch.optim.SGD` on half the mean squared error, with no intercept.

    With full batches the result is exact. With minibatches it is an approximation of the mean over
    runs. There is a warning if the run diverges, or if a few long rows make it erratic.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        With several targets, such as one-hot classes, the loss is summed over them. If yours is a
        mean over them, divide your rates by their number.
    schedule : Schedule
        The rate of each step.
    steps : int or array-like of int
        The numbers of steps to report. One number is the length of the run: then every step is
        reported up to 1,000, and a longer run at about 500 of its steps.
    momentum : float, default=0.0
        At least 0 and below 1, with no dampening.
    batch_size : int, optional
        How many rows each step draws, with replacement. By default, or if it is `n_samples`, each
        step uses every row.
    X_test, y_test : array-like, optional
        The rows to score. Without them, the test error is that of the same run in five folds.
    nesterov : bool, default=False
        Whether the momentum is Nesterov's.
    reshuffle : bool, default=False
        Whether each epoch takes the rows in a new random order, as a shuffling `DataLoader` does.
    drop_last : bool, default=False
        Whether such an epoch leaves out a last batch that is smaller than the others.
    ridge : float, default=0.0
        The optimiser's ``weight_decay``.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features), optional
        The coefficients at step 0. Zero by default, which is not PyTorch's default.
    kernel, gamma, kernel_params : optional
        As for `KernelStopRegressor`. The run is then on the kernel's features, from zero. With
        "precomputed", X is the kernel of the training rows, and `X_test` is that of the test rows
        with the training rows.
    suggest : bool, default=False
        Whether also to find the best schedule and forecast it, with no further decomposition.

    Returns
    -------
    Forecast

    See Also
    --------
    best_schedule : The rates with the least final test error.

    Examples
    --------
    >>> from stopwise.schedules import Constant
    >>> from stopwise.theory import forecast
    >>> X, y = [[1.0], [-1.0]], [2.0, -2.0]
    >>> forecast(X, y, Constant(0.5), 3, momentum=0.5, X_test=X, y_test=y).test
    array([4.  , 1.  , 0.  , 0.25])
    """
    wanted = as_steps(steps, "steps")
    if wanted.ndim > 1 or not wanted.size or wanted.max() > _MOST_STEPS:
        raise ValueError(
            f"steps must be a number or a flat list, up to {_MOST_STEPS:,}; got {steps!r}."
        )
    experiment = Experiment.of(
        X,
        y,
        X_test=X_test,
        y_test=y_test,
        ridge=ridge,
        coef_init=coef_init,
        momentum=momentum,
        nesterov=nesterov,
        batch_size=batch_size,
        reshuffle=reshuffle,
        drop_last=drop_last,
        kernel=_kernel(kernel, gamma, kernel_params),
    )
    own = forecast_of(experiment, schedule, shown := wanted.astype(np.intp))
    if not suggest:
        return own
    check_count("With suggest=True, the last of steps", last := int(shown.max()))
    best = Explicit(best_rates(experiment, last))
    return replace(own, suggested_schedule=best, suggested=forecast_of(experiment, best, shown))


def forecast_of(experiment: Experiment, schedule: Schedule, wanted: Indices) -> Forecast:
    """Return the forecast at some steps, or up to one."""
    rates, limit = experiment.rates(schedule, int(wanted.max())), experiment.stable_rate
    grid = _grid(len(rates))
    shown = grid if wanted.ndim == 0 else wanted
    steps = np.union1d(grid, shown)
    train, test = experiment.errors(rates, steps)
    is_unstable = rates > limit
    diverges = bool(is_unstable.any() and (is_unstable[-1] or train.max() > 2 * train[0]))
    if diverges:
        fact = f"This run diverges: a rate of {rates.max():.4g} is over the limit, {limit:.4g}."
        warn(
            Diagnostic("diverges", fact, "Lower the rates or the momentum, or use larger batches.")
        )
    elif rates.max(initial=0) > experiment.spike_rate:
        warn(_spikes(experiment))
    places, best = steps.searchsorted(shown), int(test.argmin())
    return Forecast(
        shown, train[places], test[places], int(steps[best]), float(test[best]), limit, diverges
    )


def best_schedule(
    X: ArrayLike,
    y: ArrayLike,
    steps: int,
    *,
    momentum: float = 0.0,
    batch_size: int | None = None,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
    nesterov: bool = False,
    reshuffle: bool = False,
    drop_last: bool = False,
    ridge: float = 0.0,
    coef_init: ArrayLike | None = None,
    kernel: str | Callable[..., Any] | None = None,
    gamma: float | str = "scale",
    kernel_params: Mapping[str, Any] | None = None,
) -> Explicit:
    """Return rates for `steps` steps whose forecast ends at the least test error.

    The rates stay at a stable peak, and then fall to zero. The peak, how long it lasts and the
    shape of the fall are searched, which takes about fifty forecasts.

    Parameters
    ----------
    X, y
        As for `forecast`.
    steps : int
        The length of the run.
    momentum, batch_size, X_test, y_test, nesterov, reshuffle, drop_last, ridge, coef_init
        As for `forecast`. Test rows choose the schedule, so their error is then a little low.
    kernel, gamma, kernel_params
        As for `forecast`.

    Returns
    -------
    Explicit
        In absolute rates. Its ``to_torch(optimizer)`` is a PyTorch scheduler. The estimators do
        not have PyTorch's momentum, so for them leave `momentum` at zero.
    """
    check_count("steps", steps)
    experiment = Experiment.of(
        X,
        y,
        X_test=X_test,
        y_test=y_test,
        ridge=ridge,
        coef_init=coef_init,
        momentum=momentum,
        nesterov=nesterov,
        batch_size=batch_size,
        reshuffle=reshuffle,
        drop_last=drop_last,
        kernel=_kernel(kernel, gamma, kernel_params),
    )
    return Explicit(best_rates(experiment, int(steps)))


def _kernel(kernel: Any, gamma: Any, kernel_params: Any) -> tuple[Any, Any, Any] | None:
    if kernel is None and (gamma != "scale" or kernel_params is not None):
        raise ValueError("gamma and kernel_params need a kernel, such as kernel='rbf'.")
    return None if kernel is None else (kernel, gamma, kernel_params)


def _spikes(experiment: Experiment) -> Diagnostic:
    """Return the warning for rates at which single rows overshoot, with the likeliest cause."""
    optimiser = experiment.optimiser
    sizes = optimiser.batch_sizes(np.arange(optimiser.epoch))
    fact = (
        f"At rates above {experiment.spike_rate:.4g}, single rows have so much weight in their "
        "batches that they overshoot. Real runs may then have spikes, or blow up, which the "
        "forecast leaves out."
    )
    if sizes[-1] < sizes[0] / 4:
        fact += f" The last batch of each epoch has only {sizes[-1]:.0f} of the rows."
    advice = "Lower the rates, use larger batches, or clip any rows that are much longer than most."
    return Diagnostic("long_rows", fact, advice)


def _grid(last: int) -> Indices:
    """Return every step up to 1,000, or half as many that are dense at first and then even."""
    if last <= 1_000:
        return np.arange(last + 1)
    steps = np.concatenate(
        [np.arange(100), np.geomspace(100, last, 250), np.linspace(0, last, 201)]
    )
    return np.unique(steps.round().astype(np.intp))
