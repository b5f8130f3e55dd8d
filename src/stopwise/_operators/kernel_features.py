"""What a kernel model keeps in order to predict: the kernel, and the rows that it is centred on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._diagnostics import Diagnostic
from stopwise._operators.arrays import as_dense, require_finite, rows_of, squared_norms
from stopwise._operators.base import Features
from stopwise._operators.devices import HOST, Device, device_of, fetch
from stopwise._operators.kernels import TRANSLATION_INVARIANT, kernel_function
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array, Indices, Matrix

# The operations that one value of a kernel takes, with its exponential.
_VALUE_COST = 10
_COLUMN_SCALES = Diagnostic(
    "column_scales",
    "The columns of X differ so much in scale that the linear kernel loses the smallest in "
    "rounding.",
    "Standardise them, or use StopRegressor or StopClassifier.",
)


@dataclass
class KernelFeatures(Features):
    """A kernel's values against `centres`, which are its own copy of some rows, less `shift`."""

    name: str | Callable[..., Any]  # or the user's function
    gamma: float | None
    params: Mapping[str, Any]
    shift: Array
    centres: Matrix
    kind, has_centres = "kernel", True

    def __post_init__(self) -> None:
        self.kernel = kernel_function(self.name, self.gamma, self.params)
        self._columns = LinearFeatures(self.shift)

    def centres_at(self, device: Device) -> Matrix:
        """Return the centres on that device."""
        return self.centres if device is HOST else device.put(as_dense(self.centres))

    def values(self, X: Matrix, rows: Indices | slice, centres: Matrix) -> Matrix:
        """Return the kernel between some of the user's rows and centres on the same device."""
        shifted = self._columns.operator(rows_of(X, rows)).take(slice(None))
        as_centres = sparse.csr_array if sparse.issparse(centres) else as_dense
        return require_finite(self.kernel(as_centres(shifted), centres))

    def work(self, n_values: int) -> int:
        """Return the operations that threads could share. A user's function may not bear them."""
        return 0 if callable(self.name) else _VALUE_COST * n_values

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
        is_changed = self.shift.any() and self.name not in TRANSLATION_INVARIANT
        return self._columns.origin if is_changed else None

    @property
    def kernel_bound(self) -> float | None:
        """One for the kernels of distance alone, whose value at distance zero is one."""
        return 1.0 if self.name in TRANSLATION_INVARIANT else None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A warning if some columns are too small to show in the linear kernel's rounded values."""
        squares = squared_norms(self.centres.T) if self.name == "linear" else np.zeros(1)
        return [_COLUMN_SCALES] if np.any((squares > 0) & (squares < 1e-11 * squares.max())) else []


@dataclass(frozen=True)
class PrecomputedFeatures(Features):
    """Rows that already hold kernel values against the training rows."""

    kind, has_centres = "precomputed", True

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        return LinearFeatures(np.zeros(X.shape[1])).apply(coefs, X)
