"""From raw motor policies to a rating table, and a check that the table gives the predictions.

Give a folder to keep the table, the report and a picture.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stopwise
from stopwise import TableRegressor, plots

N_TRAIN, N_TEST = 40_000, 20_000
COVERS = "third party", "fire and theft", "comprehensive"
REGIONS = {"capital": 1.6, "towns": 1.1, "coast": 0.9, "countryside": 0.7}


def policies(n_rows, seed):
    """Return simulated policies, as an insurer's system might export them, and their claims."""
    rng = np.random.default_rng(seed)
    age, power = rng.integers(18, 85, n_rows), rng.integers(8, 40, n_rows) * 5
    region, cover = rng.choice(list(REGIONS), n_rows), rng.integers(3, size=n_rows)
    free_years, years = rng.integers(0, np.minimum(age - 17, 10)), rng.uniform(0.1, 1, n_rows)
    rates = 0.12 * (1 + 2 * np.exp((18 - age) / 6) + (age / 85) ** 6) * (power / 100) ** 0.6
    rates *= pd.Series(REGIONS)[region].to_numpy() * 0.92**free_years * (1 + cover / 5)
    table = {
        "policy": [f"M-{seed}-{number:06}" for number in range(n_rows)],
        "driver age": age,
        "power (kW)": np.where(rng.random(n_rows) < 0.03, np.nan, power),
        "region": region,
        "cover": pd.Categorical.from_codes(cover, COVERS, ordered=True),
        "claim-free years": free_years,
        "years": years.round(2),
    }
    return pd.DataFrame(table), rng.poisson(rates * years)


def rate(table, policy):
    """Return a policy's claims for a year: the base rate, times each of its factors."""
    rate = table["factor"].iloc[0]
    for column, rows in table.iloc[1:].groupby("column"):
        cell = policy[column]
        text = cell if isinstance(cell, str) else f"{cell:g}"
        rate *= rows["factor"][
            rows["value"].isna() if pd.isna(cell) else rows["value"] == text
        ].item()
    return rate


def main(folder=None):
    """Fit the table and a free stack, and return the table with the model."""
    from matplotlib import pyplot

    (X, claims), (new, new_claims) = policies(N_TRAIN, 0), policies(N_TEST, 1)
    rules = {"power (kW)": 1, "cover": 1, "claim-free years": -1}
    model = TableRegressor(models=["additive"], monotone=rules).fit(X, claims, exposure="years")
    table = stopwise.effect_table(model)
    print(table.query("column in ('(baseline)', 'region')")[["column", "value", "factor", "rows"]])
    by_hand = rate(table, first := new.iloc[0]) * first["years"]
    print(f"By hand {by_hand:.6f}, and by the model {model.predict(new[:1])[0]:.6f}")

    # A table of factors has no interactions. A free stack shows what that costs.
    stack = TableRegressor().fit(X, claims, exposure="years")
    for name, own in ("rating table", model), ("free stack", stack):
        deviance = stopwise.evaluate(own, new, new_claims).record["score"]
        print(f"Test deviance of the {name}: {deviance:.4f}")
    print(f"The stack's strongest pair holds {stack.interactions_.iloc[0]:.1%} of its variance")

    figure, axes = pyplot.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for ax, column in zip(axes[0], ["driver age", "power (kW)", "region"], strict=True):
        plots.EffectDisplay.from_estimator(model, column, ax=ax)
    plots.ImportanceDisplay.from_estimator(model, n_shown=5, ax=axes[1, 0])
    plots.ExplanationDisplay.from_estimator(model, first, ax=axes[1, 1])
    plots.CalibrationDisplay.from_estimator(model, new, new_claims, ax=axes[1, 2])
    if folder:
        figure.savefig(Path(folder) / "rating_table.png", dpi=80)
        table.to_csv(Path(folder) / "rating_table.csv", index=False)
        stopwise.report(model, Path(folder) / "rating_table.html", new, new_claims)
    else:
        pyplot.show()
    return table, model


if __name__ == "__main__":
    main(*sys.argv[1:])
