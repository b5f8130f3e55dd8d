"""Held-out predictions of an average whose weights have not seen the rows either."""

from dataclasses import replace

from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._memory import even_blocks
from stopwise._types import Array
from stopwise.stopping._averaging import best_average
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Choice

_PARTS = 5
# A few weights cannot flatter this many rows by as much as a part in a thousand.
_TOO_MANY_TO_FLATTER = 20_000


def cross_fitted(path: Path, choice: Choice, blend: Average) -> Array:
    """Return (targets, scored rows) predictions, each part's by the average best for the others.

    Scored rows come fold by fold, so a run of them keeps groups and periods together.
    """
    assert path.scored is not None
    predictions, weights = path.predictions(blend), path.scored.weights
    n_rows = len(weights)
    if not blend.is_tuned or n_rows > _TOO_MANY_TO_FLATTER:
        return predictions
    for part in even_blocks(n_rows, _PARTS):
        others = weights.copy()
        others[part] = 0
        if others.any():
            theirs = _retuned(path.reweighted(others / others.sum()), choice)
            predictions[:, part] = path.predictions(theirs)[:, part]
    return predictions


def _retuned(path: Path, choice: Choice) -> Average:
    # The stop bounds the average, so it too is chosen again, unless that would take a new walk.
    if isinstance(path, FilterPath):
        losses = pooled(path.losses(choice.steps[None]), per_target=len(choice.stop) > 1)
        choice = replace(choice, stop=choice.steps[losses.argmin(axis=1)])
    return best_average(path, choice)
