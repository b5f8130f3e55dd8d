"""A member that is one of the four single estimators, as a user has set it up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone

from stopwise._columns.times import forward_folds
from stopwise._data.folds import is_shuffled
from stopwise._engines.model import Model
from stopwise._estimators.base import solution_of
from stopwise._features.kernel import Kernel
from stopwise._features.nystrom import MeanCentres
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._solve.solution import Curve
from stopwise._table.features import Features
from stopwise._table.links import Link
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.ramps import Ramps
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training, pooled
from stopwise._types import Array, Indices, Mask, Matrix
from stopwise.stopping._rule import Rule

# The table's own checks cover the first three, and know what the columns mean. The other two number
# the encoded features, which the user has not seen.
_NOT_PASSED_ON = (
    *("near_duplicates", "serial_correlation", "uneven_weights"),
    *("extreme_values", "dominant_column"),
)
_ABSENT = -30.0  # the score of a class that the estimator's rows lacked


@record
@dataclass(frozen=True)
class Single(Member):
    """An estimator of the user's own targets. A link puts its scores on the stack's scale."""

    is_given: ClassVar[bool] = True
    estimator: Any
    link: Link
    classes: Indices | None  # the positions of the estimator's classes among the stack's
    n_targets: int
    is_read: Mask | None = None  # of each feature, if some are monotone. It gets zeros for those.

    @classmethod
    def of(cls, unfitted: Any, training: Training, features: Features) -> "Single":
        """Fit a copy of an estimator, which holds rows out as the training does."""
        estimator, given = clone(unfitted), training.given
        if given.times is not None:  # a refit on early rows needs periods of its own
            estimator.set_params(cv=forward_folds(given.times) if np.ptp(given.times) else None)
        elif given.groups is not None:
            estimator.set_params(cv=unfitted.cv if is_shuffled(unfitted.cv) else None)
        elif training.folds:
            estimator.set_params(cv=[(fold.train, fold.test) for fold in training.usable_folds])
        X, groups = features.without_warps(training.X), given.groups
        is_read = None if features.signs is None else features.signs[features.unwarped] == 0
        X = X if is_read is None else X * is_read
        if not (training.folds or ignores_folds(unfitted)) and is_shuffled(unfitted.cv):
            groups = training.copies
        if isinstance(own := estimator._features(), Kernel) and not training.keeps_rows:
            own = MeanCentres.like(own, training.owners)
        estimator._set_solution(estimator._solve(X, given.y, given.weights, own, groups=groups))
        estimator.set_params(cv=unfitted.cv)  # as the folds list every row
        classes = None
        if hasattr(estimator, "classes_"):
            classes = training.labels[np.unique(given.y, return_index=True)[1]]
        return cls(estimator, training.link, classes, training.targets.shape[1], is_read)

    def __call__(self, X: Matrix) -> Array:
        count = self.estimator.n_features_in_  # any warped features come after those
        rows = X if X.shape[1] == count else X[:, :count]
        rows = rows if self.is_read is None else rows * self.is_read
        return self._outputs(solution_of(self.estimator).fit.model.by_row(rows))

    def refit(self, training: Training, features: Features, part: int) -> "Single | None":
        estimator = clone(self.estimator)
        if solution_of(self.estimator).feature_rates is not None:
            estimator.set_params(feature_rates=self.estimator.feature_rates_)
        if getattr(estimator, "gamma", None) == "search":
            estimator.set_params(gamma=self.estimator.gamma_)
        if getattr(estimator, "intervals", None):
            estimator.set_params(intervals="constant")
        if training.folds and not training.usable_folds and training.given.times is None:
            estimator.set_params(stop=self.estimator.stop_, scoring=None, average="auto")
        try:
            return self.of(estimator, training, features)
        except ValueError:  # the part has too few rows, classes or groups to hold any out
            return None

    @property
    def as_sum(self) -> Sum | None:
        model, link = solution_of(self.estimator).fit.model.plain(), self.link
        is_linear = not model.features.has_centres and len(model.coef) == self.n_targets
        if not (is_linear and link.is_linear(self.estimator.loss_)):
            return None
        ramps = Ramps.unbounded(self.estimator.n_features_in_)
        coef = model.coef if self.is_read is None else model.coef * self.is_read
        return Sum(ramps, coef.T / link.unit, (model.intercept - link.centre) / link.unit)

    @property
    def most_rows_refitted(self) -> int:
        # A kernel's refits would otherwise take longer than its fit.
        return 1_500 if has_kernel(self.estimator) else super().most_rows_refitted

    @property
    def public(self) -> Any:
        return self.estimator

    def held_out(self, n_rows: int) -> Array | None:
        """Return the outputs for the rows that the estimator held out, if its rule held any."""
        curve = solution_of(self.estimator).curve
        if not (
            isinstance(curve, Curve) and curve.has_held_out_rows and (scored := curve.path.scored)
        ):
            return None
        # A row has no weight there if its fold had no other row of its class.
        scores = np.where(scored.weights > 0, curve.cross_fitted, np.nan)
        return self._outputs(scored.by_row(scores, n_rows).T)

    def _outputs(self, scores: Array) -> Array:
        if self.classes is not None and scores.shape[1] < self.n_targets:
            own = scores if scores.shape[1] > 1 else scores * np.array([-0.5, 0.5])
            places = np.eye(self.n_targets)[self.classes]
            scores = own @ places + _ABSENT * (1 - places.sum(axis=0))
        return self.link(scores, self.estimator.loss_)


@record
@dataclass(frozen=True)
class Spread:
    """The model that a single estimator has of the sizes of its own errors."""

    model: Model

    def __call__(self, X: Matrix) -> Array:
        return self.model.by_row(X)


class Given(NamedTuple):
    """The recipe for a `Single`. The time limit never stops it."""

    estimator: Any
    columns: Sequence[str]  # the table's, in the order of their encoders
    intervals: str | None  # the kind that it makes for itself, if it is the whole model

    needs_times: bool = False
    obeys: bool = False

    @property
    def cost(self) -> float:
        return 25 if has_kernel(self.estimator) else 1

    def suits(self, features: Features) -> bool:
        return True

    def fit(self, training: Training, features: Features, progress: Progress) -> Fitted:
        estimator, given = clone(self.estimator), training.given
        if isinstance(estimator.feature_rates, str) and estimator.feature_groups is None:
            groups = [self.columns[index] for index in features.columns[features.unwarped]]
            estimator.set_params(feature_groups=groups)
        if hasattr(estimator, "intervals"):  # it knows nothing of times or exposures
            is_own = self.intervals and given.times is None and given.exposure is None
            estimator.set_params(intervals=self.intervals if is_own else "constant")
        member, unknown = Single.of(estimator, training, features), training.targets * np.nan
        if (held_out := member.held_out(len(training))) is None and not self.intervals:
            # The stack needs held-out predictions to weigh it.
            rows = (training.take(np.flatnonzero(part.train)) for part in training.parts)
            refits = (member.refit(own, features, 0) for own in rows)
            held_out = pooled(
                [own(training.X) if own else unknown for own in refits], training.parts
            )
        progress.advance()
        found = member.estimator.diagnostics_
        kept = [each for each in found if each.code not in _NOT_PASSED_ON]
        return Fitted(member, unknown if held_out is None else held_out, kept)


def ignores_folds(estimator: Any) -> bool:
    """Say whether an estimator's rule holds rows out in a way of its own, or holds none out."""
    stop = estimator.stop
    return stop not in ("auto", "cv") if isinstance(stop, str) else isinstance(stop, Rule)


def has_kernel(estimator: Any) -> bool:
    return hasattr(estimator, "kernel")
