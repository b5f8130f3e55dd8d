"""Refitting a stack's members on earlier rows, to forecast later ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stopwise._columns.times import forward_folds
from stopwise._table.features import Features
from stopwise._table.members.base import Member
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask

#: Forecasts from this many of the last origins are from half the rows or more.
LATE_ORIGINS = 3
_MOST_REFITTED, _MOST_FORECAST = 50_000, 20_000


class Backtest(NamedTuple):
    """The members' outputs from one origin on."""

    rows: Indices
    outputs: Array  # (members, rows, targets)
    is_next: Mask  # all the rows before the next origin, which score the members
    is_sampled: Mask  # an even sample of all the rows, from which intervals are made


def backtest(
    members: Mapping[str, Member],
    features: Features,
    training: Training,
    times: Array,
    cycle: float,
) -> list[Backtest]:
    """Backtest from each origin at which all members can be refitted. A time may be NaN.

    Features of a cycle mislead a refit that has not seen all of it, so such early ones are skipped.
    """
    if len(np.unique(times[dated := np.flatnonzero(~np.isnan(times))])) < 2:
        return []
    is_sampled, forecasts = np.zeros(len(times), dtype=bool), []
    is_sampled[training.random_rows(_MOST_FORECAST, ~np.isnan(times))] = True
    periods = [times[dated[test]] for _, test in forward_folds(times[dated])]
    for number, period in enumerate(periods, start=-len(periods)):
        start, end = period.min(), period.max()
        if number < -LATE_ORIGINS and start - times[dated].min() < cycle:
            continue
        earlier = training.sample(_MOST_REFITTED, times < start)
        rows = np.flatnonzero((times >= start) & ((times <= end) | is_sampled))
        if all(refits := [member.refit(earlier, features, 0) for member in members.values()]):
            X = features.within(training.X[rows], earlier.X)
            outputs = np.array([refit(X) for refit in refits if refit])
            forecasts.append(Backtest(rows, outputs, times[rows] <= end, is_sampled[rows]))
    return forecasts


def next_periods(forecasts: Sequence[Backtest], shape: tuple[int, ...]) -> tuple[Array, Indices]:
    """Return each row's outputs from the last origin before it, or NaN, and that one's number."""
    outputs, periods = np.full(shape, np.nan), np.zeros(shape[1], dtype=np.intp)
    for number, (rows, own, is_next, _) in enumerate(forecasts):
        outputs[:, rows[is_next]], periods[rows[is_next]] = own[:, is_next], number
    return outputs, periods
