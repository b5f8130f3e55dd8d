"""The combiner of classifiers in formats 2 and 3, whose members estimated probabilities."""

from dataclasses import dataclass

import numpy as np

from stopwise._classes import log_softmax
from stopwise._records import record
from stopwise._table.combiners import Softmax, by_class
from stopwise._types import Array, Mask

# An estimate may be negative, so its logarithm is taken after a softplus, and above a floor.
_SOFTNESS, _FLOOR = 0.05, 0.02


@record
@dataclass(frozen=True)
class IndicatorSoftmax(Softmax):
    """A class's score rises with each estimate for it, and with the logarithm of each kernel's."""

    log_slopes: Array

    def __call__(self, outputs: Array) -> Array:
        estimates = by_class(outputs)
        logs = np.log(_FLOOR + _SOFTNESS * np.logaddexp(0, estimates / _SOFTNESS))
        terms = self.slopes[:, None, None] * estimates + self.log_slopes[:, None, None] * logs
        return log_softmax(terms.sum(axis=0) + self.intercepts)

    @property
    def is_used(self) -> Mask:
        return self.slopes + self.log_slopes > 0

    def mix(self, label: int, n_targets: int) -> Array:
        # Of two classes, an estimate raises one score as much as it lowers the other.
        return super().mix(label, n_targets) * (2 if n_targets == 1 else 1)
