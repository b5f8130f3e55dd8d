"""What the rules that hold no rows out have in common."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number, check_per_target
from stopwise._component import Component
from stopwise._engines.engine import Need
from stopwise._engines.filter_path import FilterPath, SequenceModel
from stopwise._search import first_step
from stopwise._types import Array, Mask
from stopwise.schedules._base import MAX_STEP
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Choice, Extension, Rule
from stopwise.theory._variances import Variances, estimate_variances


class Criterion(Component, Rule):
    """A rule that estimates the best stop of least squares from the training rows alone."""

    def __post_init__(self) -> None:
        for name in ("noise_var", "signal_var", "radius"):
            # Each is None, a non-negative number, or a list of them.
            if (value := getattr(self, name, None)) is not None:
                for number in np.ravel(value).tolist() if np.ndim(value) == 1 else [value]:
                    check_number(name, number)

    @property
    def _needs(self) -> Need:
        return Need.SEQUENCE_MODEL

    @property
    def _assumes_independent_rows(self) -> bool:
        return getattr(self, "noise_var", None) is None


def sequence_model(path: FilterPath) -> SequenceModel:
    """Return the sequence model that a criterion's needs asked for."""
    assert path.sequence_model is not None
    return path.sequence_model


def for_each_target(name: str, value: ArrayLike | None, path: FilterPath) -> Array:
    """Return a setting as one number for each target, or NaN if it was not given."""
    n_targets = len(path.targets)
    values = np.asarray(value, dtype=np.float64)
    check_per_target(name, "number", values.shape, n_targets)
    return np.full(n_targets, values)


def variances_of(
    path: FilterPath, noise_var: ArrayLike | None, signal_var: ArrayLike | None, *, per_target: bool
) -> Variances:
    """Return the variances that were given, and estimates of the others."""
    noise = for_each_target("noise_var", noise_var, path)
    signal = for_each_target("signal_var", signal_var, path)
    return estimate_variances(sequence_model(path), noise, signal, per_target=per_target)


def noise_of(path: FilterPath, noise_var: ArrayLike | None, *, per_target: bool) -> Variances:
    """Return the noise variance, for a rule that needs the signal's only to estimate that."""
    if noise_var is None:
        return variances_of(path, None, None, per_target=per_target)
    noise = pooled(for_each_target("noise_var", noise_var, path), per_target=per_target)
    return Variances(noise, np.full_like(noise, np.nan))


def require_no_pull(criterion: Criterion, path: FilterPath) -> None:
    """Refuse a ridge that pulls on a start, which a sequence model does not describe."""
    if path.dynamics.ridge and path.coef_path.start is not None:
        raise ValueError(
            f"stop={criterion._name!r} cannot take both coef_init and a ridge. Set ridge=0, "
            "leave coef_init out, or use a rule that holds rows out."
        )


def first_passage(path: FilterPath, is_due: Callable[[Array], Mask], noise: Array) -> Choice:
    """Stop each target at the first step that `is_due`, which maps (targets or 1, count) steps."""
    # A condition may hold for a while only, so bisect no further than it is first seen to.
    grid = np.union1d(path.dynamics.grid(path.search_end, 12), min(path.horizon, MAX_STEP))
    searched = np.union1d(grid, path.dynamics.oscillating_steps(path.search_end))
    were_due = is_due(searched[None])
    is_found, seen = were_due.any(axis=1), searched[were_due.argmax(axis=1)]
    first = first_step(lambda steps: is_due(steps[:, None])[:, 0], seen)
    stop = np.where(is_found, first, path.search_end)
    steps = np.union1d(grid[grid <= path.search_end], stop)
    # Without noise, running until nothing moves is what every rule means.
    if np.all(is_found | ((noise == 0) & (path.search_end == path.settled))):
        return Choice(stop, steps)
    return Choice(
        stop, steps, Extension(3.0, is_required=True), "The rule's condition was never met"
    )
