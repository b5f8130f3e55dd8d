"""Fitting a stack to a prepared table, and scoring and checking the result."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._progress import Progress
from stopwise._table import checks
from stopwise._table.cases.choosing import FittedCases, fit_cases
from stopwise._table.ensemble import Ensemble
from stopwise._table.grids import grids_of
from stopwise._table.judge import Judge
from stopwise._table.members.base import Recipe
from stopwise._table.origin import Origin, fingerprint
from stopwise._table.outcomes import Outcomes, best_constant, scorecard
from stopwise._table.plan import Plan
from stopwise._table.preparing import ROLES, Prepared
from stopwise._table.responses import Response
from stopwise._table.stack import fit_stack
from stopwise._table.time_limit import fit_within_limit
from stopwise._table.tryouts import Tryouts
from stopwise._table.uncertainty import class_residuals, fit_intervals
from stopwise._threads import blas_held
from stopwise._types import Array, Indices

_SHARE_FOR_NEW = 0.7  # of the work, if known entities get a stack too


class Result(NamedTuple):
    """An ensemble, and what only its fit knows."""

    ensemble: Ensemble
    origin: Origin
    held_out: Array  # as its outputs
    transform: str | None
    diagnostics: list[Diagnostic]


def fit_table(prepared: Prepared, plan: Plan, progress: Progress) -> Result:
    """Fit the members that the plan has, and all that follows from their held-out predictions."""
    encoders, training = prepared.encoding.encoders, prepared.training
    recipes = plan.recipes([encoder.column for encoder in encoders])
    threads = blas_held if plan.names else nullcontext

    def fit(members: Mapping[str, Recipe], response: Response, progress: Progress) -> Judge:
        if not response.features.free(response.features.unwarped).size:
            members = {name: own for name, own in members.items() if own.obeys}
        own = partial(fit_stack, members, response)
        stacked = fit_within_limit(own, list(members), response.training, progress)
        return Judge(plan, response, stacked)

    share = _SHARE_FOR_NEW if prepared.split.of_known else 1.0
    with threads():
        tryouts = Tryouts(plan, encoders, recipes, fit)
        judge = tryouts.best_fit(training, progress.portion(share).with_time(share))
        response, stacked, found = judge.response, judge.stacked, list(judge.stacked.diagnostics)
        rows, rest = prepared.split.of_known, progress.portion(1 - share)
        of_known = tryouts.fit(response.transform, rows, rest) if rows else None
        cases = fit_cases(prepared, judge, of_known)
    scores, link = cases.scores, response.training.link
    if plan.is_single:  # Times are for comparing members. Without one, the file is repeatable.
        scores = replace(scores, seconds=np.full(1, np.nan))
    ensemble = Ensemble(
        encoders, response.features, judge.stack.pruned(), plan.loss, plan.has_classes, scores
    )
    ensemble.centre, ensemble.unit, ensemble.cases = link.centre, link.unit, cases.cases
    # In time, the training's own parts are those that go forward.
    parts = response.training.small_folds if stacked.of_folds else training.parts
    rows = replace(response.training, parts=parts)
    rating = judge.stack.sums.get("additive") if judge.stack.is_rating_table else None
    ramps = rating.ramps if rating else None
    grids, places = grids_of(encoders, prepared.columns, response.features, training.X, ramps)
    ensemble = ensemble.with_rows(grids, rows, stacked.held_out, stacked.of_folds)
    if plan.has_classes:
        ensemble.residuals = class_residuals(judge)
    else:
        with threads():
            calibrated = fit_intervals(judge)
        ensemble.intervals, ensemble.spread = calibrated.intervals, calibrated.spread
        found += calibrated.diagnostics
    ensemble.outcomes = _outcomes(prepared, cases.hard.outputs, places)
    origin = _origin(prepared, ensemble, cases)
    simplest = response.in_units(stacked.simplest)
    found = checks.after_fit(
        prepared, ensemble, origin.facts, simplest, found, is_curved=judge.is_curved
    )
    held_out = np.where(np.isnan(cases.hard.outputs), judge.held_out, cases.hard.outputs)
    return Result(ensemble, origin, held_out, response.transform, found)


def _outcomes(
    prepared: Prepared, held_out: Array, places: Sequence[Indices] = ()
) -> Outcomes | None:
    if not (rows := np.flatnonzero(~np.isnan(held_out[:, 0]))).size:
        return None
    targets, given = prepared.targets, prepared.training.given.take(rows)
    sizes = 1.0 if given.exposure is None else given.exposure
    own = Outcomes.of(
        targets.numbers[rows], held_out[rows], given.weights / sizes, targets.order, sizes
    )
    return replace(own, places=[each[rows] if each.size else each for each in places])


def _origin(prepared: Prepared, ensemble: Ensemble, cases: FittedCases) -> Origin:
    targets, training, table = prepared.targets, prepared.training, prepared.whole
    y = targets.numbers if targets.classes else training.given.y
    constant = best_constant(y, training.weights, ensemble.loss, len(targets.classes))
    pairs = zip(ensemble.encoders, prepared.columns, strict=True)
    gaps = {
        own.column: np.isnan(own.values(column)) for own, column in pairs if own.kind == "number"
    }
    imputed = {name: int(own.sum()) for name, own in gaps.items() if own.any()}
    easy = cases.easy and {
        "held_out": cases.easy.how,
        "score": scorecard(_outcomes(prepared, cases.easy.outputs), constant, ensemble.loss)[
            "score"
        ],
    }
    facts = {
        **table.facts,
        "rows": len(training),
        "target": targets.name,
        "imputed": imputed,
        "monotone": prepared.directions,
        "set_aside": prepared.encoding.set_aside,
        **{role: prepared.names.get(role) for role in ROLES.values()},
        "exposure": prepared.layout.exposure,
        "entity": (entity := prepared.split.held_entity) and entity.name,
        "held_out": ensemble.outcomes and cases.hard.how,
        "easy_case": easy,
        **scorecard(ensemble.outcomes, constant, ensemble.loss),
    }
    digest, has_exposure = fingerprint(training.X, targets.numbers), "exposure" in prepared.names
    return Origin(facts, targets.classes, targets.order, has_exposure, constant, digest)
