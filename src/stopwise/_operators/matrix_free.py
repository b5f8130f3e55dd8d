"""A matrix that is known only by its products, such as a blur or a tomographic projection."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from stopwise._operators.base import Features, Operator
from stopwise._types import Array, Indices

# The relative tolerance of the adjoint test. Even a float32 operator passes it by a wide margin.
_ADJOINT_ERROR = 1e-4


def is_matrix_free(X: Any) -> bool:
    """Say whether X is an operator, as SciPy's and PyLops' are."""
    return isinstance(X, Products) or (hasattr(X, "matvec") and hasattr(X, "shape"))


@dataclass(frozen=True)
class Products:
    """The user's operator, with the `shape`, `dtype` and row slices that estimators expect of X."""

    operator: Any
    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, X: Any) -> "Products":
        """Wrap a real operator."""
        if isinstance(X, Products):
            return X
        if (operator := aslinearoperator(X)).dtype.kind == "c":
            raise ValueError("X is a complex operator. Stack its real and imaginary parts.")
        return cls(operator)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.operator.shape[0]), int(self.operator.shape[1])

    def __getitem__(self, rows: slice) -> "Products":
        selection = sparse.eye_array(self.shape[0], format="csr")[rows]
        return Products(aslinearoperator(selection) @ self.operator)

    def scaled(self, factors: Array) -> "Products":
        """Return the operator with each column multiplied by a factor."""
        return Products(self.operator @ aslinearoperator(sparse.diags_array(factors)))

    def forward(self, coefs: Array) -> Array:
        """Return coefs @ X.T."""
        return _multiply_each(self.operator.matvec, coefs, self.shape[0])

    def adjoint(self, residuals: Array) -> Array:
        """Return residuals @ X."""
        return _multiply_each(self.operator.rmatvec, residuals, self.shape[1])

    def check_adjoint(self) -> None:
        """Raise unless rmatvec is the transpose of matvec, or the model would be silently wrong."""
        draws = np.random.default_rng(0)
        residuals, coefs = (draws.standard_normal((1, length)) for length in self.shape)
        try:
            gradient = self.adjoint(residuals)
        except NotImplementedError:  # SciPy's sign that none was given
            raise ValueError("X has no rmatvec, and descent needs that product too.") from None
        predictions = self.forward(coefs)
        left, right = np.vdot(predictions, residuals), np.vdot(coefs, gradient)
        sizes = np.linalg.norm(predictions) + np.linalg.norm(gradient)
        if abs(left - right) > _ADJOINT_ERROR * sizes:
            raise ValueError(
                f"X's rmatvec is not the transpose of its matvec: for random u and v, (Xu)·v is "
                f"{left:.6g} but u·(X'v) is {right:.6g}."
            )


class MatrixFree(Operator):
    """The training rows as a user's operator. The spectral engine cannot work with it."""

    is_dual = False

    def __init__(self, X: Products, features: Features) -> None:
        X.check_adjoint()
        self._X, self.features = X, features
        self.n_rows, self.n_coefs = X.shape
        self.n_dimensions = self.n_coefs

    def passes(self) -> AbstractContextManager[object]:
        """Leave BLAS's threads to the user's operator."""
        return nullcontext()

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        predictions = self._X.forward(coefs)
        return predictions if rows is None else predictions[:, rows]

    def adjoint(self, residuals: Array) -> Array:
        return self._X.adjoint(residuals)


def _multiply_each(product: Any, vectors: Array, length: int) -> Array:
    """Multiply one flat vector at a time, which is all that some operators accept."""
    images = np.zeros((len(vectors), length))
    for index in np.flatnonzero(vectors.any(axis=1)):
        # An operator may work in place.
        images[index] = product(vectors[index].copy())
    if not np.isfinite(images).all():
        raise ValueError("X's products hold NaN or infinity. Check its matvec and rmatvec.")
    return images
