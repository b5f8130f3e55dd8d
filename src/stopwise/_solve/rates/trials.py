"""Scoring rates: each fold is fitted with its own, and all their held-out rows are pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from stopwise._engines.engine import silent
from stopwise._engines.model import Average
from stopwise._engines.pooled import PooledEngine, steps_at
from stopwise._features.base import Columns
from stopwise._solve.engines import follow
from stopwise._solve.method import Method, engines_for
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.splits import Rows, scaled_fold, split
from stopwise._solve.settings import Settings
from stopwise._solve.solve import Task, prepare
from stopwise._threads import thread_map
from stopwise._types import Array

# Coefficients are read at this multiple of the best time, where weaker features have begun to show.
_LATER = 2.0
# Rows are summarised by their moments up to this many columns, as those are then decomposed anyway.
_MOST_SUMMARISED = 2_500
# Past this many rows and columns per target, a rough Krylov path is tried before a decomposition.
_KRYLOV_SIDE = 250


class Trial(NamedTuple):
    """How some rates did on the held-out rows, at their best stop."""

    rates: Sequence[Array]  # of each fold
    loss: float
    predictions: Array  # (outputs, scored rows)
    weights: Array  # of the scored rows
    slope_squares: Array  # (outputs,): the mean square of the loss's derivative
    coefs: Sequence[Array]  # of each fold's model on its scaled rows, somewhat past the stop


@dataclass(frozen=True)
class Refits:
    """The folds of a fit, each as a problem whose validation set is its held-out rows."""

    learning: Learning
    trains: Sequence[Rows]
    tests: Sequence[Rows]
    settings: Settings
    reads_moments: bool  # whether the fits are linear least squares, which a summary serves
    n_scored: float  # the effective number of the user's rows that are held out

    @classmethod
    def of(cls, learning: Learning) -> "Refits":
        data, (trains, tests) = learning.data, split(learning.data)
        settings = replace(learning.settings, stop="validation", cv=None, scoring=None)
        settings = replace(settings, average=False, per_target=False, report=silent)
        if data.summarised:
            learning = replace(learning, features=Columns())
        engines = engines_for("dense", settings.rule(None, X_val=True), settings)
        is_linear = isinstance(learning.features, Columns)
        can_summarise = data.X.shape[1] <= _MOST_SUMMARISED
        if reads_moments := is_linear and can_summarise and "spectral" in engines:
            trains = [rows.summarised() for rows in trains]
        return cls(learning, trains, tests, settings, reads_moments, learning.n_scored)

    def rough(self) -> "Refits":
        """Return refits that give only the pooled loss, and that to a few digits."""
        tests = [rows.summarised() if self.reads_moments else rows for rows in self.tests]
        return replace(self, tests=tests, settings=replace(self.settings, is_rough=True))

    def sampled(self, count: int) -> "Refits":
        """Return refits that train on at most `count` rows of each fold, and score as many."""
        generator = np.random.default_rng(self.settings.random_state)
        trains = [rows.sample(count, generator) for rows in self.trains]
        tests = [rows.sample(count, generator) for rows in self.tests]
        n_scored = min(self.n_scored, sum(len(rows.chosen) for rows in tests))
        return replace(self, trains=trains, tests=tests, n_scored=n_scored)

    def tasks(self, rates: Sequence[Array]) -> list[Task]:
        """Prepare each fold's fit, with its own rates."""
        tasks = []
        for train, test, own in zip(self.trains, self.tests, rates, strict=True):
            features, scaling = self.learning.with_rates(own)
            data = scaled_fold(self.learning.data, train, test, scaling)
            tasks.append(prepare(data, features, self.settings, n_fits=1 + len(rates)))
        return tasks

    def trial(self, rates: Sequence[Array]) -> Trial:
        """Fit each fold with its own rates."""
        tasks = self.tasks(rates)
        _, method, problem, plan = tasks[0]
        with tasks[0].threads():
            for name in self._engines(method):
                work = len(tasks) * min(method.shape.rows, method.shape.columns) ** 3
                is_parallel = self.learning.is_narrow and name == "spectral"
                engines = thread_map(methodcaller("start", name), tasks, work * is_parallel)
                engine = PooledEngine(engines[0], engines)
                *_, path, choice = follow(name, engine, method.rule, problem, plan)
                if not (choice.extension and choice.extension.is_required):
                    break
            later = np.array([max(_LATER * path.time(choice.stop[0]), path.time(1))])
            models = (own.model(Average.single(steps_at(own, later))) for own in engine.refit_paths)
            coefs = [model.plain().coef for model in models]
        predictions, scored = path.predictions(Average.single(choice.stop)), path.scored
        assert scored is not None
        values = np.minimum(
            problem.loss._value(scored.targets, predictions), problem.loss._worst_score
        )
        loss = values.sum(axis=0) @ scored.weights
        squares = problem.loss._gradient(scored.targets, predictions.copy()) ** 2 @ scored.weights
        return Trial(rates, float(loss), predictions, scored.weights, squares, coefs)

    def _engines(self, method: Method) -> list[str]:
        """Return the engines to try in turn, until one's path is long enough."""
        _, n_rows, n_columns, n_targets = method.shape
        is_large = min(n_rows, n_columns) > _KRYLOV_SIDE * n_targets
        is_decomposed = method.engine == "spectral" and self.settings.engine == "auto"
        return ["krylov", "spectral"] if is_large and is_decomposed else [method.engine]
