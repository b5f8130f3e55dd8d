"""What all four estimators share: scikit-learn's interface around `solve`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stopwise._alignment import require_aligned, require_column_order
from stopwise._checks import check_option
from stopwise._component import Omitted
from stopwise._data.arrays import in_numpy
from stopwise._data.data import check_data
from stopwise._data.folds import is_shuffled
from stopwise._data.offsets import checked_offsets, less_offsets, refuse_validation_rows
from stopwise._data.schema import LabelSchema, Schema
from stopwise._diagnostics import warn
from stopwise._engines.engine import silent
from stopwise._estimators.fitted_path import path_of, read_only
from stopwise._features.base import Columns, FeatureMap
from stopwise._operators.devices import fetch
from stopwise._solve.chunks import check_dask
from stopwise._solve.related import solve_with_related_rows
from stopwise._solve.settings import Settings
from stopwise._solve.solution import SavedCurve, Solution
from stopwise._types import Array
from stopwise.losses._names import as_loss
from stopwise.theory import Guarantee
from stopwise.theory._ridge import matching_ridge

_PARAMETERS = {field.name for field in fields(Settings)} - {
    "is_rough",
    "searches_ridge",
    "may_add_ridge",
    "has_offsets",
    "subtracted",
    "report",
}


def _is_additive(model: Any) -> bool:
    if getattr(model, "kernel", "additive") != "additive":
        raise AttributeError(
            "Only a linear model, or one with kernel='additive', is a sum over its features."
        )
    return True


_if_additive: Callable[[Any], Any] = available_if(_is_additive)


class BaseStopEstimator(BaseEstimator, ABC):
    """Gradient descent, stopped early. A subclass says what its features and targets are."""

    cv: Any
    scoring: Any
    verbose: bool
    _solution: Solution
    path_: Any
    #: Whether X may be a matrix-free operator, such as SciPy's LinearOperator.
    _takes_operators = False
    # With metadata routing on, searches and pipelines then pass groups to fit without being asked.
    __metadata_request__fit: ClassVar = {"groups": True}

    @abstractmethod
    def _features(self) -> FeatureMap:
        """Return the feature map that the parameters describe."""

    @abstractmethod
    def _schema(self) -> Schema:
        """Return a new schema, which checks the rows and targets."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        X_target: ArrayLike | None = None,
        coef_init: ArrayLike | None = None,
    ) -> Self:
        """Compute the path of gradient descent on all rows, and choose where to stop.

        Parameters
        ----------
        X : {array-like, sparse matrix, LinearOperator} of shape (n_samples, n_features)
            Training rows. They are neither rescaled nor changed. A memory-mapped array is read in
            blocks, and a torch tensor stays on its device. For a linear model, X may be a Dask
            array, or a SciPy or PyLops operator. A kernel takes a Dask array with the squared loss.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets; for a classifier, one label for each row.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights of the rows, in the fit and in the held-out error. A row is held
            out with its whole weight. A row of weight zero still gets a held-out prediction.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            A known term of each row's prediction or score. With a log link it is on the log scale,
            as the logarithm of an exposure is. Give new rows' offsets when you predict.
        groups : array-like of shape (n_samples,), optional
            Labels of rows that must be held out together.
        X_val, y_val : array-like, optional
            Rows on which to choose the stop. They are not trained on.
        X_target : {array-like, sparse matrix} of shape (n_rows, n_features), optional
            Unlabelled rows like those that the model will predict for. `PlugInRisk` chooses
            the stop that suits them. That moves the stop little, since a direction's best stop
            depends only logarithmically on its variance. It also gives up averaging, which with a
            kernel is usually worth more.
        coef_init : array-like, optional
            Coefficients at step 0, shaped as ``coef_`` or ``dual_coef_``. Zero by default. A
            kernel model, or ``stop="gcv"``, takes either this or a `ridge`, but not both.

        Returns
        -------
        self

        Notes
        -----
        Weights are very uneven if the effective number of rows, (Σw)² / Σw², is below 30 and below
        a quarter of the rows. A classifier compares them within each class. ``path_.losses`` and
        `scoring` then use weights capped at their median, while intervals use those given. Unless
        `cv` is a splitter, a row with over a fifth of the weight stays in every fold's training
        rows, with its group, and so has no held-out prediction.

        With a tensor as X, coefficients are returned on its device. Steps, losses and text labels
        are NumPy values. Other array API libraries can work too, if their arrays are writable.
        """
        others = {"X_val": X_val, "y_val": y_val, "X_target": X_target, "coef_init": coef_init}
        solution = self._solve(X, y, sample_weight, offset=offset, groups=groups, **others)
        # Set attributes last, so that an error, or a warning raised as one, keeps the old model.
        warn(*solution.diagnostics)
        self._forget()
        return self._set_solution(solution)

    def stability(self, kernel_bound: float | None = None) -> Guarantee:
        """Bound how much replacing one training row could change the model, or say why not.

        This is the theorem of `stopwise.theory.Stability`. It needs a Lipschitz loss, a start at
        zero, no momentum and no intercept. The stop, rates and kernel must not depend on the rows.
        It cannot detect a scaler or a grid search outside the model that does depend on them.

        Parameters
        ----------
        kernel_bound : float, optional
            κ, such that K(x, x) ≤ κ² for every possible row; for a linear model, the largest
            possible length of a row. By default it is that of `StabilityBound`, or 1 for the RBF,
            Laplacian and Matérn kernels.

        Returns
        -------
        stopwise.theory.Guarantee
            With ``holds``. If that is true, ``bound`` on the change in any row's loss,
            ``distance`` on the change in the model, and ``norm`` on its size; otherwise
            ``reasons``. Print it for a summary.
        """
        return solution_of(self).premises.guarantee(kernel_bound)

    def compact(self) -> Self:
        """Return a copy that keeps only what prediction needs, to pickle or to hold in memory.

        It has the coefficients, the intercept and the small fitted attributes. It lacks the path,
        the held-out predictions, the intervals and the statistics. If X was float32, so are a
        linear model's coefficients, which changes its predictions only by rounding.

        A full model keeps no reference to X. But its path holds y, and some tens of numbers for
        each row and target. It may also hold a copy of the rows, as it does if they have more
        columns than there are rows, and for a kernel up to n² numbers.

        Returns
        -------
        estimator
        """
        solution = solution_of(self).compact()
        copy = type(self)(**self.get_params(deep=False))  # type: ignore[no-untyped-call]
        if not is_shuffled(self.cv):  # it may list every row
            copy.cv = Omitted.of(self.cv)
        return copy._set_solution(solution)

    @property
    def intercept_(self) -> Any:
        """The constant term: a number, or one for each target."""
        return read_only(solution_of(self).fit.intercept)

    @property
    def held_out_predictions_(self) -> Any:
        """The model's output for each training row, when refitted without it."""
        solution = solution_of(self)
        if isinstance(curve := solution.curve, SavedCurve) and curve.is_loaded:
            raise AttributeError(
                "A model file does not hold held_out_predictions_, nor does a compact model."
            )
        values = curve.held_out_predictions
        return None if values is None else solution.as_held_out(values)

    @property
    def ridge_(self) -> float:
        """The penalty that the fit used."""
        return solution_of(self).ridge

    @property
    def feature_rates_(self) -> Array:
        """The rate of each feature or group, with a leading axis if the targets' differ."""
        solution = solution_of(self)
        if solution.feature_rates is None:
            return read_only(np.ones(solution.groups.max() + 1))
        return read_only(solution.feature_rates)

    @_if_additive
    def predict_groups(self, X: ArrayLike) -> Any:
        """Return what each group of features adds to each row's prediction or scores.

        The groups' shares and ``intercept_`` add up to ``predict`` for a regressor, and to
        ``decision_function`` for a classifier. With a log link, they add up to the logarithm of
        ``predict``. Linear models and the additive kernel have this.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_groups, n_samples) or (n_groups, n_samples, n_outputs)
            In order of first appearance in `feature_groups`. By default each column is a group.
        """
        return solution_of(self).fit.group_outputs(X, solution_of(self).groups)

    @property
    def step_weights_(self) -> Array:
        """The weight of each of ``path_.steps`` in the model, for each target."""
        solution = solution_of(self)
        steps, average = solution.curve.steps, solution.average
        if not steps.size:
            raise AttributeError("A compact model has no steps to weigh.")
        weights = np.zeros((max(len(average.steps), len(average.weights)), len(steps)))
        columns = steps.searchsorted(average.steps)
        weights[np.arange(len(weights))[:, None], columns] = average.weights
        return np.asarray(solution.fit.per_stop(weights))

    @property
    def effective_dof_(self) -> Any:
        """The model's effective degrees of freedom, for each target."""
        eigenvalues, solution = self._eigenvalues("effective_dof_"), solution_of(self)
        return solution.fit.per_stop(solution.filter.factors(eigenvalues).gain[:, 0] @ eigenvalues)

    @property
    def alpha_(self) -> Any:
        """The ``alpha`` at which ridge has as many degrees of freedom, for each target."""
        eigenvalues, solution = self._eigenvalues("alpha_"), solution_of(self)
        ridges = matching_ridge(solution.filter, eigenvalues)
        return solution.fit.per_stop(solution.total_weight * ridges)

    def __dir__(self) -> list[str]:
        # scikit-learn reads every attribute to list or display them, which must decompose nothing.
        solution = vars(self).get("_solution")
        if not (solution and solution.deferred):
            return list(super().__dir__())  # type: ignore[no-untyped-call]
        names = set(object.__dir__(self)) - {"alpha_", "effective_dof_"}
        return [name for name in names if hasattr(self, name)]

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags

    def _solve(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        features: FeatureMap | None = None,
        /,
        offset: Any = None,
        **others: Any,
    ) -> Solution:
        """Return the solution for the arguments of `fit`, without keeping it or warning."""
        settings, features, schema = self._settings(), features or self._features(), self._schema()
        require_column_order(X, coef_init=others.get("coef_init"), **settings.by_column)
        if isinstance(schema, LabelSchema) and isinstance(features, Columns):
            is_plain = settings.feature_rates is None and settings.scoring is None
            schema.is_compact = is_plain and as_loss(settings.loss)._gives_probabilities
        if offset is not None:
            refuse_validation_rows(others.get("X_val"))
            # A loss of residuals is the same for y less the offsets, which every engine can fit.
            if y is None or is_classifier(self) or as_loss(settings.loss)._power:
                settings = replace(settings, has_offsets=True)
            else:
                y, subtracted = less_offsets(X, y, offset)
                settings = replace(settings, subtracted=subtracted)
        if compat.is_dask_array(X):
            arguments = X, y, sample_weight, features, settings
            data, features = check_dask(*arguments, schema=schema, **others)
        else:
            data = check_data(X, y, sample_weight, schema=schema, **others)
        if settings.has_offsets:
            offsets = checked_offsets(offset, X, data.y.shape, has_classes=is_classifier(self))
            data = replace(data, offsets=offsets)
        solution = solve_with_related_rows(data, features, settings).with_rows(data.X)
        return replace(solution, subtracted=settings.subtracted)

    def _settings(self, **instead: Any) -> Settings:
        """Return the checked parameters, with any of these in place of the estimator's own."""
        for name, value in (vars(self) | instead).items():
            if isinstance(value, Omitted):
                raise ValueError(value.refusal(name))
        own = {name: getattr(self, name) for name in _PARAMETERS if hasattr(self, name)} | instead
        report = partial(print, f"[{type(self).__name__}]", flush=True) if self.verbose else silent
        if is_classifier(self) and isinstance(own["ridge"], str):
            check_option("ridge, if not a number,", own["ridge"], ["auto"])
            own |= {"ridge": 0.0, "searches_ridge": True}
        elif is_classifier(self) and own["ridge"] is None:
            is_plain = isinstance(self._features(), Columns) and own["feature_rates"] is None
            own |= {"ridge": 0.0, "may_add_ridge": is_plain}
        return Settings(**own, report=report)

    def _unfitted_copy(self) -> Self:
        """Return a copy for the schema to keep. It omits `cv`, which may list every row."""
        copy = type(self)(**self.get_params(deep=False))  # type: ignore[no-untyped-call]
        copy.cv = None
        return copy

    def _forget(self) -> None:
        """Remove the attributes of an earlier fit or stream."""
        for name in ("_stream", "feature_names_in_", *SOLVED):
            vars(self).pop(name, None)

    def _set_solution(self, solution: Solution) -> Self:
        """Set the fitted attributes from a solution."""
        self._solution, self.path_ = solution, path_of(solution)
        self.stop_, self.rule_, self.engine_ = solution.stop, solution.rule, solution.engine
        self.noise_var_, self.signal_var_ = solution.noise_var, solution.signal_var
        self.loss_, self.schedule_ = solution.fit.loss, solution.schedule
        self.momentum_, self.diagnostics_ = solution.momentum, list(solution.diagnostics)
        vars(self).update(solution.fit.schema.attributes, **solution.feature_attributes)
        return self

    def _score(
        self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> float:
        """Apply a scikit-learn metric, after converting tensors and Dask arrays to NumPy."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predictions = fetch(self.predict(X, offset=offset))  # type: ignore[attr-defined]
        given = in_numpy(X, "y", y), predictions, in_numpy(X, "sample_weight", sample_weight)
        y, predictions, weights = (a.compute() if compat.is_dask_array(a) else a for a in given)
        return float(metric(y, predictions, sample_weight=weights))

    def _eigenvalues(self, wanted: str) -> Array:
        if isinstance(solution_of(self).schedule, tuple):
            raise AttributeError(
                f"{wanted} is not kept when each target has learned its own rates."
            )
        if (eigenvalues := solution_of(self).with_spectrum.eigenvalues) is None:
            raise AttributeError(
                f"{wanted} needs the eigenvalues, which the {self.engine_.title()} engine does not "
                "compute. For plain steps on the squared loss, refit with engine='spectral'."
            )
        return eigenvalues


#: The attributes that only a solution gives. A stream is solved when one of them is first read.
SOLVED = (
    *("_solution", "path_", "stop_", "rule_", "engine_", "noise_var_", "signal_var_", "loss_"),
    *("schedule_", "momentum_", "diagnostics_"),
)


def solution_of(estimator: BaseStopEstimator) -> Solution:
    """Return a fitted estimator's solution. This is how all other code reads an estimator."""
    check_is_fitted(estimator)
    return estimator._solution
