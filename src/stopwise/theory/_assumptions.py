"""Turning what a user assumes about the noise and the coefficients into a `Setting`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number
from stopwise._diagnostics import warn
from stopwise._engines.precision import EPSILON
from stopwise._engines.replicates import replicate_diagnostics
from stopwise._operators.decompositions import eigenpairs
from stopwise._types import Array, Indices, Matrix
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import as_covariance, as_data, as_non_negative
from stopwise.theory._setting import Setting
from stopwise.theory._variances import estimate_variances

_LARGEST = 1e100  # the largest variance: the square of the largest magnitude allowed in data
# Eigenvalues within this relative difference count as one repeated eigenvalue.
_REPEATED = 1e-8
_ROUNDING = 16 * EPSILON
# Errors in computed eigenvectors put up to this fraction of a variance off the diagonal.
_EIGENVECTOR_ERROR = 1e-9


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

    @classmethod
    def of_targets(
        cls,
        noise_var: Any,
        signal_var: Any,
        coef: Any,
        test_cov: Any,
        ridge: float,
        coef_init: Any,
        init_var: float,
        n_targets: int | None = None,
    ) -> list["Assumptions"]:
        """Return those of each target. An argument that has no axis for the targets serves all."""
        given = {
            "noise_var": noise_var,
            "signal_var": signal_var,
            "coef": coef,
            "coef_init": coef_init,
        }
        own = {
            name: np.asarray(v) for name, v in given.items() if np.ndim(v) == 1 + ("coef" in name)
        }
        count = n_targets or max(map(len, own.values()), default=1) or 1
        for name, values in own.items():
            if len(values) != count:
                raise ValueError(
                    f"{name} is for {len(values):,} target(s), but there are {count:,}."
                )
        shared: dict[str, Any] = given | {
            "test_cov": test_cov,
            "ridge": ridge,
            "init_var": init_var,
        }
        return [cls(**shared | {name: v[i] for name, v in own.items()}) for i in range(count)]

    def on_spectrum(self, eigenvalues: Array, n_rows: int) -> Setting:
        """Return the setting, if the vectors and the covariance are in the eigenbasis already."""
        setting, size = self._unrotated(eigenvalues, n_rows), len(eigenvalues)
        if self.test_cov is None:
            return setting
        if np.ndim(self.test_cov) == 1:
            return replace(setting, weights=as_non_negative("test_cov", self.test_cov, size))
        return _with_test_covariance(setting, as_covariance(self.test_cov, size))

    def on_data(self, decomposition: Decomposition) -> Setting:
        """Return the setting, rotating the vectors and the covariance into X's eigenbasis."""
        setting = self._unrotated(decomposition.eigenvalues, decomposition.n_rows)
        vectors = setting.coef, setting.error
        if self.test_cov is None:
            # The test rows are then X's, so skip building a null-space basis, which may be huge.
            coef, error = (decomposition.coordinates(v) if v.any() else v for v in vectors)
            return replace(setting, coef=coef, error=error, directions=decomposition.directions)
        covariance = as_covariance(self.test_cov, len(setting.eigenvalues))
        basis = decomposition.basis()
        setting = replace(setting, coef=basis @ setting.coef, error=basis @ setting.error)
        return _with_test_covariance(replace(setting, directions=basis), covariance)

    def _unrotated(self, eigenvalues: Array, n_rows: int) -> Setting:
        shape = eigenvalues.shape
        start = np.zeros(shape)
        if self.coef_init is not None:
            start = as_data("coef_init", self.coef_init, shape)
        coef = start if self.coef is None else as_data("coef", self.coef, shape)
        signal_var = None if self.signal_var is None else float(self.signal_var)
        variances = float(self.noise_var), signal_var, float(self.init_var)
        vectors = coef, start - coef, eigenvalues
        setting = Setting(eigenvalues, n_rows, float(self.ridge), *variances, *vectors)
        return replace(setting, is_in_sample=self.test_cov is None)


def with_estimates(
    each: list[Assumptions], X: Matrix, y: ArrayLike, is_known: tuple[bool, bool], *, centre: bool
) -> list[Setting]:
    """Return each target's setting, estimating whichever of τ² and σ² is not known from `y`."""
    (n_rows, n_coefs), start = X.shape, None
    targets = as_data("y", y, (n_rows,), (n_rows, len(each))).reshape(n_rows, -1).T
    if each[0].coef_init is not None:
        start = np.array([as_data("coef_init", own.coef_init, (n_coefs,)) for own in each])
    decomposition = Decomposition(X, targets, start=start, centre=centre)
    if not is_known[0]:
        warn(*replicate_diagnostics(decomposition.problem))
    given = np.array([(own.noise_var, own.signal_var) for own in each], dtype=np.float64)
    model = decomposition.engine.sequence_model()
    noises, signals = estimate_variances(
        model, *np.where(is_known, given, np.nan).T, per_target=True
    )
    return [
        replace(own, noise_var=noise, signal_var=signal).on_data(decomposition)
        for own, noise, signal in zip(each, noises, signals, strict=True)
    ]


def _with_test_covariance(setting: Setting, covariance: Array) -> Setting:
    """Add a test covariance to the setting, rotating it onto the directions if there are any."""
    # The rounding error of entry (i, j) is proportional to scales[i] * scales[j].
    scales, basis = np.sqrt(covariance.diagonal()), setting.directions
    if basis is not None:
        basis = basis.copy()
        covariance, scales = basis @ covariance @ basis.T, np.abs(basis) @ scales
    vectors = np.stack([setting.coef, setting.error])
    # Under an isotropic prior only the variances count, so any basis serves. Otherwise, choose
    # the directions of each repeated eigenvalue to be uncorrelated on the test rows.
    for group in [] if setting.is_isotropic else _repeated(setting.eigenvalues):
        if not _is_diagonal(block := covariance[np.ix_(group, group)], scales[group]):
            rotation = eigenpairs(block)[1][::-1].T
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
    allowed = _EIGENVECTOR_ERROR * np.maximum.outer(variances, variances)
    allowed += _ROUNDING * np.outer(scales, scales)
    return bool(np.all(np.abs(covariance - np.diag(variances)) <= allowed))
