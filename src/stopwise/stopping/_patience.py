"""Stopping a walked path at its least held-out loss, after as few steps as can show it."""

from dataclasses import dataclass

import numpy as np

from stopwise._engines.descent import WalkedPath
from stopwise._engines.model import Blend
from stopwise._engines.problem import Splits
from stopwise._search import TIE
from stopwise.stopping._averaging import REACH, best_walked_average
from stopwise.stopping._least import CLEAR_RISE, MARGIN, RECENT, pooled
from stopwise.stopping._rule import Choice, Request

# A change is too small to walk on for if it is this share of the loss, or this of step 0's...
_SMALL, _NEGLIGIBLE = 3e-3, 1e-6
# ...unless it is this share of all that has been gained, as it is when the rates are tiny.
_MUCH = 0.1
# After a clear rise, a minimum is believed at this many times its time.
_SHORT_MARGIN = 2.0


@dataclass(frozen=True)
class LeastHeldOutLoss:
    """Walks on until the held-out loss has clearly turned, or has levelled off for good."""

    splits: Splits
    per_target: bool
    average: bool
    is_kernel: bool

    def choose(self, path: WalkedPath) -> Choice:
        """Return the best checkpoints so far, and ask for more if better ones may follow."""
        steps, scores = path.checkpoints, path.scores
        losses, typical, unlearnt = (
            pooled(values, per_target=self.per_target) for values in vars(scores).values()
        )
        lowest, last = losses.min(axis=1), losses[:, -1]
        scale = typical[np.arange(len(losses)), losses.argmin(axis=1)]
        best = np.argmax(losses <= (lowest + TIE * scale)[:, None], axis=1)
        if path.search_end == path.settled < path.horizon:
            return Choice(steps[best], steps)

        # Judge by the latest stretch, in which the time has grown by the margin.
        times = path.times(steps)
        earlier, recent = (
            np.searchsorted(times, times[-1] / MARGIN ** np.array([2, 1]), "right") - 1
        )
        small = _SMALL * scale + _NEGLIGIBLE * typical[:, 0]
        fall = losses[:, : recent + 1].min(axis=1) - lowest
        is_falling = fall > np.clip(_MUCH * (losses[:, 0] - lowest), TIE * scale, small)
        rise = last - lowest
        late_rise = last - losses[np.arange(len(losses)), np.maximum(best, recent)]
        has_turned = (rise >= CLEAR_RISE * scale) & (late_rise > RECENT * rise)
        # A kernel model's best average is often a much later iterate, shrunk towards step 0.
        margin = REACH if self.is_kernel and self.average else _SHORT_MARGIN
        has_turned &= (margin * times[best] <= times[-1]) & path.has_descended(best)
        # On a plateau, a direction that is still being learnt carries the iterate ever further.
        quickening = path.work(recent, -1) - path.work(earlier, recent)
        is_level = np.ptp(losses[:, recent:], axis=1) <= small
        is_level &= pooled(quickening, per_target=self.per_target) <= 0

        is_falling, is_unlearnt = is_falling & ~has_turned, (unlearnt[:, -1] > 0) & ~has_turned
        request = shortfall = None
        if np.any(is_falling | is_unlearnt):
            request = Request(MARGIN, insists=True)
        elif not np.all(has_turned | is_level):
            request = Request(MARGIN, insists=False)
        if np.any(is_falling & (rise <= small)):
            shortfall = "The held-out loss was still falling"
        elif is_unlearnt.any():
            shortfall = "Columns of X on a far smaller scale than the rest have not been learnt"
        return Choice(steps[best], steps, request, shortfall)

    def blend(self, path: WalkedPath, choice: Choice) -> Blend:
        """Return the best average of iterates, or the best iterate."""
        return best_walked_average(path, choice.stop) if self.average else Blend.single(choice.stop)
