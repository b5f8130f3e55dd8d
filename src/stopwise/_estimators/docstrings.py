"""The parts of their docstrings that the estimators have in common."""

import inspect
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARAMETERS = """\
stop : str, rule, int, math.inf or array-like of shape (n_targets,), default="auto"
    A number of steps, or the rule that chooses it. Three hold rows out: ``"loo"`` (exact
    leave-one-out), ``"cv"`` (cross-validation) and ``"validation"`` (on `X_val`). Those of
    `stopwise.stopping` do not, and are named ``"plugin"``, ``"gcv"``, ``"discrepancy"``,
    ``"mean_eigenvalue"`` and ``"rademacher"``. ``"auto"`` follows `cv`, `groups`, `X_val`
    and `X_target` if given, and otherwise the shape of the data. A number of steps ignores
    those four.
cv : int, splitter or iterable of splits, optional
    Folds for ``stop="cv"``. An integer shuffles the rows, or whole groups. For rows in time
    order, pass ``TimeSeriesSplit()``.
schedule : Schedule, optional
    Step sizes, from `stopwise.schedules`. By default constant, at 0.01 / curvature.
average : bool or "auto", default="auto"
    Whether the model is the average of iterates with the least held-out error, rather than
    iterate ``stop_``. ``"auto"`` averages if rows are held out, for up to ten targets.
ridge : float, default=0.0
    Penalty added to the mean loss. scikit-learn's ``alpha`` is ``n_samples * ridge``.
fit_intercept : bool, default=True
    Whether to fit a constant term, which is not regularised.
per_target : bool, default=True
    Whether each target gets its own stop, or all share the one best for their mean error.
max_steps : int, optional
    The last step to consider. Steps cost nothing, so by default there is no limit.
engine : {"auto", "spectral", "krylov"}, default="auto"
    Whether to decompose the data, or only multiply by it.
memory_limit : int, optional
    Bytes that any one stage of the fit may need before it is refused. By default, what is free.
random_state : int, RandomState or None, default=0
    Seed for shuffling rows into folds.
verbose : bool, default=False
    Whether to print the method, and progress along the path."""

_ATTRIBUTES = """\
intercept_ : float or ndarray of shape (n_targets,)
    The constant term.
stop_ : int, math.inf or ndarray of shape (n_targets,)
    The best single step.
step_weights_ : ndarray of shape (n_steps,) or (n_steps, n_targets)
    The weight of each of ``path_.steps`` in the model.
held_out_predictions_ : ndarray shaped as y
    The model's prediction for each training row when refitted without it; NaN for a row that
    was never held out. They also chose the model, so their error is somewhat optimistic.
effective_dof_ : float or ndarray of shape (n_targets,)
    The trace of the map from y to the model's fitted values, not counting the intercept.
    Only the spectral engine knows it.
alpha_ : float or ndarray of shape (n_targets,)
    The nearest ridge: the ``alpha`` at which `Ridge`, or `KernelRidge` on the centred kernel,
    has the same ``effective_dof_``. Only the spectral engine knows it.
noise_var_, signal_var_ : float or ndarray of shape (n_targets,)
    The variances that a rule from `stopwise.stopping` was given or estimated; otherwise NaN.
path_ : FittedPath
    The scored curve (``steps``, ``losses``), and any iterate up to ``horizon``: ``coef(k)``,
    ``intercept(k)``, ``predict(X, k)`` and ``held_out(k)``.
schedule_ : Schedule
    The schedule that ran, in absolute rates.
engine_ : {"spectral", "krylov"}
    The engine that ran.
rule_ : str
    The name of the rule that chose the stop, or ``"fixed"``.
n_features_in_ : int
    Number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a data frame with string names."""


def with_shared_sections(estimator: Class) -> Class:
    """Fill the lines ``{parameters}`` and ``{attributes}`` of a class's docstring."""
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text.format(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
    return estimator
