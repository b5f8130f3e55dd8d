"""The base class of the schedules, losses and rules that estimators take as parameters."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

from sklearn.base import BaseEstimator


class Component(BaseEstimator):
    """A dataclass that prints, pickles and clones as an estimator does, and is always valid."""

    def set_params(self, **params: Any) -> Self:
        """Change parameters, which are checked as the constructor checks them.

        Parameters
        ----------
        **params
            New values, by name.

        Returns
        -------
        self
        """
        # Try a copy first, so that rejected values leave this object as it was.
        for component in deepcopy(self), self:
            BaseEstimator.set_params(component, **params)
            component.__post_init__()
        return self

    def __post_init__(self) -> None:
        """Check the parameters."""


def classes_in(module: ModuleType) -> dict[str, type[Component]]:
    """Return the components that a public module offers, by name."""
    members = {name: getattr(module, name) for name in module.__all__}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, type) and not inspect.isabstract(member)
    }


@dataclass(frozen=True)
class Omitted:
    """A loaded model's placeholder for a parameter that was code, such as a splitter or scorer."""

    kind: str

    @classmethod
    def of(cls, value: object) -> "Omitted":
        """Return the placeholder for a value, which may be one already."""
        return value if isinstance(value, cls) else cls(type(value).__name__)

    def refusal(self, name: str) -> str:
        """Return the message for a refit with this as the parameter `name`."""
        return (
            f"{name} was a {self.kind}, which a model file or a compact model does not hold. To "
            f"refit, first call set_params({name}=...)."
        )
