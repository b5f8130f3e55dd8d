"""Checking the weights of rows."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from stopwise._types import Array

NO_WEIGHT = "Every sample_weight is zero. At least one must be positive."


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return a non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one weight for each of the {n_rows} rows; "
            f"got shape {weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative at row {weights.argmin()}. To ignore a row, give it 0."
        )
    return np.asarray(weights)


def normalised(weights: Array) -> tuple[Array, float]:
    """Return row weights that sum to one, and what they summed to."""
    if not weights.any():
        raise ValueError(NO_WEIGHT)
    largest = float(weights.max())
    weights = weights / largest
    check_balance(1.0, np.delete(weights, weights.argmax()).sum(), f"at row {weights.argmax()}")
    return weights / weights.sum(), largest * float(weights.sum())


def check_balance(heaviest: float, others: float, where: str) -> None:
    """Refuse a weight beside which the sum of all others is lost."""
    if 0 < others < 1e-14 * heaviest:
        raise ValueError(
            f"sample_weight {where} outweighs all other rows over 1e14-fold, "
            "so they are lost in rounding. Lower it, or give them 0."
        )
