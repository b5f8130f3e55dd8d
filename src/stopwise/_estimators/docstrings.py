"""The parts of their docstrings that the estimators have in common."""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeVar

Class = TypeVar("Class")

_SECTIONS = {
    "kernel_parameters": """\
kernel : str or callable, default="rbf"
    One of ``"rbf"``, ``"laplacian"``, ``"matern"``, ``"polynomial"`` (or ``"poly"``),
    ``"ntk"`` (the ReLU neural tangent kernel), ``"additive"`` (the sum of a Matérn kernel on each
    column), ``"linear"`` and ``"precomputed"``; or a function of two matrices that returns its
    value for every pair of their rows. It must be positive semidefinite. A precomputed matrix may
    be rounded, as text is, if its largest entries keep about three significant digits.
gamma : float, "scale" or "search", default="scale"
    Factor on the distances or inner products; the linear kernel has none. ``"scale"`` is
    1 / (n_features * variance of X), or standard deviation for the Laplacian kernel.
    For the RBF, Laplacian and Matérn kernels, a few extreme rows are left out of that variance.
    For the additive kernel it is 1 / (mean variance of a column).
    ``"search"`` starts there, and finds the value with the least held-out error at its stop.
    It needs a rule that holds rows out, and all targets share the result.
kernel_params : dict, optional
    ``nu`` (1.5, and at most 30) for the Matérn and additive kernels, ``degree`` (3) and ``coef0``
    (1) for the polynomial kernel, ``depth`` (1 hidden layer) and ``coef0`` (1) for the tangent
    kernel, or a callable's keywords.
n_centers : int, None or "auto", default="auto"
    How many training rows to draw as centres, by Nyström's method. None is exact: every row is a
    centre, and any part of the kernel matrix that memory cannot hold is recomputed at each pass.
    ``"auto"`` is exact up to 20,000 rows, and beyond that, or for a Dask array, takes 2,000.
    Centres are drawn according to the sample weights. All folds share them, so a held-out row can
    be a centre, though its target is not used.""",
    "kernel_attributes": """\
gamma_ : float or None
    The value of `gamma` that was used; None for a kernel that has none. With learned rates it
    applies to the standardised columns, and is an array if it differs between the targets.
n_centers_ : int or None
    How many centres were drawn; None if the kernel is exact.
center_indices_ : ndarray of shape (n_centers_,) or None
    Which training rows they are, ascending; None if the kernel is exact.""",
    "rate_parameters": """\
feature_rates : None, "learn" or array-like of shape (n_groups,), default=None
    How fast each feature is learnt, compared with the others. Numbers act as multiplying each
    column by the square root of its rate, so zero drops it; in the additive kernel, they weigh the
    columns' terms. ``"learn"`` standardises the columns and finds their rates, judged on held-out
    rows. Use it where you would use the lasso or banded ridge. By default the rates are equal. If a
    linear model then runs out of steps, it tries rates of one over the columns' variances, and any
    `ridge` then applies to the standardised columns. That second fit needs held-out rows, memory
    for a copy of X, and the default `schedule` and `max_steps`.
feature_groups : array-like of shape (n_features,), optional
    A label for each column. Columns with the same label share a rate, and groups are ordered by
    first appearance. By default each column is a group.""",
    "linear_parameters": """\
positive : bool, default=False
    Whether to keep every coefficient at 0 or above, by setting negative ones to 0 after each step.
    The intercept is free. This runs on the descent engine.""",
    "regressor_parameters": """\
loss : {"squared", "poisson", "gamma"} or Loss, default="squared"
    Or ``losses.Tweedie(power)``, ``losses.Huber(threshold)`` or ``losses.Quantile(level)``. The
    Poisson, Gamma and Tweedie losses have a log link: the model is for the prediction's logarithm.
per_target : bool, default=True
    Whether each target gets its own stop and learned rates, or all share those that are best for
    their mean loss.
intervals : {"constant", "adaptive"}, default="constant"
    Whether `predict_interval` gives all rows one width, or learns how far above and below its
    prediction each row may be. That takes a second fit, to the sizes of the held-out residuals.""",
    "classifier_parameters": """\
loss : {"logistic", "smooth_hinge", "squared"} or Loss, default="logistic"
    Only ``"logistic"`` gives probabilities; it is multinomial for over two classes. The others fit
    each class against the rest, as +1 against -1. ``"squared"`` runs on the exact engines.
class_weight : dict or "balanced", optional
    Factors on each class's rows, in the fit and wherever held-out rows are scored.
    ``"balanced"`` gives all classes the same total weight.""",
    "parameters": """\
stop : str, rule, int, math.inf or array-like of shape (n_targets,), default="auto"
    A number of steps, or the rule that chooses it. Three hold rows out: ``"cv"``
    (cross-validation), ``"validation"`` (on `X_val`) and, for the squared loss, ``"loo"``
    (exact leave-one-out). Those of `stopwise.stopping` do not: for the squared loss
    ``"plugin"``, ``"gcv"``, ``"discrepancy"``, ``"mean_eigenvalue"`` and ``"rademacher"``, and
    for the others ``"stability"``. ``"auto"`` follows `cv`, `groups`, `X_val` and `X_target` if
    given, and otherwise the shape of the data. A number of steps ignores those four, and
    `scoring`.
cv : int, splitter or iterable of splits, optional
    Folds for ``stop="cv"``. An integer shuffles the rows, or whole groups, and stratifies
    classes. For rows in time order, pass ``TimeSeriesSplit()``. By default, a large linear model
    may use only one fold.
scoring : str or scorer, optional
    A score to choose the stop by, in place of the loss: a name such as ``"accuracy"``, or the
    result of `sklearn.metrics.make_scorer`. It is computed once, on all held-out rows pooled. For a
    ranking score such as AUC, the refits are given one intercept at step 0, so that a constant
    model scores 0.5. A mean over the classes leaves out any class that has no held-out row.
schedule : Schedule, optional
    Step sizes, from `stopwise.schedules`. By default constant: 0.01 / curvature on the exact
    engines, and 1 / curvature on the descent engine. With momentum they adapt to the curvature,
    which is the largest eigenvalue of the objective's Hessian. ``ConjugateGradient()`` gives the
    path of CGLS and of partial least squares instead. On a large kernel, or large dense rows of
    many classes, ``momentum="auto"`` also makes the default ``Preconditioned()``.
momentum : bool or "auto", default="auto"
    Whether to use Nesterov momentum. ``"auto"`` does so if the loss is not the squared one or
    ``positive=True``, the schedule is the default, and rows are held out.
average : bool or "auto", default="auto"
    Whether the model is the average of iterates with the least held-out loss, rather than
    iterate ``stop_``. ``"auto"`` averages if rows are held out and `scoring` is the loss,
    unless there are over 10 targets or, on the descent engine, over 2 million predictions.
ridge : float, optional
    Penalty added to the mean loss. scikit-learn's ``alpha`` is ``n_samples * ridge``. A
    classifier also takes ``"auto"``, which fits again with a small penalty and keeps the better
    model. The default is 0, but that of `StopClassifier` is None, which does so for small, dense
    data whose classes are nearly separable.
fit_intercept : bool, default=True
    Whether to fit a constant term, which is not regularised.
max_steps : int, optional
    The last step to consider. By default there is none on the exact engines, where steps cost
    nothing, and the descent engine searches up to 10,000.
engine : {"auto", "spectral", "krylov", "descent"}, default="auto"
    ``"spectral"`` decomposes the data, ``"krylov"`` only multiplies by it, and ``"descent"`` takes
    every step. The first two, the exact engines, need the squared loss and no momentum. On
    large data, ``"auto"`` may try the Krylov engine, and decompose only if that is inconclusive.
memory_limit : int, optional
    Bytes that any one stage of the fit may need before it is refused. By default, what is free.
    A kernel matrix that does not fit is recomputed instead. The limit never changes the result.
random_state : int, RandomState or None, default=0
    Seed for shuffling rows into folds, and for drawing centres.
verbose : bool, default=False
    Whether to print the method, and progress along the path.""",
    "regressor_attributes": """\
intercept_ : float or ndarray of shape (n_targets,)
    The constant term.
stop_ : int, math.inf or ndarray of shape (n_targets,)
    The best single step.
held_out_predictions_ : ndarray shaped as y
    The model's prediction for each training row when refitted without it; NaN for a row that
    was never held out. The stop was chosen on them, so their error is a little low.
    None after a fit to a stream or a Dask array, which keeps no individual rows.""",
    "classifier_attributes": """\
intercept_ : ndarray of shape (1,) or (n_classes,)
    The constant terms.
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
stop_ : int or math.inf
    The best single step, which all classes share.
held_out_predictions_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
    The model's `decision_function` for each training row when refitted without it; NaN for a row
    that was never held out. The stop was chosen on them, so their loss is a little low.
    None after a fit to a Dask array, which keeps no individual rows.""",
    "attributes": """\
feature_rates_ : ndarray of shape (n_groups,) or (n_targets, n_groups)
    The rates that were given or learned; by default, ones, unless the columns' scales needed
    others. Learned rates are those of the standardised columns, and their mean over the columns
    is 1.
step_weights_ : ndarray of shape (n_steps,) or (n_steps, n_targets)
    The weight of each of ``path_.steps`` in the model.
effective_dof_ : float or ndarray of shape (n_targets,)
    The trace of the map from y to the model's fitted values, not counting the intercept.
    Only the spectral engine computes it.
alpha_ : float or ndarray of shape (n_targets,)
    The nearest ridge: the ``alpha`` at which `Ridge`, or `KernelRidge` on the centred kernel,
    has the same ``effective_dof_``. It is infinite at step 0, and zero if descent has converged or
    overshot. Only the spectral engine computes it. A sparse fit in which ``"auto"`` kept a trial of
    the Krylov engine has both too: it keeps a copy of X, and decomposes that when they are first
    read or the model is saved.
noise_var_, signal_var_ : float or ndarray of shape (n_targets,)
    The variances that a rule from `stopwise.stopping` was given or estimated. Otherwise a
    least-squares regressor estimates the noise, and near interpolation the signal too. They are
    NaN where they are not known. The noise estimate is ``|y - Hy|² / tr (I - H)²``, where Hy are
    the fitted values. Without the spectral engine it is the geometric mean of the training error
    and the held-out error.
path_ : FittedPath
    The scored curve (``steps``, ``losses``), and any iterate up to ``horizon``: ``coef(k)``,
    ``intercept(k)``, ``predict(X, k)`` and ``held_out(k)``; for a classifier also
    ``decision_function(X, k)`` and ``predict_proba(X, k)``. The descent engine keeps only the
    iterates at ``steps``. If each target learned its own rates, there is only the curve. A
    least-squares regressor also has ``degrees_of_freedom(k)``, ``leverage(k)`` and ``coef_std(k)``.
loss_ : Loss
    The loss that was minimised.
ridge_ : float
    The penalty that the fit used.
momentum_ : bool
    Whether Nesterov momentum was used.
schedule_ : Schedule
    The schedule that ran, in absolute rates. A tuple, if each target learned its own feature rates.
engine_ : {"spectral", "krylov", "descent", "conjugate"}
    The engine that ran.
rule_ : str
    The name of the rule that chose the stop, or ``"fixed"``.
diagnostics_ : list of Diagnostic
    The warnings of the fit. Each has a ``code``, a ``fact`` and ``advice``.
n_features_in_ : int
    Number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a data frame with string names.""",
}


def with_sections(sections: Mapping[str, str]) -> Callable[[Class], Class]:
    """Return a decorator that fills lines such as ``{parameters}`` in a docstring."""

    def filled(estimator: Class) -> Class:
        estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").format(**sections)
        return estimator

    return filled


with_shared_sections = with_sections(_SECTIONS)
