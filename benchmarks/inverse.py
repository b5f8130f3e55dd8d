"""Conjugate gradients and non-negativity, against CGLS and partial least squares."""

import warnings

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks import datasets
from examples.deblurring import Blur, by_cgls
from stopwise import StopRegressor
from stopwise.schedules import ConjugateGradient
from stopwise.stopping import Discrepancy

SIDE, NOISE, SPLITS = 128, 1e-3, 10


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    spectra = "Data", "PLS, tuned", "Conjugate gradients", "Default"
    return {
        "deblurring": (("Method", "Stop", "Products", "Error"), deblurring_rows()),
        "pls": (spectra, spectra_rows(folder)),
    }


def deblurring_rows():
    """Yield each method's cost and relative error, on bright discs against a black sky."""
    rng, grid = np.random.default_rng(0), np.indices((SIDE, SIDE)).reshape(2, -1).T
    distances = np.linalg.norm(grid[:, None] - rng.uniform(0, SIDE, (30, 2)), axis=2)
    sharp = (distances < rng.uniform(2, 7, 30)) @ rng.uniform(0.3, 1, 30)
    seen = Blur(SIDE) @ sharp + NOISE * rng.standard_normal(SIDE**2)
    rule, conjugate = {"stop": Discrepancy(noise_var=NOISE**2)}, {"schedule": ConjugateGradient()}

    def row(name, stop, picture):
        error = np.linalg.norm(picture - sharp) / np.linalg.norm(sharp)
        return name, f"{stop:,}", f"{blur.n_products:,}", f"{error:.3f}"

    blur = Blur(SIDE)
    yield row("A loop of CGLS", *by_cgls(blur, seen, NOISE))
    for name, params in {
        "Conjugate gradients": rule | conjugate,
        "Conjugate gradients, five folds": conjugate,
        "Gradient descent": rule,
        "Non-negative, with momentum": rule | {"positive": True, "momentum": True},
    }.items():
        model = StopRegressor(fit_intercept=False, **params).fit(blur := Blur(SIDE), seen)
        yield row(name, model.stop_, model.coef_)


def spectra_rows(folder):
    """Yield the test RMSE on unscaled spectra: of tecator's fat, and of gasoline's octane."""
    for name in "tecator", "gasoline":
        X, y = datasets.read(folder, name)
        y, errors = y[:, -2 if y.shape[1] > 1 else 0], []
        for seed in range(SPLITS):
            train, test = np.split(
                np.random.default_rng(seed).permutation(len(y)), [3 * len(y) // 4]
            )
            grid = {"n_components": range(1, 31)}
            peer = GridSearchCV(
                PLSRegression(scale=False), grid, scoring="neg_mean_squared_error", cv=KFold(5)
            )
            models = peer, StopRegressor(schedule=ConjugateGradient()), StopRegressor()
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                errors.append(
                    [
                        np.mean((m.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
                        for m in models
                    ]
                )
        yield name, *(f"{error:.3g}" for error in np.sqrt(np.mean(errors, axis=0)))
