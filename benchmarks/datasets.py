"""The data that the benchmarks run on."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler

NOISE = 3.0
REGRESSION_SETS = (
    "airfoil",
    "california",
    "concrete",
    "energy",
    "eyedata",
    "gasoline",
    "kin8nm",
    "naval",
    "pol",
    "power_plant",
    "protein",
    "riboflavin",
    "tecator",
)


class Data(NamedTuple):
    """Training and test rows."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def error(self, model):
        """Return a fitted model's mean squared error on the test rows."""
        return float(np.mean((model.predict(self.X_test) - self.y_test) ** 2))


class Classes(Data):
    """Rows whose targets are labels."""

    def error(self, model):
        """Return a fitted model's log loss on the test rows."""
        return log_loss(self.y_test, model.predict_proba(self.X_test), labels=np.unique(self.y))


class AllRows(Data):
    """Rows that are all for training."""

    def error(self, model):
        """Return the mean squared error of refits, on each tenth of the rows in turn."""
        return float(np.mean((cross_val_predict(model, self.X, self.y, cv=10) - self.y) ** 2))


def diabetes(n_rows):
    """Return the first rows of scikit-learn's diabetes data."""
    X, y = load_diabetes(return_X_y=True)
    return AllRows(X[:n_rows], y[:n_rows], None, None)


def dense(n_rows, n_columns, n_test=5_000, power=1):
    """Return Gaussian features with variance j**-power in column j, and a noisy linear target."""
    rng = np.random.default_rng(0)
    return _with_target(_gaussian(n_rows + n_test, n_columns, power, rng), n_rows, rng)


def many_targets(n_rows, n_columns, n_targets, n_test=1_000, power=1):
    """Return such features in float32, and targets whose coefficients are of sizes 0.1 to 3."""
    rng = np.random.default_rng(0)
    X = _gaussian(n_rows + n_test, n_columns, power, rng)
    y = X @ (rng.standard_normal((n_columns, n_targets)) * np.geomspace(0.1, 3, n_targets))
    y += NOISE * rng.standard_normal(y.shape)
    X, y = X.astype(np.float32), y.astype(np.float32)
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def zipf_sparse(n_rows, n_columns, per_row, n_test=10_000, n_targets=None):
    """Return `per_row` Gaussian entries a row, in columns drawn with probability ∝ 1/j."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, n_columns + 1)
    shape = n_rows + n_test, n_columns
    draws = rng.choice(n_columns, (shape[0], 3 * per_row), p=frequencies / frequencies.sum())
    columns = np.concatenate([sorted(pd.unique(row)[:per_row]) for row in draws]).astype(np.int32)
    starts = per_row * np.arange(shape[0] + 1, dtype=np.int32)
    X = sparse.csr_array((rng.standard_normal(len(columns)), columns, starts), shape)
    return _with_target(X, n_rows, rng, n_targets)


def ten_classes(n_rows, n_columns, power=1, seed=0, n_test=5_000):
    """Return Gaussian features with variance j**-power in column j, and softmax labels."""
    rng = np.random.default_rng(seed)
    variances = np.arange(1.0, n_columns + 1) ** -power
    X = rng.standard_normal((n_rows + n_test, n_columns)) * np.sqrt(variances)
    scores = X @ rng.standard_normal((n_columns, 10)) * (NOISE / np.sqrt(variances.sum()))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    return Classes(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def wavy(n_rows, n_columns=8, n_test=5_000):
    """Return Gaussian features, and a sum of sines of their projections with noise of size 0.3."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + n_test, n_columns))
    y = np.sin(X @ rng.normal(0, 0.5, (n_columns, 4))).sum(axis=1) + rng.normal(0, 0.3, len(X))
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def few_useful(n_rows, n_columns, n_useful, correlation=0.0, seed=0, n_test=2_000):
    """Return columns of variance 1, some of which explain 4/5 of a linear target's variance.

    Columns i and j have correlation ``correlation ** abs(i - j)``.
    """
    rng = np.random.default_rng(seed)
    X = _autoregressive((n_columns, n_rows + n_test), correlation, rng).T.copy()
    signal = X[:, rng.choice(n_columns, n_useful, replace=False)] @ rng.standard_normal(n_useful)
    y = 2 * signal / signal.std() + rng.standard_normal(len(X))
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def few_useful_classes(n_rows, n_columns, n_useful, seed=0, n_test=5_000):
    """Return Gaussian columns, and two classes whose log odds are linear in a few of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows + n_test, n_columns))
    y = X[:, :n_useful] @ rng.standard_normal(n_useful) > rng.logistic(size=len(X))
    return Classes(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def bands(sizes, n_targets, n_rows=900, seed=0, n_test=600, dtype=np.float64):
    """Return bands of columns, and targets that each use about one and a half of the bands.

    The signal has a variance of 0.1 to 2. The noise has 1, and a correlation of 0.5 between rows.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows + n_test, sum(sizes)), dtype)
    shares = rng.exponential(size=(len(sizes), n_targets))
    shares *= (rng.random(shares.shape) < 0.8 / len(sizes)) | (shares == shares.max(axis=0))
    variances = shares / shares.sum(axis=0) * np.geomspace(0.1, 2, n_targets)
    y = _autoregressive((len(X), n_targets), 0.5, rng).astype(dtype)
    for band, own in zip(np.split(X, np.cumsum(sizes)[:-1], axis=1), variances, strict=True):
        coef = rng.standard_normal((band.shape[1], n_targets), dtype)
        y += band @ coef * np.sqrt(own / band.shape[1]).astype(dtype)
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def labelled(folder, name, seed):
    """Return a stratified split of NAME.csv.gz: standardised, or if it is text, as TF-IDF."""
    table = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    y, is_text = table.pop("target").to_numpy(), "text" in table
    rows = table["text"] if is_text else table.to_numpy(float)
    X, X_test, y, y_test = train_test_split(rows, y, stratify=y, random_state=seed)
    features = (TfidfVectorizer() if is_text else StandardScaler()).fit(X)
    return Data(features.transform(X), y, features.transform(X_test), y_test)


def read(folder, name):
    """Return the features and targets of NAME.csv.gz, whose targets are named target*."""
    table = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    is_target = table.columns.str.startswith("target")
    return table.loc[:, ~is_target].to_numpy(float), table.loc[:, is_target].to_numpy(float)


def split(X, y, n_train, seed, n_test=2_000):
    """Shuffle and split, then standardise features and targets by the training rows."""
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = order[:n_train], order[n_train : n_train + n_test]
    X, y = (StandardScaler().fit(values[train]).transform(values) for values in (X, y))
    y = y[:, 0] if y.shape[1] == 1 else y
    return Data(X[train], y[train], X[test], y[test])


def _gaussian(n_rows, n_columns, power, rng):
    X = rng.standard_normal((n_rows, n_columns))
    X /= np.sqrt(np.arange(1.0, n_columns + 1) ** power)
    return X


def _autoregressive(shape, correlation, rng):
    values = rng.standard_normal(shape)
    for before, now in itertools.pairwise(values):
        now[:] = correlation * before + np.sqrt(1 - correlation**2) * now
    return values


def _with_target(X, n_train, rng, n_targets=None):
    y = X @ rng.standard_normal((X.shape[1], n_targets) if n_targets else X.shape[1])
    y += NOISE * rng.standard_normal(y.shape)
    return Data(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def clusters(n_rows, n_columns, n_classes, distance, power=1, n_test=6_000):
    """Return float32 rows around a centre for each class, like the embeddings of a network.

    Both the centres and the noise have variance j**-power along direction j. The centres' is
    `distance` squared times the noise's.
    """
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows + n_test)
    centres = distance * rng.standard_normal((n_classes, n_columns), np.float32)
    rotation = np.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]
    mixing = rotation * np.arange(1.0, n_columns + 1) ** (-power / 2)
    X = rng.standard_normal((len(y), n_columns), np.float32) + centres[y]
    X = X @ (mixing.T / np.linalg.norm(mixing, axis=1)).astype(np.float32)
    return Classes(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])
