"""Remembering results on the instance that they belong to."""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])

if sys.version_info >= (3, 12) or TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """Python 3.11's own has one lock for all instances, so threads would take turns."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def remembers_last(method: _Method) -> _Method:
    """Keep the last result on the instance. `lru_cache` would keep the instance alive instead."""
    key = f"_last_{method.__name__}"

    @functools.wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        last = vars(self).get(key)  # read once, as another thread may replace it
        if last is None or last[0] != arguments:
            vars(self)[key] = last = arguments, method(self, *arguments)
        return last[1]

    return cast(_Method, remembering)
