"""The loop that joins an engine to a stopping rule."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stopwise._diagnostics import warn
from stopwise._engines.descent import DescentRun
from stopwise._engines.far_end import far_end_errors
from stopwise._engines.filter_path import FilterRun
from stopwise._engines.krylov import KrylovRun
from stopwise._engines.path import Limit, Path, Plan, Run
from stopwise._engines.problem import Problem, Splits
from stopwise._engines.spectral import SpectralRun
from stopwise.stopping._rule import Choice, Rule

ENGINES: dict[str, Callable[[Problem, Splits, Plan], Run]] = {
    "spectral": partial(FilterRun, SpectralRun),
    "krylov": partial(FilterRun, KrylovRun),
    "descent": DescentRun,
}


def descend(problem: Problem, engine: str, rule: Rule[Any], plan: Plan) -> tuple[Path, Choice]:
    """Extend the path until the rule is content, or the engine can go no further."""
    run = ENGINES[engine](problem, rule.splits, plan)
    while True:
        path = run.path()
        choice = rule.choose(path)
        plan.report(f"path known to step {path.horizon:.6g}, stop at {choice.stop.max():.6g}")
        extension = choice.extension
        if not (extension and run.extend(extension.factor, is_required=extension.is_required)):
            return path, choice


def is_conclusive(problem: Problem, path: Path, choice: Choice) -> bool:
    """Say whether a longer path of least squares could hardly have changed the choice."""
    if path.horizon == math.inf or path.limit not in (Limit.KRYLOV_LIMIT, Limit.ILL_CONDITIONED):
        return True
    if choice.extension:
        return False
    return bool(np.all(path.losses(choice.stop[:, None])[:, 0] <= far_end_errors(problem)))


def least_error(problem: Problem, engine: str, rule: Rule[Any], plan: Plan) -> float:
    """Return the mean, over the targets, of what a held-out rule reads at its stop."""
    path, choice = descend(problem, engine, rule, plan)
    if choice.scores is None:
        return float(path.losses(choice.stop[:, None]).mean())
    at_stops = choice.steps.searchsorted(choice.stop)[:, None]
    return float(np.take_along_axis(choice.scores, at_stops, axis=1).mean())


def warn_if_cut_short(path: Path, choice: Choice) -> None:
    """Warn if the rule would have liked more of the path."""
    if choice.warning:
        has_converged = path.search_end == path.settled < path.horizon
        limit = Limit.CONVERGED if has_converged else path.limit
        warn(limit.explain(f"{choice.warning}. The path ends at step {path.search_end:.15g}"))
