"""From a table estimator's `models` and `loss` to the recipes of its members."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, clone, is_classifier

from stopwise._checks import check_option
from stopwise._columns.evidence import Readers
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._operators.kernels import KERNELS
from stopwise._table.members import RECIPES
from stopwise._table.members.base import Recipe
from stopwise._table.members.estimator import Given, has_kernel, ignores_folds
from stopwise._table.monotone import checked_directions
from stopwise.losses import Logistic, Loss, Poisson, Squared
from stopwise.losses._names import as_loss


@dataclass(frozen=True)
class Plan:
    """Which members to fit, and how to weigh and score them."""

    names: list[str]  # of those in RECIPES. With none, the members take the encoded columns.
    estimators: dict[str, Any]
    loss: Loss
    has_classes: bool
    transform: str | None  # or "log", or "auto"
    intervals: str
    keeps_rows: bool
    is_auto: bool  # whether members may be left out
    directions: Mapping[Any, int]  # under the user's labels, until the table gives them names

    @classmethod
    def of(cls, params: Any, *, has_exposure: bool = False, has_times: bool = True) -> Self:
        """Check a table estimator's parameters, and settle what "auto" means."""
        has_classes, is_auto = is_classifier(params), _is_auto(params.models)
        usable = [name for name, own in RECIPES.items() if has_times or not own.needs_times]
        listed = usable if is_auto else _listed(params.models, has_classes=has_classes)
        loss = _loss(params.loss, listed, usual := _usual(has_classes), has_exposure=has_exposure)
        names = [name for name in RECIPES if name in listed]
        if lacking := [name for name in names if name not in usable]:
            raise ValueError(f"The member {lacking[0]!r} is for forecasts, so it needs times=.")
        given = [each for each in listed if not isinstance(each, str)]
        estimators = dict(zip(_numbered(given), map(clone, given), strict=True))
        directions = checked_directions(params.monotone)
        # No estimator can be monotone, so the named members then take any loss themselves.
        if not (_is_likelihood(loss, has_classes) or any(directions.values())):
            stand_ins = {
                name: _stand_in(name, has_classes) for name in names[: 1 if is_auto else None]
            }
            names, estimators = [], stand_ins | estimators
        for estimator in estimators.values():  # which take what they leave at its default
            if _is_same(as_loss(estimator.loss), usual) and not _is_same(loss, usual):
                estimator.set_params(loss=loss)
            if estimator.random_state == 0:
                estimator.set_params(random_state=params.random_state)
        transform = getattr(params, "target_transform", None)
        keeps_units = bool(estimators) or not _is_likelihood(loss, has_classes)
        if keeps_units and transform == "log":
            raise ValueError(
                "target_transform= cannot be 'log' for a single model or a robust loss, which fit "
                "the target in its own units. The Gamma loss also has a log scale."
            )
        intervals = getattr(params, "intervals", "constant")
        return cls(
            names,
            estimators,
            loss,
            has_classes,
            None if keeps_units else transform,
            intervals,
            bool(params.keep_rows),
            is_auto,
            directions,
        )

    @property
    def is_single(self) -> bool:
        """Whether the model is one estimator of this loss, whose outputs are left as they are."""
        own = [as_loss(estimator.loss) for estimator in self.estimators.values()]
        return not self.names and len(own) == 1 and _is_same(own[0], self.loss)

    @property
    def is_linear(self) -> bool:
        """Whether all members are linear estimators."""
        return not self.names and not any(map(has_kernel, self.estimators.values()))

    @property
    def is_rating_table(self) -> bool:
        """Whether each prediction is to be a base rate times a factor for each column."""
        is_logged = bool(self.loss._power) or self.transform == "log"
        return is_logged and self.names == ["additive"] and not self.estimators

    @property
    def obeys(self) -> bool:
        """Whether any member can be monotone."""
        return any(RECIPES[name].obeys for name in self.names)

    @property
    def takes_folds(self) -> bool:
        """Whether every member can hold out the folds that it is given."""
        return not any(map(ignores_folds, self.estimators.values()))

    @property
    def is_blended(self) -> bool:
        """Whether estimators' own scores are averaged, with no calibration."""
        return self.is_single or self.is_robust

    @property
    def is_robust(self) -> bool:
        """Whether the loss is one such as Huber's, which a far target moves little."""
        return not _is_likelihood(self.loss, self.has_classes)

    @property
    def readers(self) -> Readers:
        """The kind of members, which decides what features suit them."""
        if self.names:
            return "named"
        return "kernels" if all(map(has_kernel, self.estimators.values())) else "estimators"

    def recipes(self, columns: Sequence[str]) -> dict[str, Recipe]:
        intervals = self.intervals if self.is_single else None
        given = {name: Given(own, columns, intervals) for name, own in self.estimators.items()}
        return {name: RECIPES[name] for name in self.names} | given


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _loss(given: Any, listed: list[Any], usual: Loss, *, has_exposure: bool) -> Loss:
    if _is_auto(given):
        own = [usual if isinstance(each, str) else as_loss(each.loss) for each in listed]
        given = own[0] if all(_is_same(each, own[0]) for each in own) else usual
        given = Poisson() if has_exposure and _is_same(given, usual) else given
    if not (loss := as_loss(given))._power and has_exposure:
        raise ValueError("exposure= needs the Poisson, Gamma or Tweedie loss.")
    return loss


def _is_likelihood(loss: Loss, has_classes: bool) -> bool:
    """Say whether the named members serve this loss."""
    return bool(loss._power) or _is_same(loss, _usual(has_classes))


def _listed(models: Any, *, has_classes: bool) -> list[Any]:
    is_one = isinstance(models, str | BaseEstimator) or not hasattr(models, "__iter__")
    for each in (listed := [models] if is_one else list(models)) or [models]:
        if not isinstance(each, BaseEstimator):
            check_option(
                "models must be 'auto' alone, or list the members. Each name", each, RECIPES
            )
        elif not isinstance(each, BaseStopEstimator) or is_classifier(each) != has_classes:
            kind = "Classifier" if has_classes else "Regressor"
            raise ValueError(
                f"An estimator in models must be a Stop{kind} or a KernelStop{kind}; got a "
                f"{type(each).__name__}."
            )
        elif getattr(each, "kernel", None) == "precomputed":
            raise ValueError("An estimator in models reads columns, so it cannot be 'precomputed'.")
    return listed


def _numbered(estimators: list[Any]) -> list[str]:
    """Name each by its class, and number those that share one."""
    names = [type(estimator).__name__ for estimator in estimators]
    counts = Counter(names)
    return [
        f"{name}-{names[: index + 1].count(name)}" if counts[name] > 1 else name
        for index, name in enumerate(names)
    ]


def _stand_in(name: str, has_classes: bool) -> Any:
    """Return the estimator with the kernel of a member's name, since estimators take any loss."""
    check_option("With this loss, each name in models", name, RECIPES.keys() & KERNELS.keys())
    if name == "linear":  # which needs no kernel matrix
        return StopClassifier() if has_classes else StopRegressor()
    return (KernelStopClassifier if has_classes else KernelStopRegressor)(kernel=name)


def _usual(has_classes: bool) -> Loss:
    return Logistic() if has_classes else Squared()


def _is_same(loss: Loss, other: Loss) -> bool:
    both_logistic = loss._gives_probabilities and other._gives_probabilities
    return both_logistic or (type(loss), vars(loss)) == (type(other), vars(other))
