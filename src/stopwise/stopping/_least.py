"""Stopping where a score is least, and deciding whether a longer path could have a lower one."""

from collections.abc import Callable

import numpy as np

from stopwise._engines.filter_path import FilterPath
from stopwise._engines.path import Limit
from stopwise._search import earliest_minimum
from stopwise._types import Array
from stopwise.stopping._rule import Choice, Extension

# With more stops than this to find, search coarsely: each probe is a product with all targets.
_MANY_STOPS = 64
# A minimum is accepted once the path extends to this multiple of its time (the sum of the rates).
MARGIN = 3.0
# A curve has turned upwards if it ends CLEAR_RISE above its minimum, relatively, and the fraction
# RECENT of that rise came in the second half of the time. Otherwise it may fall again.
CLEAR_RISE, RECENT = 0.01, 0.05
# Warn that the error is still falling only if, in the second half of the time, it fell by more than
# _NOTABLE_FALL of its value. A fall below _EXACT_FIT of step 0's error is only rounding.
_NOTABLE_FALL, _EXACT_FIT = 1e-5, 1e-12
# Extend the path if an approximate fit beyond its end has below this fraction of the least error.
_DEEPER = 0.97


def pooled(values: Array, *, per_target: bool) -> Array:
    """Return each target's values, or their mean if the targets share a stop."""
    return values if per_target else values.mean(axis=0, keepdims=True)


def least(
    name: str, scores_at: Callable[[Array], Array], path: FilterPath, *, per_target: bool
) -> Choice:
    """Return the best steps so far, step 0 included, and ask for more if better ones may follow.

    `scores_at` maps (targets or 1, count) steps to (targets, count) scores.
    """

    def losses_at(steps: Array) -> Array:
        return pooled(scores_at(steps), per_target=per_target)

    dynamics = path.dynamics
    is_coarse = has_many_stops(path, per_target=per_target)
    per_decade, probes, digits = (4, 1, 2) if is_coarse else (12, 15, 6)
    end = path.search_end
    grid = dynamics.grid(end, per_decade)
    searched = grid if is_coarse else np.union1d(grid, dynamics.oscillating_steps(end))
    losses = losses_at(searched[None])
    stop = earliest_minimum(losses_at, searched, losses, probes=probes, digits=digits)

    return checked_choice(name, path, searched, losses, stop, np.union1d(grid, stop))


def has_many_stops(path: FilterPath, *, per_target: bool) -> bool:
    """Say whether there are too many stops to find each to the last digit."""
    return per_target and len(path.targets) > _MANY_STOPS


def checked_choice(
    name: str, path: FilterPath, searched: Array, losses: Array, stop: Array, steps: Array
) -> Choice:
    """Return the choice of `stop`, with an extension or a warning if the path may be too short."""
    dynamics, end = path.dynamics, path.search_end
    times = dynamics.times(searched)
    halfway = losses[:, np.searchsorted(times, times[-1] / 2, side="right") - 1]
    last, lowest = losses[:, -1], losses.min(axis=1)
    rise = last - lowest
    has_turned = (rise >= CLEAR_RISE * lowest) & (last - halfway >= RECENT * rise)
    least_fall = _NOTABLE_FALL * last + _EXACT_FIT * losses[:, 0]
    is_falling = (last == lowest) & (halfway - last > least_fall)

    is_lower_later = path.later_losses is not None and np.any(
        pooled(path.later_losses, per_target=len(losses) > 1) < _DEEPER * lowest[:, None]
    )

    extension = warning = None
    if (needed := MARGIN * dynamics.time(stop.max())) > times[-1]:
        extension = Extension(needed / times[-1], is_required=True)
    elif is_lower_later or end == 0 or not has_turned.all():
        extension = Extension(MARGIN, is_required=bool(is_lower_later))
    if is_falling.any() and (end == path.horizon or end < path.settled):
        warning = f"The {name} was still falling"
    elif is_lower_later:
        warning = f"The {name} is lower at some much later step"
    elif extension and end == path.horizon and path.limit is Limit.ILL_CONDITIONED:
        warning = "Some directions in X may not have been learnt, as their variance is so small"
    return Choice(stop, steps, extension, warning, searched=(searched, losses))
