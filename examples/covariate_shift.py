"""Under covariate shift, unlabelled rows like the new ones help to choose the stop.

The new rows vary most in the columns where the training rows vary least, so a later stop is better.
Held-out training rows cannot show that. Passing the new rows as X_target does.
"""

import numpy as np

from stopwise import StopRegressor

rng = np.random.default_rng(0)
scales = np.where(np.arange(60) < 50, 1, 0.2)
X, X_target = rng.standard_normal((300, 60)) * scales, rng.standard_normal((1000, 60)) / scales

# Fit many targets, each with its own coefficients and noise, so that chance averages out.
coefs = rng.standard_normal((60, 200))
y = X @ coefs + 6 * rng.standard_normal((300, 200))

models = {
    "leave-one-out": StopRegressor(stop="loo").fit(X, y),
    "plug-in risk": StopRegressor(stop="plugin").fit(X, y),
    "plug-in risk, with X_target": StopRegressor(stop="plugin").fit(X, y, X_target=X_target),
}
errors = {}
for name, model in models.items():
    errors[name] = np.mean((model.predict(X_target) - X_target @ coefs) ** 2)
    print(f"{name:<28} median stop {np.median(model.stop_):>6,.0f}   error {errors[name]:.1f}")
