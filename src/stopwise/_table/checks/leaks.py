"""Finding columns that give the target away: its copies and recodings, and labels made from it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stopwise._data.groups import firsts_of
from stopwise._diagnostics import Diagnostic
from stopwise._table.ensemble import Ensemble
from stopwise._table.preparing import Prepared
from stopwise._text import quote, quote_list
from stopwise._types import Array, Indices

# The sample has about this many cells, within these limits on its rows.
_SAMPLED_CELLS, _SAMPLED_ROWS = 200_000, (300, 2_000)
_FEWEST_ROWS = 20
# A relation is almost exact if it leaves this share of the variance of the ranks unexplained.
_UNEXPLAINED = 0.001
# It is also almost exact if it has this share of the exceptions that unrelated columns would have.
_EXCEPTIONS = 0.05
# Bins of the target get a smaller share, because a category with a large effect comes near them.
_BIN_EXCEPTIONS = 0.01
# If unrelated columns would have fewer exceptions than this, having none may be chance.
_FEWEST_BY_CHANCE = 12
# A column of numbers is also examined as labels if it has at most this many values.
_MOST_LABELS = 30
# A column that follows the order of the target is a rounded copy if it changes this many times.
_FEWEST_CHANGES = 10
# A model is almost exact if its held-out RMSE is this share of a constant's.
_EXACT_FIT = 0.001


def check_columns(prepared: Prepared) -> Iterator[Diagnostic]:
    """Report the columns that are almost exactly tied to the target, each by itself."""
    if len(prepared.columns) == 1:  # the user cannot have overlooked the only column
        return
    n_classes = len(prepared.targets.classes)
    y = prepared.targets.numbers if n_classes else prepared.training.given.y
    distinct = firsts_of(prepared.training.copy_codes)  # as any column would tell a copy's target
    rows = distinct[_sample(y[distinct], n_classes, len(prepared.columns))]
    rows = rows if n_classes else rows[np.argsort(y[rows], kind="stable")]
    names = [
        encoder.column
        for encoder, column in zip(prepared.encoding.encoders, prepared.columns, strict=True)
        if encoder.column != prepared.names.get("time")
        and _gives_away(
            encoder.values(column)[rows],
            np.asarray(y[rows], dtype=np.float64),
            is_ordered=encoder.is_ordered,
            has_classes=bool(n_classes),
        )
    ]
    if names:
        subject, target = "gives" if len(names) == 1 else "each give", prepared.targets.column.name
        fact = (
            f"{subject} away {quote(target)}, as a copy, a recoding or a label made from it would"
        )
        yield _leak(f"{quote_list(names)} {fact}.", names)


def check_exact_fit(ensemble: Ensemble, facts: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """Report a target that is a function of several columns, such as their total."""
    if len(ensemble.encoders) == 1 or "rmse" not in facts["scores"]:
        return
    if facts["scores"]["rmse"] < _EXACT_FIT * facts["baselines"]["rmse"]:
        sizes = np.sqrt(np.abs(ensemble.importances.means))
        used = np.argsort(-sizes)[: np.count_nonzero(sizes > _EXACT_FIT * sizes.max())]
        target, names = facts["target"] or "y", [ensemble.columns[index] for index in used]
        yield _leak(
            f"{quote(target)} can be computed almost exactly from {quote_list(names)}.", names
        )


def _leak(fact: str, names: list[str]) -> Diagnostic:
    subject = "it" if len(names) == 1 else "one"
    advice = f"If {subject} is not known before the target is, the score is too good: "
    advice += "list it in ignore=."
    return Diagnostic("target_leak", fact, advice, columns=tuple(names))


def _sample(y: Indices, n_classes: int, n_columns: int) -> Indices:
    """Return some rows in random order, with equally many of each class that has enough."""
    rng, size = np.random.default_rng(0), int(np.clip(_SAMPLED_CELLS // n_columns, *_SAMPLED_ROWS))
    if not n_classes or len(y) <= size:
        return rng.choice(len(y), min(len(y), size), replace=False)
    chances = max(size / n_classes, _FEWEST_ROWS) / np.maximum(np.bincount(y), 1)
    return rng.permutation(np.flatnonzero(rng.random(len(y)) < chances[y]))


def _gives_away(x: Array, y: Array, *, is_ordered: bool, has_classes: bool) -> bool:
    """Examine a column's values, and which are missing. A numeric `y` must be sorted."""
    if (is_missing := np.isnan(x)).any():
        if _gives_away(is_missing * 1.0, y, is_ordered=False, has_classes=has_classes):
            return True
        x, y = x[~is_missing], y[~is_missing]
    if len(y) < _FEWEST_ROWS or x.min() == x.max() or y.min() == y.max():
        return False
    if has_classes:
        return _determines_labels(x, y, _EXCEPTIONS, is_ordered=is_ordered)
    if is_ordered and _is_function(x, y):
        return True
    if is_ordered and np.count_nonzero(np.diff(np.sort(x))) >= _MOST_LABELS:
        return False
    return _determines_numbers(x, y) or (
        _determines_labels(y, x, _BIN_EXCEPTIONS, is_ordered=True) and _are_bins(x, y)
    )


def _determines_labels(x: Array, labels: Array, tolerance: float, *, is_ordered: bool) -> bool:
    """Say whether rows with the same x, or adjacent x if it is ordered, share their label."""
    order = np.argsort(x, kind="stable")
    x, labels = x[order], labels[order]
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    differs, is_tied = labels[1:] != labels[:-1], x[1:] == x[:-1]

    def are_few(n_exceptions: float, n_pairs: float) -> bool:
        by_chance = n_pairs * (1 - shares @ shares) - (len(shares) - 1)
        return bool(by_chance >= _FEWEST_BY_CHANCE and n_exceptions <= tolerance * by_chance)

    # Labels that are intervals of x must still change once between each interval and the next.
    if is_ordered and are_few(differs.sum() - (len(shares) - 1), len(differs)):
        return True
    return is_tied.mean() > 0.5 and are_few(differs[is_tied].sum(), is_tied.sum())


def _determines_numbers(labels: Array, y: Array) -> bool:
    """Say whether rows with the same label have almost the same y."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(y) < 2 * len(counts) or len(y) - counts.max() < _FEWEST_BY_CHANCE / 2:
        return False
    ranks = _centred_ranks(y)
    residuals = ranks - (np.bincount(codes, ranks) / counts)[codes]
    return bool(residuals @ residuals / (len(y) - len(counts)) <= _UNEXPLAINED * ranks.var())


def _is_function(x: Array, y: Array) -> bool:
    """Say whether x is a monotonic or smooth function of the sorted y."""
    # Rare values can coincide by chance, if both columns are otherwise constant.
    if np.count_nonzero(y != y[len(y) // 2]) < _FEWEST_BY_CHANCE / 2:
        return False
    # An unrelated column crosses its mean at about every other row. This saves ranking it.
    if np.count_nonzero(np.diff(x > x.mean())) > len(x) / 3:
        return False
    x_ranks, y_ranks = _centred_ranks(x), _centred_ranks(y)
    squares, steps = x_ranks @ x_ranks, np.diff(x_ranks)
    if (x_ranks @ y_ranks) ** 2 >= (1 - _UNEXPLAINED) * squares * (y_ranks @ y_ranks):
        return True
    # A column with a few values also changes seldom, but only a smooth one changes at most rows.
    if steps @ steps <= 2 * _UNEXPLAINED * squares and np.count_nonzero(steps) > len(steps) / 2:
        return True
    # Rounding and a few wrong cells lower a copy's rank correlation, but it still steps one way.
    return _is_one_way(steps[steps != 0], _FEWEST_CHANGES) or _is_one_way(
        steps[y[1:] > y[:-1]], 2 * _FEWEST_ROWS
    )


def _is_one_way(steps: Array, fewest: int) -> bool:
    """Say whether there are enough steps, and nearly all have the same sign."""
    net = abs(np.sign(steps).sum())
    return bool(len(steps) >= fewest and net >= (1 - 2 * _EXCEPTIONS) * len(steps))


def _are_bins(labels: Array, y: Array) -> bool:
    """Say whether the labels cut y where it is dense.

    A category with a large effect also splits y into intervals, but y is sparse between those.
    """
    quartiles = [np.quantile(np.unique(y[labels == k]), [0.25, 0.75]) for k in np.unique(labels)]
    lower, upper = np.transpose(sorted(quartiles, key=sum))
    widths, spacing = upper - lower, np.median(np.diff(np.unique(y)))
    return bool(np.mean(lower[1:] - upper[:-1] <= widths[1:] + widths[:-1] + spacing) > 0.5)


def _centred_ranks(values: Array) -> Array:
    """Return the ranks minus their mean. Equal values share their mean rank."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2 - len(values) / 2)[codes])
