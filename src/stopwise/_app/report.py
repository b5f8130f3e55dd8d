"""The report: one HTML page that needs no other file.

The user's names and labels appear only in the HTML, where the template escapes them. None reaches
matplotlib, which would read "$" as mathematics and lacks the glyphs of most scripts.
"""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_regressor

import stopwise
from stopwise._app import summary
from stopwise._app.scores import Outcomes
from stopwise._tables.model import TableModel
from stopwise.losses import Squared
from stopwise.plots import HeldOutCurveDisplay

_MOST_POINTS, _MOST_COEFFICIENTS, _MOST_CLASSES = 3_000, 15, 26
_SHOWN_PAST_THE_STOP = 1_000
_BLUE = "#2166ac"
_STYLE = {
    "axes.prop_cycle": f"cycler(color=['{_BLUE[1:]}'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "stopwise",
}


def render(model: TableModel, outcomes: Outcomes | None) -> str:
    """Return the report's HTML."""
    record, estimator = model._summary, model.estimator_
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    curve = scatter = confusion = None
    if not np.isnan(estimator.path_.losses).all():
        curve = _picture(lambda ax: _draw_curve(ax, estimator))
    if outcomes and outcomes.has_classes:
        confusion = _confusion(outcomes, record["classes"])
    elif outcomes:
        scatter = _picture(lambda ax: _draw_predictions(ax, outcomes))
    return templates.get_template("report.html").render(
        record=record,
        scores=summary.formatted_scores(record),
        stop=summary.step_in_words(record["stop"]),
        held_out_how=summary.held_out_how(record),
        lines=summary.describe(record).lines,
        curve=curve,
        scatter=scatter,
        is_sampled=outcomes is not None and len(outcomes.y) > _MOST_POINTS,
        confusion=confusion,
        coefficients=_coefficients(model),
        version=stopwise.__version__,
    )


def _picture(draw: Callable[[Axes], object]) -> str:
    """Return a plot as an SVG data URL."""
    with style.context(["default", _STYLE]):
        figure = Figure((4.8, 3.6), layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _draw_curve(ax: Axes, estimator: Any) -> None:
    display = HeldOutCurveDisplay.from_estimator(estimator, ax=Figure().subplots())
    # Cut the curve some way past the stop, because it can be flat for twenty orders of magnitude.
    is_shown = display.steps <= _SHOWN_PAST_THE_STOP * max(display.stop, 1)
    display.steps, display.losses = display.steps[is_shown], display.losses[is_shown]
    if isinstance(estimator.loss_, Squared) and is_regressor(estimator):
        display.losses, display.score_name = np.sqrt(display.losses), "held-out RMSE"
    display.plot(ax)


def _draw_predictions(ax: Axes, outcomes: Outcomes) -> None:
    shown = np.random.default_rng(0).permutation(len(outcomes.y))[:_MOST_POINTS]
    actual, predicted = outcomes.y[shown], outcomes.outputs[shown]
    opacity = float(np.clip(300 / len(shown), 0.2, 0.7))
    ax.scatter(actual, predicted, s=12, alpha=opacity, linewidths=0, rasterized=True)
    ax.axline((actual.mean(), actual.mean()), slope=1, color="0.2", linewidth=1, linestyle="--")
    ax.set(xlabel="actual", ylabel="held-out prediction")


def _confusion(outcomes: Outcomes, classes: list[str]) -> dict[str, Any]:
    """Count actual against predicted classes, with the rarest pooled if there are many."""
    order = np.argsort(-np.bincount(outcomes.y, minlength=len(classes)), kind="stable")
    shown = np.sort(order[:_MOST_CLASSES])
    labels = [classes[index] for index in shown] + ["(others)"] * (len(shown) < len(classes))
    indices = np.full(len(classes), len(shown))
    indices[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (indices[outcomes.y], indices[outcomes.outputs.argmax(axis=1)]), 1)
    return {"labels": labels, "counts": counts.tolist()}


def _coefficients(model: TableModel) -> list[dict[str, Any]]:
    """Return a linear model's largest coefficients. For each feature, only one class is shown."""
    if not hasattr(model.estimator_, "coef_"):
        return []
    coefs, names = np.atleast_2d(model.estimator_.coef_), model.get_feature_names_out()
    outputs = np.abs(coefs).argmax(axis=0)
    values = coefs[outputs, np.arange(len(names))]
    largest = np.abs(values).max() or 1
    return [
        {
            "name": names[index],
            "label": model._summary["classes"][outputs[index]] if len(coefs) > 1 else None,
            "value": values[index],
            "share": abs(values[index]) / largest,
        }
        for index in np.argsort(-np.abs(values), kind="stable")[:_MOST_COEFFICIENTS]
    ]
