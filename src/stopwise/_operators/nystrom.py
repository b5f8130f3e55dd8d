"""A kernel's feature space, cut down to the span of a few rows by Nyström's method.

If LL' is the kernel among those centres, then L⁻¹ k(centres, x) are the coordinates of x's
projection on their span. Descent on these features is the kernel's own, confined to that span.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from stopwise._memory import even_blocks
from stopwise._operators.arrays import float_type, pivoted_cholesky, rows_of, squared_norms
from stopwise._operators.devices import Device, device_of, fetch
from stopwise._operators.feature_matrix import Blockwise
from stopwise._operators.kernel_features import KernelFeatures
from stopwise._operators.tiles import TiledGram
from stopwise._types import Array, Indices, Matrix

# As shares of the largest squared length: a centre this near the span of the others adds only
# rounding, and one whose squared distance from it is this negative shows an indefinite kernel.
_REDUNDANT, _INDEFINITE = 1e-14, -1e-6
# Multiplying by a triangle in this many panels skips nearly all its zeros.
_PANELS = 8


@dataclass(frozen=True)
class NystromFeatures:
    """Orthonormal coordinates on the span of the centres of `expansion`."""

    expansion: KernelFeatures
    spanning: Indices  # the centres that are not redundant
    whitening: Array  # L⁻¹ for those: each coordinate's dual coefficients, lower triangular

    @classmethod
    def of(cls, expansion: KernelFeatures, device: Device) -> "NystromFeatures":
        """Orthonormalise the centres, evaluating the kernel on that device."""
        matrix = fetch(TiledGram(expansion, device).whole())
        largest = np.abs(matrix).max()
        root, spanning = pivoted_cholesky(matrix, _REDUNDANT * largest)
        if np.min(matrix.diagonal() - squared_norms(root.T)) < _INDEFINITE * largest or (
            largest > matrix.diagonal().max() * (1 - _INDEFINITE)
        ):
            raise ValueError(
                "The kernel is indefinite, so gradient descent on it diverges. Use a positive "
                "semidefinite kernel."
            )
        if not spanning.size:  # the kernel is zero, and one feature of zeros says so
            return cls(expansion, np.zeros(1, dtype=np.intp), np.zeros((1, 1)))
        return cls(expansion, spanning, lapack.dtrtri(root[:, spanning])[0].T)

    @property
    def n_dimensions(self) -> int:
        """The size of the feature space, as the exact kernel among the centres would count it."""
        n_centres, n_columns = self.expansion.centres.shape
        return int(n_columns if self.expansion.name == "linear" else n_centres)

    def operator(self, X: Matrix) -> "Nystrom":
        """Wrap the rows of X."""
        return Nystrom(X, self)

    def dual(self, coefs: Array) -> Array:
        """Return the same functions as coefficients of `expansion`."""
        dual = np.zeros((len(coefs), self.expansion.centres.shape[0]))
        dual[:, self.spanning] = coefs @ self.whitening
        if self.origin is not None:
            # The rows were shifted by the first centre, whose coefficient is therefore free. With
            # a sum of zero, the same coefficients serve the unshifted centres.
            dual[:, 0] -= dual.sum(axis=1)
        return dual

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        return self.expansion.apply(self.dual(coefs), X)

    @property
    def origin(self) -> Array | None:
        """The zero row, if shifting the rows has changed the kernel's values."""
        return self.expansion.origin


class Nystrom(Blockwise):
    """Those features of the training rows, made a block at a time and never held whole.

    Whitening a block costs far more than evaluating it, so products whiten their vectors instead.
    """

    is_kernel = True
    features: NystromFeatures

    def __init__(self, X: Matrix, features: NystromFeatures) -> None:
        width, expansion = len(features.spanning), features.expansion
        super().__init__(X.shape[0], features, np.zeros(width), float_type(X), device_of(X))
        self._X, self.n_dimensions = X, features.n_dimensions
        self._work, self._width = expansion.work(self.n_entries), expansion.width(X, width)
        self._centres = rows_of(expansion.centres_at(self.device), features.spanning)
        self._whitening = self.device.put(features.whitening)

    def take(self, rows: Indices | slice, room: Array | None = None) -> Matrix:
        """Return the features of some rows."""
        values = self._read(rows)
        # From the right, so that each panel overwrites only what the rest do not read.
        for panel in reversed(even_blocks(self.n_coefs, _PANELS)):
            values[:, panel] = values[:, : panel.stop] @ self._whitening[panel, : panel.stop].T
        return values

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""
        return super().forward(coefs @ self.features.whitening, rows)

    def adjoint(self, residuals: Array) -> Array:
        """Return residuals @ features."""
        return super().adjoint(residuals) @ self.features.whitening.T

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        """Return `adjoint` of the responses to `forward`, and their sums, making each row once."""
        gradients, sums = super().sweep(coefs @ self.features.whitening, respond)
        return gradients @ self.features.whitening.T, sums

    def _read(self, rows: Indices | slice, room: Array | None = None) -> Matrix:
        return self.features.expansion.values(self._X, rows, self._centres)
