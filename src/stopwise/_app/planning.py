"""``stopwise plan``."""

import math
from pathlib import Path

import numpy as np

from stopwise._app import cautions, console, leaks, summary
from stopwise._app.diagnostics import caught_diagnostics, json_keys
from stopwise._app.settings import parse_schedule
from stopwise._app.training import Roles, prepare
from stopwise._checks import as_count
from stopwise._files import replacing
from stopwise._tables.reading import ReadOptions
from stopwise.plots._risk import BiasVarianceDisplay, steps_to_show
from stopwise.schedules import Chain, Schedule
from stopwise.theory import Risk

_SCOPE = (
    "full-batch gradient descent on squared loss (half the mean squared error), from zero, on "
    "these features, centred. It does not hold for minibatches, momentum or Adam"
)
_IN_SAMPLE = (
    "in-sample: for these rows, with new noise. On new rows it is usually larger, and far larger "
    "unless there are many more rows than features"
)
_POINTS_LISTED, _BAR_LENGTH = 10, 24


def plan(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    schedule: str,
    steps: int | None,
    plot: Path | None,
) -> console.Result:
    """Predict the risk along a planned run, by the theory of Sonthalia, Lok and Rebrova."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot {plot} must end in .png, .svg or .pdf.")
    run = _truncated(given := parse_schedule(schedule), steps)
    training = prepare(data, options, roles, "regression")

    console.stage("Computing the risk")
    with caught_diagnostics() as diagnostics:
        risk = Risk.from_data(training.X, training.y)
    shown, _, stop = steps_to_show(risk, run, None)
    verdict, curve = risk.verdict(run), risk.at(run, shown)
    record = summary.of_table(training) | {
        "scope": _SCOPE,
        "risk_kind": "in-sample",
        "schedule": " ".join(repr(given).split()),
        "steps": as_count(run._n_steps),
        "curvature": float(risk.eigenvalues.max()),
        "noise_var": risk.noise_var,
        "signal_var": risk.signal_var,
        "verdict": verdict.conclusion,
        "reason": verdict.reason,
        "theorem": verdict.theorem,
        "stop": stop,
        "estimated_stop": risk.estimated_stop(run) if verdict.assumption else None,
        "risk": float(risk.at(run, stop).total),
        "risk_at_end": float(risk.at(run, run._n_steps).total),
        "curve": {"steps": shown.tolist(), "risk": curve.total.tolist()}
        | {"bias": curve.bias.tolist(), "variance": curve.variance.tolist()},
        **json_keys(
            [*cautions.check_values(training), *leaks.check_columns(training), *diagnostics]
        ),
    }
    if plot:
        _draw(BiasVarianceDisplay(steps=shown, curve=curve, stop=stop), plot)
    lines = [*summary.table_lines(record), *_lines(record), *_curve_lines(record)]
    return console.Result(record, lines)


def _truncated(schedule: Schedule, steps: int | None) -> Schedule:
    if steps is None:
        return schedule
    if not 1 <= steps <= schedule._n_steps:
        raise ValueError(f"--steps must be 1 or more, and within the schedule; got {steps:,}.")
    return Chain([(schedule, steps)])


def _lines(record: summary.Record) -> summary.Lines:
    yield "Applies to", _SCOPE
    yield "Risk", _IN_SAMPLE
    length = "with no end" if math.isinf(record["steps"]) else f"for {record['steps']:,} steps"
    scale = f"1 / curvature is {1 / record['curvature']:.4g}"
    yield "Schedule", f"{record['schedule']}, {length}; {scale}"
    variances = f"{record['noise_var']:.4g}, and of each coefficient {record['signal_var']:.4g}"
    yield "Estimated", f"variance of the noise {variances}"
    theorem = f" (Theorem {record['theorem']})" if record["theorem"] else ""
    reason = record["reason"].replace("see optimal_stop", "see the stop below")
    yield "Verdict", f"{record['verdict']}{theorem}. {reason}"
    risks = f"excess risk {record['risk']:.4g}, against {record['risk_at_end']:.4g} at the end"
    yield "Stop", f"{summary.step_in_words(record['stop'])}: in-sample {risks}"
    if (estimate := record["estimated_stop"]) is not None:
        is_past_end = math.isinf(estimate)
        words = "past the end of the run" if is_past_end else summary.step_in_words(estimate)
        yield "", f"the paper's rule of thumb (Eq. 11) says {words}"


def _curve_lines(record: summary.Record) -> summary.Lines:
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


def _draw(display: BiasVarianceDisplay, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    display.plot(ax := figure.subplots())
    ax.set_ylabel("in-sample excess risk")
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
