"""The evidence that some rows belong together, which is that their errors agree."""

from typing import NamedTuple

import numpy as np

from stopwise._data.groups import sums_by
from stopwise._types import Array, Indices

#: In standard errors: enough agreement to act on, and enough to pay for a closer look.
SIGNIFICANT, WORTH_A_TRIAL = 4.0, 3.0
MOST_TARGETS = 20


class Agreement(NamedTuple):
    """The share of the errors' variance that rows with the same code have in common."""

    share: float
    z: float  # in standard errors, were each error's sign random

    @classmethod
    def of(cls, errors: Array, codes: Indices) -> "Agreement":
        """Take (rows, targets) errors. Far ones are clipped, so that a few cannot decide."""
        errors = errors[:, :MOST_TARGETS] - errors[:, :MOST_TARGETS].mean(axis=0)
        errors = errors.clip(-3 * (spread := errors.std()), 3 * spread) / (spread or 1)
        sums, squares, fourths = (sums_by(codes, errors**power) for power in (1, 2, 4))
        others = np.maximum(np.bincount(codes) - 1, 1)[:, None]
        products = np.sum((sums**2 - squares) / others)
        variance = np.sum(2 * (squares**2 - fourths) / others**2)
        return cls(products / (squares.sum() or 1), products / np.sqrt(max(variance, 1e-9)))
