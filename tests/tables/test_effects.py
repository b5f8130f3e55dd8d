"""Effects with their counts and bands, pairs of columns, and rating tables."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from stopwise import StopRegressor, TableClassifier, TableRegressor, effect_table, load, save


def planted(n, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde"))
    X["town"] = rng.choice(["north", "south", "east"], n, p=[0.5, 0.3, 0.2])
    together = 1.5 * X["a"] * X["b"] + X["c"] * np.where(X["town"] == "north", 1, -1)
    return X, np.sin(2 * X["a"]) + X["d"] + strength * together + 0.3 * rng.normal(size=n)


X, Y = planted(1_200)


@pytest.fixture(scope="module")
def model():
    return TableRegressor().fit(X, Y)


def test_planted_pairs_lead_with_about_their_shares(model):
    assert list(model.interactions_.index[:2]) == [("a", "b"), ("c", "town")]
    total = 1.5**2 + 1 + 0.5 + 1
    assert_allclose(model.interactions_[:2], [1.5**2 / total, 1 / total], atol=0.1)
    assert len(model.interactions_) == 15
    assert model.interactions_.iloc[2] < 0.01


def test_an_additive_target_has_about_none_and_a_sum_has_none():
    assert TableRegressor().fit(*planted(800, strength=0)).interactions_.max() < 0.005
    assert not TableRegressor(models=["linear", "additive"]).fit(X, Y).interactions_.any()
    assert TableRegressor(models=["linear"]).fit(X[["a"]], X["a"] + Y).interactions_.empty


def test_a_product_interacts_unless_the_loss_says_that_effects_multiply():
    y = np.exp((X["a"] + X["b"]) / 2 + np.random.default_rng(1).normal(0, 0.1, len(X)))
    chosen = TableRegressor().fit(X, y)
    assert chosen.target_transform_ == "log"
    assert chosen.interactions_["a", "b"] > 0.04
    assert TableRegressor(loss="gamma").fit(X, y).interactions_.max() < 0.002


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_interact_in_their_log_odds_among_many_columns(n_classes):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(X), 20))).add_prefix("noise")
    model = TableClassifier(models=["network"]).fit(X.join(noise), pd.qcut(Y, n_classes, False))
    assert model.interactions_.index[0] == ("a", "b")
    assert len(model.interactions_) == 190


def test_a_pair_has_the_mean_prediction_with_both_values_set(model):
    frame = model.effect(["c", "town"])
    assert list(frame) == ["c", "town", "effect"]
    assert len(frame) == 41 * 3
    for c, town, effect in frame[9:-9:14].itertuples(index=False):
        expected = model.predict(X.assign(c=c, town=town)).mean() - model.baseline_
        assert effect == pytest.approx(expected, abs=0.05)
    assert len(model.effect(["a", 1])) == 400
    assert_frame_equal(model.effect(["a"]), model.effect("a"))


@pytest.mark.parametrize("columns", [[], ["a", "a"], ["a", 0], ["a", "b", "c"]])
def test_other_lists_are_refused(model, columns):
    with pytest.raises(ValueError, match="one column, or two different ones"):
        model.effect(columns)


def test_rows_are_counted(model):
    assert model.effect("town").set_index("town")["rows"].to_dict() == dict(
        X["town"].value_counts()
    )
    frame = model.effect("a")
    nearest = np.abs(X[["a"]].to_numpy() - frame["a"].to_numpy()).argmin(axis=1)
    assert_array_equal(frame["rows"], np.bincount(nearest))


def test_a_file_keeps_all_of_it(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_frame_equal(effect_table(loaded), effect_table(model))
    assert_series_equal(loaded.interactions_, model.interactions_)


@pytest.mark.parametrize("models", [["additive"], ["network"], StopRegressor()], ids=str)
def test_a_band_is_about_as_wide_as_the_effect_varies_between_samples(models):
    frames = [
        TableRegressor(models=models).fit(*planted(300, seed, 0)).effect("town")
        for seed in range(12)
    ]
    spread = np.std([own["effect"] for own in frames], axis=0, ddof=1).mean()
    errors = np.mean([own["upper"] - own["lower"] for own in frames]) / 4
    assert 0.7 < errors / spread < 3


def test_a_users_column_keeps_its_name():
    rows = X.rename(columns={"d": "rows"})
    frame = TableRegressor(models=["linear"]).fit(rows, Y).effect("rows")
    assert list(frame) == ["rows", "effect", "lower", "upper", "rows_"]


def policies(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "value": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(9, 0.5, n)),
            "postcode": [f"P{own}" for own in rng.integers(150, size=n)],
            "cover": pd.Categorical.from_codes(rng.integers(3, size=n), list("cba"), ordered=True),
            "years": rng.uniform(0.2, 3, n),
        }
    )
    logs = 12 / X["age"] + np.log(X["value"].fillna(3_000) / 8_000) + X["cover"].cat.codes / 3
    return X, rng.poisson(X["years"] * np.exp(logs + X["postcode"].str[1:].astype(int) % 3 / 2))


def looked_up(table, rows):
    """Rate some rows as an analyst would, from nothing but the table."""
    logs = np.full(len(rows), np.log(table["factor"][0]))
    for name, own in table[1:].groupby("column"):
        factors, cells = np.log(own.set_index("value")["factor"]), rows[name]
        known, of_gaps = factors[factors.index.notna()], factors[factors.index.isna()].sum()
        if cells.dtype.kind in "if":
            logs += np.where(
                cells.isna(), of_gaps, np.interp(cells, known.index.astype(float), known)
            )
        else:
            logs += known[cells].to_numpy()
    return np.exp(logs)


@pytest.mark.filterwarnings("ignore::UserWarning")  # that postcodes repeat, and of far values
@pytest.mark.parametrize("monotone", [None, {"value": 1, "cover": 1}])
def test_a_rating_table_gives_every_prediction_exactly(monotone):
    rows, claims = policies(3_000, 0)
    rows.loc[0, "age"] = np.nan  # too few to have a flag
    model = TableRegressor(models=["additive"], monotone=monotone)
    table = effect_table(model.fit(rows, claims, exposure="years"))
    new = policies(2_000, 1)[0].astype({"age": float})
    new.loc[:5, "value"], new.loc[6:9, "age"] = 1e7, [np.nan, 5, 33.5, rows["age"].mean()]
    assert_allclose(looked_up(table, new) * new["years"], model.predict(new), 1e-9)
    assert table["factor"][0] == model.baseline_
    assert_allclose(model.effect("age")["factor"], table["factor"][table["column"] == "age"])
    assert_allclose(
        model.explain(new).sum(axis=1),
        model.predict(new) - model.baseline_ * new["years"],
        atol=1e-9,
    )
    assert model.effect("cover")["factor"].pct_change()[1:].between(0.25, 0.55).all()


def test_so_does_one_whose_bins_came_from_a_sample():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"value": rng.lognormal(9, 1, 25_000)})
    claims = rng.poisson((rows["value"] / 8_000) ** 0.3)
    model = TableRegressor(models=["additive"], loss="poisson").fit(rows, claims)
    assert_allclose(looked_up(effect_table(model), rows), model.predict(rows), 1e-9)


@pytest.mark.parametrize("params", [{"loss": "gamma"}, {"target_transform": "log"}])
def test_any_log_scale_has_factors(params):
    rows, y = planted(400, strength=0)
    model = TableRegressor(models=["linear", "additive"], **params).fit(rows, np.exp(y / 2))
    assert np.isnan(effect_table(model)["factor"][0])  # as it is no rating table
    frame = model.effect("d")[4:-4]
    assert_allclose(frame["factor"], 1 + frame["effect"] / model.baseline_)
    assert np.polyfit(frame["d"], np.log(frame["factor"]), 1)[0] == pytest.approx(0.5, abs=0.05)
    for low, high in itertools.pairwise(["factor_lower", "factor", "factor_upper"]):
        assert np.all(frame[low] < frame[high])


def test_each_of_three_classes_has_its_rows(three_classes):
    table = effect_table(three_classes)
    for label, own in zip(three_classes.classes_, table.groupby("class"), strict=True):
        assert own[1]["effect"].iloc[0] == three_classes.baseline_[label]
        area = own[1][own[1]["column"] == "area"]
        assert_allclose(
            area[["effect", "upper"]], three_classes.effect("area", label)[["effect", "upper"]]
        )
