"""Filling in the report's template."""

import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import stopwise
from stopwise._app import console, summary
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.models.base import SavedModel
from stopwise._app.report import classes, columns, pictures
from stopwise._app.report.influence import influence_of
from stopwise._app.report.scored import Scored
from stopwise._app.scores import TITLES, formatted
from stopwise._writing import replacing


def write_report(path: Path, saved: SavedModel, scored: Scored, *, is_training: bool) -> None:
    """Write the page of `fit`, or that of `evaluate`."""
    console.stage("Drawing the report")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"score": _score, "number": _number, "width": "{:.1%}".format}
    fitted, drawn = saved.summary, _labels(saved, scored, len(pictures.COLOURS))
    lines = summary.describe(fitted).lines
    lines += [] if is_training else [("Warning", text) for text in fitted["warnings"]]
    evaluation = [] if is_training else list(summary.evaluation_lines(scored.record, fitted))
    with caught_diagnostics():  # the subcommand has already reported them
        sections = _columns(saved, scored, drawn) | _outcomes(saved, scored, drawn) | _method(saved)
    page = templates.get_template("page.html").render(
        record=scored.record,
        fitted=fitted,
        is_training=is_training,
        held_out_how=summary.held_out_how(fitted),
        classes=saved.classes,
        gives_probabilities=saved.loss._gives_probabilities,
        guess=saved.classes[np.argmax(scored.constant)] if saved.classes else scored.constant,
        titles=TITLES,
        fifths=scored.coverage.by_fifth() if scored.coverage else [],
        drawn=[saved.classes[label] for label in drawn] if saved.classes else [],
        colours=pictures.COLOURS,
        evaluation=evaluation,
        lines=lines,
        version=stopwise.__version__,
        **sections,
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8", "backslashreplace"))


def _labels(saved: SavedModel, scored: Scored, count: int) -> list[int]:
    """Return 0 for a number, the second of two classes, or the commonest of more."""
    if (n_classes := len(saved.classes)) <= 2:
        return [1 if n_classes else 0]
    return classes.commonest(np.asarray(scored.constant), count)


def _columns(saved: SavedModel, scored: Scored, drawn: list[int]) -> dict[str, Any]:
    if (influence := influence_of(saved, scored)) is None:
        return {"ranking": None, "panels": []}
    importances = influence.importances(_labels(saved, scored, classes.MOST_CLASSES))
    return {
        "ranking": columns.ranking(saved, importances),
        "panels": columns.panels(saved, influence, importances, drawn),
    }


def _outcomes(saved: SavedModel, scored: Scored, drawn: list[int]) -> dict[str, Any]:
    parts: dict[str, Any] = dict.fromkeys(["scatter", "confusion", "calibration", "thresholds"])
    if (outcomes := scored.outcomes) is None:
        return parts
    if not saved.classes:
        is_sampled = len(outcomes.y) > pictures.MOST_POINTS
        return parts | {"scatter": pictures.predictions(outcomes), "is_sampled": is_sampled}
    parts["confusion"] = classes.confusion(outcomes, saved.classes)
    if saved.loss._gives_probabilities:
        curves = [classes.calibration(outcomes, label) for label in drawn]
        parts["calibration"] = pictures.calibration(curves)
        parts["thresholds"] = classes.thresholds(outcomes) if len(saved.classes) == 2 else None
    return parts


def _method(saved: SavedModel) -> dict[str, Any]:
    if "members" in (fitted := saved.summary):
        return {"members": fitted["members"], "member_metric": summary.member_metric(fitted)}
    has_curve = not np.isnan(saved.estimator.path_.losses).all()
    return {
        "members": None,
        "curve": pictures.curve(saved.estimator) if has_curve else None,
        "stop": summary.step_in_words(float(np.max(fitted["stop"]))),
    }


def _score(value: float, metric: str) -> str:
    return formatted(metric, value)


def _number(value: float, largest: float, sign: str = "") -> str:
    """Write a number to the decimal place that gives the largest of its kind three digits."""
    is_plain = 1e-4 <= largest < 1e12
    form = f",.{max(2 - math.floor(math.log10(largest)), 0)}f" if is_plain else ".3g"
    return f"{value:{sign}z{form}}".replace("-", "−")
