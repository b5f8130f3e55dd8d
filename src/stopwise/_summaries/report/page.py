"""Filling in the report's template."""

import math
import os
from functools import partial
from typing import Any

import jinja2
import numpy as np

import stopwise
from stopwise._summaries.describing import importances_of
from stopwise._summaries.lines import Record, clearly_important
from stopwise._summaries.report import classes, columns, pictures
from stopwise._summaries.report.segments import segments
from stopwise._summaries.summary import Scored
from stopwise._table.ensemble import Ensemble
from stopwise._table.outcomes import TITLES, formatted
from stopwise._text import step_in_words
from stopwise._writing import replacing
from stopwise.plots._outcomes import MOST_POINTS


def write_report(
    path: str | os.PathLike[str],
    scored: Scored,
    record: Record,
    fitted: Record,
    evaluation: list[tuple[str, str]],
    lines: list[tuple[str, str]],
) -> None:
    """Write the page of a fit, or that of an evaluation if there are lines for one."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"score": _score, "number": _number, "width": "{:.1%}".format}
    ensemble, labels = scored.ensemble(), scored.origin.classes
    drawn = _drawn(scored, len(labels))
    page = templates.get_template("page.html").render(
        record=record,
        fitted=fitted,
        is_training=not evaluation,
        classes=labels,
        gives_probabilities=ensemble.loss._gives_probabilities,
        guess=labels[np.argmax(scored.constant)] if labels else scored.constant,
        titles=TITLES,
        fifths=scored.coverage.by_fifth() if scored.coverage else [],
        drawn=[labels[label] for label in drawn] if labels else [],
        colours=pictures.COLOURS,
        evaluation=evaluation,
        lines=lines,
        version=stopwise.__version__,
        is_logged=ensemble.multiplies,
        **_columns(
            ensemble, scored, drawn if scored.origin.order is None else scored.origin.order[drawn]
        ),
        **_outcomes(ensemble, scored, drawn),
        **_method(ensemble, fitted),
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8", "backslashreplace"))


def _drawn(scored: Scored, n_classes: int) -> list[int]:
    """Return 0 for a number, the second of two classes, or the commonest of more."""
    if n_classes <= 2:
        return [1 if n_classes else 0]
    sizes = np.zeros(n_classes) if scored.constant is None else np.asarray(scored.constant)
    return classes.commonest(sizes, len(pictures.COLOURS))


def _columns(ensemble: Ensemble, scored: Scored, labels: Any) -> dict[str, Any]:
    if not (measured := importances_of(ensemble))["importances"]:
        return dict.fromkeys(["ranking", "panels", "interactions", "segments"])
    clear, outcomes, has_pairs = (
        clearly_important(measured),
        scored.outcomes,
        len(ensemble.columns) > 1,
    )
    return {
        "ranking": columns.ranking(measured, set(clear)),
        "panels": columns.panels(ensemble, clear, list(map(int, labels))),
        "interactions": has_pairs and columns.interactions(ensemble, int(labels[0])),
        "segments": outcomes
        and segments(ensemble, outcomes, partial(scored.places, ensemble), clear),
    }


def _outcomes(ensemble: Ensemble, scored: Scored, drawn: list[int]) -> dict[str, Any]:
    parts: dict[str, Any] = dict.fromkeys(["scatter", "confusion", "calibration", "thresholds"])
    if (outcomes := scored.outcomes) is None:
        return parts
    # Counts are mostly noise, so only their means show how well they are predicted.
    if ensemble.loss._gives_probabilities or ensemble.loss._power:
        parts["calibration"] = pictures.calibration(outcomes, drawn)
    if not (labels := scored.origin.classes):
        is_sampled = len(outcomes.y) > MOST_POINTS
        return parts | {"scatter": pictures.predictions(outcomes), "is_sampled": is_sampled}
    if ensemble.loss._gives_probabilities and len(labels) == 2:
        parts["thresholds"] = classes.thresholds(outcomes)
    return parts | {"confusion": classes.confusion(outcomes, labels)}


def _method(ensemble: Ensemble, fitted: Record) -> dict[str, Any]:
    if (estimator := ensemble.stack.estimator) is None:
        return {"members": fitted["members"]}
    has_curve = np.size(fitted["stop"]) == 1 and not np.isnan(estimator.path_.losses).all()
    curve = pictures.curve(estimator) if has_curve else None
    return {"members": None, "curve": curve, "stop": step_in_words(float(np.max(fitted["stop"])))}


def _score(value: float, metric: str) -> str:
    return formatted(metric, value)


def _number(value: float, largest: float, sign: str = "") -> str:
    """Write a number to the decimal place that gives the largest of its kind three digits."""
    is_plain = 1e-4 <= largest < 1e12
    form = f",.{max(2 - math.floor(math.log10(largest)), 0)}f" if is_plain else ".3g"
    return f"{value:{sign}z{form}}".replace("-", "−")
