"""Turning an estimator's parameters and the arguments of `fit` into a stopping rule."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from stopwise._checks import check_option, target_steps
from stopwise._engines.problem import Problem, Splits
from stopwise._estimators.auto import Method
from stopwise._estimators.sample import Guides, Sample
from stopwise._estimators.scoring import Scorer
from stopwise._memory import Budget
from stopwise._operators.devices import HOST
from stopwise._operators.matrix_free import Products
from stopwise.schedules import Schedule
from stopwise.stopping import (
    GCV,
    Discrepancy,
    MeanEigenvalue,
    PlugInRisk,
    Rademacher,
    StabilityBound,
)
from stopwise.stopping._fixed import Fixed
from stopwise.stopping._folds import is_shuffled, make_folds, shuffled_splits, with_seen_classes
from stopwise.stopping._held_out import LeastHeldOutError
from stopwise.stopping._in_sample import Criterion, InSample
from stopwise.stopping._patience import Patience, Proof
from stopwise.stopping._rule import Rule
from stopwise.stopping._scoring import BestScore

Stop: TypeAlias = str | ArrayLike | Criterion | StabilityBound

_MOST_TARGETS_AVERAGED = 10
# Averaging a walked path takes twenty copies of the held-out predictions, of at most this many.
_MOST_PREDICTIONS_AVERAGED = 2_000_000
# Models that are scored on the same rows can be told apart by this many.
_ROWS_TO_COMPARE = 500
_CRITERIA: dict[str, type[Criterion]] = {
    criterion._name: criterion
    for criterion in (PlugInRisk, GCV, Discrepancy, MeanEigenvalue, Rademacher)
}
RULE_NAMES = ["auto", "loo", "cv", "validation", *_CRITERIA, "stability"]


@dataclass(frozen=True)
class Stopping:
    """The parameters that decide where a fit stops, named as the estimators name them."""

    stop: Any
    cv: Any
    scoring: Any
    schedule: Schedule | None
    average: bool | str
    per_target: bool
    max_steps: float
    random_state: Any

    @property
    def kernel_bound(self) -> float | None:
        """The bound on a row's length that the user gave the stability rule, if any."""
        return self.stop.kernel_bound if isinstance(self.stop, StabilityBound) else None

    def rule_name(self, guides: Guides) -> str:
        """Return the rule that `stop` names or the other arguments imply, else "auto"."""
        if isinstance(self.stop, type):
            raise ValueError(f"stop is a class. Pass an instance: {self.stop.__name__}().")
        name = self.stop._name if isinstance(self.stop, Criterion | StabilityBound) else self.stop
        if not isinstance(name, str):
            return "fixed"
        check_option(
            "stop, if not a step count or a rule from stopwise.stopping,", name, RULE_NAMES
        )
        for argument, value, rule in [
            ("cv", self.cv, "cv"),
            ("groups", guides.groups, "cv"),
            ("X_val", guides.validation, "validation"),
            ("X_target", guides.target_rows, "plugin"),
        ]:
            if value is None:
                continue
            if name not in ("auto", rule):
                raise ValueError(
                    f"{argument} is for stop={rule!r}, but this fit would use stop={name!r} "
                    "and ignore it. Give one way of choosing the stop."
                )
            name = rule
        if self.scoring is not None and name not in ("auto", "loo", "cv", "validation"):
            raise ValueError(f"scoring is for held-out rows, but stop={name!r} holds none out.")
        if name == "validation" and guides.validation is None:
            raise ValueError("stop='validation' needs X_val and y_val as arguments of fit.")
        return name

    def needs_spectrum(self, name: str) -> bool:
        """Say whether the rule of this name can only read a decomposition."""
        return self._criterion(name)._splits.sequence_model if name in _CRITERIA else name == "loo"

    def rule(self, method: Method, sample: Sample, problem: Problem, held: Splits) -> Rule[Any]:
        """Return the rule that `method` names. If that holds rows out, they are `held`."""
        if method.holds_out:
            return self._held_out(method, sample, problem, held)
        if self.average not in ("auto", False):
            raise ValueError(
                "average=True weighs iterates by their held-out error, which this stop does not "
                "compute. Use a rule that holds rows out, with max_steps to bound it if need be."
            )
        if method.rule not in _CRITERIA:
            return self._fixed(1 if sample.classes else sample.n_targets)
        criterion = self._criterion(method.rule)
        splits = replace(criterion._splits, target_rows=sample.guides.target_rows)
        return InSample(criterion, splits, self.per_target)

    def by_stability(self, problem: Problem, kernel_bound: float | None) -> "Stopping":
        """Return the fixed stop and schedule that the stability rule comes to."""
        rule = self.stop if isinstance(self.stop, StabilityBound) else StabilityBound()
        bound = kernel_bound or problem.longest_row or 1.0
        schedule, stop = rule._plan(problem.loss, problem.n_used, bound, self.schedule)
        return replace(self, stop=stop, schedule=schedule)

    def assumes_independent_rows(self, method: Method, sample: Sample) -> bool:
        """Say whether noise is judged with no word from the user on which rows belong together."""
        if method.rule in _CRITERIA:
            return getattr(self.stop, "noise_var", None) is None
        return (
            method.rule in ("loo", "cv") and sample.guides.groups is None and is_shuffled(self.cv)
        )

    def _criterion(self, name: str) -> Criterion:
        return self.stop if isinstance(self.stop, Criterion) else _CRITERIA[name]()

    def _held_out(
        self, method: Method, sample: Sample, problem: Problem, splits: Splits
    ) -> Rule[Any]:
        def least(average: bool) -> Rule[Any]:
            if is_walked:
                proof = Proof.for_problem(problem, average=average)
                return Patience(splits, self.per_target, average, proof)
            return LeastHeldOutError(splits, self.per_target, average, splits.n_scored(problem))

        loss, is_walked = problem.loss, method.engine == "descent"
        if self.scoring in (None, loss._scoring):
            is_cheap = loss._n_curves(sample.n_targets) <= _MOST_TARGETS_AVERAGED
            is_cheap &= not is_walked or sample.y.size <= _MOST_PREDICTIONS_AVERAGED
            return least(average=is_cheap if self.average == "auto" else bool(self.average))
        if self.average not in ("auto", False):
            raise ValueError(
                "average=True weighs iterates by their held-out loss, and would ignore "
                f"scoring={self.scoring!r}. Leave one of the two at its default."
            )
        scorer = Scorer(self.scoring, sample.classes, has_probabilities=loss._gives_probabilities)
        return BestScore(least(average=False), scorer, self.per_target)

    def held_rows(self, method: Method, sample: Sample, budget: Budget) -> Splits:
        """Return the rows that `method` holds out, if any."""
        groups, validation, _ = sample.guides
        if not method.holds_out:
            return Splits()
        if method.rule == "validation":
            return Splits(validation=validation)
        if sample.summarised:
            if not sample.summarised.folds:
                raise ValueError(
                    "No fold has rows both to fit and to score: there is 1 sample, or too few "
                    "groups. Give more rows or groups, or a step count as stop."
                )
            return Splits(sample.summarised.folds)
        if np.count_nonzero(sample.weights) < 2:
            raise ValueError(
                "No row can be held out of 1 sample of positive weight. "
                "Give more rows, a validation set, or a step count as stop."
            )
        if method.rule == "loo":
            return Splits(leave_one_out=True)
        classes = sample.classes.positions(sample.y) if sample.classes else None
        if is_shuffled(self.cv):
            splits = shuffled_splits(
                self.cv, method.folds, sample.weights, groups, classes, self.random_state
            )
        else:
            is_plain = sample.device is HOST and not isinstance(sample.X, Products)
            rows = sample.X if is_plain else np.empty((len(sample.y), 0))
            splits = check_cv(self.cv).split(rows, sample.labels, groups)
        folds = make_folds(splits, sample.weights, budget)
        return Splits(
            folds if classes is None else with_seen_classes(folds, sample.weights, classes)
        )

    def for_trials(self, method: Method, sample: Sample, held: Splits) -> Splits:
        """Return as much of `held` as it takes to compare models that differ in gamma."""
        if not method.holds_out:
            raise ValueError(
                f"gamma='search' compares held-out errors, but stop={self.stop!r} holds no rows "
                "out. Use stop='auto', or give gamma as a number or 'scale'."
            )
        folds = held.folds
        # Folds that the user chose may differ from each other on purpose.
        if self.cv is None and sample.guides.groups is None:
            n_scored = np.cumsum([np.count_nonzero(sample.weights[fold.test]) for fold in folds])
            folds = folds[: n_scored.searchsorted(_ROWS_TO_COMPARE) + 1]
        return replace(held, folds=folds, is_rough=True)

    def _fixed(self, n_targets: int) -> Fixed:
        steps = target_steps(self.stop, "stop", n_targets)
        if not self.per_target and len(np.unique(steps)) > 1:
            raise ValueError("per_target=False needs one stop for all targets, not one for each.")
        if steps.max() > self.max_steps:
            raise ValueError(f"stop={self.stop!r} is past max_steps={self.max_steps:.15g}.")
        if self.schedule is not None:
            self.schedule._check_reaches(steps.max())
        return Fixed(steps)
