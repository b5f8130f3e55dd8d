"""The command's arguments and options, as its help describes them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def _in_panel(panel: str) -> Any:
    def option(names: str, metavar: str, text: str) -> Any:
        return Option(
            *names.split(), metavar=metavar, help=text, rich_help_panel=panel, show_default=False
        )

    return option


_main, _column, _model, _file = map(_in_panel, ["Options", "Columns", "Model", "Reading the file"])
_single = _in_panel("A single model, in place of the stack")
RULES = (
    "auto",
    "loo",
    "cv",
    "plugin",
    "gcv",
    "discrepancy",
    "mean_eigenvalue",
    "rademacher",
    "stability",
)

Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, gzip, xlsx or Parquet file.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
Target = Annotated[str, _main("--target", "COLUMN", "The column to predict.")]
OtherTarget = Annotated[
    str | None, _main("--target", "COLUMN", "The true values, if not under their name in training.")
]
ModelOut = Annotated[Path, _main("--out", "MODEL", "Where to save the model.")]
GraphOut = Annotated[Path, _main("--out", "FILE.onnx", "Where to write the graph.")]
TableOut = Annotated[Path | None, _main("--out", "FILE", "Write the CSV here, not to the screen.")]
Report = Annotated[Path | None, _main("--report", "FILE.html", "Also write a one-page report.")]
Force = Annotated[bool, _main("--force", " ", "Let an output replace a file of another kind.")]
Version = Annotated[bool, _main("--version", " ", "Show the version.")]
Json = Annotated[bool, _main("--json", " ", "Print one JSON object instead of text.")]
Interval = Annotated[
    float | None, _main("--interval", "SHARE", "Add bounds that hold this share, such as 0.9.")
]
Quantile = Annotated[
    list[str] | None, _main("--quantile", "LEVEL", "Add this quantile, such as 0.9. Repeatable.")
]
Effects = Annotated[
    Path | None, _main("--effects", "FILE.csv", "Write each column's effects, or a rating table.")
]
Keep = Annotated[list[str] | None, _main("--keep", "COLUMN", "Copy it to the output. Repeatable.")]
Explain = Annotated[bool, _main("--explain", " ", "Add each row's three largest reasons.")]
Reasons = Annotated[int | None, _main("--reasons", "N", "As --explain, with this many reasons.")]
Threshold = Annotated[
    float | None,
    _main("--threshold", "P", "Of two classes, predict the second from this probability up."),
]
Steps = Annotated[int | None, _main("--steps", "N", "The run's length, if the schedule has none.")]
Momentum = Annotated[
    float | None, _main("--momentum", "NUMBER", "Forecast a run of SGD with this momentum.")
]
BatchSize = Annotated[
    int | None, _main("--batch-size", "N", "Forecast a run of SGD with batches of this many rows.")
]
Reshuffle = Annotated[
    bool, _main("--reshuffle", " ", "Batches come from shuffled epochs, not independent draws.")
]
DropLast = Annotated[bool, _main("--drop-last", " ", "Leave out each epoch's last, smaller batch.")]
Plot = Annotated[Path | None, _main("--plot", "FILE.png", "Also draw the curve: PNG, SVG or PDF.")]
_SCHEDULES = "Such as constant:0.1 or 'Cosine(0.9, 500, relative=True)'."
Planned = Annotated[str, _main("--schedule", "SCHEDULE", f"The run's step sizes. {_SCHEDULES}")]

Weight = Annotated[str | None, _column("--weight", "COLUMN", "How much each row counts.")]
Exposure = Annotated[
    str | None,
    _column("--exposure", "COLUMN", "The time or size that the target is a count or a total over."),
]
Group = Annotated[
    str | None, _column("--group", "COLUMN", "Hold out together the rows that share a value.")
]
Time = Annotated[
    str | None, _column("--time", "COLUMN", "Validate forward, on rows later than those fitted.")
]
Ignore = Annotated[list[str] | None, _column("--ignore", "COLUMN", "Leave it out. Repeatable.")]
Categorical = Annotated[
    list[str] | None, _column("--categorical", "COLUMN", "Use it as categories. Repeatable.")
]
Numeric = Annotated[
    list[str] | None, _column("--numeric", "COLUMN", "Use it as numbers. Repeatable.")
]
Text = Annotated[list[str] | None, _column("--text", "COLUMN", "Use it as free text. Repeatable.")]
Increasing = Annotated[
    list[str] | None,
    _column("--increasing", "COLUMN", "The prediction never falls as it rises. Repeatable."),
]
Decreasing = Annotated[
    list[str] | None,
    _column("--decreasing", "COLUMN", "The prediction never rises as it rises. Repeatable."),
]

KeepOutliers = Annotated[
    bool, _model("--keep-outliers", " ", "Fit a target even if it looks mistyped.")
]
KeepRows = Annotated[
    bool,
    _model(
        "--keep-rows", " ", "Let kernels keep training rows in the model. It may predict better."
    ),
]
Task = Annotated[
    Literal["regression", "classification"] | None,
    _model("--task", "TASK", "regression or classification. By default, as the target looks."),
]
Members = Annotated[
    str | None,
    _model(
        "--model",
        "NAMES",
        "auto (the default) fits a stack of linear, additive, pairs, network, matern and laplacian "
        "models, and "
        "with --time a recent one. Or list some, such as linear,additive.",
    ),
]
TimeLimit = Annotated[
    float | None, _model("--time-limit", "SECONDS", "Keep the members that are done by then.")
]
Loss = Annotated[
    str | None,
    _model(
        "--loss",
        "LOSS",
        "squared (the default), poisson, gamma or tweedie:POWER; for classes, logistic. "
        "Unless a column is monotone, these fit a single model: huber:THRESHOLD, "
        "quantile:LEVEL, and for classes, smooth_hinge "
        "or squared.",
    ),
]
Intervals = Annotated[
    Literal["constant", "adaptive"] | None,
    _model(
        "--intervals",
        "KIND",
        "constant, or adaptive for a width that suits each row. The default is adaptive, but "
        "constant for a single model with no --exposure.",
    ),
]
TargetTransform = Annotated[
    Literal["auto", "log", "none"] | None,
    _model(
        "--target-transform",
        "NAME",
        "Whether a stack fits the target's logarithm: auto (the default), log or none.",
    ),
]
Kernel = Annotated[
    Literal["linear", "rbf", "laplacian", "matern", "polynomial", "ntk", "additive"] | None,
    _single(
        "--kernel",
        "NAME",
        "linear, rbf, laplacian, matern, polynomial, ntk or additive.",
    ),
]
LearnRates = Annotated[
    bool, _single("--learn-rates", " ", "Learn how much each column matters, as the lasso does.")
]
Gamma = Annotated[
    str | None,
    _single("--gamma", "NUMBER", "The kernel's factor on distances: larger is finer. Or 'search'."),
]
Rule = Annotated[
    str | None,
    _single(
        "--rule --stop",
        "RULE",
        "auto (the default), loo or cv. Or, with no held-out score: "
        f"{', '.join(RULES[3:])}, or a number of steps.",
    ),
]
Schedule = Annotated[str | None, _single("--schedule", "SCHEDULE", f"Step sizes. {_SCHEDULES}")]

#: The options of every subcommand that reads a table.
_READING: list[tuple[str, Any, str, str, str]] = [
    ("missing", list[str], "", "CODE", "Means no value: -200, or COLUMN=-1. Repeatable."),
    ("not_missing", list[str], "", "CODE", "Is a label: NA, or COLUMN=NA. Repeatable."),
    ("encoding", str, "", "NAME", "Such as utf-8 or cp1252."),
    ("separator", str, "", "CHAR", "Between cells: a mark, or 'tab'."),
    ("decimal", Literal[".", ","], "", "CHAR", "A point or a comma."),
    ("day_first", bool, "--day-first/--month-first", " ", "How to read 01/02/2024."),
    ("date_format", str, "", "FORMAT", "Such as %d/%m/%Y or %b-%y."),
    ("first_year", int, "", "YEAR", "The earliest that a two-digit year can mean."),
    ("sheet", str, "", "NAME", "Which sheet of a workbook."),
    ("header_row", int, "", "N", "The row of names, counted from 1."),
    ("no_header", bool, "", " ", "There are no names. Call the columns 1, 2..."),
    ("skip_rows", str, "", "ROWS", "Leave these out, such as 3,10-12."),
    ("memory_limit", str, "", "SIZE", "Refuse a file that needs more, such as 4GB."),
]
READING: dict[str, Any] = {
    name: Annotated[kind | None, _file(flags or f"--{name.replace('_', '-')}", metavar, text)]
    for name, kind, flags, metavar, text in _READING
}
