"""``stopwise fit``."""

import time
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import stopwise
from stopwise._app import console
from stopwise._app.diagnostics import advice_for, caught_diagnostics
from stopwise._app.settings import Choices
from stopwise._files import ReadOptions, Table, infer_task, read_table, usable_rows
from stopwise._progress import Listener
from stopwise._text import counted, quote

_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Roles:
    """The column names that the user gave to --target, --weight and the other column options."""

    target: str
    ignore: list[str] | None
    categorical: list[str] | None
    numeric: list[str] | None
    text: list[str] | None
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    increasing: list[str] | None = None
    decreasing: list[str] | None = None

    def __post_init__(self) -> None:
        if self.group and self.time:
            raise ValueError("--group and --time are two ways of holding rows out. Choose one.")

    @property
    def by_option(self) -> dict[str, list[str]]:
        given = vars(self).items()
        return {key: [names] if isinstance(names, str) else names or [] for key, names in given}

    def in_table(self, table: Table) -> dict[str, list[str]]:
        """Return each option's columns under their own names. Raise if two options share one."""
        found: dict[str, list[str]] = {}
        for option, names in self.by_option.items():
            # `select` rejects a name that several columns share, but --ignore accepts such a name.
            shared = [n for n in names if option == "ignore" and table.names.count(n) > 1]
            columns = table.select([name for name in names if name not in shared])
            found[option] = list(dict.fromkeys([*shared, *(column.name for column in columns)]))
        for (first, names), (second, others) in combinations(found.items(), 2):
            is_allowed = first in ("numeric", "time") and second in ("increasing", "decreasing")
            if not is_allowed and (both := set(names) & set(others)):
                raise ValueError(
                    f"Column {quote(min(both))} is given to both --{first} and --{second}. "
                    "Choose one."
                )
        return found


def fit(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    choices: Choices,
    out: Path,
    report: Path | None,
    show: Listener,
) -> console.Result:
    """Fit, save and report a model."""
    model, _, diagnostics = fitted(data, options, roles, choices, show)
    show("Measuring the columns' importances", 1)
    summary = stopwise.describe(model)
    stopwise.save(model, out, force=True)  # `outputs` has checked both files
    if report:
        show("Drawing the report", 1)
        summary.write_report(report, advice=advice_for, force=True)
    lines = [*summary.lines, ("Saved", " and ".join(str(path) for path in (out, report) if path))]
    return console.Result(summary.record, lines, diagnostics)


def fitted(
    data: Path, options: ReadOptions, roles: Roles, choices: Choices, show: Listener
) -> tuple[Any, Table, list[stopwise.Diagnostic]]:
    """Return a fitted table estimator, the rows that it used, and its warnings."""
    start, (table, named) = time.monotonic(), _training_rows(data, options, roles, show)
    target = table.get(roles.target)
    task, note = (choices.task, "") if choices.task else infer_task(target)
    if target.is_constant:
        raise ValueError(f"The target {quote(target.name)} is the same in every row.")
    read = {"task_note": note, "has_header": options.header_row != 0}
    X = replace(table.without([target.name]), choices=read)

    # The other options' columns are listed too, so that a refit in Python does not learn from them.
    unused = [name for key in ("ignore", "weight", "exposure", "group") for name in named[key]]
    model = choices.estimator(has_classes=task == "classification")
    model.set_params(**{key: named[key] or None for key in ("categorical", "numeric", "text")})
    directions = dict.fromkeys(named["increasing"], 1) | dict.fromkeys(named["decreasing"], -1)
    model.set_params(monotone=directions or None)
    cells = {key: getattr(target.cell_format, key) for key in ("date_format", "first_year")}
    model.set_params(missing=list(table.missing) or None, **cells)
    params = {"ignore": unused or None, "time_limit": model.time_limit, "verbose": False}
    left = model.time_limit and max(model.time_limit - (time.monotonic() - start), 1e-9)
    model.set_params(**params | {"time_limit": left, "verbose": show})
    keys = {"weight": "sample_weight", "exposure": "exposure", "group": "groups", "time": "times"}
    with caught_diagnostics() as caught:
        model.fit(X, target, **{key: name for role, key in keys.items() for name in named[role]})
    return model.set_params(**params), table, caught


def _training_rows(
    data: Path, options: ReadOptions, roles: Roles, show: Listener
) -> tuple[Table, dict[str, list[str]]]:
    show("Reading", 0)
    wanted = tuple(name for names in roles.by_option.values() for name in names)
    named = roles.in_table(table := read_table(data, replace(options, wanted=wanted)))
    for name, _, _ in (code.rpartition("=") for code in table.missing):
        if name and not table.has(name):
            raise ValueError(f"--missing names a column, {quote(name)}, that {table.source} lacks.")
    needed = [roles.target, roles.group, roles.time]
    table = usable_rows(table, needed, roles.weight, roles.exposure, is_training=True)
    if len(table) < _FEWEST_ROWS:
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')} to learn from. "
            f"A model needs {_FEWEST_ROWS} or more."
        )
    return table, named
