"""One fit, from the moment that its settings are settled to the attributes that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stopwise._engines.model import Model
from stopwise._engines.path import Path, Plan
from stopwise._engines.problem import Problem, Splits
from stopwise._engines.replicates import warn_if_replicated
from stopwise._estimators.auto import Method
from stopwise._estimators.driver import descend, is_conclusive, least_error, warn_if_cut_short
from stopwise._estimators.fitted_path import ClassifierPath, FittedPath, RowsKept
from stopwise._estimators.inputs import Schema
from stopwise._estimators.layout import Layout, layout_for
from stopwise._estimators.obstacles import obstacles_in
from stopwise._estimators.rules import Stopping
from stopwise._estimators.sample import Sample
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._types import Array
from stopwise.losses import Loss
from stopwise.schedules import Schedule
from stopwise.stopping._rule import Choice, Rule
from stopwise.theory._guarantee import Premises


class _Outcome(NamedTuple):
    """What ran, and what it found."""

    method: Method
    rule: Rule[Any]
    path: Path
    choice: Choice


class Fitted:
    """The attributes that `Job.solve` gives every estimator."""

    _layout: Layout
    _model: Model
    _total_weight: float
    _premises: Premises
    stop_: Any
    path_: FittedPath
    noise_var_: Any
    signal_var_: Any
    loss_: Loss
    schedule_: Schedule
    momentum_: bool
    engine_: str
    rule_: str


@dataclass(frozen=True, kw_only=True)
class Job:
    """All of a fit but its operator, of which a search for gamma tries several."""

    sample: Sample
    stopping: Stopping
    method: Method
    loss: Loss
    momentum: bool
    fit_intercept: bool
    ridge: float
    start: Array | None
    budget: Budget
    report: Callable[[str], None]

    def least_error(self, operator: Operator) -> float:
        """Return, roughly and quietly, the least held-out error on this operator's path."""
        stopping, method, problem = self.stopping, self.method, self._problem(operator)
        held = stopping.for_trials(method, self.sample, self._held)
        rule = stopping.rule(method, self.sample, problem, held)
        plan = replace(self._plan(stopping), report=lambda message: None)
        return least_error(problem, method.engine, rule, plan)

    def solve(
        self, operator: Operator, schema: Schema, kernel_bound: float | None, obstacles: list[str]
    ) -> dict[str, Any]:
        """Return the attributes of `Fitted`, given what the estimator knows about stability."""
        sample, stopping, method = self.sample, self.stopping, self.method
        problem, classes, is_summarised = self._problem(operator), sample.classes, sample.summarised
        kernel_bound = stopping.kernel_bound or kernel_bound
        if method.rule == "stability":
            stopping = stopping.by_stability(problem, kernel_bound)
        plan = self._plan(stopping)
        outcome = self._scout(problem, plan) or self._run(stopping, problem, plan)
        method, rule, path, choice = outcome
        warn_if_cut_short(path, choice)
        if stopping.assumes_independent_rows(method, sample):
            warn_if_replicated(problem, len(classes.labels) if classes else 0)

        blend, last_stop = rule.blend(path, choice), choice.stop.max()
        obstacles = obstacles_in(problem, plan, method.rule, kernel_bound) + obstacles
        layout = layout_for(
            schema,
            sample.y.shape[1:],
            sample.dtype,
            classes,
            self.loss,
            is_kernel=operator.is_kernel,
            device=sample.device,
        )
        rows = RowsKept(
            training=not is_summarised,
            held_out=method.rule == "validation" or (method.holds_out and not is_summarised),
        )
        per_target = stopping.per_target and (method.rule != "fixed" or np.ndim(stopping.stop) > 0)
        return {
            "_layout": layout,
            "_model": path.model(blend),
            "_total_weight": sample.total_weight,
            "_premises": Premises.of(problem, path.schedule, last_stop, kernel_bound, obstacles),
            "stop_": layout.stop(choice.stop, per_target=per_target),
            "path_": (ClassifierPath if classes else FittedPath)(path, choice, blend, layout, rows),
            "noise_var_": layout.per_curve(choice.variances.noise),
            "signal_var_": layout.per_curve(choice.variances.signal),
            "loss_": self.loss,
            "schedule_": path.schedule,
            "momentum_": self.momentum,
            "engine_": method.engine,
            "rule_": method.rule,
        }

    def _run(self, stopping: Stopping, problem: Problem, plan: Plan) -> _Outcome:
        rule = stopping.rule(self.method, self.sample, problem, self._held)
        return _Outcome(self.method, rule, *descend(problem, self.method.engine, rule, plan))

    def _scout(self, problem: Problem, plan: Plan) -> _Outcome | None:
        """Return what the Krylov engine finds within its passes, if that leaves no doubt."""
        if not self.method.scouting:
            return None
        scout, stopping, sample = self.method.scout, self.stopping, self.sample
        is_same = scout.rule == self.method.rule
        held = self._held if is_same else stopping.held_rows(scout, sample, self.budget)
        rule = stopping.rule(
            scout, sample, problem, replace(held, most_passes=self.method.scouting)
        )
        self.report(f"trying {self.method.scouting} passes of the Krylov engine first")
        path, choice = descend(problem, scout.engine, rule, plan)
        return _Outcome(scout, rule, path, choice) if is_conclusive(problem, path, choice) else None

    @cached_property
    def _held(self) -> Splits:
        """Dealt once, so that all trials are scored on the same rows."""
        return self.stopping.held_rows(self.method, self.sample, self.budget)

    def _plan(self, stopping: Stopping) -> Plan:
        return Plan(stopping.schedule, stopping.max_steps, self.momentum, self.report)

    def _problem(self, operator: Operator) -> Problem:
        sample, summarised = self.sample, self.sample.summarised
        return Problem(
            operator,
            sample.targets,
            sample.weights,
            self.fit_intercept,
            self.ridge,
            self.start,
            self.budget,
            self.loss,
            level=summarised.level if summarised else 0.0,
            stood_for=summarised.stood_for if summarised else None,
        )
