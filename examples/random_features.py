"""Compare least squares with early stopping, on random features.

The risk of least squares peaks when there are as many features as rows. With early stopping, there
is no peak.
"""

import math

import numpy as np

from stopwise import schedules, theory

rng = np.random.default_rng(0)
inputs, new_inputs = rng.standard_normal((100, 8)), rng.standard_normal((2000, 8))
schedule = schedules.Constant(0.9, relative=True)

results = {}
print("features  best stop  its risk  risk at the limit")
for n_features in 25, 50, 100, 200, 400:
    projection = rng.standard_normal((8, n_features)) / math.sqrt(8 * n_features)
    X, X_new = (np.maximum(rows @ projection, 0) for rows in (inputs, new_inputs))
    risk = theory.Risk(X, noise_var=0.25, signal_var=1, test_cov=X_new.T @ X_new / len(X_new))
    stop = risk.optimal_stop(schedule)
    stopped, limit = results[n_features] = risk.at(schedule, [stop, math.inf]).total
    print(f"{n_features:>8} {stop:>10} {stopped:>9.3f} {limit:>18.3f}")
