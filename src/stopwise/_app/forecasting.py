"""The part of ``stopwise plan`` that forecasts a run with minibatches or momentum."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import sparse

from stopwise import plots, theory
from stopwise._app.console import Lines, Record
from stopwise._memory import Budget
from stopwise._text import step_in_words
from stopwise.schedules import Schedule
from stopwise.theory import Forecast

Draw: TypeAlias = Callable[[Any], object]

_SCOPE = (
    "SGD on squared loss (half the mean squared error), from zero, on these features and this "
    "target, both centred. It does not hold for Adam"
)
_MOST_STEPS, _POINTS_LISTED = 1_000_000, 8


def check(run: Schedule, sgd: dict[str, Any]) -> None:
    """Raise, before any work, if the options describe no run."""
    if run.n_steps > _MOST_STEPS:
        raise ValueError(f"A forecast needs a run of at most {_MOST_STEPS:,} steps. Give --steps.")
    if not 0 <= sgd.get("momentum", 0) < 1:
        raise ValueError(f"--momentum must be at least 0 and below 1, not {sgd['momentum']:g}.")
    if sgd.get("reshuffle") and "batch_size" not in sgd:
        raise ValueError("--reshuffle says how batches are drawn. Give --batch-size too.")
    if sgd.get("drop_last") and "reshuffle" not in sgd:
        raise ValueError("--drop-last is for batches from epochs. Give --reshuffle too.")


def forecast(X: Any, y: Any, run: Schedule, sgd: dict[str, Any]) -> tuple[Record, Draw]:
    """Forecast the run, and that of the suggested schedule. Return JSON keys, and how to draw."""
    (n_rows, n_columns), n_steps = X.shape, int(run.n_steps)
    sgd = {"momentum": 0.0, "batch_size": None, "reshuffle": False, "drop_last": False} | sgd
    if sgd["batch_size"] is not None and not 1 <= sgd["batch_size"] <= n_rows:
        raise ValueError(
            f"--batch-size must be from 1 to the {n_rows:,} rows, not {sgd['batch_size']:,}."
        )
    Budget.of(None).require(7 * n_rows * n_columns, "A forecast in five folds", "Take fewer rows.")
    X = X.toarray() if sparse.issparse(X) else X
    own = theory.forecast(X - X.mean(axis=0), y - y.mean(), run, n_steps, **sgd, suggest=True)
    best, suggested = cast(Schedule, own.suggested_schedule), cast(Forecast, own.suggested)
    rates = best.rates(n_steps)
    curves = {"steps": own.steps.tolist(), "train": own.train.tolist(), "test": own.test.tolist()}
    outcome = {"best_test": own.best_test, "stable_rate": own.stable_rate, "diverges": own.diverges}
    better = {"suggested_rates": rates.tolist(), "suggested_test": suggested.test.tolist()}
    keys = {"scope": _SCOPE, "stop": own.best_step, "forecast": sgd | curves | outcome | better}
    return keys, plots.ForecastDisplay(forecast=own).plot


def lines(record: Record) -> Lines:
    """Yield the lines that describe a forecast."""
    own = record["forecast"]
    steps, rates = np.array(own["steps"]), np.array(own["suggested_rates"])
    how = "from shuffled epochs" if own["reshuffle"] else "drawn with replacement"
    batches = f"batches of {own['batch_size']:,}, {how}" if own["batch_size"] else "full batches"
    yield "Run", f"momentum {own['momentum']:g}; {batches}"
    yield (
        "Stable",
        f"below a rate of {own['stable_rate']:.4g}" + own["diverges"] * ". This run diverges",
    )
    error = f"mean squared error {own['best_test']:.4g} on new rows"
    is_last = record["stop"] == steps[-1]
    end = "and still falling" if is_last else f"against {own['test'][-1]:.4g} at the end"
    yield "Stop", f"{step_in_words(record['stop'])}: {error}, {end}"
    held = f" for {count:,} steps" if (count := np.count_nonzero(rates == rates[0])) > 1 else ""
    half = rates[len(rates) // 2]
    shape = f"a rate of {rates[0]:.3g}{held}, falling to 0"
    shape += f" ({half:.3g} halfway)" if half < rates[0] else ""
    yield (
        "Suggested",
        f"{shape}. It ends at {own['suggested_test'][-1]:.4g}. --json lists its rates",
    )
    spaced = steps.searchsorted(np.geomspace(1, steps[-1], _POINTS_LISTED).round())
    yield "Forecast", f"{'step':>10} {'training':>10} {'new rows':>10} {'suggested':>10}"
    for index in np.unique([0, steps.searchsorted(record["stop"]), *spaced]):
        cells = " ".join(f"{own[key][index]:>10.4g}" for key in ("train", "test", "suggested_test"))
        yield "", f"{steps[index]:>10,} {cells}" + " least" * bool(steps[index] == record["stop"])
