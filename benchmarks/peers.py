"""The tuned models to compare with, and their grids."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

DENSE_GRID = np.logspace(-3, 5, 20)
NYSTROM_GRID = np.logspace(-7, 2, 20)
RBF_GRID = np.logspace(-5, 2, 20)
SPARSE_GRID = np.logspace(-3, 3, 10)
SVC_GRID = np.logspace(-1, 3, 9)
WIDE_GRID = np.logspace(-8, 6, 57)


class TunedKernelRidge(BaseEstimator):
    """RBF ridge at gamma 1/p, with an intercept, and alpha chosen by exact leave-one-out.

    This is stronger than KernelRidge in a grid search: it is RidgeCV on the kernel's features.
    """

    def __init__(self, alphas):
        self.alphas = alphas

    def fit(self, X, y):
        """Choose an alpha for each target, and fit."""
        kernel = rbf_kernel(X)
        self.X_, self.centerer_ = X, KernelCenterer().fit(kernel)
        values, vectors = np.linalg.eigh(self.centerer_.transform(kernel))
        keep = values > 1e-14 * values[-1]
        self.projection_ = vectors[:, keep] / np.sqrt(values[keep])
        self.ridge_ = RidgeCV(self.alphas, alpha_per_target=True, gcv_mode="svd")
        self.ridge_.fit(vectors[:, keep] * np.sqrt(values[keep]), y)
        return self

    def predict(self, X):
        """Predict for new rows."""
        kernel = self.centerer_.transform(rbf_kernel(X, self.X_))
        return self.ridge_.predict(kernel @ self.projection_)


class RidgeOnCentres(BaseEstimator):
    """RidgeCV on Nystroem's RBF features, at gamma 1/p and at the given centres."""

    def __init__(self, centres, gcv_mode):
        self.centres = centres
        self.gcv_mode = gcv_mode

    def fit(self, X, y):
        """Make the features, and choose an alpha."""
        self.features_ = Nystroem(n_components=len(self.centres)).fit(self.centres)
        self.ridge_ = RidgeCV(NYSTROM_GRID, gcv_mode=self.gcv_mode)
        self.ridge_.fit(self.features_.transform(X), y)
        return self

    def predict(self, X):
        """Predict for new rows."""
        return self.ridge_.predict(self.features_.transform(X))
