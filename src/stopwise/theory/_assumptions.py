"""Turning what a user assumes about the noise, the truth and the start into a `Setting`."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number
from stopwise._engines.precision import EPSILON
from stopwise._types import Array, Indices
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import as_covariance, as_data, as_non_negative
from stopwise.theory._setting import Setting

_LARGEST = 1e100  # the square of the largest data
# Eigenvalues this close, relatively, are one repeated eigenvalue.
_REPEATED = 1e-8
_ROUNDING = 16 * EPSILON
# Computed eigenvectors mix this much, which leaks a share of one variance into a covariance.
_MIXING = 1e-9


@dataclass(frozen=True)
class Assumptions:
    """The arguments of `Risk`, which documents them."""

    noise_var: float
    signal_var: float | None
    coef: ArrayLike | None
    test_cov: ArrayLike | None
    ridge: float
    coef_init: ArrayLike | None
    init_var: float

    def __post_init__(self) -> None:
        if (self.signal_var is None) == (self.coef is None):
            raise ValueError(
                "Give either coef, the true coefficients, or signal_var, their variance under "
                "an isotropic prior; not both, and not neither."
            )
        if self.signal_var is not None:
            check_number("signal_var", self.signal_var, at_most=_LARGEST)
        check_number("noise_var", self.noise_var, at_most=_LARGEST)
        check_number("init_var", self.init_var, at_most=_LARGEST)
        check_number("ridge", self.ridge)

    def on_spectrum(self, eigenvalues: Array, n_rows: int) -> Setting:
        """Return the setting, if the vectors and the covariance are in the eigenbasis already."""
        setting, size = self._unturned(eigenvalues, n_rows), len(eigenvalues)
        if self.test_cov is None:
            return setting
        if np.ndim(self.test_cov) == 1:
            return replace(setting, weights=as_non_negative("test_cov", self.test_cov, size))
        return _with_test_covariance(setting, as_covariance(self.test_cov, size))

    def on_data(self, decomposition: Decomposition) -> Setting:
        """Return the setting, if they are in the coordinates of X's columns."""
        setting = self._unturned(decomposition.eigenvalues, decomposition.n_rows)
        vectors = setting.coef, setting.error
        if self.test_cov is None:
            # No test row has a part in the null space, which for wide data is too large to span.
            coef, error = (decomposition.coordinates(v) if v.any() else v for v in vectors)
            return replace(setting, coef=coef, error=error, directions=decomposition.directions)
        covariance = as_covariance(self.test_cov, len(setting.eigenvalues))
        basis = decomposition.basis()
        setting = replace(setting, coef=basis @ setting.coef, error=basis @ setting.error)
        return _with_test_covariance(replace(setting, directions=basis), covariance)

    def _unturned(self, eigenvalues: Array, n_rows: int) -> Setting:
        shape = eigenvalues.shape
        start = np.zeros(shape)
        if self.coef_init is not None:
            start = as_data("coef_init", self.coef_init, shape)
        coef = start if self.coef is None else as_data("coef", self.coef, shape)
        return Setting(
            eigenvalues,
            n_rows,
            float(self.ridge),
            float(self.noise_var),
            None if self.signal_var is None else float(self.signal_var),
            float(self.init_var),
            coef,
            start - coef,
            weights=eigenvalues,
        )


def _with_test_covariance(setting: Setting, covariance: Array) -> Setting:
    """Return the setting under this covariance.

    It is over X's columns if the setting has directions, and otherwise in the eigenbasis already.
    """
    # Each entry is rounded in proportion to the product of two of these.
    scales, basis = np.sqrt(covariance.diagonal()), setting.directions
    if basis is not None:
        basis = basis.copy()
        covariance, scales = basis @ covariance @ basis.T, np.abs(basis) @ scales
    vectors = np.stack([setting.coef, setting.error])
    # Under an isotropic prior only the variances count, so any basis serves. Otherwise, choose
    # the directions of each repeated eigenvalue to be uncorrelated on the test rows.
    for group in [] if setting.is_isotropic else _repeated(setting.eigenvalues):
        if not _is_diagonal(block := covariance[np.ix_(group, group)], scales[group]):
            rotation = np.linalg.eigh(block).eigenvectors
            vectors[:, group], scales[group] = vectors[:, group] @ rotation, scales[group].max()
            covariance[:, group] = covariance[:, group] @ rotation
            covariance[group] = rotation.T @ covariance[group]
            if basis is not None:
                basis[group] = rotation.T @ basis[group]
    variances = covariance.diagonal()
    return replace(
        setting,
        coef=vectors[0],
        error=vectors[1],
        weights=np.where(variances > _ROUNDING * scales**2, variances, 0.0),
        covariance=covariance,
        directions=basis,
        commutes=_is_diagonal(covariance, scales),
    )


def _repeated(eigenvalues: Array) -> list[Indices]:
    order = np.argsort(eigenvalues, kind="stable")
    ordered = eigenvalues[order]
    groups = np.split(order, 1 + np.flatnonzero(np.diff(ordered) > _REPEATED * ordered[1:]))
    return [group for group in groups if len(group) > 1]


def _is_diagonal(covariance: Array, scales: Array) -> bool:
    variances = covariance.diagonal()
    allowed = _MIXING * np.maximum.outer(variances, variances)
    allowed += _ROUNDING * np.outer(scales, scales)
    return bool(np.all(np.abs(covariance - np.diag(variances)) <= allowed))
