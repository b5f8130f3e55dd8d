"""The variances of the noise and of an isotropic signal, from their marginal likelihood.

Along the eigenvector of s, the start's residual has mean square τ²/n · (1 + ρs), where ρ = n·σ²/τ².
Outside the eigenvectors' span it is pure noise. Given ρ, τ² has a closed form, so only ρ is sought.

Maximum likelihood is poor where the likelihood is flat: it often finds a signal in pure noise, and
with more columns than rows, no noise at all. So take the posterior under a flat prior on log ρ. If
most of it lies below the least detectable ρ, there is no signal. Otherwise ρ is the median of the
rest, which agrees with the maximum whenever the likelihood has a sharp peak.

Sample weights cause small correlations between the directions' noise. Those are ignored, both here
and in the risk on `X_target`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.precision import EPSILON
from stopwise._types import Array

# The likelihood can level off as ρ tends to 0 or to infinity, so the prior must be truncated. It
# runs from _LOWEST times the least detectable ρ, to where ρs is _HIGHEST for the smallest s.
_LOWEST, _HIGHEST = 1e-3, 1e2
# At an end where the likelihood falls to zero, this factor is used instead: in effect, no limit.
_WIDEST = EPSILON**-3
_GRID_SIZE = 128
_NEGLIGIBLE_LOG = 16.0  # cells this far below the peak log-likelihood have 1e-7 of its density


class Variances(NamedTuple):
    """τ² and σ², for each target or for all."""

    noise: Array
    signal: Array


def estimate_variances(
    model: SequenceModel, noise: Array, signal: Array, *, per_target: bool
) -> Variances:
    """Fill in whichever of each target's `noise` and `signal` variances are NaN."""
    columns, n_pooled = [model.energies, model.remainder, model.noiseless_dof, noise, signal], 1
    if not per_target:
        columns, n_pooled = [column.mean(axis=0, keepdims=True) for column in columns], len(noise)
    likelihoods = (_Likelihood(model, n_pooled, *target) for target in zip(*columns, strict=True))
    return Variances(*np.array([likelihood.estimate() for likelihood in likelihoods]).T)


class _Likelihood:
    """One target's likelihood of ρ, with τ² given, implied by σ², or else profiled out."""

    def __init__(
        self,
        model: SequenceModel,
        n_pooled: int,
        energies: Array,
        remainder: float,
        noiseless_dof: float,
        noise: float,
        signal: float,
    ) -> None:
        self._n_rows, self._n_pooled = model.n_rows, n_pooled
        self._noise, self._signal = noise, signal
        # In these units, every direction has the same noise.
        self._eigenvalues = model.eigenvalues / model.noise_scales
        self._energies = energies / model.noise_scales
        self._n_free = len(energies) + model.residual_dof - noiseless_dof
        self._remainder = max(remainder, EPSILON**2 * energies.sum())

    def estimate(self) -> tuple[float, float]:
        """Return τ² and σ²."""
        noise, signal = self._noise, self._signal
        if not math.isnan(noise + signal):
            return noise, signal
        if self._n_free < 1e-6:
            raise ValueError(
                "No variance can be estimated from 1 sample and an intercept. Give more rows, or "
                "give the variances."
            )
        if not self._energies.any() or signal == 0:
            ratio = 0.0
        elif noise == 0:
            return 0.0, float(np.mean(self._energies / self._eigenvalues))
        else:
            ratio = self._median_ratio()
        if math.isnan(noise):
            noise = self._n_rows * float(self._noise_levels(np.array([ratio]))[0])
        return noise, noise * ratio / self._n_rows if math.isnan(signal) else signal

    def _median_ratio(self) -> float:
        eigenvalues = self._eigenvalues
        # This is about the standard error of ρ when it is zero.
        detectable = 1 / math.sqrt(self._n_pooled) / float(norm(eigenvalues))
        may_lack_signal = math.isnan(self._signal)
        n_free = max(round(self._n_free), 1)
        may_lack_noise = math.isnan(self._noise) and n_free <= len(eigenvalues)
        # Skip the near-zero eigenvalues that come from duplicated rows.
        smallest = np.sort(eigenvalues)[-n_free:][0]
        low = math.log(detectable * (_LOWEST if may_lack_signal else 1 / _WIDEST))
        high = math.log((_HIGHEST if may_lack_noise else _WIDEST) / smallest)
        while True:
            # Narrow the grid until the likelihood's peak covers over half of it.
            edges = np.linspace(low, high, _GRID_SIZE + 1)
            logs = self._log_likelihoods(np.exp((edges[1:] + edges[:-1]) / 2))
            first, last = np.flatnonzero(logs >= logs.max() - _NEGLIGIBLE_LOG)[[0, -1]]
            if last - first > _GRID_SIZE / 2 or high - low < 1e-6:
                break
            low, high = edges[max(first - 1, 0)], edges[min(last + 2, _GRID_SIZE)]
        mass = np.append(0, np.cumsum(np.exp(logs - logs.max())))
        undetectable = np.interp(math.log(detectable), edges, mass) if may_lack_signal else 0
        if undetectable > mass[-1] / 2:
            return 0.0
        return math.exp(np.interp((undetectable + mass[-1]) / 2, mass, edges))

    def _log_likelihoods(self, ratios: Array) -> Array:
        levels = self._noise_levels(ratios)
        log_det = np.log1p(np.outer(ratios, self._eigenvalues)).sum(axis=1)
        deviance = log_det + self._n_free * np.log(levels) + self._whitened_squares(ratios) / levels
        return np.asarray(-self._n_pooled * deviance / 2)

    def _noise_levels(self, ratios: Array) -> Array:
        """Return τ²/n at each ratio."""
        if not math.isnan(self._noise):
            return np.full_like(ratios, self._noise / self._n_rows)
        if self._signal > 0 and ratios.all():
            return self._signal / ratios
        return self._whitened_squares(ratios) / self._n_free

    def _whitened_squares(self, ratios: Array) -> Array:
        """Return the residual sum of squares, with each direction's term divided by 1 + ρs."""
        shares = 1 / (1 + np.outer(ratios, self._eigenvalues))
        return np.asarray(shares @ self._energies + self._remainder)
