"""Scoring rates: each split is fitted with its own, and all their held-out rows are pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from stopwise._engines.engine import silent
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.pooled import PooledEngine, steps_at
from stopwise._features.base import Columns
from stopwise._features.kernel import Kernel
from stopwise._solve.engines import follow
from stopwise._solve.method import Method, engines_for
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.splits import Split, splits_of
from stopwise._solve.settings import Settings
from stopwise._solve.solve import Task, prepare
from stopwise._threads import thread_map
from stopwise._types import Array

# Usage is measured at this multiple of the best time, where weaker features have begun to show.
_LATER = 2.0
# Rows are summarised by their moments up to this many columns, as those are then decomposed anyway.
_MOST_SUMMARISED = 2_500
# Past this many rows and columns per target, a rough Krylov path is tried before a decomposition.
_KRYLOV_SIDE = 250
# A kernel's rates are learned on at most this many rows of each split, and scored on as many.
_KERNEL_ROWS = 1_500


class Trial(NamedTuple):
    """How some rates did on the held-out rows, at their best stop."""

    rates: Sequence[Array]  # of each split
    loss: float
    predictions: Array  # (outputs, scored rows)
    weights: Array  # of the scored rows
    slope_squares: Array  # (outputs,): the mean square of the loss's derivative
    usage: Sequence[Array]  # of each standardised column, in each split


@dataclass(frozen=True)
class Refits:
    """The splits of a fit, each as a problem whose validation set is its held-out rows."""

    learning: Learning
    splits: Sequence[Split]
    settings: Settings
    reads_moments: bool  # whether the fits are linear least squares, which a summary serves
    n_scored: float  # the effective number of the user's rows that are held out

    @classmethod
    def of(cls, learning: Learning) -> "Refits":
        data, splits = learning.data, splits_of(learning.data)
        settings = replace(learning.settings, stop="validation", cv=None, scoring=None)
        settings = replace(settings, average=False, per_target=False, report=silent)
        if data.summarised:
            learning = replace(learning, features=Columns())
        engines = engines_for("dense", settings.rule(None, X_val=True), settings)
        is_linear = isinstance(learning.features, Columns)
        can_summarise = data.X.shape[1] <= _MOST_SUMMARISED
        if reads_moments := is_linear and can_summarise and "spectral" in engines:
            splits = [replace(split, train=split.train.summarised()) for split in splits]
        return cls(learning, splits, settings, reads_moments, learning.n_scored)

    def rough(self) -> "Refits":
        """Return refits that give only the pooled loss, and that to a few digits."""
        splits = self.splits
        if self.reads_moments:
            splits = [replace(split, test=split.test.summarised()) for split in splits]
        return replace(self, splits=splits, settings=replace(self.settings, is_rough=True))

    def sampled(self) -> "Refits":
        """Return refits on few enough rows that a kernel's rounds cost little beside its fit."""
        if not isinstance(self.learning.features, Kernel):
            return self
        generator = np.random.default_rng(self.settings.random_state)
        splits = [
            Split(*(rows.sample(_KERNEL_ROWS, generator) for rows in (split.train, split.test)))
            for split in self.splits
        ]
        n_scored = sum(len(split.test.chosen) for split in splits)
        return replace(self, splits=splits, n_scored=min(self.n_scored, n_scored))

    def linear(self) -> "Refits":
        """Return refits of a linear model, without the steps that the user chose for a kernel."""
        settings = replace(self.settings, schedule=None, momentum="auto", engine="auto")
        return replace(self, learning=replace(self.learning, features=Columns()), settings=settings)

    def tasks(self, rates: Sequence[Array]) -> list[Task]:
        """Prepare each split's fit, with its own rates."""
        tasks = []
        for split, own in zip(self.splits, rates, strict=True):
            features, scaling = self.learning.with_rates(own)
            data = split.scaled(self.learning.data, scaling)
            tasks.append(prepare(data, features, self.settings, n_fits=1 + len(rates)))
        return tasks

    def trial(self, rates: Sequence[Array]) -> Trial:
        """Fit each split with its own rates."""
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
            time = max(_LATER * path.time(choice.stop[0]), path.time(1))
            each = zip(engine.refit_paths, self.splits, rates, strict=True)
            usage = [self._usage(*own, time) for own in each]
        predictions, scored = path.predictions(Average.single(choice.stop)), path.scored
        assert scored is not None
        values = np.minimum(
            problem.loss._value(scored.targets, predictions), problem.loss._worst_score
        )
        loss = values.sum(axis=0) @ scored.weights
        squares = problem.loss._gradient(scored.targets, predictions.copy()) ** 2 @ scored.weights
        return Trial(rates, float(loss), predictions, scored.weights, squares, usage)

    def _engines(self, method: Method) -> list[str]:
        """Return the engines to try in turn, until one's path is long enough."""
        _, n_rows, n_columns, n_targets = method.shape
        is_large = min(n_rows, n_columns) > _KRYLOV_SIDE * n_targets
        is_decomposed = method.engine == "spectral" and self.settings.engine == "auto"
        return ["krylov", "spectral"] if is_large and is_decomposed else [method.engine]

    def _usage(self, path: Path, split: Split, rates: Array, time: float) -> Array:
        features, scaling = self.learning.with_rates(rates)
        model = path.model(Average.single(steps_at(path, np.array([time])))).plain()
        X = split.train.scaled(scaling)[0] if isinstance(features, Kernel) else None
        # The chain rule, from the scaled columns to the standardised ones.
        factors = scaling.factors * self.learning.units
        return np.asarray(scaling.widened(model.features.usage(model.coef, X)) * factors**2)
