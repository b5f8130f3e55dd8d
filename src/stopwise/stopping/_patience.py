"""Stopping a walked path at its least held-out loss, after as few steps as can show it."""

from dataclasses import dataclass

import numpy as np

from stopwise._engines.descent import CheckpointPath
from stopwise._engines.model import Average
from stopwise._engines.problem import Problem, Splits
from stopwise._search import TIE
from stopwise._types import Array, Indices, Mask
from stopwise.stopping._averaging import REACH, best_average
from stopwise.stopping._least import CLEAR_RISE, MARGIN, RECENT, pooled
from stopwise.stopping._rule import Choice, Extension

# A change is too small to walk on for if it is this share of the loss, or this of step 0's...
_SMALL, _NEGLIGIBLE = 3e-3, 1e-6
# ...unless it is this share of all that has been gained, as it is when the rates are tiny.
_MUCH = 0.1
# Fitting the noise in one direction raises the loss by about one part in the number of rows. A rise
# from fewer directions than this may be all that precedes a gap in the spectrum, and more signal.
_MANY_DIRECTIONS, _UNMISTAKABLE_RISE = 30, 0.25
# On fewer rows than this, curves are noisy and steps are cheap.
_FEW_ROWS = 2_000


@dataclass(frozen=True)
class Proof:
    """What it takes to believe that no better iterate will follow."""

    rise: float  # of a curve that has turned, as a share of its typical loss
    margin: float  # and its time, over the best one's
    level_steps: int  # before which the first directions' motion can hide a plateau

    @classmethod
    def for_problem(cls, problem: Problem, *, average: bool) -> "Proof":
        """Return the proof that suits a problem."""
        n_rows = problem.n_used
        rise = min(max(_MANY_DIRECTIONS / n_rows, CLEAR_RISE), _UNMISTAKABLE_RISE)
        if n_rows < _FEW_ROWS:
            return cls(rise, margin=REACH, level_steps=150)
        # A kernel model's best average is often a much later iterate, shrunk towards step 0.
        return cls(rise, REACH if problem.operator.is_kernel and average else 2.0, level_steps=40)


@dataclass(frozen=True)
class Patience:
    """Walks on until the held-out loss has clearly turned, or has levelled off for good."""

    splits: Splits
    per_target: bool
    average: bool
    proof: Proof

    def choose(self, path: CheckpointPath) -> Choice:
        """Return the best checkpoints so far, and ask for more if better ones may follow."""
        curves, steps = _Curves(path, per_target=self.per_target), path.checkpoints
        if path.search_end == path.settled < path.horizon:
            return Choice(steps[curves.best], steps)

        has_turned = curves.has_turned(self.proof)
        extension = warning = None
        if np.any(curves.is_falling & ~has_turned | curves.is_unlearnt):
            extension = Extension(MARGIN, is_required=True)
        elif not np.all(has_turned | curves.is_level(self.proof)):
            extension = Extension(MARGIN, is_required=False)
        if np.any(curves.is_falling & (curves.rise <= curves.small)):
            warning = "The held-out loss was still falling"
        elif curves.is_unlearnt.any():
            warning = "Columns of X on a far smaller scale than the rest have not been learnt"
        return Choice(steps[curves.best], steps, extension, warning)

    def blend(self, path: CheckpointPath, choice: Choice) -> Average:
        """Return the best average of iterates, or the best iterate."""
        return best_average(path, choice) if self.average else Average.single(choice.stop)


class _Curves:
    """The held-out curves, judged by the latest stretch in which time has grown by the margin."""

    def __init__(self, path: CheckpointPath, *, per_target: bool) -> None:
        self._path, self._per_target = path, per_target
        self._times = path.times(path.checkpoints)
        starts = self._times[-1] / MARGIN ** np.array([2, 1])
        self._earlier, self._recent = np.searchsorted(self._times, starts, side="right") - 1

        self._changes, typical = map(self._pooled, (path.standings.change, path.standings.typical))
        self._each = np.arange(len(typical))
        self._gain = -self._changes.min(axis=1)
        self._scale = typical[self._each, self._changes.argmin(axis=1)]
        self.rise = self._changes[:, -1] + self._gain
        self.small = _SMALL * self._scale + _NEGLIGIBLE * typical[:, 0]
        self.best = self._earliest_best()
        self.is_unlearnt = self._pooled(path.standings.is_unlearnt[:, -1]) > 0

    @property
    def is_falling(self) -> Mask:
        """Whether the latest stretch has lowered the least loss by enough to matter."""
        fall = self._changes[:, : self._recent + 1].min(axis=1) + self._gain
        return np.asarray(fall > np.clip(_MUCH * self._gain, TIE * self._scale, self.small))

    def has_turned(self, proof: Proof) -> Mask:
        """Say whether the loss is clearly up, and still rising, through overfitting."""
        since = np.maximum(self.best, self._recent)
        late_rise = self._changes[:, -1] - self._changes[self._each, since]
        is_up = (self.rise >= proof.rise * self._scale) & (late_rise > RECENT * self.rise)
        is_late = self._times[-1] >= proof.margin * self._times[self.best]
        return np.asarray(is_up & is_late & self._path.has_descended(self.best))

    def is_level(self, proof: Proof) -> Mask:
        """Say whether the loss has come down and stays there, with no sign of a plateau."""
        is_flat = np.ptp(self._changes[:, self._recent :], axis=1) <= self.small
        # On a plateau, a direction that is still being learnt carries the iterate ever further.
        work = self._path.work
        is_slowing = self._pooled(work(self._recent, -1) - work(self._earlier, self._recent)) <= 0
        is_late = self._path.search_end >= proof.level_steps
        return np.asarray(is_flat & is_slowing & is_late & (_MUCH * self._gain > self.small))

    def _earliest_best(self) -> Indices:
        """Return the best checkpoints; but not where the full fit lags, if another is as good."""
        is_near = self._changes <= (self.small - self._gain)[:, None]
        is_sound = is_near & (self._pooled(self._path.is_lagging) == 0)
        changes = np.where(is_sound | ~is_sound.any(axis=1, keepdims=True), self._changes, np.inf)
        least = changes.min(axis=1) + TIE * self._scale
        return np.asarray(np.argmax(changes <= least[:, None], axis=1))

    def _pooled(self, values: Array | Mask) -> Array:
        return pooled(values.astype(np.float64), per_target=self._per_target)
