"""Checking the arguments of a forecast, and decomposing its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._alignment import require_aligned
from stopwise._caching import cached_property
from stopwise._checks import check_number
from stopwise._types import Array, Indices
from stopwise.theory._inputs import as_absolute, as_data, as_rows
from stopwise.theory._sgd.kernels import in_features
from stopwise.theory._sgd.moments import expected_errors, stable_rate
from stopwise.theory._sgd.optimiser import Optimiser
from stopwise.theory._sgd.run import Rows, Run

_FOLDS = 5
# The limits from noise and from curvature both count the mean gradient. On Gaussian rows, adding
# their inverses gives a rate that is too low by up to this factor.
_OVERLAP = 1.2
# Above this share of a limit, errors rise quickly with the rate.
_NEAR_LIMIT = 0.7


@dataclass(frozen=True)
class Experiment:
    """The run on all training rows, and the runs that give its test error: itself, or folds."""

    whole: Run
    folds: Sequence[Run]
    optimiser: Optimiser

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        *,
        X_test: Any = None,
        y_test: Any = None,
        ridge: float = 0.0,
        coef_init: Any = None,
        kernel: tuple[Any, Any, Any] | None = None,
        **settings: Any,
    ) -> "Experiment":
        """Check and decompose the rows. `settings` are an `Optimiser`'s."""
        check_number("ridge", ridge)
        target_shape = np.shape(y)[1:2]
        train = _rows(X, y, ("X", "y"), target_shape)
        optimiser, test = Optimiser(n_rows := train.X.shape[0], **settings), None
        if (X_test is None) != (y_test is None):
            raise ValueError("Give both X_test and y_test, or neither.")
        if X_test is not None:
            _check_columns(X, X_test)
            test = _rows(X_test, y_test, ("X_test", "y_test"), target_shape)
        if kernel and coef_init is not None:
            raise ValueError(
                "A forecast with a kernel starts from zero. For another start, subtract its "
                "predictions from y and y_test."
            )
        if kernel:
            features, of_test = in_features(train.X, test and test.X, *kernel)
            train, test = train._replace(X=features), test and test._replace(X=of_test)
        start = np.zeros((len(train.targets), train.X.shape[1]))
        if coef_init is not None:
            start[:] = as_data("coef_init", coef_init, start.shape[1:], start.shape)
        if test:
            return cls(Run.of(train, test, start, ridge), [], optimiser)
        if n_rows < 2:
            raise ValueError("X has 1 row, so none can be held out. Give X_test and y_test.")
        labels = np.random.default_rng(0).permutation(n_rows) % _FOLDS
        folds = [
            Run.of(train.take(np.flatnonzero(~out)), train.take(np.flatnonzero(out)), start, ridge)
            for out in labels == np.unique(labels)[:, None]
        ]
        unscored = train.take(np.arange(1))
        return cls(Run.of(train, unscored, start, ridge), folds, optimiser)

    @property
    def stable_rate(self) -> float:
        """The largest constant rate at which the expected error stays bounded."""
        return min(self._limit, self._long_row_limit)

    @property
    def spike_rate(self) -> float:
        """If single rows set the stable rate, the rate above which they cause spikes."""
        return _NEAR_LIMIT * self._long_row_limit if self._long_row_limit < self._limit else np.inf

    def rates(self, schedule: Any, n_steps: int) -> Array:
        absolute = as_absolute(schedule, self.whole.curvatures.max(initial=0))
        rates = absolute.rates(n_steps)
        if absolute._flows(np.arange(1.0, n_steps + 1)).any():
            raise ValueError("schedule has a Flow, which is not a step of SGD. Use small rates.")
        return rates

    def errors(self, rates: Array, steps: Indices) -> tuple[Array, Array]:
        """Return the training and test errors at `steps`, which ascend from 0 to the last."""
        if not np.array_equal(self._fold_rates(rates), rates):
            train = expected_errors([self.whole], self.optimiser, rates, steps)[0, 0]
            return train, self.test_errors(rates, steps)
        train, test = expected_errors([self.whole, *self.folds], self.optimiser, rates, steps)
        return train[0], self._pooled(test[1:] if self.folds else test)

    def test_errors(self, rates: Array, steps: Indices) -> Array:
        """Return the second result of `errors`, at less cost."""
        runs, rates = self.folds or [self.whole], self._fold_rates(rates)
        return self._pooled(expected_errors(runs, self.optimiser, rates, steps)[1])

    def _pooled(self, errors: Array) -> Array:
        sizes = [run.test.X.shape[0] for run in self.folds or [self.whole]]
        return np.asarray(np.average(errors, axis=0, weights=sizes))

    def _fold_rates(self, rates: Array) -> Array:
        """Return rates that are no nearer to the folds' limit than `rates` are to the whole's.

        Fewer rows have a larger top eigenvalue, so a fold could diverge where the run does not.
        """
        if self._fold_limit >= self._limit:
            return rates
        return np.minimum(rates, self._fold_limit * np.maximum(rates / self._limit, _NEAR_LIMIT))

    @cached_property
    def _limit(self) -> float:
        return stable_rate(self.whole, self.optimiser)

    @cached_property
    def _fold_limit(self) -> float:
        return min((stable_rate(run, self.optimiser) for run in self.folds), default=np.inf)

    @cached_property
    def _long_row_limit(self) -> float:
        optimiser, run = self.optimiser, self.whole
        if not (optimiser.has_noise and run.long_row_feedback):
            return np.inf
        noise = np.mean(1 / optimiser.batch_sizes(np.arange(optimiser.epoch)))
        by_noise = noise * run.long_row_feedback / (1 - optimiser.momentum)
        return float(_OVERLAP / (by_noise + run.curvatures.max() / optimiser.limit))


def _rows(X: Any, y: Any, names: tuple[str, str], target_shape: tuple[int, ...]) -> Rows:
    require_aligned(**dict(zip(names, (X, y), strict=True)))
    try:
        rows = as_rows(X).astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"In {names[0]}: {error}") from None
    columns = [(), (1,)] if target_shape in ((), (1,)) else [target_shape]
    targets = as_data(names[1], y, *((rows.shape[0], *own) for own in columns))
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
