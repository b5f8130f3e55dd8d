"""The subcommands. Each imports its implementation only when it runs, so that --help is quick."""

import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import typer

import stopwise
from stopwise._app import console
from stopwise._app import options as o
from stopwise._app.diagnostics import message_of
from stopwise._app.file_options import read_options, with_file_options
from stopwise._app.outputs import Output, check_outputs
from stopwise._progress import Listener, bar

_USUAL_REASONS = 3

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def run(arguments: list[str]) -> int:
    """Run the command, and return its exit status. A user's mistake prints no traceback."""
    try:
        return app(arguments or ["--help"], prog_name="stopwise", standalone_mode=False) or 0
    except typer.TyperException as error:
        console.error(f"{error.format_message()}\nSee --help.")
        return error.exit_code
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        console.error(
            message_of(error) or "There is not enough memory. Take fewer rows or columns."
        )
    return 1


def _progress() -> AbstractContextManager[Listener]:
    return bar(is_shown=sys.stderr.isatty(), stays=False)


def _coverage(interval: float | None) -> float | None:
    if not (interval is None or 0 < interval < 1):
        raise ValueError(f"--interval takes a share between 0 and 1, not {interval:g}.")
    return interval


def _levels(texts: list[str]) -> list[float]:
    with suppress(ValueError):
        levels = [float(own) for text in texts for own in text.split(",")]
        if all(0 < level < 1 for level in levels):
            return levels
    raise ValueError(
        f"--quantile takes levels between 0 and 1, such as 0.9, not {','.join(texts)}."
    )


@app.callback(invoke_without_command=True)
def _main(version: o.Version = False) -> None:
    """Fit a tuned model to a table, and predict with it. Early stopping does the tuning."""
    if version:
        typer.echo(f"stopwise {stopwise.__version__}")
        raise typer.Exit


@app.command()
@with_file_options
def fit(
    context: typer.Context,
    data: o.Data,
    target: o.Target,
    out: o.ModelOut,
    report: o.Report = None,
    force: o.Force = False,
    as_json: o.Json = False,
    weight: o.Weight = None,
    exposure: o.Exposure = None,
    group: o.Group = None,
    time: o.Time = None,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    text: o.Text = None,
    increasing: o.Increasing = None,
    decreasing: o.Decreasing = None,
    task: o.Task = None,
    model: o.Members = None,
    time_limit: o.TimeLimit = None,
    loss: o.Loss = None,
    intervals: o.Intervals = None,
    target_transform: o.TargetTransform = None,
    keep_outliers: o.KeepOutliers = False,
    keep_rows: o.KeepRows = False,
    kernel: o.Kernel = None,
    gamma: o.Gamma = None,
    learn_rates: o.LearnRates = False,
    rule: o.Rule = None,
    schedule: o.Schedule = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    outputs = {"--out": Output("model", out), "--report": Output("report", report)}
    check_outputs(outputs, data, force=force)
    with _progress() as show:
        from stopwise._app import fitting, settings

        kinds, of_rows = (ignore, categorical, numeric, text), (weight, exposure, group, time)
        roles = fitting.Roles(target, *kinds, *of_rows, increasing, decreasing)
        choices, options = settings.Choices.parse(context.params), read_options(context.params)
        result = fitting.fit(data, options, roles, choices, out, report, show)
    console.show(result, as_json=as_json)


@app.command()
@with_file_options
def predict(
    context: typer.Context,
    model: o.Model,
    data: o.Data,
    out: o.TableOut = None,
    force: o.Force = False,
    interval: o.Interval = None,
    quantile: o.Quantile = None,
    threshold: o.Threshold = None,
    explain: o.Explain = False,
    reasons: o.Reasons = None,
    keep: o.Keep = None,
    exposure: o.Exposure = None,
) -> None:
    """Predict for each row of a table, as CSV."""
    out = None if out == Path("-") else out
    check_outputs({"--out": Output(None, out)}, data, model, force=force)
    wanted: dict[str, Any] = {
        "coverage": _coverage(interval),
        "threshold": threshold,
        "exposure": exposure,
    }
    wanted["quantiles"] = _levels(quantile) if quantile else None
    wanted["reasons"] = _USUAL_REASONS if explain and reasons is None else reasons
    # Predictions wait in a file until the last is made, so that an error leaves no partial output.
    with TemporaryFile() as spool:
        with _progress() as show:
            from stopwise._app import predicting, saved

            job = predicting.Job(saved.Saved(model), keep or [], wanted, out, show, force)
            diagnostics = job.run(data, read_options(context.params), spool)
        predicting.deliver(spool, out)
    console.warn(diagnostics)


@app.command()
@with_file_options
def evaluate(
    context: typer.Context,
    model: o.Model,
    data: o.Data,
    target: o.OtherTarget = None,
    report: o.Report = None,
    force: o.Force = False,
    as_json: o.Json = False,
    weight: o.Weight = None,
    exposure: o.Exposure = None,
) -> None:
    """Score a model on labelled rows that it has not seen."""
    check_outputs({"--report": Output("report", report)}, data, model, force=force)
    with _progress() as show:
        from stopwise._app import evaluating

        options = read_options(context.params)
        result = evaluating.evaluate(model, data, options, target, weight, exposure, report, show)
    console.show(result, as_json=as_json)


@app.command()
@with_file_options
def plan(
    context: typer.Context,
    data: o.Data,
    target: o.Target,
    schedule: o.Planned,
    steps: o.Steps = None,
    momentum: o.Momentum = None,
    batch_size: o.BatchSize = None,
    reshuffle: o.Reshuffle = False,
    drop_last: o.DropLast = False,
    plot: o.Plot = None,
    force: o.Force = False,
    as_json: o.Json = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    text: o.Text = None,
) -> None:
    """Say whether and when to stop a planned run of gradient descent on squared loss."""
    check_outputs({"--plot": Output("plot", plot)}, data, force=force)
    with _progress() as show:
        from stopwise._app import fitting, planning

        roles = fitting.Roles(target, ignore, categorical, numeric, text)
        options = read_options(context.params)
        sgd = {"momentum": momentum, "batch_size": batch_size, "reshuffle": reshuffle or None}
        sgd["drop_last"] = drop_last or None
        given = {name: value for name, value in sgd.items() if value is not None}
        result = planning.plan(data, options, roles, schedule, steps, plot, given, show)
    console.show(result, as_json=as_json)


@app.command()
def export(
    model: o.Model, out: o.GraphOut, force: o.Force = False, interval: o.Interval = None
) -> None:
    """Write a saved model as an ONNX graph, which predicts without Python."""
    check_outputs({"--out": Output("graph", out)}, model, force=force)
    from stopwise._app import exporting

    console.show(exporting.export(model, out, _coverage(interval)), as_json=False)


@app.command()
def inspect(
    model: o.Model, effects: o.Effects = None, force: o.Force = False, as_json: o.Json = False
) -> None:
    """Describe a saved model."""
    check_outputs({"--effects": Output("table of effects", effects)}, model, force=force)
    from stopwise._app import inspecting

    console.show(inspecting.inspect(model, effects), as_json=as_json)
