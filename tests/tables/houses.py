"""A simulated table whose truth is known."""

import numpy as np
import pandas as pd

NOISE = 0.3
TOWNS = {"Ayr": -1.0, "Bath": 0.0, "Cork": 1.0}
QUICK = ["linear", "additive"]


def houses(n_rows, seed=0):
    """The price has a curve, a step, a category and a product. Two columns are useless."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": np.exp(rng.uniform(2.3, 5.7, n_rows)),
            "age": rng.uniform(0, 100, n_rows),
            "town": rng.choice(list(TOWNS), n_rows),
            "east": rng.normal(size=n_rows),
            "north": rng.normal(size=n_rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 5, n_rows), "D"),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
        }
    )
    y = 1.5 * np.log(X["area"]) - 6 + (X["age"] > 50) - 0.5 + X["town"].map(TOWNS)
    return X, (y + 0.7 * X["east"] * X["north"] + rng.normal(0, NOISE, n_rows)).to_numpy()


def in_classes(y, count):
    if count == 2:
        return np.where(y > 0, "dear", "cheap")
    return np.array(["cheap", "fair", "dear"])[np.digitize(y, [-1, 1])]
