"""Checking which columns a prediction must rise or fall with."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from stopwise._columns.encoders.base import Encoder
from stopwise._columns.layout import Layout
from stopwise._diagnostics import Diagnostic
from stopwise._text import quote, quote_list


def checked_directions(monotone: Any) -> dict[Any, int]:
    """Return 1, -1 or 0 for each column, under the user's label for it."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise ValueError(
            "monotone must be a dict such as {'area': 1, 'age': -1}; got a "
            f"{type(monotone).__name__}."
        )
    for label, sign in monotone.items():
        if isinstance(sign, bool) or not (isinstance(sign, Real) and sign in (-1, 0, 1)):
            raise ValueError(
                f"monotone must give {quote(label)} 1 to rise, -1 to fall or 0 for neither; got "
                f"{sign!r}."
            )
    return {label: int(sign) for label, sign in monotone.items()}


def by_name(
    directions: Mapping[Any, int], layout: Layout, role_of: Mapping[str, str]
) -> dict[str, int]:
    """Find the columns in a table. Raise if another argument gives one a role with no order."""
    named: dict[str, int] = {}
    for label, sign in directions.items():
        name = layout.names[layout.position(label, "monotone")]
        if not sign:
            continue
        if named.setdefault(name, sign) != sign:
            raise ValueError(f"Column {quote(name)} cannot be both increasing and decreasing.")
        if (role := role_of.get(name, "numeric")) not in ("numeric", "time"):
            uses = {"ignore": "left out", "categorical": "categorical", "text": "text"}
            use = uses.get(role, f"the {role}")
            raise ValueError(f"Column {quote(name)} cannot be monotone, since it is {use}.")
    return named


def require_order(encoders: Sequence[Encoder], directions: Mapping[str, int]) -> None:
    """Raise if a column that has a direction was not read as values in an order."""
    for encoder in encoders:
        if encoder.column in directions and not encoder.rises:
            raise ValueError(
                f"Column {quote(encoder.column)} cannot be monotone: it was read as "
                f"{'text' if encoder.kind == 'text' else f'a {encoder.kind}'}, which has "
                "no order. Convert it to numbers, dates or an ordered categorical."
            )


def unread_diagnostic(names: Sequence[str]) -> Diagnostic:
    """Report that no member can obey a direction, so that none sees these columns."""
    return Diagnostic(
        "monotone_unused",
        f"The model does not use {quote_list(names)}, since none of its members can be monotone.",
        "Only the members named linear, additive and network can, and no single model.",
        columns=tuple(names),
    )
