"""The classifiers against LogisticRegressionCV, and against SVC in a grid search."""

import warnings
from functools import partial

import numpy as np
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.measure import time_fit
from benchmarks.peers import LOGISTIC_CV, SVC_GRID, FoldsInParallel
from stopwise import KernelStopClassifier, StopClassifier

HEADER = (
    "Data",
    "Splits",
    "Steps",
    "stopwise (s)",
    "Peer's time / ours",
    "The same, in parallel",
    "Log loss / peer's",
    "One iterate",
)
KERNEL_HEADER = ("Data", "Model", "Fit (s)", "Accuracy (%)", "Points over SVC")
SPLITS = {"sonar": 20, "spambase": 20, "satellite": 10, "letter": 5, "sentiment": 20}
KERNEL_SPLITS = 10


def log_losses(data, ours, peer):
    """Return the test log loss of a fitted peer, of our model, and of our best single iterate."""
    X, single = data.X_test, ours.path_.predict_proba(data.X_test, ours.stop_)
    return [
        log_loss(data.y_test, p) for p in (peer.predict_proba(X), ours.predict_proba(X), single)
    ]


def rows(folder):
    """Yield a table row for each public set, and their geometric means."""
    ratios = []
    for name, n_splits in SPLITS.items():
        *cells, own = _contest(partial(datasets.labelled, folder, name), n_splits)
        ratios.append(own)
        yield name, *cells, *_formatted(own)
    yield "**Geometric mean**", "", "", "", *(f"**{cell}**" for cell in _formatted(gmean(ratios)))


def kernel_rows(folder):
    """Yield a table row for each data set and kernel classifier."""
    models = {
        "SVC, grid search": GridSearchCV(SVC(), {"C": SVC_GRID}, n_jobs=-1),
        "**stopwise**": KernelStopClassifier(),
        "stopwise, smooth hinge": KernelStopClassifier(loss="smooth_hinge"),
    }
    for name in "satellite", "spambase":
        splits = [datasets.labelled(folder, name, seed) for seed in range(KERNEL_SPLITS)]
        baseline = None
        for label, model in models.items():
            results = [(time_fit(model, d), 100 * model.score(d.X_test, d.y_test)) for d in splits]
            seconds, accuracies = np.transpose(results)
            cells = f"{np.median(seconds):.1f}", f"{accuracies.mean():.2f}"
            if baseline is None:
                baseline = accuracies
                yield name, label, *cells, ""
            else:
                gaps = accuracies - baseline
                error = gaps.std(ddof=1) / np.sqrt(len(gaps))
                yield "", label, *cells, f"{gaps.mean():+.2f} ± {error:.2f}"


def _contest(make_data, n_splits):
    splits = [make_data(seed) for seed in range(n_splits)]
    ours, parallel = StopClassifier(), FoldsInParallel(LOGISTIC_CV)
    # Warm up, and start the peer's workers.
    for model in ours, parallel:
        model.fit(*datasets.ten_classes(500, 5, 0, seed=0)[:2])
    seconds, steps, losses = [], [], []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        plain = np.mean([time_fit(clone(LOGISTIC_CV), data) for data in splits[:2]])
        for data in splits:
            theirs = time_fit(parallel, data)
            seconds.append((time_fit(ours, data), theirs))
            steps.append(ours.path_.steps[-1])
            losses.append(log_losses(data, ours, parallel))
    (own, theirs), (peer_loss, *own_losses) = np.mean(seconds, axis=0), np.sum(losses, axis=0)
    ratios = [plain / own, theirs / own, *(own_losses / peer_loss)]
    return n_splits, f"{np.mean(steps):.0f}", f"{own:.3g}", ratios


def _formatted(ratios):
    return *(f"{ratio:.1f}" for ratio in ratios[:2]), *(f"{ratio:.3f}" for ratio in ratios[2:])
