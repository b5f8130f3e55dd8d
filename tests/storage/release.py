"""One model of each kind, and what a user sees of it.

``python -m tests.storage.release FOLDER`` writes the installed release's files as fixtures.
"""

import json
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stopwise as sw

NUMBERS = ["a", "b", "c"]
COMMANDS = {
    "command": "--target y --ignore grade --ignore count --kernel linear",
    "command_classes": "--target grade --ignore y --ignore count --kernel rbf",
    "command_counts": "--target count --exposure c --ignore y --ignore grade --kernel linear",
    "command_stack": "--target y --ignore grade --ignore count --model linear,additive",
}


def table(n_rows=48):
    """Numbers, a category with two rare levels, free text, a date and three targets."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0.5, 2, (n_rows, 3)).round(2), columns=NUMBERS)
    rows["town"] = ["Ely", "Rye", "Rye", *rng.choice(["Ayr", "Bath", "Cork"], n_rows - 3)]
    moods = rng.choice(["very good", "quite poor"], n_rows)
    rows["note"] = [f"{mood} visit {number // 2}x{number}" for number, mood in enumerate(moods)]
    rows["day"] = (np.datetime64("2024-01-01") + rng.integers(0, 60, n_rows)).astype(str)
    signal = 2 * rows.a + rows.b**2 + (rows.town == "Bath") + (moods == "very good")
    rows["y"] = (signal + rng.normal(0, 0.3, n_rows)).round(2)
    rows["grade"] = pd.qcut(rows.y, 3, labels=["low", "mid", "top"]).astype(str)
    return rows.assign(count=rng.poisson(rows.c * rows.y))


def odd_columns(rows):
    """Numbers with words, codes, an ordered category, vectors, dates with words, and times."""
    sizes = pd.cut(rows.b, [0, 0.8, 1.2, 1.6, 2], labels=["S", "M", "L", "XL"])
    return pd.DataFrame(
        {
            "mass": (rows.a.astype(str) + " kg").where(rows.a < 1.7, "heavy"),
            "band": rows.town.map({"Ayr": "0-9", "Bath": "10-19"}).fillna("20+"),
            "size": sizes,
            "place": list(rows[["b", "c"]].to_numpy()),
            "seen": rows.day.where(rows.c < 1.7, "never"),
            "hour": [f"{round(10 * value)}:30" for value in rows.c],
        }
    )


def visits(rows):
    """Each row three times, with a label of its own, on days over which the target drifts."""
    again = pd.concat([rows[["a", "y"]].assign(who=rows.note.str.split().str[-1])] * 3)
    days = np.random.default_rng(0).permutation(len(again))
    y = again.pop("y") + np.sin(days / 12)
    return again.assign(day=(np.datetime64("2023-07-01") + days).astype(str)), y


def models(rows):
    X, raw, y, grade = rows[NUMBERS], rows.drop(columns=["y", "grade", "count"]), rows.y, rows.grade
    stream = sw.StopRegressor().partial_fit(X[:30], y[:30], rows.c[:30], groups=rows.day[:30])
    return {
        "linear": sw.StopRegressor(intervals="adaptive").fit(X, y),
        "poisson": sw.StopRegressor(loss="poisson", feature_rates="learn").fit(X, rows["count"]),
        "stream": stream,
        "pipeline": make_pipeline(StandardScaler(), sw.StopClassifier()).fit(X, grade),
        "kernel": sw.KernelStopRegressor(n_centers=10).fit(X, y),
        "kernel_classifier": sw.KernelStopClassifier().fit(X, grade == "top"),
        "table_regressor": sw.TableRegressor(models=["linear", "matern"]).fit(raw, y),
        "table_mixed": sw.TableRegressor(models=["additive", sw.KernelStopRegressor()]).fit(
            raw, rows["count"], exposure="c"
        ),
        "table_quantile": sw.TableRegressor(
            models=["linear", "laplacian"], loss=sw.losses.Quantile(0.8)
        ).fit(raw, y),
        "table_copies": sw.TableClassifier(models=["matern"]).fit(pd.concat([X] * 2), [*grade] * 2),
        "table_forecast": sw.TableRegressor(models=["recent"]).fit(raw, y, times="day"),
        "table_visits": sw.TableRegressor(models=["additive"]).fit(*visits(rows)),
        "table_columns": sw.TableRegressor(models=["linear"]).fit(odd_columns(rows), y),
        "table_classifier": sw.TableClassifier(models=["linear", "additive"]).fit(raw, grade),
    }


def observed(model, rows):
    """Return a model's outputs for some rows, and its fitted attributes."""
    rows = rows.join(odd_columns(rows)).assign(who=visits(rows)[0].who[: len(rows)])
    rows = rows[list(model.feature_names_in_)]
    seen = {}
    for name in "predict", "predict_interval", "predict_proba", "predict_set":
        with suppress(AttributeError, ValueError):  # a stream has no intervals
            seen[name] = getattr(model, name)(rows)
    if hasattr(model, "importances_"):
        with suppress(AttributeError, ValueError), warnings.catch_warnings(action="ignore"):
            seen["with a gap"] = model.predict_interval(rows.assign(a=np.nan))
        label = getattr(model, "classes_", [])[:1]
        seen["explain"] = model.explain(rows[:1], *label)
        for column in {"town", "note", "size"} & set(rows) - set(model.set_aside_):
            seen[f"effect of {column}"] = model.effect(column, *label)["effect"]
    estimator = model[-1] if hasattr(model, "steps") else getattr(model, "estimator_", model)
    for name in "coef_", "dual_coef_", "stop_", "feature_rates_", "importances_", "model_weights_":
        with suppress(AttributeError):
            seen[name] = getattr(estimator, name)
    return {name: np.asarray(value).tolist() for name, value in seen.items()}


def write(folder):
    folder.mkdir()
    table().to_csv(folder / "rows.csv", index=False)
    rows = pd.read_csv(folder / "rows.csv")
    for name, model in models(rows).items():
        sw.save(model, folder / f"{name}.stopwise")
    for name, options in COMMANDS.items():
        words = f"-m stopwise fit rows.csv --out {name}.stopwise {options}".split()
        subprocess.run([sys.executable, *words], cwd=folder, check=True)
    files = sorted(folder.glob("*.stopwise"))
    recorded = {file.stem: observed(sw.load(file), rows[3:7]) for file in files}
    (folder / "recorded.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
