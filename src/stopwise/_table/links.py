"""The scale on which a stack combines its members."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stopwise._records import record
from stopwise._types import Array
from stopwise.losses import Loss

# A share of the mean. A lower estimate would have a huge logarithm.
_LEAST_MEAN = 0.01


@record
@dataclass(frozen=True)
class Link:
    """Says what members output, for a number as (y - `centre`) / `unit`."""

    kind: Literal["score", "mean", "log"] = "mean"
    centre: float = 0.0
    unit: float = 1.0

    def __call__(self, scores: Array, loss: Loss) -> Array:
        """Convert the (rows, targets) scores of an estimator that has this loss."""
        if self.kind == "score":
            return scores
        means: Array = (loss._mean(scores) - self.centre) / self.unit
        return means if self.kind == "mean" else np.log(np.maximum(means, _LEAST_MEAN))

    def is_linear(self, loss: Loss) -> bool:
        """Say whether the conversion only shifts and scales."""
        return self.kind == "score" or (self.kind == "mean" and not loss._power)
