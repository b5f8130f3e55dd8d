"""Least squares as a sequence of independent scalar problems, one for each eigendirection."""

from dataclasses import dataclass

from stopwise._types import Array


@dataclass(frozen=True)
class SequenceModel:
    """The start's residuals in the eigenbasis, which is all that a formula for risk can use.

    A target's energies and its remainder add up to its mean squared error at step 0.
    """

    eigenvalues: Array  # (directions,), positive
    energies: Array  # (targets, directions)
    remainder: Array  # (targets,): what no iterate can explain
    test_variances: Array  # (directions,): of the rows to predict for
    n_rows: int  # of positive weight
    n_free: int  # the rows, less one for an intercept
    n_coefs: int
