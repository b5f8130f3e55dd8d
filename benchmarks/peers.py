"""The tuned models to compare with, and their grids."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsymv
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

DENSE_GRID = np.logspace(-3, 5, 20)
NYSTROM_GRID = np.logspace(-7, 2, 20)
RBF_GRID = np.logspace(-5, 2, 20)
SPARSE_GRID = np.logspace(-3, 3, 10)
SVC_GRID = np.logspace(-1, 3, 9)
WIDE_GRID = np.logspace(-8, 6, 57)
LOGISTIC_CV = LogisticRegressionCV(
    scoring="neg_log_loss", max_iter=1000, l1_ratios=(0,), use_legacy_attributes=False
)
L1_LOGISTIC_CV = clone(LOGISTIC_CV).set_params(
    Cs=np.logspace(-2, 1, 10), l1_ratios=(1,), solver="liblinear", random_state=0
)


class FoldsInParallel(BaseEstimator):
    """A cross-validating classifier at its fastest: a fold on each core, with one BLAS thread."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        """Fit a copy of the model."""
        with threadpool_limits(1):
            self.model_ = clone(self.model).set_params(n_jobs=-1).fit(X, y)
        return self

    def predict_proba(self, X):
        """Return its probabilities."""
        return self.model_.predict_proba(X)


class RidgeByHand(RegressorMixin, BaseEstimator):
    """One eigendecomposition of the smaller Gram matrix, and leave-one-out for each target.

    It checks nothing, keeps the input's precision, and centres only once. With `is_rbf` it is
    kernel ridge, with no intercept.
    """

    def __init__(self, alphas, is_rbf=False):
        self.alphas = alphas
        self.is_rbf = is_rbf

    def fit(self, X, y):
        """Choose an alpha for each target, and fit."""
        self.shape_, y = y.shape[1:], y.reshape(len(y), -1)
        self.origin_, self.level_ = (a.mean(axis=0) * (not self.is_rbf) for a in (X, y))
        X, y = X - self.origin_, y - self.level_
        if is_dual := self.is_rbf or X.shape[1] > len(X):
            values, left = np.linalg.eigh(rbf_kernel(X) if self.is_rbf else X @ X.T)
        else:
            values, right = np.linalg.eigh(X.T @ X)
            left = X @ (right / np.sqrt(values))
        alphas, projections = self.alphas.astype(X.dtype), left.T @ y
        shares = values[:, None] / (values[:, None] + alphas)
        spare = 1 - (not self.is_rbf) / len(X) - left**2 @ shares
        if y.shape[1] == 1:
            errors = np.mean(((y - left @ (shares * projections)) / spare) ** 2, axis=0)[:, None]
        else:
            pairs = zip(shares.T, spare.T, strict=True)
            errors = [own**-2 @ (y - (left * share) @ projections) ** 2 for share, own in pairs]
        scaled = projections / (values[:, None] + alphas[np.argmin(errors, axis=0)])
        if self.is_rbf:
            self.X_, self.coef_ = X, left @ scaled
        else:
            self.coef_ = X.T @ (left @ scaled) if is_dual else (right * np.sqrt(values)) @ scaled
        return self

    def predict(self, X):
        """Predict for new rows."""
        features = rbf_kernel(X, self.X_) if self.is_rbf else X - self.origin_
        return (features @ self.coef_ + self.level_).reshape(len(X), *self.shape_)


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


class ExactKernelByCG(RegressorMixin, BaseEstimator):
    """RBF kernel ridge at one alpha, by conjugate gradients on the stored matrix.

    Given `rank`, it has a Nyström preconditioner, which a small alpha needs.
    """

    def __init__(self, alpha=1.0, rank=0):
        self.alpha = alpha
        self.rank = rank

    def fit(self, X, y):
        """Solve to the relative residual that `Ridge` asks of its own iterative solvers."""
        self.rows_, self.level_, shape = X, y.mean(), (len(X), len(X))
        matrix = np.empty(shape)  # only the lower triangle is written and read
        for rows in gen_batches(len(X), 500):
            matrix[rows, : rows.stop] = rbf_kernel(X[rows], X[: rows.stop])
        system = LinearOperator(
            shape, lambda v: dsymv(1, matrix.T, v) + self.alpha * v, dtype=float
        )
        preconditioner = None
        if self.rank:
            root = Nystroem(n_components=self.rank, random_state=0).fit_transform(X)
            inner = cho_factor(root.T @ root + self.alpha * np.eye(self.rank))
            preconditioner = LinearOperator(shape, lambda v: v - root @ cho_solve(inner, v @ root))
        self.dual_coef_, failed = cg(system, y - self.level_, rtol=1e-4, M=preconditioner)
        assert not failed
        return self

    def predict(self, X):
        """Return the predictions."""
        return rbf_kernel(X, self.rows_) @ self.dual_coef_ + self.level_
