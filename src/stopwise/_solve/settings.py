"""The parameters of a fit, and the loss and stopping rule that they name."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from stopwise import stopping
from stopwise._checks import as_step_limit, check_number, check_option
from stopwise._classes import Classes
from stopwise._component import classes_in
from stopwise._data.data import Data
from stopwise._data.folds import is_shuffled
from stopwise._engines.engine import Need, silent
from stopwise._solve.intervals import KINDS
from stopwise._types import Array
from stopwise.losses import Logistic, Loss, Multinomial, Squared
from stopwise.losses._names import FOR_CLASSIFIERS, FOR_REGRESSORS, as_loss
from stopwise.schedules import ConjugateGradient, Preconditioned, Schedule
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._rule import Fixed, Rule
from stopwise.stopping._scorer import Scorer
from stopwise.stopping._scoring import BestScore

Stop: TypeAlias = str | ArrayLike | Rule

_HELD_OUT = ["auto", "loo", "cv", "validation"]
PUBLIC_RULES: dict[str, Any] = {
    kind._name: kind for kind in classes_in(stopping).values() if issubclass(kind, Rule)
}
RULE_NAMES = [*_HELD_OUT, *PUBLIC_RULES]
# Each of these arguments is used by only one rule, so giving it selects that rule.
_IMPLIED_RULES = {"cv": "cv", "groups": "cv", "X_val": "validation", "X_target": "plugin"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An estimator's parameters, under the same names, except those that describe its features."""

    feature_rates: Any = None
    feature_groups: Any = None
    loss: str | Loss = "squared"
    per_target: bool = True
    intervals: str = "constant"
    stop: Any = "auto"
    cv: Any = None
    scoring: Any = None
    schedule: Schedule | None = None
    momentum: bool | str = "auto"
    average: bool | str = "auto"
    ridge: float = 0.0
    positive: bool = False
    fit_intercept: bool = True
    max_steps: float | None = None
    engine: str = "auto"
    memory_limit: float | None = None
    random_state: Any = 0
    #: Whether only the least held-out error is wanted, to a few digits, as in a search.
    is_rough: bool = False
    #: Whether a classifier's user gave ridge="auto", which tries one penalty beside none.
    searches_ridge: bool = False
    may_add_ridge: bool = False  # whether it is None, which does so for nearly separable classes
    #: Whether the rows have offsets that could not be subtracted from their targets.
    has_offsets: bool = False
    subtracted: Array | None = None  # the (targets, rows) offsets that were
    report: Callable[[str], None] = silent

    def __post_init__(self) -> None:
        check_option("engine", self.engine, ["auto", "spectral", "krylov", "descent"])
        check_option("momentum", self.momentum, ["auto", True, False])
        check_option("average", self.average, ["auto", True, False])
        check_option("fit_intercept", self.fit_intercept, [True, False])
        check_option("positive", self.positive, [True, False])
        check_option("per_target", self.per_target, [True, False])
        check_option("intervals", self.intervals, KINDS)
        check_number("ridge", self.ridge)
        if self.searches_ridge and isinstance(self.feature_rates, str):
            raise ValueError("ridge='auto' cannot be used with learned rates. Give it a number.")
        if self.searches_ridge and isinstance(self.schedule, ConjugateGradient | Preconditioned):
            name = type(self.schedule).__name__
            raise ValueError(
                f"ridge='auto' cannot be used with schedule={name}(). Leave one of them out."
            )
        as_step_limit(self.max_steps)
        if self.memory_limit not in (None, math.inf):
            check_number("memory_limit, in bytes,", self.memory_limit, above=0)
        if not isinstance(self.schedule, Schedule | None):
            raise ValueError(
                "schedule must be None or one of stopwise.schedules, such as Constant(0.1); "
                f"got {self.schedule!r}."
            )

    @property
    def by_column(self) -> dict[str, Any]:
        """The parameters that may have a value for each column."""
        return {"feature_rates": self.feature_rates, "feature_groups": self.feature_groups}

    @property
    def needs(self) -> list[tuple[str, Need]]:
        """What these parameters need of an engine, each with the parameter that causes it."""
        loss, schedule = as_loss(self.loss), self.schedule
        every = [
            ("positive=True", Need.STEPS, self.positive),
            (f"loss={self.loss!r}", Need.STEPS, not isinstance(loss, Squared)),
            ("momentum=True", Need.STEPS, self.momentum not in ("auto", False)),
            (
                "schedule=ConjugateGradient()",
                Need.CONJUGATE,
                isinstance(schedule, ConjugateGradient),
            ),
            ("schedule=Preconditioned()", Need.STEPS, isinstance(schedule, Preconditioned)),
            ("offset", Need.STEPS, self.has_offsets),
        ]
        return [(cause, need) for cause, need, applies in every if applies]

    @property
    def takes_steps(self) -> bool:
        """Whether only the descent engine will do."""
        return self.engine == "descent" or any(need is Need.STEPS for _, need in self.needs)

    def loss_for(self, data: Data) -> Loss:
        """Return a copy of the loss, as it applies to these targets."""
        loss = as_loss(self.loss)
        if data.schema.classes and "classification" not in loss._tasks:
            raise ValueError(
                f"loss={self.loss!r} is for regressors. A classifier takes {FOR_CLASSIFIERS}."
            )
        if not data.schema.classes and "regression" not in loss._tasks:
            raise ValueError(
                f"loss={self.loss!r} is for classifiers. A regressor takes {FOR_REGRESSORS}."
            )
        if loss._gives_probabilities:
            return Logistic() if len(data.targets) == 1 else Multinomial()
        loss._check_targets(data.targets, "y", data.weights)
        if data.validation:
            loss._check_targets(data.validation.targets, "y_val")
        return deepcopy(loss._for_targets(data.targets, data.weights))

    def rule(self, classes: Classes | None, **arguments: Any) -> Rule:
        """Return the rule that `stop` names, or that `cv` or these arguments of `fit` imply."""
        name = self._rule_name({"cv": self.cv} | arguments)
        loss, insists_on_average = as_loss(self.loss), self.average not in ("auto", False)
        if name not in _HELD_OUT:
            if insists_on_average:
                raise ValueError(
                    "average=True weighs iterates by their held-out error, which this stop does "
                    "not compute. Use a rule that holds rows out, with max_steps to bound it if "
                    "need be."
                )
            if name == "fixed":
                return Fixed(self.stop, has_classes=bool(classes))
            return self.stop if isinstance(self.stop, Rule) else PUBLIC_RULES[name]()
        has_user_folds = arguments.get("groups") is not None or not is_shuffled(self.cv)
        if self.scoring in (None, loss._scoring):
            return HeldOutLoss(name, self.average, has_user_folds)
        if insists_on_average:
            raise ValueError(
                "average=True weighs iterates by their held-out loss, and would ignore "
                f"scoring={self.scoring!r}. Leave one of the two at its default."
            )
        scorer = Scorer(self.scoring, classes, loss, self.subtracted)
        return BestScore(name, False, has_user_folds, scorer)

    def _rule_name(self, arguments: dict[str, Any]) -> str:
        if isinstance(self.stop, type):
            raise ValueError(f"stop is a class. Pass an instance: {self.stop.__name__}().")
        name = self.stop._name if isinstance(self.stop, Rule) else self.stop
        if not isinstance(name, str):
            return "fixed"
        check_option(
            "stop, if not a step count or a rule from stopwise.stopping,", name, RULE_NAMES
        )
        for argument, implied in _IMPLIED_RULES.items():
            if arguments.get(argument) is None:
                continue
            if name not in ("auto", implied):
                raise ValueError(
                    f"{argument} is for stop={implied!r}, but this fit would use stop={name!r} "
                    "and ignore it. Give one way of choosing the stop."
                )
            name = implied
        if self.scoring is not None and name not in _HELD_OUT:
            raise ValueError(f"scoring is for held-out rows, but stop={name!r} holds none out.")
        if name == "validation" and arguments.get("X_val") is None:
            raise ValueError("stop='validation' needs X_val and y_val as arguments of fit.")
        return name
