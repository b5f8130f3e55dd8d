"""Exact results on gradient descent for least squares, on plain arrays with no intercept.

Descent minimises ``|y - X @ coef|**2 / (2 * n) + ridge * |coef|**2 / 2``. A *direction* is an
eigenvector of X'X/n, and Φ is the fraction of its initial error that remains after some steps.
Arrays with an entry for each direction are in descending order of eigenvalue, and include the null
space. Theorems are numbered as in Sonthalia, Lok and Rebrova, *On Regularization via Early
Stopping for Least Squares Regression* (2024), which is "the paper" below.

`forecast` and `best_schedule` are for runs with minibatches and momentum. `Stability` holds the
bounds for other losses.
"""

from stopwise.theory._forecast import Forecast, best_schedule, forecast
from stopwise.theory._penalty import direction_penalties, equivalent_penalty, penalty_factor
from stopwise.theory._ridge import ridge_rates, ridge_stops
from stopwise.theory._risk import Risk
from stopwise.theory._setting import RiskCurve
from stopwise.theory._stability import Guarantee, Stability
from stopwise.theory._trajectory import Trajectory, trajectory
from stopwise.theory._verdict import Verdict

__all__ = [
    "Forecast",
    "Guarantee",
    "Risk",
    "RiskCurve",
    "Stability",
    "Trajectory",
    "Verdict",
    "best_schedule",
    "direction_penalties",
    "equivalent_penalty",
    "forecast",
    "penalty_factor",
    "ridge_rates",
    "ridge_stops",
    "trajectory",
]
