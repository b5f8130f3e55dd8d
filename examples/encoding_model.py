"""Find which space of features each voxel responds to, in a simulated brain recording.

Give a path to save the picture.
"""

import sys

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut

from stopwise import StopRegressor

SPACES = {"motion": 20, "objects": 100, "words": 400}
N_RUNS, RUN_LENGTH, N_VOXELS = 8, 80, 150


def recording():
    """Return the features, the voxels, each column's space and each row's run."""
    rng, sizes = np.random.default_rng(0), list(SPACES.values())
    spaces, runs = np.repeat(list(SPACES), sizes), np.repeat(range(N_RUNS), RUN_LENGTH)
    responds = spaces[:, None] == np.repeat(list(SPACES), N_VOXELS // len(SPACES))
    weights = rng.standard_normal(responds.shape) * responds / np.sqrt(responds.sum(axis=0))
    X = rng.standard_normal((len(runs), len(spaces)))
    signal = X @ weights * rng.uniform(0.5, 1.5, N_VOXELS)
    return X, signal + rng.standard_normal(signal.shape), spaces, runs


def main(path=None):
    """Fit on six runs, score the other two, and return our mean R² and that of ridge."""
    from matplotlib import pyplot

    X, Y, spaces, runs = recording()
    train = runs < N_RUNS - 2
    model = StopRegressor(feature_rates="learn", feature_groups=spaces, cv=LeaveOneGroupOut())
    model.fit(X[train], Y[train], groups=runs[train])
    ridge = RidgeCV(np.geomspace(1, 1e5, 21), alpha_per_target=True).fit(X[train], Y[train])
    ours, theirs = (
        r2_score(Y[~train], each.predict(X[~train]), multioutput="raw_values")
        for each in (model, ridge)
    )
    print(f"mean test R²: {ours.mean():.2f} with learned rates, {theirs.mean():.2f} with ridge")

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    shares = model.feature_rates_ * list(SPACES.values())
    shares /= shares.sum(axis=1, keepdims=True)
    left.stackplot(range(N_VOXELS), shares.T, labels=list(SPACES), step="mid")
    left.set(
        xlabel="voxel", ylabel="share of the learned rates", xlim=(0, N_VOXELS - 1), ylim=(0, 1)
    )
    for some in np.split(np.arange(N_VOXELS), len(SPACES)):
        right.scatter(theirs[some], ours[some], s=12)
    right.axline((0, 0), slope=1, color="0.35", linestyle="--", linewidth=1)
    right.set(xlabel="test R² of ridge", ylabel="test R² with learned rates")
    figure.legend(loc="outside upper center", ncols=len(SPACES))
    figure.savefig(path, dpi=85) if path else pyplot.show()
    return ours.mean(), theirs.mean()


if __name__ == "__main__":
    main(*sys.argv[1:])
