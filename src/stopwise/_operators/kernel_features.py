"""What a kernel model keeps in order to predict: the kernel, and the rows that it is centred on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._operators.arrays import as_dense, require_finite, rows_of
from stopwise._operators.devices import HOST, Device, device_of, fetch, namespace
from stopwise._operators.kernels import TRANSLATION_INVARIANT, Kernel
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array, Indices, Matrix

# The operations that one value of a kernel takes, with its exponential.
_VALUE_COST = 10


@dataclass(frozen=True)
class KernelFeatures:
    """A kernel's values against `centres`, which are its own copy of some shifted rows."""

    name: str | None  # unless the kernel is the user's function
    kernel: Kernel
    columns: LinearFeatures
    centres: Matrix

    def centres_at(self, device: Device) -> Matrix:
        """Return the centres on that device."""
        return self.centres if device is HOST else device.put(as_dense(self.centres))

    def values(self, X: Matrix, rows: Indices | slice, centres: Matrix) -> Matrix:
        """Return the kernel between some of the user's rows and centres that are on their device."""
        shifted = self.columns.operator(rows_of(X, rows)).take(slice(None))
        as_centres = sparse.csr_array if sparse.issparse(centres) else as_dense
        return require_finite(self.kernel(as_centres(shifted), centres))

    def work(self, n_values: int) -> int:
        """Return the operations that threads could share. A user's function may not bear them."""
        return 0 if self.name is None else _VALUE_COST * n_values

    def width(self, X: Matrix, n_centres: int) -> int:
        """Return the most values that one row of X becomes, on its way to so many centres."""
        stays_sparse = sparse.issparse(X) and sparse.issparse(self.centres)
        return n_centres if stays_sparse else max(n_centres, int(X.shape[1]))

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        device, n_rows, n_centres = device_of(X), X.shape[0], self.centres.shape[0]
        placed, centres = device.put(coefs), self.centres_at(device)

        def predict(block: slice) -> Any:
            return fetch(placed @ self.values(X, block, centres).T)

        row_blocks = device.blocks(n_rows, self.width(X, n_centres))
        return np.hstack(device.map(predict, row_blocks, self.work(n_rows * n_centres)))

    @property
    def origin(self) -> Array | None:
        """The zero row, if shifting the rows has changed the kernel's values."""
        is_changed = self.columns.shift.any() and self.name not in TRANSLATION_INVARIANT
        return self.columns.origin if is_changed else None


@dataclass(frozen=True)
class UserKernel:
    """The user's function, with its results checked."""

    function: Callable[[Matrix, Matrix], Any]

    def __call__(self, X: Matrix, Z: Matrix) -> Matrix:
        """Return the function's values, in memory of their own."""
        # The function may work in place, and X may be a view of the caller's array.
        values = 1 * as_dense(self.function(1 * X, Z))
        if (shape := tuple(values.shape)) != (expected := (X.shape[0], Z.shape[0])):
            raise ValueError(
                f"The kernel returned shape {shape}, not {expected}. It must take two "
                "matrices and return its value for every pair of rows. For a function f of two "
                "single rows, pass functools.partial(sklearn.metrics.pairwise_kernels, metric=f)."
            )
        if not (xp := namespace(values)).all(xp.isfinite(values)):
            raise ValueError("The kernel returned NaN or infinity. Check it on the rows of X.")
        return values if xp is namespace(X) else device_of(X).put(fetch(values))


@dataclass(frozen=True)
class PrecomputedFeatures:
    """Rows that already hold kernel values against the training rows."""

    origin = None

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        return LinearFeatures(np.zeros(X.shape[1])).apply(coefs, X)
