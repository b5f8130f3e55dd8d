"""Bringing a test covariance into the eigenbasis, and finding whether it is diagonal there."""

from dataclasses import replace

import numpy as np

from stopwise._engines.precision import EPSILON
from stopwise._types import Array, Indices
from stopwise.theory._setting import Setting

# Eigenvalues this close, relatively, are one repeated eigenvalue.
_REPEATED = 1e-8
_ROUNDING = 16 * EPSILON
# Computed eigenvectors mix this much, which leaks a share of one variance into a covariance.
_MIXING = 1e-9


def with_test_covariance(setting: Setting, covariance: Array) -> Setting:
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
