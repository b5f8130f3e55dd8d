"""Averaging iterates: choosing the candidates whose weights `stack` then finds.

Ridge is an average of iterates with exponentially decaying weights, so an average can match ridge
where ridge beats every single iterate. A step's "time" is the sum of the rates up to it.

If the best step is 0, the limits below leave only step 0. Lifting them there gains little: in
simulations on 300 × 100, the test error fell by 0.3% on a weak signal, and rose by 0.1% on noise.
"""

from dataclasses import replace

import numpy as np

from stopwise._engines.descent import CheckpointPath
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average
from stopwise._engines.path import Path, ScoredRows
from stopwise._memory import even_blocks
from stopwise._types import Array, Indices
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Choice
from stopwise.stopping._stacking import Predictions, ResidualGram, stack

# Iterates far past the best one fit noise. They can cancel some held-out residuals by luck, and
# then predict badly elsewhere. So a candidate's elapsed time is at most this many times the best's.
REACH = 10.0
# Least squares allows candidates up to _FAR_REACH times the best time: a small weight on one can
# fit real signal along small eigenvalues. _MEAN_REACH limits the weighted mean time, and the harm.
_FAR_REACH, _MEAN_REACH = 300.0, 30.0
# On few rows, such a gain is often luck. So an iterate past REACH pays a penalty: its squared
# distance from the best iterate, times this over the number of held-out rows.
_PENALTY = 20.0
# With other losses, each candidate costs a pass over the held-out predictions in every iteration
# of the search. So only the checkpoints at these multiples of the best time are candidates.
_MULTIPLES = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, REACH])
#: The search holds 20 copies of the predictions. Beyond this many, it takes a sample of the rows,
#: and average="auto" skips it unless only one fold has to be predicted.
MOST_PREDICTIONS = 2_000_000
_CROSS_FITTING_PARTS = 5
# On more rows than this, tuning a few weights lowers the held-out error by under 0.1%.
_MOST_ROWS_CROSS_FITTED = 20_000


def best_average(path: Path, choice: Choice, n_rows: float) -> Average:
    """Return the best average of iterates for each stop, given how many rows were held out."""
    steps, weights = choice.steps, np.zeros((len(choice.stop), len(choice.steps)))
    candidates: Predictions | ResidualGram
    for curve, best in enumerate(np.searchsorted(steps, choice.stop)):
        outputs = slice(curve, curve + 1) if len(choice.stop) > 1 else slice(None)
        if isinstance(path, FilterPath):
            chosen, candidates = _filter_candidates(path, steps, best, outputs, n_rows)
        else:
            assert isinstance(path, CheckpointPath)
            chosen, candidates = _checkpoint_candidates(path, best, outputs)
        weights[curve, chosen] = stack(candidates)
    is_used = weights.any(axis=0)
    return Average(steps[None, is_used], weights[:, is_used], tuned_on=n_rows)


def cross_fitted(path: Path, choice: Choice, average: Average) -> Array:
    """Return (targets, scored rows) predictions, each by weights that were tuned on other rows.

    The scored rows are cut into contiguous blocks. The exact engines order them by fold, which
    keeps groups together. The descent engine keeps the order of the training rows.
    """
    assert path.scored is not None
    predictions, weights = path.predictions(average), path.scored.weights
    if not average.tuned_on or len(weights) > _MOST_ROWS_CROSS_FITTED:
        return predictions
    for part in even_blocks(len(weights), _CROSS_FITTING_PARTS):
        others = weights.copy()
        others[part] = 0
        if not others.any():
            continue
        without = path.reweighted(others / others.sum())
        # The stop decides the candidates, so choose it again without this block. Only a FilterPath
        # can do that without more steps.
        if isinstance(without, FilterPath):
            losses = pooled(without.losses(choice.steps[None]), per_target=len(choice.stop) > 1)
            choice = replace(choice, stop=choice.steps[losses.argmin(axis=1)])
        retuned = best_average(without, choice, average.tuned_on)
        predictions[:, part] = path.predictions(retuned)[:, part]
    return predictions


def _filter_candidates(
    path: FilterPath, steps: Array, best: int, outputs: slice, n_rows: float
) -> tuple[Indices, ResidualGram]:
    times = path.times(steps)
    chosen = np.flatnonzero(times <= _FAR_REACH * times[best])
    targets, multiples = range(len(path.targets))[outputs], times[chosen] / (times[best] or 1)
    gram = np.sum([path.residual_gram(steps[chosen], target) for target in targets], axis=0)
    penalties = (multiples > REACH) * _PENALTY / n_rows
    return chosen, ResidualGram(gram, best, penalties, costs=multiples / _MEAN_REACH)


def _checkpoint_candidates(
    path: CheckpointPath, best: int, outputs: slice
) -> tuple[Indices, Predictions]:
    assert path.scored is not None
    steps, times = path.checkpoints, path.times(path.checkpoints)
    nearest = np.searchsorted(times, _MULTIPLES * times[best], side="right") - 1
    others = np.setdiff1d(nearest[~path.is_lagging[outputs, nearest].any(axis=0)], best)
    chosen = np.append(best, others)
    _, weights, targets = path.scored
    some = np.flatnonzero(weights)[:: 1 + targets[outputs].size // MOST_PREDICTIONS]
    values = np.array([path.predictions(Average.single(steps[[k]]))[outputs, some] for k in chosen])
    rows = ScoredRows(None, weights[some] / weights[some].sum(), targets[outputs, some])
    losses, typical = path.scores.change[outputs].sum(axis=0), path.scores.typical[outputs, best]
    return chosen, Predictions(values, rows, path.loss, 0, losses[chosen], typical.sum())
