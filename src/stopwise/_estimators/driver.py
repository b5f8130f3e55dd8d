"""The loop that joins an engine to a stopping rule."""

import warnings
from collections.abc import Callable

from sklearn.exceptions import ConvergenceWarning

from stopwise._engines.dynamics import Dynamics
from stopwise._engines.krylov import KrylovRun
from stopwise._engines.path import Path, Run
from stopwise._engines.problem import Problem, Splits
from stopwise._engines.spectral import SpectralRun
from stopwise.schedules import Schedule
from stopwise.stopping._rule import Choice, Rule

ENGINES: dict[str, Callable[[Problem, Splits], Run]] = {
    "spectral": SpectralRun,
    "krylov": KrylovRun,
}


def descend(
    problem: Problem,
    engine: str,
    rule: Rule,
    schedule: Schedule | None,
    max_steps: float,
    report: Callable[[str], None],
) -> tuple[Path, Choice]:
    """Extend the path until the rule is content, or the engine can go no further."""
    run = ENGINES[engine](problem, rule.splits)
    dynamics = Dynamics.plan(
        schedule,
        ridge=problem.ridge,
        max_steps=max_steps,
        top=run.top,
        inflation=rule.splits.inflation(problem.weights),
        exact_top=run.exact_top,
    )
    while True:
        path = run.path(dynamics)
        choice = rule.choose(path)
        report(f"path known to step {path.horizon:.6g}, stop at {choice.stop.max():.6g}")
        request = choice.request
        if not (request and run.extend(request.factor, insist=request.insists)):
            break

    if choice.shortfall:
        has_converged = path.search_end == path.settled < path.horizon
        warnings.warn(
            f"{choice.shortfall}. The path ends at step {path.search_end:.15g}, "
            f"because {'nothing moves after that' if has_converged else path.limit.value}.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return path, choice
