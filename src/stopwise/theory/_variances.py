"""The variances of the noise and of an isotropic signal, from their marginal likelihood.

Along the eigenvalue s, the start's residual has mean energy τ²/n · (1 + ρs), where
ρ = n·σ²/τ². The rest of it is noise alone. So the likelihood has one awkward parameter, ρ.

Its maximum is a poor estimate where it is flat: it often finds a signal in pure noise, and with
more columns than rows, no noise at all. So the likelihood is integrated over log ρ. If most of it
lies below the least detectable ρ, there is no signal. Otherwise ρ is the median of the rest, which
is the maximum whenever the data is clear.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.precision import EPSILON
from stopwise._types import Array

# Where the likelihood levels off, the range of ρ must end. It runs down to this share of the
# least detectable ρ, and up to where the faintest direction has this much signal over noise.
_FAINTEST, _CLEAREST = 1e-3, 1e2
# Where the likelihood falls by itself, only rounding bounds the range.
_WIDEST = EPSILON**-3
_GRID_SIZE = 128
_NEGLIGIBLE_LOG = 16.0


class Variances(NamedTuple):
    """τ² and σ², for each target or for all."""

    noise: Array
    signal: Array


def estimate_variances(
    model: SequenceModel, noise: Array, signal: Array, *, per_target: bool
) -> Variances:
    """Fill in whichever of each target's `noise` and `signal` variances are NaN."""
    columns, replicates = [model.energies, model.remainder, model.n_void, noise, signal], 1
    if not per_target:
        columns, replicates = [column.mean(axis=0, keepdims=True) for column in columns], len(noise)
    likelihoods = (_Likelihood(model, replicates, *target) for target in zip(*columns, strict=True))
    return Variances(*np.array([likelihood.estimate() for likelihood in likelihoods]).T)


class _Likelihood:
    """One target's likelihood of ρ, with τ² given, implied by σ², or else at its best."""

    def __init__(
        self,
        model: SequenceModel,
        replicates: int,
        energies: Array,
        remainder: float,
        n_void: float,
        noise: float,
        signal: float,
    ) -> None:
        self._n_rows, self._replicates = model.n_rows, replicates
        self._noise, self._signal = noise, signal
        # In these units, every direction has the same noise.
        self._eigenvalues = model.eigenvalues / model.noise_scales
        self._energies = energies / model.noise_scales
        self._n_free = len(energies) + model.n_spare - n_void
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
            noise = self._n_rows * float(self._levels(np.array([ratio]))[0])
        return noise, noise * ratio / self._n_rows if math.isnan(signal) else signal

    def _median_ratio(self) -> float:
        eigenvalues = self._eigenvalues
        # This is about the standard error of ρ when it is zero.
        detectable = 1 / math.sqrt(self._replicates) / float(norm(eigenvalues))
        may_lack_signal = math.isnan(self._signal)
        n_free = max(round(self._n_free), 1)
        may_lack_noise = math.isnan(self._noise) and n_free <= len(eigenvalues)
        # The nearly null directions that copied rows leave are not counted.
        faintest = np.sort(eigenvalues)[-n_free:][0]
        low = math.log(detectable * (_FAINTEST if may_lack_signal else 1 / _WIDEST))
        high = math.log((_CLEAREST if may_lack_noise else _WIDEST) / faintest)
        while True:
            # Zoom in until the cells resolve the likelihood, however sharp its peak.
            edges = np.linspace(low, high, _GRID_SIZE + 1)
            logs = self._log_likelihoods(np.exp((edges[1:] + edges[:-1]) / 2))
            first, last = np.flatnonzero(logs >= logs.max() - _NEGLIGIBLE_LOG)[[0, -1]]
            if last - first > _GRID_SIZE / 2 or high - low < 1e-6:
                break
            low, high = edges[max(first - 1, 0)], edges[min(last + 2, _GRID_SIZE)]
        mass = np.append(0, np.cumsum(np.exp(logs - logs.max())))
        faint = np.interp(math.log(detectable), edges, mass) if may_lack_signal else 0
        if faint > mass[-1] / 2:
            return 0.0
        return math.exp(np.interp((faint + mass[-1]) / 2, mass, edges))

    def _log_likelihoods(self, ratios: Array) -> Array:
        levels = self._levels(ratios)
        spread = np.log1p(np.outer(ratios, self._eigenvalues)).sum(axis=1)
        deviance = spread + self._n_free * np.log(levels) + self._whitened(ratios) / levels
        return np.asarray(-self._replicates * deviance / 2)

    def _levels(self, ratios: Array) -> Array:
        """Return τ²/n at each ratio."""
        if not math.isnan(self._noise):
            return np.full_like(ratios, self._noise / self._n_rows)
        if self._signal > 0 and ratios.all():
            return self._signal / ratios
        return self._whitened(ratios) / self._n_free

    def _whitened(self, ratios: Array) -> Array:
        """Return the energy that would be left if the signal were scaled out of each direction."""
        shares = 1 / (1 + np.outer(ratios, self._eigenvalues))
        return np.asarray(shares @ self._energies + self._remainder)
