"""What the linear estimators share: a coefficient for each column."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from stopwise._estimators.auto import Kind, Shape
from stopwise._estimators.chunked import ChunkedModel
from stopwise._estimators.inputs import starting_coefs
from stopwise._estimators.job import Job
from stopwise._estimators.layout import read_only
from stopwise._estimators.sample import Sample
from stopwise._operators.base import Operator
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.matrix_free import MatrixFree, Products
from stopwise._types import Array


class LinearModel(ChunkedModel):
    """Descent on the columns of X."""

    _takes_operators = True

    @property
    def coef_(self) -> Any:
        """The model's coefficients."""
        check_is_fitted(self)
        return read_only(self._layout.coef(self._model))

    def _shape(self, sample: Sample) -> Shape:
        n_rows, n_columns = sample.X.shape
        kind: Kind = "sparse" if sparse.issparse(sample.X) else "dense"
        kind = "matrix-free" if isinstance(sample.X, Products) else kind
        return Shape(kind, n_rows, n_columns, sample.n_targets)

    def _operator(self, job: Job) -> tuple[Operator, dict[str, Any]]:
        sample = job.sample
        if isinstance(sample.X, Products):
            return MatrixFree(sample.X, LinearFeatures(np.zeros(sample.X.shape[1]))), {}
        features = LinearFeatures.of(sample.X, sample.weights, may_shift=self.fit_intercept)
        return features.operator(sample.X), {}

    def _start(self, coef_init: ArrayLike, shape: Shape) -> Array:
        return starting_coefs(coef_init, shape.targets, shape.columns, targets_last=False)
