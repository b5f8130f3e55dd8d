"""Least squares at stop=inf against NIST's Statistical Reference Datasets."""

import math
import re

import numpy as np
import pytest

from stopwise import StopRegressor

DIGITS = {"NoInt1": 14, "NoInt2": 14, "Longley": 12, "Norris": 11, "Pontius": 11, "Filip": 6}
DIGITS |= {f"Wampler{i}": digits for i, digits in enumerate([8, 10, 8, 7, 5], start=1)}


def certified_digits(path):
    """Return the worst coefficient's correct digits, as a median over row orders."""
    lines = path.read_text().splitlines()
    certified = dict(re.findall(r"^\s*B(\d+)\s+(\S+)", "\n".join(lines[30:60]), re.MULTILINE))
    expected, has_intercept = np.array(list(certified.values()), dtype=float), "0" in certified
    table = np.loadtxt(lines[60:])
    X, y = table[:, 1:], table[:, 0]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(expected) - has_intercept + 1)
    centre, scale = (X.mean(axis=0), X.std(axis=0)) if path.stem == "Filip" else (0, 1)
    digits = []
    for seed in range(21):
        order = np.random.default_rng(seed).permutation(len(y))
        model = StopRegressor(stop=math.inf, fit_intercept=has_intercept)
        model.fit(((X - centre) / scale)[order], y[order])
        coef = model.coef_ / scale
        found = np.append(model.intercept_ - np.sum(coef * centre), coef)[not has_intercept :]
        digits.append(-np.log10(max(np.abs(found / expected - 1).max(), 1e-15)))
    return np.median(digits)


@pytest.mark.parametrize("name", DIGITS)
def test_certified_digits(data_folder, name):
    assert certified_digits(data_folder / "nist" / f"{name}.dat") >= DIGITS[name]
