"""Test error on public data sets, over that of ridge tuned on a wide grid."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV

from benchmarks import datasets
from benchmarks.peers import WIDE_GRID, TunedKernelRidge
from benchmarks.summaries import Figure
from stopwise import KernelStopRegressor, StopRegressor

HEADER = ("Data", "Training rows")
HEADER += tuple(map(Figure, ["Linear", "Linear, one iterate", "RBF", "RBF, one iterate"]))
SPLITS = 20


def error_ratios(X, y, n_train, n_splits=SPLITS):
    """Return mean test error over ridge's, for the four columns of the table."""
    contests = [
        (RidgeCV(WIDE_GRID, alpha_per_target=True), StopRegressor()),
        (TunedKernelRidge(WIDE_GRID), KernelStopRegressor(gamma=1 / X.shape[1])),
    ]
    errors = np.zeros((len(contests), 3))
    for seed in range(n_splits):
        data = datasets.split(X, y, n_train, seed)
        for totals, (peer, ours) in zip(errors, contests, strict=True):
            with warnings.catch_warnings():
                # The simulated sets have no noise, so their error falls to the end of the path.
                warnings.simplefilter("ignore", ConvergenceWarning)
                ours.fit(data.X, data.y)
            single = np.mean((ours.path_.predict(data.X_test, ours.stop_) - data.y_test) ** 2)
            totals += data.error(peer.fit(data.X, data.y)), data.error(ours), single
    return (errors[:, 1:] / errors[:, :1]).ravel()


def rows(folder):
    """Yield a table row for each data set."""
    for name in datasets.REGRESSION_SETS:
        X, y = datasets.read(folder, name)
        n_train = min(600, 3 * len(y) // 4)
        yield name, n_train, *(f"{ratio:.3f}" for ratio in error_ratios(X, y, n_train))
