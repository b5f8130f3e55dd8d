"""Telling the user when the rule chose step 0, so that the model ignores X."""

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Average
from stopwise._solve.engines import Outcome
from stopwise.stopping._rule import Fixed


def constant_diagnostics(
    outcome: Outcome, average: Average, *, has_classes: bool
) -> list[Diagnostic]:
    """Return a diagnostic that counts the targets whose model is a constant, if there are any."""
    problem = outcome.problem
    is_at_start = ~np.any((average.steps > 0) & (average.weights > 0), axis=1)
    is_asked_for = isinstance(outcome.rule, Fixed) or outcome.path.horizon == 0
    if is_asked_for or not is_at_start.any() or np.any(problem.start):
        return []
    # A target that does not vary leaves nothing to learn.
    varies = (
        problem.start_residuals.reduced(lambda block: np.abs(block) @ (problem.weights > 0)) > 0
    )
    if not (count := np.count_nonzero(is_at_start & varies)):
        return []
    fact = constant_fact(int(count), 1 if has_classes else len(problem.targets))
    advice = (
        "Any signal is too weak for these rows to show. Check that the features are on comparable "
        "scales, or add rows or better features."
    )
    if problem.positive:
        advice = "Any signal is too weak, or needs negative coefficients. Try positive=False."
    # If the path ended too soon, that is the likelier cause, and has its own advice.
    return [Diagnostic("constant_model", fact, "" if outcome.choice.warning else advice)]


def constant_fact(count: int, n_targets: int) -> str:
    which = "" if n_targets == 1 else f" for {count:,} of {n_targets:,} targets"
    return (
        f"The model is a constant{which}: the stop is at step 0, so the predictions do not depend "
        "on the features."
    )
