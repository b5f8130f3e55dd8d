"""Early stopping for the descent engine, where each step costs a pass over the data.

As with "patience" in deep learning, descent goes on until the held-out loss has clearly risen or
levelled off. The "gain" is how far that loss has fallen from step 0 to its minimum.

This misses a lower minimum that comes after a clear rise, or after a plateau that outlasts the
engine's limit on optional steps.
"""

import numpy as np

from stopwise._engines.descent import CheckpointPath, ConjugatePath
from stopwise._engines.problem import Problem
from stopwise._operators.base import StoredOperator
from stopwise._search import TIE
from stopwise._types import Array, Indices, Mask
from stopwise.stopping._averaging import REACH
from stopwise.stopping._least import CLEAR_RISE, MARGIN, RECENT, pooled
from stopwise.stopping._rule import Choice, Extension

# A change in loss is small if it is below _SMALL of the best loss plus _NEGLIGIBLE of step 0's.
# If passes are costly, the last thousandths of a log loss of separable classes are not worth them.
_SMALL, _NEGLIGIBLE, _NEGLIGIBLE_IF_COSTLY = 3e-3, 1e-6, 3e-4
# A small fall still counts if it is this fraction of the gain, as happens when the rates are tiny.
_OF_GAIN = 0.1
# Overfitting one eigenvector raises the loss by about 1 / n_rows. After a few there may be a gap in
# the spectrum, and then more signal. So require the rise from 30 of them, but no more than 25%.
_OVERFIT_DIRECTIONS, _MOST_RISE_REQUIRED = 30, 0.25
# On fewer rows than this, curves are noisy and steps are cheap, so descent runs for longer.
_FEW_ROWS = 2_000
# A pass of this many operations takes too long to run on for the sake of a better average.
_COSTLY_PASS = 1e9
# Under very uneven weights, the light rows get the time that this many first steps would give them
# if all the weights were even.
_STEPS_FOR_LIGHT_ROWS = 100
# Conjugate gradients go past the best step by this share of it, and by at least this many steps.
_PATIENCE, _STORED_PATIENCE = (0.1, 2), (1.0, 10)


def best_checkpoint(path: CheckpointPath, problem: Problem, *, is_averaged: bool) -> Choice:
    """Return the best checkpoints so far. Ask for more until the loss has risen or levelled off."""
    is_costly = problem.loss._gives_probabilities and problem.pass_cost > _COSTLY_PASS
    negligible = _NEGLIGIBLE_IF_COSTLY if is_costly else _NEGLIGIBLE
    curves, steps = _Curves(path, negligible, per_target=problem.per_target), path.checkpoints
    if path.search_end == path.settled < path.horizon:
        return Choice(steps[curves.best], steps)

    if isinstance(path, ConjugatePath):
        return _best_conjugate_step(curves, steps, problem)

    rise = min(max(_OVERFIT_DIRECTIONS / problem.n_used, CLEAR_RISE), _MOST_RISE_REQUIRED)
    has_few_rows = problem.n_used < _FEW_ROWS
    # A kernel model's best average is often a much later iterate, shrunk towards step 0.
    is_affordable = problem.operator.is_kernel and problem.pass_cost < _COSTLY_PASS
    is_patient = has_few_rows or (is_affordable and is_averaged)
    has_turned = curves.has_turned(rise, margin=REACH if is_patient else 4.0 if is_costly else 2.0)
    extension = warning = None
    if np.any(curves.is_falling & ~has_turned | curves.is_unlearnt):
        extension = Extension(MARGIN, is_required=True)
    elif _is_early_for_light_rows(path, problem) or not np.all(
        has_turned | curves.is_level(fewest_steps=150 if has_few_rows else 20 if is_costly else 40)
    ):
        extension = Extension(MARGIN, is_required=False)
    if np.any(curves.is_falling & (curves.rise <= curves.small)):
        warning = "The held-out loss was still falling"
    elif curves.is_unlearnt.any():
        warning = "Columns of X on a far smaller scale than the rest have not been learnt"
    return Choice(steps[curves.best], steps, extension, warning)


def _best_conjugate_step(curves: "_Curves", steps: Array, problem: Problem) -> Choice:
    """Go on for a share of the best step. Each of these steps does far more than a plain one."""
    # Stored rows are cheap to multiply by, and their curves often rise before they fall again.
    share, fewest = _STORED_PATIENCE if isinstance(problem.operator, StoredOperator) else _PATIENCE
    stop = steps[curves.best]
    needed = stop.max() + max(share * stop.max(), fewest)
    extension = Extension(needed / max(steps[-1], 1), True) if steps[-1] < needed else None
    warning = "The held-out loss was still falling" if stop.max() == steps[-1] else None
    return Choice(stop, steps, extension, warning)


def _is_early_for_light_rows(path: CheckpointPath, problem: Problem) -> bool:
    """Say whether descent has had time to fit only the few rows that have most of the weight.

    Fitting those can raise the held-out loss, which falls only once the other rows are learnt.
    """
    if (capped := problem.capped_weights) is None:
        return False
    light_share = np.min(problem.weights[capped > 0] / capped[capped > 0])
    first, last = path.times(np.array([1, path.search_end]))
    return bool(light_share * last < _STEPS_FOR_LIGHT_ROWS * first)


class _Curves:
    """The held-out curves. The "recent" window runs from time t / MARGIN to the last time, t."""

    def __init__(self, path: CheckpointPath, negligible: float, *, per_target: bool) -> None:
        self._path, self._per_target = path, per_target
        self._times = path.times(path.checkpoints)
        starts = self._times[-1] / MARGIN ** np.array([2, 1])
        self._earlier, self._recent = np.searchsorted(self._times, starts, side="right") - 1

        self._changes, typical = map(self._pooled, (path.scores.change, path.scores.typical))
        self._curves = np.arange(len(typical))
        self._gain = -self._changes.min(axis=1)
        self._scale = typical[self._curves, self._changes.argmin(axis=1)]
        self.rise = self._changes[:, -1] + self._gain
        self.small = _SMALL * self._scale + negligible * typical[:, 0]
        self.best = self._earliest_best()
        self.is_unlearnt = self._pooled(np.asarray(path.kept[-1].is_unlearnt)) > 0

    @property
    def is_falling(self) -> Mask:
        """Whether the least loss has fallen by more than a small amount in the recent window."""
        fall = self._changes[:, : self._recent + 1].min(axis=1) + self._gain
        return np.asarray(fall > np.clip(_OF_GAIN * self._gain, TIE * self._scale, self.small))

    def has_turned(self, rise: float, margin: float) -> Mask:
        """Say whether the loss is clearly up, and still rising, through overfitting.

        It must be up by the fraction `rise` of its typical size, at `margin` times the best time.
        """
        since = np.maximum(self.best, self._recent)
        late_rise = self._changes[:, -1] - self._changes[self._curves, since]
        is_up = (self.rise >= rise * self._scale) & (late_rise > RECENT * self.rise)
        is_late = self._times[-1] >= margin * self._times[self.best]
        # One long step can spoil the bound on descent from `best` for the rest of the run.
        has_descended = self._path.has_descended(self.best) | self._path.has_descended(since)
        return np.asarray(is_up & is_late & has_descended)

    def is_level(self, fewest_steps: int) -> Mask:
        """Say whether the loss has fallen and converged, rather than paused before another fall."""
        is_flat = np.ptp(self._changes[:, self._recent :], axis=1) <= self.small
        # In a pause, a slow direction is still being learnt, so the iterate keeps up its speed.
        rate = self._path.progress_rate
        is_slowing = self._pooled(rate(self._recent, -1) - rate(self._earlier, self._recent)) <= 0
        # Early on, the fast directions move so much that they hide such a slow one.
        is_late = self._path.search_end >= fewest_steps
        return np.asarray(is_flat & is_slowing & is_late & (_OF_GAIN * self._gain > self.small))

    def _earliest_best(self) -> Indices:
        """Return the best checkpoints. Given a near tie, skip one where the full fit oscillates."""
        is_near = self._changes <= (self.small - self._gain)[:, None]
        is_steady = is_near & (self._pooled(self._path.is_lagging) == 0)
        changes = np.where(is_steady | ~is_steady.any(axis=1, keepdims=True), self._changes, np.inf)
        least = changes.min(axis=1) + TIE * self._scale
        return np.asarray(np.argmax(changes <= least[:, None], axis=1))

    def _pooled(self, values: Array | Mask) -> Array:
        return pooled(values.astype(np.float64), per_target=self._per_target)
