"""Matching what a fit needs with what the engines provide, and running an engine under a rule."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from stopwise._engines.descent import ConjugateEngine, DescentEngine
from stopwise._engines.engine import Engine, Need, Plan
from stopwise._engines.krylov import KrylovEngine
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._engines.spectral import SpectralEngine
from stopwise.stopping._rule import Choice, Rule

#: In order of preference, for when the engine that suits the data's size lacks a needed ability.
ENGINES: dict[str, type[Engine]] = {
    "spectral": SpectralEngine,
    "krylov": KrylovEngine,
    "descent": DescentEngine,
    "conjugate": ConjugateEngine,
}

_SPECTRAL_ONLY = (
    "{cause} is for plain steps on the squared loss, and needs the decomposition that "
    "engine='spectral' makes. With {other}, use stop='cv' or a validation set"
)
#: Error messages: the setting `cause` needs an engine that the setting `other` has ruled out.
CONFLICTS = {
    Need.STEPS: (
        "{other} computes plain steps on the squared loss. {cause} needs engine='descent' or "
        "'auto'."
    ),
    Need.CONJUGATE: (
        "{cause} takes its own steps, for loss='squared', and cannot be used with {other}."
    ),
    Need.LEAVE_ONE_OUT: _SPECTRAL_ONLY + "; cv=LeaveOneOut() refits for every row.",
    Need.SEQUENCE_MODEL: _SPECTRAL_ONLY + ".",
    Need.OPERATOR: (
        "{other} needs the entries of X, which is an operator. It takes engine='krylov' or "
        "'descent', and as stop 'cv', 'validation', Discrepancy(noise_var=...) or a number."
    ),
    Need.SUMMARY: (
        "{other} needs the rows themselves, but only a summary is kept of a stream, and of a Dask "
        "array under a kernel or least squares. That serves plain steps on the squared loss, with "
        "as stop 'cv', a number, or a rule from stopwise.stopping. For the rest, give fit the rows "
        "in memory, or memory-mapped."
    ),
}


class Outcome(NamedTuple):
    """The engine and rule that ran, with their inputs, the path and the chosen stop."""

    engine: str
    rule: Rule
    problem: Problem
    plan: Plan
    path: Path
    choice: Choice


def capable_engines(engine: str, needs: Iterable[tuple[str, Need]]) -> list[str]:
    """Return the engines that the parameter `engine` allows and that meet all `needs`.

    Each need comes with the setting that causes it, so that an error can name two that conflict.
    """
    needs, names = list(needs), list(ENGINES) if engine == "auto" else [engine]
    # Conjugate gradients are a Krylov method, but compute another path, which must be asked for.
    if any(Need.CONJUGATE in flags for _, flags in needs):
        names = ["conjugate" if name == "krylov" else name for name in names]
    elif engine == "auto":
        names.remove("conjugate")
    other = f"{engine=}"
    for cause, flags in needs:
        for need in flags:
            capable = [name for name in names if need in ENGINES[name].provides]
            if not capable:
                message = CONFLICTS.get(need, "{cause} cannot be used with {other}.")
                if need is Need.SEQUENCE_MODEL and "spectral" not in names:
                    message += " For the squared loss, Discrepancy(noise_var=...) works too."
                raise ValueError(message.format(cause=cause, other=other))
            if capable != names:
                names, other = capable, cause
    return names


def run(name: str, rule: Rule, problem: Problem, plan: Plan, **options: Any) -> Outcome:
    """Start the engine of this name, and `follow` its path."""
    return follow(name, ENGINES[name](problem, plan, **options), rule, problem, plan)


def follow(name: str, engine: Engine, rule: Rule, problem: Problem, plan: Plan) -> Outcome:
    """Extend an engine's path until the rule asks for no more, or the engine can go no further."""
    while True:
        path = engine.path()
        choice = rule._choose(path, problem, plan)
        plan.report(f"path known to step {path.horizon:.6g}, stop at {choice.stop.max():.6g}")
        wanted = choice.extension
        if not (wanted and engine.extend(wanted.factor, is_required=wanted.is_required)):
            return Outcome(name, rule, problem, plan, path, choice)
