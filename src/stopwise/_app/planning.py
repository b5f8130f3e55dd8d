"""``stopwise plan``."""

import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import stopwise
from stopwise._app import console, forecasting
from stopwise._app.console import Lines, Record
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.fitting import Roles, fitted
from stopwise._app.settings import Choices, parse_schedule
from stopwise._files import ReadOptions
from stopwise._progress import Listener
from stopwise._text import step_in_words
from stopwise._writing import PLOT_MAKER, replacing
from stopwise.plots import BiasVarianceDisplay
from stopwise.schedules import Chain, Schedule
from stopwise.theory import Risk

# A linear model that takes no step encodes and checks the table, as `fit` would.
_NO_STEPS = Choices(
    "regression", {"keep_outliers": True, "intervals": "constant"}, {"stop": 0, "engine": "descent"}
)
_OF_THE_TABLE = ["file", "reading", "rows", "features", "target", "task", "task_note", "classes"]
_OF_THE_TABLE += [
    "columns",
    "imputed",
    "set_aside",
    "missing",
    "weight",
    "exposure",
    "group",
    "time",
]
_SCOPE = (
    "full-batch gradient descent on squared loss (half the mean squared error), from zero, on "
    "these features, centred. For SGD and the error on new rows, add --momentum or --batch-size"
)
_IN_SAMPLE = (
    "in-sample: for these rows, with new noise. On new rows it is usually larger, and far larger "
    "unless there are many more rows than features"
)
_OF_THE_THEORY = ["risk_kind", "verdict", "reason", "theorem", "estimated_stop"]
_OF_THE_THEORY += ["risk", "risk_at_end", "curve"]
_POINTS_LISTED, _BAR_LENGTH = 10, 24


def plan(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    schedule: str,
    steps: int | None,
    plot: Path | None,
    sgd: dict[str, Any],
    show: Listener,
) -> console.Result:
    """Predict a run's errors. `sgd` has the options of a forecast, if any were given."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot {plot} must end in .png, .svg or .pdf.")
    run = _truncated(given := parse_schedule(schedule), steps)
    if sgd:
        forecasting.check(run, sgd)
    model, table, _ = fitted(data, options, roles, _NO_STEPS, show)
    # The risk takes the covariance of the features, and text has too many.
    if not roles.text and (
        text := [k for k, kind in model.column_types_.items() if kind == "text"]
    ):
        roles = replace(roles, ignore=[*(roles.ignore or ()), *text])
        model, table, _ = fitted(data, options, roles, _NO_STEPS, show)
    summary, y = stopwise.describe(model), table.get(roles.target).numbers()
    record = {key: summary.record[key] for key in _OF_THE_TABLE}
    length = run.n_steps if math.isinf(run.n_steps) else int(run.n_steps)
    record |= {"schedule": " ".join(repr(given).split()), "steps": length}
    show("Computing the risk", 0)
    with caught_diagnostics():  # the fit has given those that apply to its own rows
        X = model.transform(table)
    with caught_diagnostics() as diagnostics:
        risk = Risk.from_data(X, y)
        record |= {"curvature": float(risk.eigenvalues.max())}
        record |= {"noise_var": risk.noise_var, "signal_var": risk.signal_var}
        if sgd:
            keys, draw = forecasting.forecast(X, y, run, sgd)
            record |= dict.fromkeys(_OF_THE_THEORY) | keys
        else:
            keys, draw = _by_theory(risk, run)
            record |= keys
    if plot:
        _save(draw, plot)
    lines = list(itertools.takewhile(lambda line: line[0] != "Model", summary.lines))
    lines += [("Applies to", str(record["scope"])), _schedule_line(record)]
    lines += forecasting.lines(record) if sgd else [*_lines(record), *_curve_lines(record)]
    return console.Result(record, lines, [*summary.diagnostics, *diagnostics])


def _by_theory(risk: Risk, run: Schedule) -> tuple[Record, forecasting.Draw]:
    """Apply the theory of Sonthalia, Lok and Rebrova, which is for full batches."""
    shown, stop = risk.steps_to_plot(run), risk.optimal_stop(run)
    verdict, curve = risk.verdict(run), risk.at(run, shown)

    def draw(ax: Any) -> None:
        BiasVarianceDisplay(steps=shown, curve=curve, stop=stop).plot(ax)
        ax.set_ylabel("in-sample excess risk")

    return {
        "scope": _SCOPE,
        "risk_kind": "in-sample",
        "verdict": verdict.conclusion,
        "reason": verdict.reason,
        "theorem": verdict.theorem,
        "stop": stop,
        "estimated_stop": risk.estimated_stop(run) if verdict.assumption else None,
        "risk": float(risk.at(run, stop).total),
        "risk_at_end": float(risk.at(run, run.n_steps).total),
        "curve": {"steps": shown.tolist(), "risk": curve.total.tolist()}
        | {"bias": curve.bias.tolist(), "variance": curve.variance.tolist()},
        "forecast": None,
    }, draw


def _truncated(schedule: Schedule, steps: int | None) -> Schedule:
    if steps is None:
        return schedule
    if not 1 <= steps <= schedule.n_steps:
        raise ValueError(f"--steps must be 1 or more, and within the schedule; got {steps:,}.")
    return Chain([(schedule, steps)])


def _schedule_line(record: Record) -> tuple[str, str]:
    length = "with no end" if math.isinf(record["steps"]) else f"for {record['steps']:,} steps"
    scale = f"1 / curvature is {1 / record['curvature']:.4g}"
    return "Schedule", f"{record['schedule']}, {length}; {scale}"


def _lines(record: Record) -> Lines:
    yield "Risk", _IN_SAMPLE
    variances = f"{record['noise_var']:.4g}, and of each coefficient {record['signal_var']:.4g}"
    yield "Estimated", f"variance of the noise {variances}"
    theorem = f" (Theorem {record['theorem']})" if record["theorem"] else ""
    reason = record["reason"].replace("see optimal_stop", "see the stop below")
    yield "Verdict", f"{record['verdict']}{theorem}. {reason}"
    risks = f"excess risk {record['risk']:.4g}, against {record['risk_at_end']:.4g} at the end"
    yield "Stop", f"{step_in_words(record['stop'])}: in-sample {risks}"
    if (estimate := record["estimated_stop"]) is not None:
        is_past_end = math.isinf(estimate)
        words = "past the end of the run" if is_past_end else step_in_words(estimate)
        yield "", f"the paper's rule of thumb (Eq. 11) says {words}"


def _curve_lines(record: Record) -> Lines:
    """List the risk at a few steps, with bars on a logarithmic scale."""
    steps, risks = (np.array(record["curve"][key]) for key in ("steps", "risk"))
    best = min(np.searchsorted(steps, float(record["stop"])), len(steps) - 1)
    spaced = np.searchsorted(steps, np.geomspace(1, max(steps[-1], 1), _POINTS_LISTED).round())
    indices = np.unique([0, best, *np.minimum(spaced, len(steps) - 1)])
    logs = np.log(np.maximum(risks[indices], max(1e-12 * risks.max(), 1e-300)))
    lengths = 1 + (_BAR_LENGTH - 1) * (logs - logs.min()) / (np.ptp(logs) or 1)
    yield "Risk curve", f"{'step':>12} {'excess risk':>12}"
    for index, length in zip(indices, lengths, strict=True):
        mark = " least" if index == best else ""
        yield "", f"{steps[index]:>12,.9g} {risks[index]:>12.4g} {'#' * round(length)}{mark}"


def _save(draw: forecasting.Draw, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    with replacing(path) as stream:
        kind = path.suffix[1:].lower()
        figure.savefig(stream, format=kind, dpi=150, metadata={"Creator": PLOT_MAKER})
