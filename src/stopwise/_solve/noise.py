"""Estimating the variance of the noise in a least-squares fit, if its rule has not."""

import numpy as np

from stopwise._engines.eigenbasis import Decomposition
from stopwise._engines.filter_path import FilterPath, SequenceModel
from stopwise._engines.filters import Descent
from stopwise._engines.model import Average, Model
from stopwise._memory import blocks
from stopwise._solve.engines import Outcome
from stopwise._types import Indices
from stopwise.theory._variances import Variances, estimate_variances

# Residuals with less than this share of the rows' degrees of freedom are mostly bias. The noise and
# the signal then come from the marginal likelihood, if at most _MOST_LIKELIHOODS targets need it.
_ENOUGH_FREEDOM = 0.5
_MOST_LIKELIHOODS = 100  # each takes a search of about a millisecond
_EXACT = 1e-20  # an error below this share of what was explained is only rounding


def variances_of(outcome: Outcome, average: Average, model: Model) -> Variances:
    """Return each target's noise variance, and its signal variance if that was needed, or NaN."""
    _, rule, problem, _, path, choice = outcome
    if isinstance(path, FilterPath) and path.decomposition:
        return _from_spectrum(outcome, average, path.decomposition)
    if not rule._holds_out:
        return choice.variances
    # The mean product of a row's residual and its held-out residual is the noise variance, for
    # least squares and under the prior. Those two residuals are nearly proportional.
    fitted = problem.operator.forward(model.coef) + model.offset[:, None]
    held_out = path.losses(choice.stop[:, None])[:, 0]
    noise = np.sqrt((problem.targets - fitted) ** 2 @ problem.weights * held_out)
    return choice.variances._replace(noise=noise)


def _from_spectrum(outcome: Outcome, average: Average, known: Decomposition) -> Variances:
    """Divide the squared residuals by tr (1 - H)², or near interpolation, use the likelihood."""
    problem, eigenvalues = outcome.problem, known.eigenvalues[known.eigenvalues > 0]
    n_rows, n_targets = problem.n_used, len(problem.targets)
    null_freedom = n_rows - problem.fit_intercept - len(eigenvalues)
    errors, freedom = np.empty((2, n_targets))
    for some in blocks(n_targets, len(eigenvalues) * average.steps.shape[1], 2**18):
        own = average.select(some)
        filter = Descent(outcome.path.schedule, own.steps, problem.ridge, own.weights)
        errors[some], shares = known.training_errors(filter, some)
        freedom[some] = null_freedom + shares
    noise, signal = np.full((2, n_targets), np.nan)
    np.divide(n_rows * errors, freedom, out=noise, where=freedom > 1e-9)
    # A stop that the user set says how large the signal is. A held-out one may be anywhere on a
    # flat curve.
    is_late = freedom < (_ENOUGH_FREEDOM * n_rows if outcome.rule._holds_out else 1)
    if 0 < np.count_nonzero(is_late) <= _MOST_LIKELIHOODS and null_freedom + len(eigenvalues) > 2:
        unknown = signal[is_late]
        model = _sequence_model(known, np.flatnonzero(is_late), n_rows, null_freedom)
        noise[is_late], signal[is_late] = estimate_variances(
            model, unknown, unknown, per_target=True
        )
    return Variances(noise, signal)


def _sequence_model(
    known: Decomposition, targets: Indices, n_rows: int, null_freedom: int
) -> SequenceModel:
    is_positive = known.eigenvalues > 0
    eigenvalues, remainder = known.eigenvalues[is_positive], known.remainder[targets]
    energies = (known.amplitudes[targets] ** 2 * known.scales)[:, is_positive]
    # Copied rows, or centring beforehand, leave dimensions that have no noise.
    noiseless = null_freedom * (remainder <= _EXACT * energies.sum(axis=1))
    ones, size = np.ones_like(eigenvalues), len(eigenvalues)
    return SequenceModel(
        eigenvalues, energies, remainder, eigenvalues, ones, n_rows, null_freedom, noiseless, size
    )
