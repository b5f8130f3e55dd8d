"""Marking the classes that a model file may hold."""

from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

#: The only classes that loading builds, besides estimators and their parameters.
RECORDS: dict[str, Any] = {}


def record(kind: _Class) -> _Class:
    """Let a class be saved, as the attributes that its constructor takes.

    Its name and those fields become part of the file format, so changing them takes a migration.
    Fields whose names start with an underscore are not saved.
    """
    RECORDS[kind.__name__] = kind
    return kind
