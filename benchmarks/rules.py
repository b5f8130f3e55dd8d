"""Every stopping rule's risk, over the risk of the best stop.

Column j of the Gaussian rows has variance j**-α / p, and each coefficient has variance 1/p. SNR is
the signal's variance over the noise's. "Shifted" test rows have the variances in reverse order. The
risk is exact, as an expectation over the prior and the noise. The rules estimate the variances that
they need. There is no intercept, and iterates are not averaged.
"""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks import datasets
from benchmarks.summaries import Figure, Group
from examples.figure_1 import SETTINGS, Setting
from stopwise import KernelStopRegressor, StopRegressor
from stopwise.schedules import Constant
from stopwise.stopping import PlugInRisk

RULES = ("plugin", "gcv", "loo", "cv", "validation", "discrepancy", "mean_eigenvalue", "rademacher")
# A cell has the median, mean and 90th percentile over the draws. The page summarises the means.
HEADER = ("Setting", Group("Kind"), "Best stop", *(Figure(f"`{rule}`", part=1) for rule in RULES))
_VARIANTS = "`plugin`", "With `X_target`", "At the likelihood's maximum"
PLUG_IN_HEADER = ("Setting", Group("Kind"), *(Figure(variant, part=1) for variant in _VARIANTS))
PUBLIC_RULES = [rule for rule in RULES if rule != "validation"]
PUBLIC_HEADER = ("Data", Group("Model"), *(Figure(f"`{rule}`") for rule in PUBLIC_RULES))
N_DRAWS = 1_000
# A fit to this few targets searches each as finely as it would search one.
_DRAWS_A_FIT = 50
_N_TARGET_ROWS = 1_000


class Scenario(NamedTuple):
    """Training rows, a rate relative to their curvature, and the columns' variances in use."""

    name: str
    setting: Setting
    rate: float
    test_variances: np.ndarray

    @property
    def schedule(self):
        """The schedule that every rule stops."""
        return Constant(self.rate, relative=True)

    @property
    def kind(self):
        """The group in which the page summarises it."""
        return "Figure 1" if self.rate == 0.9 else "Others"

    def risk(self):
        """Return the expected risk under the prior, on the test rows."""
        return self.setting.risk(self.test_variances)

    def batches(self, n_draws):
        """Yield targets, and a validation set a quarter as large, in batches of draws."""
        setting, rng = self.setting, np.random.default_rng(100)
        for _ in range(n_draws // _DRAWS_A_FIT):
            coefs, y = setting.draw(_DRAWS_A_FIT, rng)
            X_val = rng.standard_normal((setting.n // 4, setting.p)) * np.sqrt(setting.variances)
            noise = setting.noise_sd * rng.standard_normal((len(X_val), _DRAWS_A_FIT))
            yield y, {"X_val": X_val, "y_val": X_val @ coefs.T + noise}

    def stops(self, rule, y, **arguments):
        """Return where a rule stops for each column of y."""
        model = StopRegressor(stop=rule, schedule=self.schedule, fit_intercept=False, average=False)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(self.setting.rows(), y, **arguments).stop_


def scenarios():
    """Yield Figure 1's settings at ten times the size, then other spectra and covariate shifts."""
    for name, setting in SETTINGS.items():
        larger = setting._replace(n=10 * setting.n, p=10 * setting.p)
        yield Scenario(f"{name} × 10", larger, 0.9, larger.variances)
    for decay, ratio, is_shifted in [(0, 4, False), (1, 1, False), (2, 100, False), (1, 10, True)]:
        for n, p in (400, 100), (200, 200), (100, 400):
            variances = Setting(n, p, 0, decay, seed=0).variances
            setting = Setting(n, p, np.sqrt(variances.mean() / ratio), decay, seed=0)
            name = f"{n} × {p}, α = {decay}, SNR {ratio}{', shifted' * is_shifted}"
            yield Scenario(name, setting, 0.01, variances[::-1] if is_shifted else variances)


def rows(n_draws=N_DRAWS):
    """Yield a table row for each scenario, with a column for each rule."""
    for scenario in scenarios():
        stops = {rule: [] for rule in RULES}
        for y, validation in scenario.batches(n_draws):
            for rule, found in stops.items():
                found += [*scenario.stops(rule, y, **validation if rule == "validation" else {})]
        best = scenario.risk().optimal_stop(scenario.schedule)
        cells = (_summary(scenario, found) for found in stops.values())
        yield scenario.name, scenario.kind, f"{best:,}", *cells


def plug_in_rows(n_draws=N_DRAWS):
    """Yield the plug-in rule beside two variants, on Figure 1's settings and under shift."""
    for scenario in scenarios():
        if scenario.rate == 0.9 or "shifted" in scenario.name:
            normal = np.random.default_rng(1).standard_normal((_N_TARGET_ROWS, scenario.setting.p))
            X_target = normal * np.sqrt(scenario.test_variances)
            batches = [y for y, _ in scenario.batches(n_draws)]
            variants = [
                [scenario.stops("plugin", y) for y in batches],
                [scenario.stops("plugin", y, X_target=X_target) for y in batches],
                [scenario.stops(_at_maximum(scenario.setting.rows(), y), y) for y in batches],
            ]
            cells = (_summary(scenario, np.ravel(stops)) for stops in variants)
            yield scenario.name, scenario.kind, *cells


def public_rows(folder, n_splits=10):
    """Yield each rule's test error on public data, over that of the default model."""
    for model in StopRegressor(), KernelStopRegressor():
        kind = "RBF" if hasattr(model, "kernel") else "Linear"
        contenders = [{"stop": "auto", "average": "auto"}]
        contenders += [{"stop": rule, "average": False} for rule in PUBLIC_RULES]
        for name in datasets.REGRESSION_SETS:
            X, y = datasets.read(folder, name)
            totals = np.zeros(len(contenders))
            for seed in range(n_splits):
                data = datasets.split(X, y, min(600, 3 * len(y) // 4), seed)
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    totals += [
                        data.error(model.set_params(**c).fit(data.X, data.y)) for c in contenders
                    ]
            yield name, kind, *map(_figure, totals[1:] / totals[0])


def _at_maximum(X, y):
    """Return the plug-in rule at the variances that maximise each column's marginal likelihood."""
    values, vectors = np.linalg.eigh(X @ X.T)
    ratios = np.geomspace(1e-4, 1e12, 1_000) / values[-1]
    spreads = 1 + np.outer(ratios, np.maximum(values, 0))
    noise = (1 / spreads) @ (vectors.T @ y) ** 2 / len(y)
    best = np.argmin(np.log(spreads).mean(axis=1)[:, None] + np.log(noise), axis=0)
    noise_var = noise[best, np.arange(len(best))]
    return PlugInRisk(noise_var=noise_var, signal_var=noise_var * ratios[best])


def _summary(scenario, stops):
    risk, schedule = scenario.risk(), scenario.schedule
    ratios = risk.at(schedule, stops).total / risk.at(schedule, risk.optimal_stop(schedule)).total
    return " / ".join(map(_figure, [np.median(ratios), ratios.mean(), np.quantile(ratios, 0.9)]))


def _figure(ratio):
    return f"{ratio:.2f}" if ratio < 9.995 else f"{ratio:,.0f}" if ratio < 1e5 else f"{ratio:.0e}"
