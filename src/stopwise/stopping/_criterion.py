"""What the rules that hold no rows out of least squares share: their base, and their variances."""

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number, check_per_target
from stopwise._component import Component
from stopwise._engines.engine import Need
from stopwise._engines.filter_path import FilterPath, SequenceModel
from stopwise._engines.problem import Problem
from stopwise._types import Array
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Rule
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


def sequence_model_of(path: FilterPath) -> SequenceModel:
    """Return the residuals in the eigenbasis, which `Need.SEQUENCE_MODEL` guarantees."""
    assert path.sequence_model is not None
    return path.sequence_model


def for_each_target(name: str, value: ArrayLike | None, problem: Problem) -> Array:
    """Return a setting as one number for each target, or NaN if it was not given."""
    n_targets = len(problem.targets)
    values = np.asarray(value, dtype=np.float64)
    check_per_target(name, "number", values.shape, n_targets)
    return np.full(n_targets, values)


def estimated_variances(
    path: FilterPath, problem: Problem, noise_var: ArrayLike | None, signal_var: ArrayLike | None
) -> Variances:
    """Return the variances that were given, and estimates of the others."""
    noise = for_each_target("noise_var", noise_var, problem)
    signal = for_each_target("signal_var", signal_var, problem)
    return estimate_variances(sequence_model_of(path), noise, signal, per_target=problem.per_target)


def estimated_noise(path: FilterPath, problem: Problem, noise_var: ArrayLike | None) -> Variances:
    """Return the variances for a rule that needs only the noise's. If that is given, σ² is NaN."""
    if noise_var is None:
        return estimated_variances(path, problem, None, None)
    return given_noise(problem, noise_var)


def given_noise(problem: Problem, noise_var: ArrayLike) -> Variances:
    noise = pooled(for_each_target("noise_var", noise_var, problem), per_target=problem.per_target)
    return Variances(noise, np.full_like(noise, np.nan))
