"""The columns of X as they are."""

from typing import Any

import numpy as np
from scipy import sparse

from stopwise._features.base import ChunkedRows, FeatureMap, Kind, Options
from stopwise._operators.base import Operator
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.matrix_free import MatrixFree, Products
from stopwise._types import Array, Matrix


class Linear(FeatureMap):
    """A coefficient for each column."""

    def fitted_to_chunks(
        self, rows: ChunkedRows, random_state: Any, options: Options
    ) -> tuple[FeatureMap, None]:
        """Return the map itself, as it takes nothing from the rows."""
        return self, None

    def size(self, X: Matrix) -> tuple[Kind, int]:
        """Return how X is stored, and its number of columns."""
        if isinstance(X, Products):
            return "matrix-free", X.shape[1]
        return "sparse" if sparse.issparse(X) else "dense", X.shape[1]

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        """Wrap X, without copying it."""
        if isinstance(X, Products):
            return MatrixFree(X, LinearFeatures(np.zeros(X.shape[1])))
        return LinearFeatures.of(X, weights, may_shift=options.fit_intercept).operator(X)
