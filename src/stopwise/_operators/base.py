"""The interfaces through which engines see data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._operators.devices import HOST, Device
from stopwise._threads import blas_held
from stopwise._types import Array, Indices, Matrix

if TYPE_CHECKING:
    from stopwise._operators.scaling import Scaling

#: A Hessian-vector product for each of several fits. Maps coefficients c to the centred
#: predictions Xc for every row, and to the adjoint of those predictions times the fit's weights.
Curvature: TypeAlias = Callable[[Array], tuple[Array, Array]]


class Features(ABC):
    """What a fitted model keeps in order to apply coefficients to new rows.

    A model file holds `kind` and the fields of the dataclass, so their names must not change.
    """

    #: Whether users get a coefficient for each centre of a kernel, rather than for each column.
    has_centres: ClassVar[bool] = False

    @abstractmethod
    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""

    def graph(self, coefs: Array, X: Any) -> Any:
        """Do as `apply` does for a plain model and a graph's rows, but return the transpose."""
        return X @ coefs.T

    @property
    def origin(self) -> Array | None:
        """A row of zeros if rows are shifted, as the user's intercept is the prediction there."""
        return None

    @property
    def kernel_bound(self) -> float | None:
        """The length that no row can exceed in feature space, if there is one."""
        return None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What the user should know about these features."""
        return []

    def plain(self, coefs: Array) -> tuple["Features", Array]:
        """Return an equivalent model's features and coefficients, as users and files see them."""
        return self, coefs

    def unscaled(self, coefs: Array, scaling: "Scaling") -> tuple["Features", Array]:
        """Given a plain model of scaled rows, return the same model of the rows as they were."""
        raise NotImplementedError

    def squared_lengths(self, X: Matrix) -> Array:
        """Return the squared length in feature space of each row of X, which is on the host."""
        raise ValueError(
            "return_std needs the kernel of each new row with itself, which a precomputed kernel "
            "does not give. Use a named kernel or a function."
        )

    def terms(self, coefs: Array, X: Matrix, columns: Indices) -> Array:
        """Return what some columns add to the intercept, if the model is a sum over its columns."""
        raise NotImplementedError


class Operator(ABC):
    """The training rows, as a linear map from coefficients to predictions."""

    #: Whether there is a coefficient for each row, rather than for each column.
    is_dual: bool
    #: Whether the rows come from a kernel, and so are only as accurate as its rounded values.
    is_kernel: bool = False
    #: The most by which the user has rounded an entry of a precomputed kernel.
    entry_error: float = 0.0
    #: That of the predictions in a `sweep`.
    precision: np.dtype[Any] = np.dtype(np.float64)
    device: Device = HOST
    features: Features
    n_rows: int
    n_coefs: int
    #: The dimension of the feature space, or None if it is infinite or unknown, as for kernels.
    n_dimensions: int | None = None

    @abstractmethod
    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""

    @abstractmethod
    def adjoint(self, residuals: Array) -> Array:
        """Return the gradient for these weighted residuals: residuals @ X, unless it is dual."""

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        """Return `adjoint` of the responses to the predictions, and their sums over the rows."""
        responses = respond(slice(0, self.n_rows), np.array(self.forward(coefs)))
        return np.array(self.adjoint(responses)), responses.sum(axis=1)

    def beside(self, by_row: Any) -> Callable[..., list[Any]]:
        """Return a function that runs ``task(operator, by_row, *arguments)`` where the rows are.

        It gives a result for each chunk of them, whose task gets a slice of `by_row`.
        """
        return lambda task, *arguments: [task(self, by_row, *arguments)]

    def passes(self) -> AbstractContextManager[object]:
        """Return a context that sets up threads for many products in a row."""
        return blas_held()

    def curvature(self, weights: Array, centring: Array) -> Curvature:
        """Return the Hessian-vector product of fits with these (fits, rows) weights."""

        def multiply(coefs: Array) -> tuple[Array, Array]:
            predictions = self.forward(coefs)
            predictions -= np.vecdot(predictions, centring)[:, None]
            return predictions, self.adjoint(predictions * weights)

        return multiply

    def mean_row(self, weights: Array) -> Array:
        """Return the vector whose product with coefficients is their mean prediction."""
        return np.asarray(self.adjoint(weights[None])[0])

    def squared_mean_lengths(self, weights: Array) -> Array:
        """Return the squared length, in feature space, of the mean row under each of `weights`."""
        return np.asarray(np.abs(np.vecdot(self.forward(self.adjoint(weights)), weights)))

    def centred(self, coefs: Array, mean_row: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, less the prediction for `mean_row`."""
        predictions = self.forward(coefs, rows)
        predictions -= (coefs @ mean_row)[:, None]
        return predictions


class StoredOperator(Operator):
    """An operator whose individual rows can be read, unlike a matrix-free one."""

    @abstractmethod
    def squared_lengths(self) -> Array:
        """Return the squared length of each row, in feature space."""

    @abstractmethod
    def inner_products(self, rows: Indices) -> Array:
        """Return the inner products, in feature space, of `rows` with every row."""

    def squared_distances(self, rows: Indices) -> Array:
        """Return the squared distances, in feature space, from `rows` to every row."""
        norms = self.squared_lengths()
        return np.asarray(norms[rows, None] + norms - 2 * self.inner_products(rows))
