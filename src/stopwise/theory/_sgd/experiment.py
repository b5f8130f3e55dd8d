"""Checking the arguments of a forecast, and decomposing its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stopwise._checks import check_number
from stopwise._types import Array, Indices
from stopwise.theory._inputs import as_absolute, as_data, as_rows
from stopwise.theory._sgd.moments import expected_errors, stable_rate
from stopwise.theory._sgd.optimiser import Optimiser
from stopwise.theory._sgd.run import Rows, Run

_FOLDS = 5
# The limits from noise and from curvature both count the mean gradient. On Gaussian rows, adding
# their inverses gives a rate that is too low by up to this factor.
_OVERLAP = 1.2
_STEADY = 0.7


@dataclass(frozen=True)
class Experiment:
    """The run on all training rows, and then any runs on folds, which score it."""

    runs: Sequence[Run]
    optimiser: Optimiser

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        settings: tuple[Any, ...],
        X_test: Any,
        y_test: Any,
        ridge: float,
        coef_init: Any,
    ) -> "Experiment":
        """Check and decompose the rows. `settings` are an `Optimiser`'s, after `n_rows`."""
        check_number("ridge", ridge)
        target_shape = np.shape(y)[1:2]
        train = _rows(X, y, ("X", "y"), target_shape)
        (n_rows, n_columns), start = train.X.shape, np.zeros((len(train.targets), train.X.shape[1]))
        optimiser = Optimiser(n_rows, *settings)
        if coef_init is not None:
            start[:] = as_data("coef_init", coef_init, (n_columns,), (*target_shape, n_columns))
        if (X_test is None) != (y_test is None):
            raise ValueError("Give both X_test and y_test, or neither.")
        if X_test is not None:
            _check_columns(X, X_test)
            return cls(
                [
                    Run.of(
                        train,
                        _rows(X_test, y_test, ("X_test", "y_test"), target_shape),
                        start,
                        ridge,
                    )
                ],
                optimiser,
            )
        if n_rows < 2:
            raise ValueError("X has 1 row, so none can be held out. Give X_test and y_test.")
        folds = np.random.default_rng(0).permutation(n_rows) % _FOLDS
        splits = [
            (train.take(np.flatnonzero(folds != fold)), train.take(np.flatnonzero(folds == fold)))
            for fold in np.unique(folds)
        ]
        whole = train, train.take(np.arange(1))
        return cls([Run.of(*rows, start, ridge) for rows in (whole, *splits)], optimiser)

    @cached_property
    def stable_rate(self) -> float:
        """The largest constant rate at which the expected error stays bounded."""
        return min(stable_rate(self.runs[0], self.optimiser), self._long_row_limit)

    @property
    def steady_rate(self) -> float:
        """If a few long rows set the stable rate, the rate above which they cause spikes."""
        return _STEADY * self.stable_rate if self.stable_rate == self._long_row_limit else np.inf

    @property
    def _long_row_limit(self) -> float:
        optimiser, run = self.optimiser, self.runs[0]
        if not (optimiser.has_noise and run.long_row_feedback):
            return np.inf
        noise = np.mean(1 / optimiser.batch_sizes(np.arange(optimiser.epoch)))
        by_noise = noise * run.long_row_feedback / (1 - optimiser.momentum)
        return float(_OVERLAP / (by_noise + run.curvatures.max() / optimiser.limit))

    def rates(self, schedule: Any, n_steps: int) -> Array:
        absolute = as_absolute(schedule, self.runs[0].curvatures.max(initial=0))
        rates = absolute.rates(n_steps)
        if absolute._flows(np.arange(1.0, n_steps + 1)).any():
            raise ValueError("schedule has a Flow, which is not a step of SGD. Use small rates.")
        return rates

    def errors(self, rates: Array, steps: Indices) -> tuple[Array, Array]:
        """Return the training and test errors at `steps`, which ascend from 0 to the last."""
        train, test = expected_errors(self.runs, self.optimiser, rates, steps)
        scoring = slice(int(len(self.runs) > 1), None)
        sizes = np.array([run.test.X.shape[0] for run in self.runs[scoring]])
        return train[0], sizes / sizes.sum() @ test[scoring]


def _rows(X: Any, y: Any, names: tuple[str, str], target_shape: tuple[int, ...]) -> Rows:
    try:
        rows = as_rows(X).astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"In {names[0]}: {error}") from None
    targets = as_data(names[1], y, (rows.shape[0], *target_shape))
    return Rows(rows, targets.reshape(rows.shape[0], -1).T)


def _check_columns(X: Any, X_test: Any) -> None:
    if np.shape(X_test)[1:] != np.shape(X)[1:]:
        raise ValueError(
            f"X_test must have the {np.shape(X)[1]:,} columns of X, but its shape is "
            f"{np.shape(X_test)}."
        )
    names = [list(rows.columns) for rows in (X, X_test) if hasattr(rows, "columns")]
    if len(names) == 2 and names[0] != names[1]:
        raise ValueError("X_test must have the column names of X, in the same order.")
