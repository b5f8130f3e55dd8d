"""The statistics of a least-squares fit, with their arguments checked and in the user's shapes."""

from dataclasses import replace
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import target_steps
from stopwise._engines.filters import Descent
from stopwise._engines.model import Model
from stopwise._operators.arrays import float_type
from stopwise._operators.devices import device_of
from stopwise._operators.matrix_free import Products
from stopwise._solve.smoother import Smoother
from stopwise._solve.solution import SavedCurve, Solution
from stopwise._types import Array, Matrix


class Statistics:
    """The methods of ``path_`` that describe least squares as a linear map of y."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution

    def degrees_of_freedom(self, k: ArrayLike | None = None) -> Any:
        """Return the trace of the map from y to the fitted values. The intercept counts as one.

        The rest is the sum of sG. Here s is an eigenvalue of the features' covariance, and G is
        the factor by which the model multiplies the first gradient along its eigenvector.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,), optional
            The step. By default, the fitted model, which may be an average of steps.

        Returns
        -------
        float or ndarray of shape (n_targets,)
        """
        solution = self._solution.with_spectrum
        smoother = self._smoother("degrees_of_freedom", is_known=solution.eigenvalues is not None)
        eigenvalues = solution.eigenvalues
        eigenvalues = smoother.eigenbasis.eigenvalues if eigenvalues is None else eigenvalues
        traces = self._filter(k).gain(eigenvalues)[:, 0] @ eigenvalues
        return solution.fit.per_stop(traces + smoother.has_intercept)

    def leverage(self, k: ArrayLike | None = None, X: ArrayLike | None = None) -> Any:
        """Return how much each training row's fitted value moves with its own target.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,), optional
            The step. By default, the fitted model.
        X : {array-like, sparse matrix} of shape (n_samples, n_features), optional
            The training rows. A loaded or unpickled linear model needs them, and so does one that
            was fitted on more rows than columns and over two million values.

        Returns
        -------
        ndarray, shaped as y
            It adds up to `degrees_of_freedom`.
        """
        rows = None if X is None else self._rows(X)
        return self._solution.fit.per_stop(
            self._smoother("leverage").leverages(self._filter(k), rows)
        )

    def coef_std(self, k: ArrayLike | None = None) -> Any:
        """Return how much the coefficients would vary with new noise, of variance ``noise_var_``.

        It is the standard error, which leaves out the bias of stopping, and the choice of stop.
        The coefficients' covariance is ``noise_var_ * V diag(sG²) V' / n``, for eigenvectors V, and
        s and G as in `degrees_of_freedom`. It uses the fitted model's noise, whatever `k` is.

        Parameters
        ----------
        k : int, math.inf or array-like of shape (n_targets,), optional
            The step. By default, the fitted model.

        Returns
        -------
        ndarray, shaped as ``coef_`` or ``dual_coef_``
        """
        fit, smoother = self._solution.fit, self._solution.smoother
        deviations = smoother.saved_coef_std if smoother and self._is_model(k) else None
        if deviations is None:
            variances = self._smoother("coef_std").coef_variances(self._filter(k))
            deviations = np.sqrt(self._noise("coef_std") * variances)
        return replace(
            fit, model=Model(fit.model.plain().features, deviations, fit.model.offset)
        ).coef

    def _predictive_std(self, X: ArrayLike) -> Any:
        smoother, rows = self._smoother("return_std"), self._rows(X)
        noise, signal = self._noise("return_std"), np.reshape(self._solution.signal_var, (-1, 1))
        ratios = signal / np.where(noise > 0, noise, np.nan)
        variances = noise * smoother.predictive_variances(self._filter(None), rows, ratios)
        deviations = self._solution.fit.per_target(np.sqrt(variances))
        return device_of(rows).put(deviations.astype(float_type(rows)))

    def _filter(self, k: ArrayLike | None) -> Descent:
        if k is None:
            return self._solution.filter
        steps = self._checked_steps(k)[:, None]
        return replace(self._solution.filter, steps=steps, weights=np.ones_like(steps))

    def _checked_steps(self, k: ArrayLike) -> Array:
        steps, curve = target_steps(k, "k", self._solution.fit.n_stops), self._solution.curve
        path = curve if curve.path is None else self._solution.path_to(steps.max())
        if steps.max() > path.horizon:
            fact = f"Step {steps.max():.15g} is past this path's horizon, {path.horizon:.15g}"
            if isinstance(path, SavedCurve):
                raise ValueError(f"{fact}.")
            raise ValueError(str(path.limit.explain(fact)))
        return steps

    def _is_model(self, k: ArrayLike | None) -> bool:
        steps = self._solution.average.steps
        return k is None or bool(np.all(steps == self._checked_steps(k)[:, None]))

    def _rows(self, X: ArrayLike) -> Matrix:
        rows = self._solution.fit.schema.rows(X)
        if compat.is_dask_array(rows) or isinstance(rows, Products):
            raise ValueError("This needs rows in memory, and not a Dask array or an operator.")
        return rows

    def _noise(self, wanted: str) -> Array:
        if np.isnan(noise := np.reshape(self._solution.noise_var, (-1, 1))).any():
            raise ValueError(
                f"{wanted} needs noise_var_, which this fit could not estimate. Give it more rows "
                "or an earlier stop, and either held-out rows or engine='spectral'."
            )
        return np.asarray(noise)

    def _smoother(self, wanted: str, *, is_known: bool = False) -> Smoother:
        """Return the smoother, unless it lacks eigenvectors that are needed."""
        solution = self._solution.with_spectrum
        if not solution.is_linear_in_y:
            raise ValueError(
                f"{wanted} is for a regressor with the squared loss, no momentum, no conjugate "
                "gradients, no preconditioner, no positive=True, and the same feature rates for "
                "all targets."
            )
        if (smoother := solution.smoother) and (is_known or smoother.source is not None):
            return smoother
        if solution.engine == "spectral" or solution.eigenvalues is not None:
            raise ValueError(
                f"{wanted} needs eigenvectors that the model's file does not hold, as they are "
                "larger than the rest of it. A compact model lacks them too, and "
                "so does a pickle of a model with no more rows than columns."
            )
        raise ValueError(
            f"{wanted} needs the eigenvectors, which the {solution.engine.title()} engine does not "
            "compute. Refit with engine='spectral'."
        )
