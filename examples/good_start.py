"""Start descent from an earlier model, so that early stopping shrinks towards that model.

If the earlier model is close to the truth, this beats ridge, which shrinks towards zero.
"""

import numpy as np
from sklearn.linear_model import RidgeCV

from stopwise import StopRegressor, schedules, theory

rng = np.random.default_rng(0)
X = rng.standard_normal((80, 50))
last_year = rng.standard_normal(50)
coef = last_year + 0.2 * rng.standard_normal(50)
y = X @ coef + 2 * rng.standard_normal(80)

risk = theory.Risk(X, noise_var=4, coef=coef, coef_init=last_year, test_cov=np.eye(50))
schedule = schedules.Constant(0.1, relative=True)
stop = risk.optimal_stop(schedule)
descent = risk.at(schedule, stop).total
ridge = risk.of_ridge(np.geomspace(1e-4, 1e2, 200)).total.min()
print(f"Exact risk: descent stopped at step {stop}, {descent:.2f}; the best ridge, {ridge:.2f}")

models = StopRegressor().fit(X, y, coef_init=last_year), RidgeCV(np.logspace(-2, 3, 30)).fit(X, y)
ours, theirs = (np.sum((model.coef_ - coef) ** 2) for model in models)
print(f"This draw's squared error: StopRegressor, {ours:.2f}; RidgeCV, {theirs:.2f}")
