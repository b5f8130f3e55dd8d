"""Remembering a method's result, for the arguments that a service gives again and again."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


def remembers_last(method: _Method) -> _Method:
    """Keep the last result on the instance. `lru_cache` would keep the instance alive instead."""
    key = f"_last_{method.__name__}"

    @wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        last = vars(self).get(key)  # read once, as another thread may replace it
        if last is None or last[0] != arguments:
            vars(self)[key] = last = arguments, method(self, *arguments)
        return last[1]

    return cast(_Method, remembering)
