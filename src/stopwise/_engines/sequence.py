"""Least squares as a sequence of scalar problems, one for each eigendirection."""

from dataclasses import dataclass

from stopwise._types import Array


@dataclass(frozen=True)
class SequenceModel:
    """The start's residuals in the eigenbasis, which is all that a formula for risk can use.

    A target's energies and its remainder add up to its mean squared error at step 0. Noise of
    variance τ² puts τ² / n_rows * noise_scales into the energies, and τ² / n_rows * n_spare into
    the remainder. With equal weights the scales are 1, and the other two are plain counts.
    """

    eigenvalues: Array  # (directions,), positive and descending
    energies: Array  # (targets, directions)
    remainder: Array  # (targets,): what no iterate can explain
    test_variances: Array  # (directions,): of the rows to predict for
    noise_scales: Array  # (directions,)
    n_rows: float  # the effective number, 1 / sum(weights**2)
    n_spare: float  # the rows that neither the directions nor an intercept use up
    n_void: Array  # (targets,): dimensions that lack noise by construction, as a copied row does
    n_dimensions: int  # of the feature space, or the rows if that is not known
