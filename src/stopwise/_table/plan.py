"""From a table estimator's `models` and `loss` to the recipes of its members."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator, clone, is_classifier

from stopwise._checks import check_option
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._operators.kernels import KERNELS
from stopwise._table.members import RECIPES
from stopwise._table.members.base import Recipe
from stopwise._table.members.estimator import Given
from stopwise.losses import Logistic, Loss, Poisson, Squared
from stopwise.losses._names import as_loss


class Plan(NamedTuple):
    """Which members to fit, and the loss that weighs and scores them."""

    names: list[str]  # of those in RECIPES
    estimators: dict[str, Any]
    loss: Loss
    #: Whether the members are estimators whose own scores are averaged, with no calibration.
    is_blended: bool

    @classmethod
    def of(cls, models: Any, loss: Any, *, has_classes: bool, has_exposure: bool = False) -> Self:
        """Check the two parameters, and settle what "auto" means."""
        is_auto, usual = isinstance(models, str) and models == "auto", _usual(has_classes)
        listed = list(RECIPES) if is_auto else _listed(models, has_classes=has_classes)
        names = [name for name in RECIPES if name in listed]
        estimators = [each for each in listed if not isinstance(each, str)]
        if isinstance(loss, str) and loss == "auto":
            own = [usual if isinstance(each, str) else as_loss(each.loss) for each in listed]
            loss = own[0] if all(_is_same(each, own[0]) for each in own) else usual
            loss = Poisson() if has_exposure and _is_same(loss, usual) else loss
        loss = as_loss(loss)
        if has_exposure and not loss._power:
            raise ValueError(f"exposure= needs the Poisson, Gamma or Tweedie loss, not {loss!r}.")
        named = dict(zip(_numbered(estimators), map(clone, estimators), strict=True))
        # The members that have names fit by least squares, which serves only smooth likelihoods.
        if not (is_likelihood := _is_same(loss, usual) or bool(loss._power)):
            names = names[:1] if is_auto else names
            named, names = {name: _stand_in(name, has_classes) for name in names} | named, []
        for estimator in named.values():
            if _is_same(as_loss(estimator.loss), usual) and not _is_same(loss, usual):
                estimator.set_params(loss=loss)
        is_alone = not names and [_is_same(as_loss(e.loss), loss) for e in named.values()] == [True]
        return cls(names, named, loss, is_alone or not is_likelihood)

    @property
    def has_only_kernels(self) -> bool:
        """Whether all members are kernel estimators, which cannot follow a trend at all."""
        return not self.names and all(hasattr(each, "kernel") for each in self.estimators.values())

    def recipes(self, columns: Sequence[str], intervals: str) -> dict[str, Recipe]:
        """Return the recipes by name. A single estimator makes its own intervals, of this kind."""
        recipes = {name: RECIPES[name] for name in self.names}
        is_alone = self.is_blended and len(self.estimators) == 1
        for name, estimator in self.estimators.items():
            if not is_classifier(estimator):
                estimator.set_params(intervals=intervals if is_alone else "constant")
            recipes[name] = Given(estimator, columns, is_alone)
        return recipes


def _listed(models: Any, *, has_classes: bool) -> list[Any]:
    is_one = isinstance(models, str | BaseEstimator) or not hasattr(models, "__iter__")
    for each in (listed := [models] if is_one else list(models)) or [models]:
        if not isinstance(each, BaseEstimator):
            check_option("models must be 'auto' or a list, and each name", each, RECIPES)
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
