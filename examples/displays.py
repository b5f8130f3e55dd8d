"""Draw each of the displays, on the diabetes data."""

import sys

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_diabetes

from stopwise import StopRegressor, plots, schedules, theory

X, y = load_diabetes(return_X_y=True, as_frame=True)
model, risk = StopRegressor().fit(X, y), theory.Risk.from_data(X, y)
noise = np.random.default_rng(0).standard_normal((90, len(X)))
with_noise = X.assign(**{f"noise {number}": column for number, column in enumerate(noise)})
learned = StopRegressor(feature_rates="learn").fit(with_noise, y)
contenders = {
    "constant": schedules.Constant(0.9, relative=True),
    "1 / √k": schedules.Polynomial(0.9, 0.5, relative=True),
    "cosine, 30 steps": schedules.Cosine(0.9, 30, relative=True),
}

figure, axes = pyplot.subplots(2, 3, figsize=(12, 7), layout="constrained")
displays = [
    plots.HeldOutCurveDisplay.from_estimator(model, ax=axes[0, 0]),
    plots.CoefficientPathDisplay.from_estimator(model, n_named=5, ax=axes[0, 1]),
    plots.FilterDisplay.from_estimator(model, ax=axes[0, 2]),
    plots.BiasVarianceDisplay.from_risk(risk, contenders["constant"], ax=axes[1, 0]),
    plots.ScheduleComparisonDisplay.from_risk(risk, contenders, ax=axes[1, 1]),
    plots.FeatureRatesDisplay.from_estimator(learned, n_shown=12, ax=axes[1, 2]),
]
for display in displays:
    display.ax_.set_title(type(display).__name__)

if __name__ == "__main__":
    figure.savefig(output := sys.argv[1] if sys.argv[1:] else "displays.png", dpi=90)
    print(f"Saved {output}")
