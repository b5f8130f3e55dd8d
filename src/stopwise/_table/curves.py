"""Piecewise linear curves of single features, which are constant outside their knots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stopwise._caching import cached_property
from stopwise._operators.numba_loops import MANY_ROWS, ran
from stopwise._types import Array, Indices


@dataclass(frozen=True)
class Curves:
    """For each of some features, its ascending knots and the curve's values there."""

    features: Indices
    knots: Sequence[Array]
    values: Sequence[Array]

    def __call__(self, X: Array) -> Array:
        """Return the (rows, curves) values."""
        out = np.empty((len(X), len(self.features)))
        if len(X) >= MANY_ROWS and out.size:
            X = np.ascontiguousarray(X)
            if ran("compiled_models.curves", X, *self._points, out):
                return out
        for place, feature in enumerate(self.features.tolist()):
            out[:, place] = np.interp(X[:, feature], self.knots[place], self.values[place])
        return out

    @cached_property
    def _points(self) -> tuple[Indices, Indices, Array]:
        pairs = zip(self.knots, self.values, strict=True)
        points = [[x, y, np.append(0, np.diff(y) / np.diff(x))] for x, y in pairs]
        return self.features, np.cumsum([0, *map(len, self.knots)]), np.hstack(points)
