"""The spectral engine's results for a sparse fit that did not need them, computed on demand."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from stopwise._caching import cached_property
from stopwise._engines.eigenbasis import Decomposition
from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._engines.spectral import SpectralEngine
from stopwise._memory import Budget
from stopwise._operators.linear import LinearFeatures
from stopwise._solve.engines import Outcome
from stopwise._types import Matrix


@dataclass(frozen=True)
class Deferred:
    """A problem with its own copy of the rows, which is cheap to keep as they are sparse."""

    problem: Problem
    plan: Plan

    @classmethod
    def of(cls, outcome: Outcome, X: Matrix) -> Self:
        """Keep what it takes to repeat the steps of `outcome`, which was fitted to X."""
        problem, plan, columns = outcome.problem, outcome.plan, outcome.problem.operator.features
        assert isinstance(columns, LinearFeatures)
        own = replace(problem, operator=columns.operator(X.copy()), validation=None)
        needs, schedule = plan.needs & Need.FOLDS, outcome.path.schedule
        return cls(own, Plan(schedule=schedule, max_steps=plan.max_steps, needs=needs))

    @cached_property
    def decomposition(self) -> Decomposition | None:
        """That of the fit to all rows, or None if there is not the memory for it."""
        with suppress(MemoryError):
            return self._engine(replace(self.problem, folds=())).decomposition
        return None

    @cached_property
    def path(self) -> FilterPath:
        """The whole path, for which each fold is decomposed too."""
        return self._engine(self.problem).path()

    def _engine(self, problem: Problem) -> SpectralEngine:
        budget = problem.budget if problem.budget.is_set else Budget.of(None)
        return SpectralEngine(replace(problem, budget=budget), self.plan)
