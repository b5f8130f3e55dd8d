"""One fit, from start to end."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stopwise._checks import as_count, as_step_limit
from stopwise._data.arrays import by_target
from stopwise._data.data import Data
from stopwise._diagnostics import Diagnostic
from stopwise._engines.centred import centring_diagnostics, needs_recentring
from stopwise._engines.engine import Engine, Need, Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average
from stopwise._engines.path import Limit
from stopwise._engines.pooled import PooledEngine
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import replicate_diagnostics
from stopwise._features.base import FeatureMap, Options
from stopwise._memory import Budget
from stopwise._solve.constant import constant_diagnostics
from stopwise._solve.deferred import Deferred
from stopwise._solve.engines import ENGINES, Outcome, follow, run
from stopwise._solve.fit import Fit
from stopwise._solve.krylov_first import try_krylov
from stopwise._solve.method import Method, folds_for, method_for
from stopwise._solve.noise import variances_of
from stopwise._solve.serial import serial_diagnostics
from stopwise._solve.settings import Settings
from stopwise._solve.smoother import Smoother
from stopwise._solve.solution import Curve, Solution
from stopwise._solve.stability import premises_of
from stopwise._threads import blas_held
from stopwise.losses import Squared
from stopwise.stopping._rule import Fixed, Planned

# Below this many rows × columns × targets, BLAS gets one thread: waking more costs too much.
_SMALL = 30_000
_REFITS = Need.FOLDS | Need.LEAVE_ONE_OUT


class Task(NamedTuple):
    """A fit that is ready for an engine."""

    features: FeatureMap  # fitted
    method: Method
    problem: Problem
    plan: Plan

    def threads(self) -> AbstractContextManager[object]:
        """Return a context in which BLAS has as many threads as suit the fit."""
        return blas_held() if math.prod(self.method.shape[1:]) < _SMALL else nullcontext()

    def start(self, engine: str | None = None) -> Engine:
        """Start the method's engine, or the one of this name."""
        return ENGINES[engine or self.method.engine](self.problem, self.plan)


def solve(
    data: Data, features: FeatureMap, settings: Settings, refits: Sequence[Task] = ()
) -> Solution:
    """Run gradient descent on the data's features, and choose where to stop.

    It issues no warning: those are in the result. It changes no argument, except that it draws
    from a `random_state` that is a generator. If the data's folds have features of their own,
    `refits` has a task for each, whose validation set is the fold's held-out rows.
    """
    task = prepare(data, features, settings, n_fits=1 + len(refits))
    features, method, problem, plan = task
    name, rule = method.engine, method.rule
    with task.threads():
        plan = rule._plan(problem, plan)
        if refits:
            lead = ENGINES[name](replace(problem, folds=()), plan)
            tests = [fold.test for fold in problem.folds]
            engine = PooledEngine(lead, [refit.start() for refit in refits], tests)
            outcome = follow(name, engine, rule, problem, plan)
        else:
            trial = try_krylov(data, problem, plan, method, settings)
            outcome = trial or run(name, rule, problem, plan)
        solution = _solution(data, features, settings, outcome)
    if outcome.engine != name and method.shape.kind == "sparse" and not plan.is_rough:
        return replace(solution, deferred=Deferred.of(outcome, data.X))
    return solution


def prepare(data: Data, features: FeatureMap, settings: Settings, n_fits: int = 1) -> Task:
    """Choose the method and build the features, for one of `n_fits` that share the memory."""
    features = features.fitted(data.X, data.weights, settings.random_state)
    method, budget = method_for(data, features, settings), Budget.of(settings.memory_limit)
    settings.report(f"{method.engine} engine, stop by {method.rule._name}")
    problem = _problem(
        data, features, settings, method, replace(budget, limit=budget.limit / n_fits)
    )
    plan = Plan(
        schedule=method.schedule,
        max_steps=as_step_limit(settings.max_steps),
        momentum=method.momentum,
        needs=method.rule._needs,
        is_rough=settings.is_rough,
        report=settings.report,
    )
    return Task(features, method, problem, plan)


def _problem(
    data: Data, features: FeatureMap, settings: Settings, method: Method, budget: Budget
) -> Problem:
    loss, start = settings.loss_for(data), None
    if data.coef_init is not None:
        shape = method.shape.targets, method.shape.columns
        start = features.start(data.coef_init, shape, settings.ridge)
        if settings.positive and start.min() < 0:
            raise ValueError("With positive=True, coef_init must have no negative value.")
    is_decomposed = method.engine == "spectral"
    options = Options(
        settings.fit_intercept, start is not None, budget, is_decomposed, method.is_single
    )
    problem = Problem(
        features.operator(data.X, data.weights, options),
        data.targets,
        data.weights,
        settings.fit_intercept,
        settings.ridge,
        start,
        budget,
        loss,
        positive=settings.positive,
        per_target=settings.per_target and not data.schema.classes,
        folds=folds_for(data, method, settings),
        validation=data.validation if Need.VALIDATION in method.rule._needs else None,
        target_rows=data.target_rows,
        n_summarised=data.summarised.n_rows if data.summarised else 0,
        level=data.summarised.level if data.summarised else 0.0,
        offsets=None if data.offsets is None else by_target(data.offsets),
        capped_weights=data.uneven.capped if data.uneven else None,
    )
    if method.rule._needs & _REFITS and needs_recentring(problem):
        return replace(problem, recentres=True)
    return problem


def _solution(data: Data, features: FeatureMap, settings: Settings, outcome: Outcome) -> Solution:
    engine, rule, problem, plan, path, choice = outcome
    average = Average.single(choice.stop) if plan.is_rough else rule._average(path, problem, choice)
    model, is_summary = path.model(average), data.summarised is not None
    fit = Fit(model, problem.loss, data.schema, data.y.shape[1:], data.dtype, data.device)
    has_held_out_rows = rule._holds_out and bool(problem.validation or not is_summary)
    # One number given as the stop comes back as one number, however many targets there are.
    is_shared = not problem.per_target or (isinstance(rule, Fixed) and np.ndim(settings.stop) == 0)
    is_one_number = len(choice.stop) == 1 and (is_shared or not fit.target_shape)
    uncapped = data.weights if data.uneven else None
    solution = Solution(
        fit=fit,
        curve=Curve(path, choice, average, fit, is_summary, has_held_out_rows, uncapped),
        engine=engine,
        rule=rule._name,
        schedule=path.schedule,
        momentum=plan.momentum,
        positive=problem.positive,
        stop=as_count(choice.stop[0]) if is_one_number else fit.per_stop(choice.stop),
        noise_var=fit.per_stop(choice.variances.noise),
        signal_var=fit.per_stop(choice.variances.signal),
        average=average,
        eigenvalues=path.eigenvalues if isinstance(path, FilterPath) else None,
        ridge=problem.ridge,
        total_weight=data.total_weight,
        premises=premises_of(data, features, settings, outcome),
        feature_attributes=features.attributes,
        diagnostics=() if plan.is_rough else _diagnostics(data, features, outcome, average),
    )
    if plan.is_rough or data.schema.classes or not isinstance(problem.loss, Squared):
        return solution
    is_unknown = np.isnan(choice.variances.noise).all()
    variances = variances_of(outcome, average, model) if is_unknown else choice.variances
    noise, signal = map(fit.per_stop, variances)
    smoother = Smoother.of(outcome) if solution.is_linear_in_y else None
    return replace(solution, noise_var=noise, signal_var=signal, smoother=smoother)


def _diagnostics(
    data: Data, features: FeatureMap, outcome: Outcome, average: Average
) -> tuple[Diagnostic, ...]:
    (_, rule, problem, _, path, choice), classes = outcome, data.schema.classes
    found = features.row_diagnostics(data.schema.attributes.get("feature_names_in_"))
    found += problem.operator.features.diagnostics
    if choice.warning:
        limit = Limit.CONVERGED if path.search_end == path.settled < path.horizon else path.limit
        fact = f"{choice.warning}. The path ends at step {path.search_end:.15g}"
        found.append(limit.explain(fact))
    n_classes = len(classes.labels) if classes else 0
    # Near-duplicates would set off the other two checks as well, so report only the cause.
    if rule._assumes_independent_rows and (twins := replicate_diagnostics(problem, n_classes)):
        found += twins
    else:
        if rule._needs & _REFITS and isinstance(path, FilterPath):
            found += centring_diagnostics(problem, path, choice.stop)
        found += serial_diagnostics(data, outcome, average)
    # The weights do not mislead a stop that is planned, or that is chosen on validation rows.
    if data.uneven and not (isinstance(rule, Planned) or problem.validation):
        found.append(data.uneven.diagnostic)
    return (*found, *constant_diagnostics(outcome, average, has_classes=bool(classes)))
