"""What a notebook shows of a fitted table estimator."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from stopwise._table.outcomes import TITLES, formatted
from stopwise._text import counted

if TYPE_CHECKING:
    from stopwise._table.estimators.base import TableEstimator

_MOST_COLUMNS = 6
_CELL = 'style="text-align: left; padding: .1em .6em .1em 0; overflow-wrap: anywhere"'


def card(model: "TableEstimator") -> str:
    """Return HTML with the held-out score, the members and the leading columns."""
    facts, name = model._origin.facts, type(model).__name__
    rows = f", fitted to {counted(facts['rows'], 'row')}" if facts["rows"] else ""
    lines = [f"<b>{name}</b>{rows}"]
    if metric := facts.get("metric"):
        ours, constant = (formatted(metric, facts[key]) for key in ("score", "baseline"))
        lines.append(f"Held-out {TITLES[metric]} <b>{ours}</b>, against {constant} for a constant")
    tables = [_bars("Member", "Weight", model.model_weights_.sort_values(ascending=False).items())]
    if model._ensemble.measured:
        tables.append(_bars("Column", "Importance", model.importances_.head(_MOST_COLUMNS).items()))
    warnings = (f"<li>{escape(str(own))}</li>" for own in vars(model)["diagnostics_"])
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{"<br>".join(lines)}</p>'
        '<div style="display: flex; flex-wrap: wrap; gap: .5em 2em; align-items: start">'
        f"{''.join(tables)}</div><ul>{''.join(warnings)}</ul></div>"
    )


def _bars(what: str, measure: str, shares: Iterable[tuple[object, float]]) -> str:
    shares = list(shares)
    longest = max(*(share for _, share in shares), 1e-9)
    rows = (
        f"<tr><td {_CELL}><bdi>{escape(str(name))}</bdi></td><td>{share:z.0%}</td><td>"
        f'<div style="width: {6 * max(share, 0) / longest:.2f}em; height: .8em; '
        'background: #4a8fd6"></div></td></tr>'
        for name, share in shares
    )
    head = f'<tr><th {_CELL}>{what}</th><th {_CELL} colspan="2">{measure}</th></tr>'
    return f"<table>{head}{''.join(rows)}</table>"
