"""Solving with one set of learned rates, if held-out rows show that they beat equal ones.

Each fold learns its own rates from its training rows, so its held-out rows can judge them, and
then choose the stop. The final model takes the mean of the folds' rates.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._features.kernel import Kernel
from stopwise._solve.rates.kernels import kernel_rates
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.rounds import best_round
from stopwise._solve.rates.trials import Refits, Trial
from stopwise._solve.search import best_gamma
from stopwise._solve.solution import Solution
from stopwise._threads import blas_held
from stopwise._types import Array

# A kernel's rates are learned on at most this many rows of each fold, and scored on as many.
_KERNEL_ROWS = 1_500
# Learned rates must beat equal ones by this many standard errors.
_ERRORS = 0.5


def solve_cross_fitted(learning: Learning) -> Solution:
    """Learn one set of rates for all targets, and solve on rows that are scaled by them."""
    with blas_held() if learning.is_narrow else nullcontext():
        refits = Refits.of(learning)
        rates = _chosen_rates(rough := refits.rough())
        diagnostics: list[Diagnostic] = []
        if learning.searches_gamma:
            learning, diagnostics = _with_best_gamma(rough, rates)
            refits = replace(refits, learning=learning)
        is_scored = learning.data.folds and learning.holds_out
        solution = learning.solve(np.mean(rates, axis=0), refits.tasks(rates) if is_scored else ())
    return replace(solution, diagnostics=(*diagnostics, *solution.diagnostics))


def _chosen_rates(refits: Refits) -> Sequence[Array]:
    """Return each fold's learned rates if they are clearly the better, and otherwise equal ones."""
    learning = refits.learning
    if is_kernel := isinstance(learning.features, Kernel):
        refits = refits.sampled(_KERNEL_ROWS)
    equal = refits.trial([learning.first_rates] * len(refits.trains))
    if is_kernel:
        trials = map(refits.trial, kernel_rates(learning, refits.trains))
        learned = min(trials, key=lambda trial: trial.loss)
        learning.settings.report(f"rates: held-out loss {learned.loss:.5g}, from {equal.loss:.5g}")
    else:
        learned = best_round(refits, equal)
    margin = _ERRORS * _standard_error(learned, equal, refits.n_scored)
    return (learned if equal.loss - learned.loss > margin else equal).rates


def _standard_error(trial: Trial, other: Trial, n_rows: float) -> float:
    """Estimate the standard error of the difference in mean loss, from moments of the rows.

    A row's difference is about the slope of its loss times the difference in its predictions.
    """
    distances = (trial.predictions - other.predictions) ** 2 @ trial.weights
    return float(np.sqrt(trial.slope_squares @ distances / n_rows))


def _with_best_gamma(refits: Refits, rates: Sequence[Array]) -> tuple[Learning, list[Diagnostic]]:
    """Search for gamma, with each fold's rates held fixed."""
    learning, kernel = refits.learning, refits.tasks(rates)[0].features
    assert isinstance(kernel, Kernel)

    def with_gamma(gamma: float) -> Learning:
        assert isinstance(learning.features, Kernel)
        return replace(learning, features=replace(learning.features, gamma=gamma))

    def error_at(gamma: float) -> float:
        return replace(refits, learning=with_gamma(gamma)).trial(rates).loss

    gamma, diagnostics = best_gamma(error_at, kernel.gamma)
    return with_gamma(gamma), diagnostics
