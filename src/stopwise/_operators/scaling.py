"""Multiplying each column by a factor, which is how descent gets a rate for each feature.

Descent on X with a diagonal matrix of rates D is plain descent on X √D.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from stopwise._operators.arrays import as_dense, columns_of
from stopwise._operators.devices import device_of
from stopwise._operators.matrix_free import Products
from stopwise._types import Array, Indices, Matrix


@dataclass(frozen=True)
class Scaling:
    """A factor for each column of X. The columns outside `kept` have factor 0, and are left out."""

    factors: Array
    kept: Indices | None = None  # by default, all

    def rows(self, X: Matrix) -> Matrix:
        """Return a scaled copy of X in float64, stored as X is."""
        factors = self.factors
        if self.kept is not None:
            X, factors = columns_of(X, self.kept), factors[self.kept]
        if isinstance(X, Products):
            return X.scaled(factors)
        if sparse.issparse(X):
            parts = X.data * factors[X.indices], X.indices, X.indptr
            return sparse.csr_array(parts, X.shape, copy=True)
        if isinstance(X, np.ndarray):
            return np.multiply(X, factors, order="C", subok=False)
        return as_dense(X) * device_of(X).put(factors)

    def widened(self, values: Array) -> Array:
        """Given values for the kept columns along the last axis, add zeros for the others."""
        if self.kept is None:
            return values
        result = np.zeros((*values.shape[:-1], len(self.factors)))
        result[..., self.kept] = values
        return result

    def divided(self, values: Array) -> Array:
        """Divide a value for each column by its factor. The result is 0 where that is 0."""
        return np.divide(values, self.factors, out=np.zeros_like(values), where=self.factors > 0)
