"""Choosing the engine, the held-out rows and the momentum, where the user left them at "auto".

The thresholds follow `python -m benchmarks crossover`. Leave-one-out and decompositions are chosen
even when up to about twice as slow: they hold out fewer rows, and cost the same for any spectrum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stopwise._data.data import Data
from stopwise._data.folds import RareClassesError, make_folds
from stopwise._engines.engine import Need
from stopwise._engines.problem import Fold
from stopwise._features.base import FeatureMap, Kind
from stopwise._memory import Budget
from stopwise._solve.engines import capable_engines
from stopwise._solve.settings import Settings
from stopwise.losses import Squared
from stopwise.losses._names import as_loss
from stopwise.schedules import Preconditioned, Schedule
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._rule import Rule

# A sparse X with a side as short as the first is cheap to decompose. Over the second, none is.
_SPARSE_SIDE, _LARGEST_SIDE = 1_000, 12_000
# From this many multiplications in a pass, descent holds out only this many rows, or this many of
# each class, which is enough for the threshold of its sets.
_COSTLY, _HELD_OUT_ROWS, _HELD_OUT_OF_CLASS = 3e8, 3_000, 10
# Over this many rows, a linear model holds a fifth out once. Every refit adds to each pass, and has
# predictions to keep. On sparse rows, its Krylov basis is also larger than the data.
_LONG, _LONG_SPARSE = 200_000, 50_000


class Shape(NamedTuple):
    """The size of a problem. A kernel's columns are its centres, which if exact are its rows."""

    kind: Kind
    rows: int
    columns: int
    targets: int

    @property
    def aspect(self) -> float:
        """The longer side over the shorter."""
        return max(self.rows / self.columns, self.columns / self.rows)

    def is_over(self, side: int) -> bool:
        """Say whether X is too large to decompose: for one target, if both sides exceed `side`."""
        # The Krylov engine's cost grows with the targets, while a decomposition serves them all.
        return min(self.rows, self.columns) > min(side * math.sqrt(self.targets), _LARGEST_SIDE)

    @property
    def is_faster_by_products(self) -> bool:
        """Whether a sparse X's Krylov bases, one for each target, cost less than decomposing it."""
        size, length = sorted((self.rows, self.columns))
        # Wide data usually gets leave-one-out, which needs one decomposition in place of six.
        cost = (90_000 if self.columns > self.rows else 40_000) * self.targets * length
        return size > _LARGEST_SIDE or (size > _SPARSE_SIDE and size**3 > cost)


class Method(NamedTuple):
    """How a fit is computed."""

    shape: Shape
    engine: str
    rule: Rule
    n_folds: int  # if the rule is "cv", and the user gave no number
    momentum: bool
    schedule: Schedule | None
    #: Whether a refit costs so much, and a fold is so large, that only the first is used.
    has_one_fold: bool = False
    #: Whether the largest products are in float32, if the data is.
    is_single: bool = False


class _Default(NamedTuple):
    engine: str
    rule: str
    n_folds: int


_LEAVE_ONE_OUT = _Default("spectral", "loo", 5)
_SPECTRAL, _KRYLOV = _Default("spectral", "cv", 5), _Default("krylov", "cv", 5)
# Large problems take three folds. Each fold adds a decomposition, or a vector in every pass over
# the data, and with so many rows a refit on two thirds of them is much like the full fit.
_SPECTRAL_3, _KRYLOV_3 = _Default("spectral", "cv", 3), _Default("krylov", "cv", 3)
_DATA_NEEDS = {"matrix-free": Need.OPERATOR, "summary": Need.SUMMARY}


def _is_large_sparse(shape: Shape) -> bool:
    """Say whether to use the Krylov engine outright. Smaller data may get a trial of it."""
    return shape.kind == "sparse" and shape.is_faster_by_products and shape.is_over(_SPARSE_SIDE)


def _has_many_targets(shape: Shape) -> bool:
    """Say whether most of the cost is projecting the targets on each fold's eigenvectors."""
    return shape.rows > 3_000 and min(shape.columns, shape.targets) > 500


# The first line that applies decides.
_TABLE: list[tuple[Callable[[Shape], bool], _Default]] = [
    (lambda s: s.kind == "matrix-free", _KRYLOV),
    # Leave-one-out would compute the Nyström features again, and a summary has no rows for it.
    (lambda s: s.kind == "nystrom" and s.rows > 10 * s.columns > 10_000, _SPECTRAL_3),
    (lambda s: s.kind in ("nystrom", "summary"), _SPECTRAL),
    (lambda s: s.kind == "kernel" and s.is_over(5_000), _KRYLOV_3),
    (lambda s: s.kind == "kernel" and s.is_over(1_500), _KRYLOV),
    (_is_large_sparse, _KRYLOV),
    # An ill-conditioned wide matrix is factorised densely, so it must be small enough for that.
    (lambda s: s.kind == "sparse" and s.columns > s.rows and s.rows * s.columns > 1e8, _KRYLOV),
    # The longer the long side, the more a pass over the data costs compared with a decomposition.
    (lambda s: s.kind == "dense" and s.is_over(2_500 if s.aspect < 5 else 6_000), _KRYLOV),
    (_has_many_targets, _SPECTRAL_3),
    # Leave-one-out keeps about a hundred numbers for each row and target.
    (lambda s: s.rows * s.targets > 50_000, _SPECTRAL),
    # With this many rows for each column, K-fold is as accurate, and takes one pass over X.
    (lambda s: s.rows > 2_000 and s.rows > 10 * s.columns, _SPECTRAL),
    (lambda s: True, _LEAVE_ONE_OUT),
]


def method_for(data: Data, features: FeatureMap, settings: Settings) -> Method:
    """Return the method for this data, given a fitted feature map."""
    kind, n_coefs = features.size(data.X)
    arguments = {"groups": data.groups, "X_val": data.validation, "X_target": data.target_rows}
    rule = settings.rule(data.schema.classes, **arguments)
    rule._check_loss(as_loss(settings.loss))
    if data.folds is not None and isinstance(rule, HeldOutLoss) and rule._name == "auto":
        rule = replace(rule, _name="cv")
    method = choose_method(Shape(kind, len(data.y), n_coefs, len(data.targets)), rule, settings)
    method = _with_short_cuts(method, data, settings)
    if _gains_from_preconditioning(method, data, settings):
        return method._replace(schedule=Preconditioned())
    return method


def _with_short_cuts(method: Method, data: Data, settings: Settings) -> Method:
    """Give up held-out rows or digits, where they cost the most and the stop needs them least."""
    shape, n_rows = method.shape, int(np.count_nonzero(data.weights))
    # Learned rates need every row to be held out, and so does a model of the errors' sizes.
    if isinstance(settings.feature_rates, str) or settings.intervals != "constant":
        return method
    if _is_costly(method, settings):
        n_folds = max(n_rows // max(_HELD_OUT_ROWS, _HELD_OUT_OF_CLASS * shape.targets), 3)
        return method._replace(n_folds=n_folds, has_one_fold=True, is_single=True)
    takes_passes = method.engine != "spectral" and shape.kind not in ("kernel", "nystrom")
    if takes_passes and n_rows > (_LONG_SPARSE if shape.kind == "sparse" else _LONG):
        return method._replace(n_folds=5, has_one_fold=True)
    is_single = (
        method.rule._name == "cv" and method.engine == "spectral" and _has_many_targets(shape)
    )
    return method._replace(is_single=is_single)


def _is_costly(method: Method, settings: Settings) -> bool:
    """Say whether descent has many dense rows and outputs, and its steps are ours to choose."""
    kind, rows, columns, targets = method.shape
    is_large = (
        kind == "dense" and rows >= 5 * _HELD_OUT_ROWS and rows * columns * targets >= _COSTLY
    )
    return is_large and targets > 1 and settings.momentum == "auto" and method.momentum


def _gains_from_preconditioning(method: Method, data: Data, settings: Settings) -> bool:
    """Say whether descent is on a large kernel or is costly, and its steps are ours to choose."""
    kind, rows, columns, targets = method.shape
    # A kernel's few large eigenvalues force small rates, and its many tiny ones then need hundreds
    # of steps. That is worth a preconditioner only once each pass over the kernel is costly.
    is_large = kind in ("kernel", "nystrom") and rows >= 2_000 and rows * columns * targets >= 5e7
    is_large |= _is_costly(method, settings) and 64 <= columns <= 2_048 and not settings.positive
    is_ours = method.momentum and settings.momentum == "auto"
    # Fits that learn rates are pooled by their elapsed time, so they must take steps of one kind.
    is_plain = not (settings.ridge or isinstance(settings.feature_rates, str))
    return is_large and is_ours and is_plain and data.coef_init is None


def choose_method(shape: Shape, rule: Rule, settings: Settings) -> Method:
    """Return the engine that suits the shape, among the capable ones, and resolve each "auto"."""
    engines = engines_for(shape.kind, rule, settings)
    default = next(default for applies, default in _TABLE if applies(shape))
    engine, n_folds = default.engine if default.engine in engines else engines[0], default.n_folds
    if engine == "descent":
        is_large = shape.rows > (5_000 if shape.kind in ("kernel", "nystrom") else 10_000)
        n_folds = 3 if is_large else 5
    if isinstance(rule, HeldOutLoss) and rule._name == "auto":
        rule = replace(rule, _name=default.rule if engine == "spectral" else "cv")
    momentum, schedule = settings.momentum, settings.schedule
    if momentum == "auto":
        is_exact = isinstance(as_loss(settings.loss), Squared) and not settings.positive
        is_open = isinstance(schedule, Preconditioned) and schedule.base is None
        momentum = rule._holds_out and (is_open or (schedule is None and not is_exact))
    return Method(shape, engine, rule, n_folds, bool(momentum), schedule)


def engines_for(kind: Kind, rule: Rule, settings: Settings) -> list[str]:
    """Return the engines that can serve these settings and this rule, on this kind of data."""
    needs = [*settings.needs, (f"stop={rule._name!r}", rule._needs)]
    of_data = "X", _DATA_NEEDS.get(kind, Need.NOTHING)
    # Report a conflict with the data first, since no choice of engine could resolve it.
    for need in needs if of_data[1] else []:
        capable_engines("auto", [need, of_data])
    return capable_engines(settings.engine, [*needs, of_data])


def with_folds(data: Data, method: Method, settings: Settings) -> Data:
    """Return the data with the method's folds, if it has any, so that later fits share them."""
    folds = folds_for(data, method, settings)
    return replace(data, folds=folds) if folds else data


def folds_for(data: Data, method: Method, settings: Settings) -> Sequence[Fold]:
    """Return the folds, if the rule needs any. Refuse data with no row to hold out."""
    needs = method.rule._needs
    if Need.FOLDS in needs and data.folds is not None:
        if not data.folds:
            raise ValueError(
                "No fold has rows both to fit and to score: there is 1 sample, or too few "
                "groups. Give more rows or groups, or a step count as stop."
            )
        return data.folds
    if needs & (Need.FOLDS | Need.LEAVE_ONE_OUT) and np.count_nonzero(data.weights) < 2:
        raise ValueError(
            "No row can be held out of 1 sample of positive weight. "
            "Give more rows, a validation set, or a step count as stop."
        )
    if Need.FOLDS not in needs:
        return ()
    budget = Budget.of(settings.memory_limit)
    try:
        # Groups may be few, or unlike each other, so then all are held out in turn.
        is_one = method.has_one_fold and settings.cv is None and data.groups is None
        count = 3 if method.has_one_fold and not is_one else method.n_folds
        return make_folds(
            data, settings.cv, count, settings.random_state, budget, only_first=is_one
        )
    except RareClassesError as error:
        advice = "If classes are that rare, give a validation set, or a step count as stop."
        raise RareClassesError(str(error), advice) from None
