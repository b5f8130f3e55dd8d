"""Learning rates in rounds: fit, set each rate from how much the fit uses its feature, and repeat.

Each fold learns its own rates from its training rows, so its held-out rows can judge them. Those
rows choose the round, as they choose the stop. The final model takes the mean of the folds' rates.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._features.kernel import Kernel
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.trials import Refits, Trial
from stopwise._solve.search import best_gamma
from stopwise._solve.solution import Solution
from stopwise._threads import blas_held
from stopwise._types import Array

# A new rate is the usage of its feature to this power. For a linear model, 1/2 would lead to the
# lasso and 1 to subset selection. A kernel needs 1 to be rid of useless columns in a few rounds.
_LINEAR_POWER, _KERNEL_POWER = 0.75, 1.0
# A rate below this share of the largest is set to zero, which makes later rounds cheaper.
_VANISHED = 1e-6
# Learning ends once _PATIENCE rounds in a row have not lowered the least loss by the share _GAIN.
_MOST_ROUNDS, _PATIENCE, _GAIN = 10, 2, 0.01
# The best round must beat the first, which has equal rates, by this many standard errors.
_ERRORS = 0.5


def solve_by_rounds(learning: Learning) -> Solution:
    """Learn one set of rates for all targets, and solve on rows that are scaled by them."""
    with blas_held() if learning.is_narrow else nullcontext():
        return _solve(learning)


def _solve(learning: Learning) -> Solution:
    refits = Refits.of(learning)
    rough = refits.rough()
    rates = _learned_rates(rough.sampled())
    diagnostics: list[Diagnostic] = []
    if learning.searches_gamma:
        learning, diagnostics = _with_best_gamma(rough, rates)
        refits = replace(refits, learning=learning)
    is_scored = learning.data.folds and learning.holds_out
    solution = learning.solve(np.mean(rates, axis=0), refits.tasks(rates) if is_scored else ())
    return replace(solution, diagnostics=(*diagnostics, *solution.diagnostics))


def _learned_rates(refits: Refits) -> Sequence[Array]:
    """Return each split's rates, from the best round."""
    learning = refits.learning
    first = refits.trial([learning.first_rates] * len(refits.splits))
    best = _best_round(refits, first)
    if isinstance(learning.features, Kernel):
        # Many useless columns can hide a signal from a kernel, whose usage then says nothing. If a
        # linear model does better, it has found some of that signal, so start again from its usage.
        linear = refits.linear().trial(first.rates)
        if linear.loss < best.loss:
            learning.settings.report(f"rates from a linear fit: held-out loss {linear.loss:.5g}")
            again = _best_round(refits, _next_round(refits, linear))
            best = again if again.loss < best.loss else best
    is_better = first.loss - best.loss > _ERRORS * _standard_error(best, first, refits.n_scored)
    return (best if is_better else first).rates


def _best_round(refits: Refits, start: Trial) -> Trial:
    """Go on from a first round until the held-out loss stops falling."""
    best, last, least_losses = start, start, []
    for number in range(_MOST_ROUNDS):
        if number:
            last = _next_round(refits, last)
        refits.learning.settings.report(f"round {number} of rates: held-out loss {last.loss:.5g}")
        best = last if last.loss < best.loss else best
        least_losses.append(best.loss)
        if number >= _PATIENCE and best.loss >= (1 - _GAIN) * least_losses[-1 - _PATIENCE]:
            break
    return best


def _next_round(refits: Refits, last: Trial) -> Trial:
    each = zip(last.usage, last.rates, strict=True)
    return refits.trial([_next_rates(refits.learning, *own) for own in each])


def _next_rates(learning: Learning, usage: Array, rates: Array) -> Array:
    if not (means := learning.groups.means(usage)).any():
        return rates
    power = _KERNEL_POWER if isinstance(learning.features, Kernel) else _LINEAR_POWER
    shares = (means / means.max()) ** power
    return learning.groups.normalised(shares * (shares > _VANISHED))


def _standard_error(trial: Trial, other: Trial, n_rows: float) -> float:
    """Estimate the standard error of the difference in mean loss, from moments of the rows.

    A row's difference is about the slope of its loss times the difference in its predictions.
    """
    distances = (trial.predictions - other.predictions) ** 2 @ trial.weights
    return float(np.sqrt(trial.slope_squares @ distances / n_rows))


def _with_best_gamma(refits: Refits, rates: Sequence[Array]) -> tuple[Learning, list[Diagnostic]]:
    """Search for gamma, with each split's rates held fixed."""
    learning, kernel = refits.learning, refits.tasks(rates)[0].features
    assert isinstance(kernel, Kernel)

    def with_gamma(gamma: float) -> Learning:
        assert isinstance(learning.features, Kernel)
        return replace(learning, features=replace(learning.features, gamma=gamma))

    def error_at(gamma: float) -> float:
        return replace(refits, learning=with_gamma(gamma)).trial(rates).loss

    gamma, diagnostics = best_gamma(error_at, kernel.gamma)
    return with_gamma(gamma), diagnostics
