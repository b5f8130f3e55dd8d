"""Fitting the cases that a table shows, and choosing the hardest of them to report."""

from typing import NamedTuple

import numpy as np

from stopwise._data.groups import firsts_of, sums_by
from stopwise._table.backtest import LATE_ORIGINS, backtest
from stopwise._table.cases.base import Case
from stopwise._table.cases.beyond import Beyond
from stopwise._table.cases.copies import Copies
from stopwise._table.cases.credibility import Credibility
from stopwise._table.cases.entities import Entities
from stopwise._table.cases.later import CLEARLY_WORSE, Later
from stopwise._table.judge import Judge
from stopwise._table.origin import held_out_how
from stopwise._table.preparing import Prepared
from stopwise._table.relations.drift import drifting
from stopwise._table.relations.stamps import copied_columns
from stopwise._table.stack import Scores, rescored
from stopwise._text import quote
from stopwise._types import Array


class Scored(NamedTuple):
    """Outputs for the training rows in one case, with NaN for the rows that it does not score."""

    outputs: Array
    how: str  # which rows were held out, and why


class FittedCases(NamedTuple):
    """The cases of a table, with the held-out rows of the hardest, and of any easier one."""

    cases: list[Case]
    scores: Scores
    hard: Scored
    easy: Scored | None = None


def fit_cases(prepared: Prepared, judge: Judge, of_known: Judge | None) -> FittedCases:
    """Take the model's own stack, and the one for known entities if there is one."""
    hard = Scored(judge.held_out, _how(prepared, judge))
    fitted = FittedCases([], judge.stacked.scores, hard)
    if not judge.scored.size:
        return fitted
    has_copies = judge.training.copies is not None
    if of_known and (entity := prepared.split.held_entity):
        position = [own.name for own in prepared.columns].index(entity.name)
        if known := Entities.fit(
            judge, of_known, entity.codes, position, prepared.columns[position]
        ):
            easy = Scored(known.outputs, f"rows whose {quote(entity.name)} is known")
            fitted = fitted._replace(cases=[known.case], easy=easy)
    # An estimator's predictions are its own, and a sum or a monotone model must stay one.
    elif judge.plan.names and judge.is_curved and not judge.plan.directions and has_copies:
        is_read = copied_columns(prepared.encoding.encoders, prepared.columns) >= 0
        fitted.cases.extend(filter(None, [Copies.fit(judge, prepared.training.X, is_read)]))
    fitted = _with_later_rows(fitted, prepared, of_known or judge)
    has_ranges = any(encoder.scaled for encoder in prepared.encoding.encoders)
    if has_ranges and not (judge.plan.has_classes or judge.plan.is_linear):  # which follows trends
        fitted.cases.append(Beyond.of(prepared.encoding.encoders, judge.predictor, judge.scale))
    return fitted


def _how(prepared: Prepared, judge: Judge) -> str:
    """Say which rows the stack held out, and why."""
    if entity := prepared.split.held_entity:
        name = quote(entity.name)
        return f"whole groups of {name}, because its rows are alike and new rows may have new ones"
    rule = getattr(judge.stack.estimator, "rule_", None)
    if (
        (copies := judge.training.copies) is not None
        and prepared.split.is_shuffled
        and rule != "loo"
    ):
        share = 1 - len(np.unique(copies)) / len(copies)
        return f"rows together with their copies, because {share:.0%} of the rows repeat another"
    return held_out_how(prepared.names, rule, are_shuffled=prepared.split.is_shuffled)


def _with_later_rows(fitted: FittedCases, prepared: Prepared, judge: Judge) -> FittedCases:
    """Add the case of later rows, if errors drift with a date and forecasts are clearly worse."""
    if not (found := _drifting_days(prepared, judge)):
        return fitted
    (position, days), response = found, judge.response
    encoder, rows_in_time = prepared.encoding.encoders[position], (response.training, days)
    forecasts = backtest(
        judge.stack.members, response.features, *rows_in_time, encoder.longest_cycle
    )
    entity = prepared.split.held_entity
    credibility = Credibility.of(judge, entity.codes) if entity else None
    shuffled, origins = credibility.held_out(judge) if credibility else judge.held_out, []
    for rows, outputs in map(judge.sampled, forecasts):
        is_scored, own = ~np.isnan(shuffled[rows, 0]), outputs
        if credibility:  # Drift is what a known entity's earlier rows do not foretell.
            totals = credibility.totals(days < days[rows].min())[credibility.codes[rows]]
            is_scored, own = is_scored & (totals[:, -1] > 0), credibility(outputs, totals)
        origins += [(rows[is_scored], own[is_scored])] if is_scored.any() else []
    if not (later := Later.fit(judge, position, encoder, days, origins, shuffled)):
        return fitted
    fitted.cases.append(later)
    scores, outputs = rescored(judge.stacked, response, forecasts[-LATE_ORIGINS:])
    if "group" in prepared.names or not scores.loss > CLEARLY_WORSE * fitted.scores.loss:
        return fitted
    how = (
        f"later rows, by {quote(encoder.column)}, each period predicted from those before, because "
        "the errors drift over time"
    )
    easy = fitted.easy or fitted.hard._replace(how="rows within the training period")
    return FittedCases(fitted.cases, scores, Scored(response.in_units(outputs), how), easy)


def _drifting_days(prepared: Prepared, judge: Judge) -> tuple[int, Array] | None:
    """Return the column of dates that errors drift with, if any, and the held-out rows' days."""
    encoders = prepared.encoding.encoders
    dated = [position for position, own in enumerate(encoders) if own.kind == "date"]
    if not (dated and prepared.split.is_ours):
        return None
    # A kernel's errors would hide the drift, as it interpolates between the dates.
    means = judge.scale.means(judge.response.in_units(judge.stacked.simplest))
    means = means[:, -judge.training.targets.shape[1] :]  # of two classes, one says it all
    rows = np.intersect1d(firsts_of(judge.training.copy_codes), judge.scored)
    errors = (judge.targets[:, -means.shape[1] :] - means)[rows]
    if (groups := prepared.training.given.groups) is not None:
        groups = np.unique(groups[rows], return_inverse=True)[1]
        errors -= (sums_by(groups, errors) / np.bincount(groups)[:, None])[groups]
    days = [encoders[position].values(prepared.columns[position]) for position in dated]
    if (index := drifting([own[rows] for own in days], errors, means[rows])) is None:
        return None
    return dated[index], np.where(np.isnan(means[:, 0]), np.nan, days[index])
