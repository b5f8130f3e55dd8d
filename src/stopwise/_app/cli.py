"""The subcommands' signatures. Each imports its work when it runs, so that help is quick."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

import stopwise
from stopwise._app import console
from stopwise._app import options as o
from stopwise._app.outputs import check_outputs
from stopwise._app.roles import Roles

if TYPE_CHECKING:
    from stopwise._tables.request import Request
    from stopwise._tables.table import Table

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def run(arguments: list[str]) -> int:
    """Run the command, and return its exit status. A user's mistake is never a traceback."""
    try:
        return app(arguments or ["--help"], prog_name="stopwise", standalone_mode=False) or 0
    except typer.TyperException as error:
        console.error(f"{error.format_message()}\nSee --help.")
        return error.exit_code
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        console.error(str(error) or "There is not enough memory. Take fewer rows or columns.")
    return 1


@app.callback(invoke_without_command=True)
def _main(version: o.Version = False) -> None:
    """Fit a tuned model to a table, and predict with it. Early stopping does the tuning."""
    if version:
        typer.echo(f"stopwise {stopwise.__version__}")
        raise typer.Exit


@app.command()
def fit(
    data: o.Data,
    target: o.Target,
    out: o.ModelOut,
    report: o.Report = None,
    as_json: o.Json = False,
    weight: o.Weight = None,
    group: o.Group = None,
    time: o.Time = None,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    task: o.Task = None,
    kernel: o.Kernel = "linear",
    gamma: o.Gamma = None,
    loss: o.Loss = None,
    rule: o.Rule = "auto",
    schedule: o.Schedule = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    day_first: o.DayFirst = None,
    sheet: o.Sheet = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    check_outputs({"--out": out, "--report": report}, data)
    roles = Roles(target, weight, group, time, ignore, categorical, numeric)
    with console.progress("Starting"):
        from stopwise._app import fitting, settings

        choices = settings.Settings.parse(task, kernel, gamma, loss, rule, schedule)
        request = _request(missing, encoding, separator, decimal, day_first, sheet)
        result = fitting.fit(_read(data, request, roles), roles, choices, out, report)
    console.show(result, as_json=as_json)


@app.command()
def predict(
    model: o.Model,
    data: o.Data,
    out: o.TableOut = None,
    interval: o.Interval = None,
    keep: o.Keep = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    day_first: o.DayFirst = None,
    sheet: o.Sheet = None,
) -> None:
    """Predict for each row of a table, as CSV."""
    out = None if out == Path("-") else out
    check_outputs({"--out": out}, data, model)
    with console.progress("Starting"):
        from stopwise._app import predicting

        request = _request(missing, encoding, separator, decimal, day_first, sheet)
        predictions, warnings = predicting.predict(model, data, request, interval, keep or [], out)
    predicting.write_csv(predictions, out)
    console.warn(warnings)


@app.command()
def evaluate(
    model: o.Model,
    data: o.Data,
    target: o.OtherTarget = None,
    as_json: o.Json = False,
    weight: o.Weight = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    day_first: o.DayFirst = None,
    sheet: o.Sheet = None,
) -> None:
    """Score a model on labelled rows that it has not seen."""
    with console.progress("Starting"):
        from stopwise._app import evaluating

        request = _request(missing, encoding, separator, decimal, day_first, sheet)
        result = evaluating.evaluate(model, data, request, target, weight)
    console.show(result, as_json=as_json)


@app.command()
def plan(
    data: o.Data,
    target: o.Target,
    schedule: o.Planned,
    steps: o.Steps = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    day_first: o.DayFirst = None,
    sheet: o.Sheet = None,
) -> None:
    """Say whether and when to stop a planned run of full-batch descent on squared loss."""
    check_outputs({"--plot": plot}, data)
    roles = Roles(target, None, None, None, ignore, categorical, numeric)
    with console.progress("Starting"):
        from stopwise._app import planning

        request = _request(missing, encoding, separator, decimal, day_first, sheet)
        result = planning.plan(_read(data, request, roles), roles, schedule, steps, plot)
    console.show(result, as_json=as_json)


@app.command()
def inspect(model: o.Model, as_json: o.Json = False) -> None:
    """Describe a saved model."""
    from stopwise._app import saved, summary

    console.show(summary.described(saved.SavedModel.load(model).summary), as_json=as_json)


def _read(data: Path, request: "Request", roles: Roles) -> "Table":
    from stopwise._tables.reading import read_table

    console.stage("Reading")
    return read_table(data, replace(request, wanted=roles.names))


def _request(
    missing: list[str] | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    day_first: bool | None,
    sheet: str | None,
) -> "Request":
    from stopwise._tables.column import Spelling
    from stopwise._tables.request import Request

    codes = tuple(code.strip() for code in missing or [])
    separator = "\t" if separator in ("tab", r"\t") else separator
    return Request(
        encoding, separator, decimal, sheet, Spelling(day_first=day_first, missing=codes)
    )
