"""A Griffe extension, which prepares numpydoc docstrings for mkdocstrings."""

import inspect
import re

import griffe

PROSE_TYPE = re.compile(r"^\w+(, \w+)* : (?![\w.]+(, optional|, default=.*)?$)", re.MULTILINE)
RETURN_TYPE = re.compile(r"(?<=^Returns\n-------\n).+", re.MULTILINE)
SEE_ALSO = re.compile(r"(?<=^See Also\n--------\n)(?:.+\n?)+", re.MULTILINE)


class Numpydoc(griffe.Extension):
    """Makes up for what Griffe cannot read from the source, or reads wrongly."""

    def on_instance(self, *, obj, **_):
        """Rewrite one object's docstring."""
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if "{parameters}" in text or "{arguments}" in text:
            text = inspect.getdoc(griffe.dynamic_import(obj.path))
        # Griffe reads a type as Python, so "array-like" is a subtraction, or as a set of choices,
        # dropping the shape after it. An invisible space makes it leave all but plain names alone.
        text = PROSE_TYPE.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
        text = RETURN_TYPE.sub(lambda line: line[0].replace("`", ""), text)  # it is set as code
        obj.docstring.value = SEE_ALSO.sub(_as_links, text)


def _as_links(section):
    return re.sub(r"^([\w.]+) : ", r"- [`\1`][\1]: ", section[0], flags=re.MULTILINE)
