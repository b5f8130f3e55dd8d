"""Predict a concentration from simulated absorption spectra, and compare with tuned PLS.

Give a path to save the picture.
"""

import sys

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV

from stopwise import StopRegressor

WAVELENGTHS = np.linspace(900, 1700, 400)
N_TRAIN, N_TEST, N_SUBSTANCES = 80, 500, 8


def mixtures():
    """Return the spectra of mixtures, by Beer's law, and the first substance's concentration."""
    rng, n_rows = np.random.default_rng(0), N_TRAIN + N_TEST
    centres, widths = (rng.uniform(*ends, (N_SUBSTANCES, 3, 1)) for ends in [(950, 1650), (25, 90)])
    pure = np.exp(-(((WAVELENGTHS - centres) / widths) ** 2)).sum(axis=1)
    concentrations = rng.uniform(0, 1, (n_rows, N_SUBSTANCES))
    baselines = rng.normal(0, 0.2, (n_rows, 2)) @ np.vander(WAVELENGTHS / 1000, 2).T
    noise = rng.normal(0, 0.05, baselines.shape)
    return concentrations @ pure + baselines + noise, concentrations[:, 0]


def main(path=None):
    """Fit both models, draw ours, and return their test errors."""
    from matplotlib import pyplot

    (X, X_test), (y, y_test) = (np.split(values, [N_TRAIN]) for values in mixtures())
    model = StopRegressor().fit(X, y)
    pls = GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, 21)}).fit(X, y)
    errors = [root_mean_squared_error(y_test, each.predict(X_test)) for each in (model, pls)]
    print("test RMSE: {:.4f} with stopwise, {:.4f} with PLS".format(*errors))

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    left.plot(WAVELENGTHS, X[:20].T, linewidth=0.5)
    left.set(xlabel="wavelength (nm)", ylabel="absorbance")
    right.plot(WAVELENGTHS, model.coef_, linewidth=0.8, label="the model")
    for step in model.stop_ // 100, model.stop_ // 10:
        right.plot(WAVELENGTHS, model.path_.coef(step), label=f"step {step:,}")
    right.set(xlabel="wavelength (nm)", ylabel="coefficient")
    right.legend()
    figure.savefig(path, dpi=85) if path else pyplot.show()
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
