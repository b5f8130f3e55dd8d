"""The classifiers against LogisticRegressionCV, and against SVC in a grid search."""

import itertools
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.measure import time_fit
from benchmarks.peers import LOGISTIC_CV, SVC_GRID, FoldsInParallel
from benchmarks.summaries import Figure
from examples import embeddings
from stopwise import KernelStopClassifier, StopClassifier

HEADER = (
    "Data",
    "Splits",
    "Steps",
    "stopwise (s)",
    Figure("Times faster", min),
    Figure("Times faster than parallel folds", min),
    Figure("Log loss / peer's"),
    Figure("The same, one iterate"),
)
KERNEL_HEADER = ("Data", "Model", "Fit (s)", "Accuracy (%)", "Points over SVC")
SPLITS = {"sonar": 20, "spambase": 20, "satellite": 10, "letter": 5, "sentiment": 20}
KERNEL_SPLITS = {"satellite": 10, "spambase": 10, "letter": 4}
SEPARABLE_HEADER = ("Features", "Rows")
SEPARABLE_HEADER += (Figure("Log loss / peer's"), Figure("The same, `ridge=0`"))
SEPARABLE_HEADER += (Figure("Time / peer's"), Figure("The same, `ridge=0`"))


def log_losses(data, ours, peer):
    """Return the test log loss of a fitted peer, of our model, and of our best single iterate."""
    X, single = data.X_test, ours.path_.predict_proba(data.X_test, ours.stop_)
    return [
        log_loss(data.y_test, p) for p in (peer.predict_proba(X), ours.predict_proba(X), single)
    ]


def rows(folder):
    """Yield a table row for each public set."""
    for name, n_splits in SPLITS.items():
        *cells, own = _contest(partial(datasets.labelled, folder, name), n_splits)
        yield name, *cells, *_formatted(own)


def kernel_rows(folder):
    """Yield a table row for each data set and kernel classifier."""
    models = {
        "SVC, grid search": GridSearchCV(SVC(), {"C": SVC_GRID}, n_jobs=-1),
        "**stopwise**": KernelStopClassifier(),
        "stopwise, smooth hinge": KernelStopClassifier(loss="smooth_hinge"),
    }
    for name, n_splits in KERNEL_SPLITS.items():
        splits = [datasets.labelled(folder, name, seed) for seed in range(n_splits)]
        baseline = None
        for label, model in list(models.items())[: 2 if name == "letter" else None]:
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


def separable_rows():
    """Yield a table row for each kind of features of the digits, and each number of rows."""
    digits = load_digits()
    images = digits.images / 16
    features = {"Pixels": digits.data, "Autoencoder": embeddings.autoencoder_embeddings(images)}
    if find_spec("transformers"):
        features["DINOv2"] = embeddings.pretrained_embeddings(images, "facebook/dinov2-small")
    models = FoldsInParallel(LOGISTIC_CV), StopClassifier(), StopClassifier(ridge=0)
    for (name, X), n_rows in itertools.product(features.items(), (100, 300, 1_000)):
        totals, X = np.zeros((len(models), 2)), scale(X.astype(float))
        for seed in range(10, 14):  # the penalty's constants were chosen on other splits
            options = {"train_size": n_rows, "stratify": digits.target, "random_state": seed}
            X_train, X_test, y, y_test = train_test_split(X, digits.target, **options)
            data = datasets.Classes(X_train, y, X_test, y_test)
            totals += [(time_fit(model, data), data.error(model)) for model in models]
        seconds, losses = (totals[1:] / totals[0]).T
        yield name, f"{n_rows:,}", *(f"{x:.3f}" for x in losses), *(f"{x:.2f}" for x in seconds)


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
