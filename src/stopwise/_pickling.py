"""Keeping training rows out of pickles, which people store and pass on as they do model files."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, Self


class PickledWithoutRows(ABC):
    """An object that drops its training rows when it is pickled, but not when it is copied."""

    @abstractmethod
    def without_rows(self) -> Self:
        """Return an object that holds no rows that a model file would not."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.without_rows())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = copy = object.__new__(type(self))
        vars(copy).update(deepcopy(vars(self), memo))
        return copy
