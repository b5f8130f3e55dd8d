"""Models of tables, from formats 1 to 3: stacks, and the command's single models."""

from dataclasses import replace
from typing import Any

import numpy as np

from stopwise._columns.encoders.category import Category
from stopwise._columns.encoders.date import Clock, Date
from stopwise._columns.encoders.number import Number
from stopwise._columns.layout import Layout
from stopwise._columns.notation import Notation
from stopwise._diagnostics import Diagnostic
from stopwise._records import RECORDS
from stopwise._solve.intervals import Intervals, rounded_back
from stopwise._storage.migrations.estimators import built
from stopwise._storage.migrations.indicators import IndicatorSoftmax
from stopwise._storage.states import ESTIMATORS
from stopwise._table.arguments import typed_labels
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators.single import stack_of_one
from stopwise._table.grids import Grid
from stopwise._table.members.kernels import Laplacian, Matern
from stopwise._table.members.linear import Linear
from stopwise._table.origin import Origin, held_out_how
from stopwise._table.reference import MOST_PLAYERS, Reference
from stopwise._table.stack import Scores, Stack
from stopwise.losses import Gamma, Logistic, Poisson, Squared, Tweedie

# The keys of the command's summary that the model itself does not give.
_FACTS = (
    *("file", "reading", "has_header", "rows", "target", "task_note", "imputed", "set_aside"),
    *("weight", "exposure", "group", "time", "metric", "score", "baseline", "scores", "baselines"),
)


def of_stack(saved: dict[str, Any], version: int) -> Any:
    kinds: dict[str, Any] = {"KernelAverage": _kernel, "Stack": _stack, "Ensemble": _ensemble}
    kinds |= {"Number": _number, "Softmax": IndicatorSoftmax, "Scores": dict, "Reference": dict}
    cells = built(saved["layout"], {"Layout": dict})
    orders, zones = cells.pop("orders", {}), cells.pop("has_zone", {})
    ensemble, layout = built(saved["ensemble"], RECORDS | kinds), Layout(**cells)
    ensemble.encoders = [
        replace(own, has_zone=zones.get(own.column)) if isinstance(own, Date) else own
        for own in ensemble.encoders
    ]
    pairs = zip(ensemble.columns, ensemble.grids, strict=True)
    ensemble.grids = [_in_order(grid, orders.get(name, [])) for name, grid in pairs]
    if version < 3 and (intervals := ensemble.intervals):
        # The limits of intervals were taken from the scaled target, which rounded them.
        size = abs(ensemble.centre) + ensemble.unit
        lowest, highest = (rounded_back(own, size) for own in (intervals.lowest, intervals.highest))
        ensemble.intervals = replace(intervals, lowest=lowest, highest=highest)
    attributes = {name: built(value) for name, value in saved["attributes"].items()}
    classes = list(map(str, attributes.get("classes_", [])))
    order = np.arange(len(classes)) if classes else None
    origin = Origin({"rows": None, "target": None}, classes, order)
    if command := saved.get("command"):
        origin, attributes["diagnostics_"] = _origin(command["origin"], command["summary"])
        if origin.classes:
            order = np.unique(typed_labels(origin.classes), return_inverse=True)[1]
            origin = replace(origin, order=order)
    cells = {"missing": layout.missing, "date_format": layout.date_format} if command else {}
    estimator = ESTIMATORS[saved["class"]](**saved["params"], **cells)
    return estimator._set_fitted(ensemble, layout, origin, **attributes)


def of_single(saved: dict[str, Any], estimator: Any) -> Any:
    """Return a stack of one. As it always did, it predicts rates if it had an exposure."""
    encoders, summary = list(map(_encoder, saved["encoders"])), saved["summary"]
    origin, diagnostics = _origin(saved["origin"], summary)
    origin.facts.setdefault("rows", estimator._solution.premises.n_rows)
    names = list(summary.get("columns") or [encoder.column for encoder in encoders])
    cells = saved["origin"]["decimal"], saved["origin"]["missing"], summary.get("date_format")
    labels = typed_labels(origin.classes) if origin.classes else None
    model: Any = stack_of_one(estimator, encoders, Layout(names, *cells), origin, labels)
    model.set_aside_, model.diagnostics_ = summary.get("set_aside", {}), diagnostics
    ((name, member),) = model._ensemble.stack.members.items()
    if (loss := _held_out_loss(estimator.loss_, origin)) is not None:
        model._ensemble.scores = replace(model._ensemble.scores, loss=loss, losses=np.full(1, loss))
    if member.as_sum:  # Without the means, the baseline is for mean numbers and no category.
        zeros = np.zeros((1, estimator.n_features_in_))
        means = zeros[0] if saved.get("means") is None else saved["means"]
        model._ensemble.reference = Reference(zeros, zeros, {name: means})

    # A refit keeps each column's kind, and learns nothing from the columns that were left out.
    ignored = [name for name, why in model.set_aside_.items() if why == "ignored"]
    ignored += filter(None, map(origin.facts.get, ("weight", "exposure", "group")))
    categorical, numeric = (
        [own.column for own in encoders if isinstance(own, kind)] for kind in (Category, Number)
    )
    model.set_params(categorical=categorical, numeric=numeric, ignore=ignored, cv=estimator.cv)
    model.set_params(missing=cells[1], date_format=cells[2])
    model.models.set_params(cv=None, feature_groups=None)
    return model


def _origin(saved: dict[str, Any], summary: dict[str, Any]) -> tuple[Origin, list[Diagnostic]]:
    facts = {key: saved.get(key) for key in ("target", "weight", "exposure")}
    facts |= {key: summary[key] for key in _FACTS if key in summary}
    given = {role: name for role in ("group", "time") if (name := summary.get(role))}
    facts["held_out"] = held_out_how(given, summary.get("rule"), are_shuffled=True)
    classes = saved["classes"] or []
    parts = np.arange(len(classes)) if classes else None, bool(facts["exposure"]), saved["constant"]
    # The first release kept only the text of its warnings.
    unrecorded = [{"code": "unrecorded", "fact": text} for text in summary.get("warnings", [])]
    diagnostics = [Diagnostic(**each) for each in summary.get("diagnostics", unrecorded)]
    return Origin(facts, classes, *parts, saved["fingerprint"]), diagnostics


def _held_out_loss(loss: Any, origin: Origin) -> float | None:
    """Return the command's held-out score, if it is the mean of this loss."""
    scores = {} if origin.has_exposure else origin.facts.get("scores", {})
    if isinstance(loss, Squared) and "rmse" in scores:
        return float(scores["rmse"] ** 2)
    return next(
        (scores[key] for key in ("log_loss", "deviance", "quantile_loss") if key in scores), None
    )


def _encoder(fields: dict[str, Any]) -> Any:
    kinds: dict[str, Any] = {"number": _number, "category": Category, "date": Date}
    if fields.get("trend"):
        fields["trend"] = _number(**fields["trend"])
    return kinds.get(fields.pop("kind"), Clock)(**fields)


def _number(symbol: str, **fields: Any) -> Number:
    return Number(**fields, notation=Notation(unit=symbol, forms=[]))


def _in_order(grid: Grid, levels: list[str]) -> Grid:
    """Sort the labels of an ordered category, which used to be done when they were shown."""
    ranks = {level: rank for rank, level in enumerate(levels)}
    order = np.argsort([ranks.get(label, len(ranks)) for label in grid.values], kind="stable")
    return Grid(grid.values[order], grid.features[order])


def _kernel(fits: list[Any], weights: Any) -> Any:
    return (Matern if fits[0].kernel == "matern" else Laplacian)(fits, weights)


def _stack(members: dict[str, Any], **rest: Any) -> Stack:
    linear = {"linear": Linear(**vars(members["linear"]))} if "linear" in members else {}
    return Stack(members | linear, **rest)


def _reference(n_columns: int, rows: Any, term_means: Any) -> Reference:
    """Space the starts evenly among the rows, which are in the order of their predictions."""
    count = min(128 // min(n_columns, MOST_PLAYERS), 8)
    return Reference(rows, rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)], term_means)


def _ensemble(stack: Stack, residuals: Any, calibrated: Any = None, **rest: Any) -> Ensemble:
    rest["scores"] = Scores(**rest["scores"], names=list(stack.members))
    rest["reference"] = _reference(len(rest["encoders"]), **rest["reference"])
    if isinstance(stack.combiner, IndicatorSoftmax):
        return Ensemble(stack=stack, loss=Logistic(), has_classes=True, residuals=residuals, **rest)
    power = getattr(stack.combiner, "power", 0)
    loss = {0: Squared(), 1: Poisson(), 2: Gamma()}.get(power) or Tweedie(power)
    intervals = calibrated or Intervals(residuals)
    return Ensemble(stack=stack, loss=loss, has_classes=False, intervals=intervals, **rest)
