import io
import json

import numpy as np
import pandas as pd
import pytest

from stopwise._app.cli import run


class Command:
    """The command, run in this process and in an empty folder."""

    def __init__(self, capsys):
        self._capsys, self.err = capsys, ""

    def _run(self, arguments):
        status = run(list(map(str, arguments)))
        out, self.err = self._capsys.readouterr()
        return status, out

    def __call__(self, *arguments):
        status, out = self._run(arguments)
        assert status == 0, self.err
        return out

    def error(self, *arguments):
        status, out = self._run(arguments)
        assert status != 0
        assert not out
        assert self.err.startswith("Error: ")
        assert len(self.err.splitlines()) <= 2
        return self.err

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"), parse_constant=pytest.fail)

    def fit(self, data, *options, target="Price"):
        return self.json(*fit_arguments(data, target, options))

    def fit_error(self, data, *options, target="Price"):
        return self.error(*fit_arguments(data, target, options))

    def predict(self, data, *options):
        return pd.read_csv(io.StringIO(self("predict", "model", saved(data), *options)))


def fit_arguments(data, target, options):
    """Fit a single linear model, which is quick and exact, unless the options name another."""
    model = [] if {"--model", "--kernel"} & set(options) else ["--kernel", "linear"]
    return "fit", saved(data), "--target", target, "--out", "model", *options, *model


def saved(data):
    if not isinstance(data, pd.DataFrame):
        return data
    data.to_csv("table.csv", index=False)
    return "table.csv"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def homes():
    rng, n = np.random.default_rng(0), 90
    table = pd.DataFrame(
        {
            "Deed ID": [f"A-{1000 + i}" for i in range(n)],
            "Sale Date": pd.Timestamp("2023-01-05")
            + pd.to_timedelta(rng.integers(800, size=n), "D"),
            "City": rng.choice(["Zürich", "São Paulo", "Oslo, East"], n),
            "Area": rng.uniform(30, 2500, n).round(2),
            "Rooms": rng.integers(1, 7, n),
            "Lift": rng.random(n) < 0.5,
            "Change": rng.normal(size=n).round(2),
        }
    )
    signal = 3 * table.Area + 100 * table.Rooms + 500 * (table.City == "Zürich")
    table["Price"] = (signal + 100 * rng.normal(size=n)).round(1)
    table.loc[5, "Area"] = np.nan
    return table


@pytest.fixture
def plain():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(5, [1, 10, 0.1], (240, 3)), columns=["a", "b", "c"])
    return table.assign(Price=table.a + 0.1 * table.b + rng.normal(size=240))
