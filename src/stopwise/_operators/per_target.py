"""Features that differ between the targets of one model, as they do under learned rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._operators.base import Features
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix


@record
@dataclass(frozen=True)
class PerTargetKernels(Features):
    """Kernels with the same training rows as centres. Target t uses ``kernels[owners[t]]``."""

    kernels: Sequence[Features]
    owners: Indices
    has_centres = True

    def apply(self, coefs: Array, X: Matrix) -> Array:
        predictions = np.empty((len(coefs), X.shape[0]))
        for kernel, targets in self._pairs():
            predictions[targets] = kernel.apply(coefs[targets], X)
        return predictions

    def graph(self, coefs: Array, X: Any) -> Any:
        each = (own.graph(coefs[targets], X) for own, targets in self._pairs())
        return np.column_stack(list(each))[:, np.argsort(self.owners, kind="stable").argsort()]

    def terms(self, coefs: Array, X: Matrix, columns: Indices) -> Array:
        predictions = np.empty((len(coefs), X.shape[0]))
        for kernel, targets in self._pairs():
            predictions[targets] = kernel.terms(coefs[targets], X, columns)
        return predictions

    @property
    def origin(self) -> Array | None:
        return next((each.origin for each in self.kernels if each.origin is not None), None)

    def _pairs(self) -> list[tuple[Features, Indices]]:
        return [(each, np.flatnonzero(self.owners == n)) for n, each in enumerate(self.kernels)]
