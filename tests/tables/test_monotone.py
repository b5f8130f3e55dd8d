"""A monotone column holds for every row and value, even if the data says otherwise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor

from stopwise import (
    KernelStopRegressor,
    StopRegressor,
    TableClassifier,
    TableRegressor,
    describe,
    load,
    save,
)
from stopwise._table.members.orthant import Orthant
from stopwise.losses import Huber, Quantile, Tweedie
from tests.onnx_runs import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of values far out of range
GRADES = pd.CategoricalDtype(list("dcba"), ordered=True)
DIRECTIONS = {"area": 1, "age": -1, "sold": 1, "grade": 1}
SWEEPS = {
    "area": np.r_[-1e9, np.linspace(-3, 4, 71), 1e9],
    "age": np.arange(-5.0, 40),
    "sold": pd.date_range("2019-01-01", "2026-01-01", freq="37D"),
    "grade": pd.Series(list("dcba"), dtype=GRADES),
}


def table(n, seed=0):
    """The target rises and falls in each column, so that only the constraint keeps it monotone."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.random(n),
            "age": rng.integers(0, 30, n),
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "grade": pd.Series(rng.choice(list("abcd"), n), dtype=GRADES),
            "town": rng.choice(list("xyz"), n),
            "lift": rng.normal(size=n),
        }
    )
    X["twin"] = X["area"] * np.where(X["town"] == "x", -1, 1) + 0.05 * rng.normal(size=n)
    y = 2 * X["area"] * (1 + X["lift"]) + np.sin(12 * X["area"]) + X["age"] % 3 - X["age"] / 15
    y += np.sin(X["sold"].dt.day_of_year / 58) + X["grade"].cat.codes % 2 + 2 * X["twin"]
    return X, (y + 0.3 * rng.normal(size=n)).to_numpy()


X, Y = table(500)
NEW = table(12, seed=1)[0]
NEW.loc[:2, "twin"], NEW.loc[3, "town"], NEW.loc[4, "lift"] = np.nan, "unseen", 50.0


def swept(rows, column):
    values = pd.Series(SWEEPS[column])
    return rows.loc[rows.index.repeat(len(values))].assign(
        **{column: pd.concat([values] * len(rows)).array}
    )


def assert_monotone(predict, rows=NEW, directions=DIRECTIONS):
    for column, sign in directions.items():
        outputs = predict(swept(rows, column)).reshape(len(rows), -1)
        assert (sign * np.diff(outputs)).min() >= -1e-10 * np.abs(outputs).max(), column


def rise(predict, column="area"):
    return np.ptp(predict(swept(NEW, column)).reshape(len(NEW), -1), axis=1).mean()


def test_the_free_model_is_not_monotone():
    model = TableRegressor(models=["additive"]).fit(X, Y)
    for column, sign in DIRECTIONS.items():
        with pytest.raises(AssertionError):
            assert_monotone(model.predict, directions={column: sign})


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"models": ["linear"]},
        {"models": ["additive"]},
        {"models": ["network"]},
        {"models": ["additive", KernelStopRegressor(), StopRegressor()]},
        {"loss": Huber(0.5)},
        {"loss": Quantile(0.8)},
        {"loss": "poisson"},
        {"loss": "gamma", "target_transform": None},
        {"loss": Tweedie(1.5), "models": ["additive"]},
        {"target_transform": "log"},
    ],
    ids=str,
)
def test_every_member_and_loss_obeys_and_so_does_the_graph(params):
    is_logged = params.get("target_transform") or str(params.get("loss"))[0] in "pgT"
    model = TableRegressor(monotone=DIRECTIONS, **params).fit(X, np.exp(Y / 3) if is_logged else Y)
    assert_monotone(model.predict)
    assert rise(model.predict) > 0.3
    rows = swept(NEW, "area")
    assert_allclose(run(model, rows)["prediction"], model.predict(rows), 1e-9, 1e-9)


@pytest.mark.parametrize("loss", ["logistic", "smooth_hinge", "squared"])
def test_two_classes_obey(loss, tmp_path):
    labels = np.where(np.median(Y) < Y, "yes", "no")
    save(TableClassifier(monotone=DIRECTIONS, loss=loss).fit(X, labels), tmp_path / "model")
    assert_monotone((model := load(tmp_path / "model")).decision_function)
    assert rise(model.decision_function) > 0.2
    test, y = table(1_000, seed=2)
    assert model.score(test, np.where(y > np.median(Y), "yes", "no")) > 0.7


def test_copies_entities_and_times_do_not_break_it():
    copied = np.tile(np.arange(150), 3)
    model = TableRegressor(monotone=DIRECTIONS).fit(X.iloc[copied], Y[copied])
    rows = X.iloc[:12].assign(area=X["area"].round(1))
    assert_monotone(model.predict, X.iloc[:12], {"age": -1, "grade": 1})

    shops = np.arange(500) % 80
    offsets = 3 * np.random.default_rng(0).normal(size=80)[shops]
    model = TableRegressor(monotone=DIRECTIONS).fit(
        X.assign(shop=shops.astype(str).astype(object) + "s"), Y + offsets
    )
    assert model.entity_ == "shop"
    assert_monotone(model.predict, rows.assign(shop="7s"))
    model = TableRegressor(monotone={"age": -1}).fit(X.assign(age=shops), Y + offsets)
    assert_monotone(model.predict, rows, {"age": -1})

    assert_monotone(TableRegressor(monotone=DIRECTIONS).fit(X, Y, times="sold").predict)


def test_a_table_of_only_monotone_columns_or_of_more_columns_than_rows():
    alone = TableRegressor(monotone={"area": 1}).fit(X[["area"]], Y)
    assert_monotone(alone.predict, directions={"area": 1})
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))).add_prefix("x")
    wide = noise.assign(area=X["area"], age=X["age"])
    model = TableRegressor(models=["linear"], monotone={"area": -1, "age": 1})
    model.fit(wide, 9 * wide["area"] + wide["age"] + wide["x0"])
    assert_monotone(model.predict, wide[:5], model.monotone)
    assert model.effect("age")["effect"].iloc[-1] > 1


def test_flags_and_two_ordered_levels_have_an_order():
    rows = pd.DataFrame({"flag": X["area"] > 0.5, "size": pd.cut(X["lift"], 2, labels=["s", "l"])})
    rows["word"] = np.where(X["age"] % 2, "Yes", "No")
    y = 1.0 * rows["flag"] + (rows["size"] == "l") + X["age"] % 2 + Y / 10
    for sign, expected in (1, 1), (-1, 0):
        model = TableRegressor(models=["additive"], monotone=dict.fromkeys(rows, sign)).fit(rows, y)
        assert_allclose(run(model, rows)["prediction"], model.predict(rows))
        for column in rows:
            assert model.effect(column)["effect"].diff()[1] == pytest.approx(expected, abs=0.25)


def test_a_true_constraint_beats_boosting_and_a_quantile_is_at_its_level():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((4_000, 3)), columns=list("abc"))
    mean = np.minimum(rows["a"], rows["b"]) * 4 - np.sqrt(rows["c"]) * rows["a"] + rows["a"]
    y, directions = mean + 0.2 * rng.normal(size=4_000), {"a": 1, "b": 1, "c": -1}
    train, test = slice(1_000), slice(1_000, None)
    models = (
        TableRegressor(monotone=directions),
        HistGradientBoostingRegressor(monotonic_cst=directions),
    )
    errors = [
        np.std(own.fit(rows[train], y[train]).predict(rows[test]) - mean[test]) for own in models
    ]
    assert errors[0] < errors[1]
    upper = TableRegressor(monotone=directions, loss=Quantile(0.9)).fit(rows[train], y[train])
    assert np.mean(y[test] < upper.predict(rows[test])) == pytest.approx(0.9, abs=0.04)
    assert np.std(upper.predict(rows[test]) - mean[test]) < 0.1


@pytest.mark.parametrize("models", [["matern"], StopRegressor()])
def test_if_no_member_can_obey_none_sees_the_column(models):
    with pytest.warns(UserWarning, match="does not use 'area'"):
        model = TableRegressor(models=models, monotone={"area": 1}).fit(X, Y)
    assert rise(model.predict) < 1e-12


def test_bounds_among_numbers_keep_their_places():
    cells = np.tile(["<1", *"12345678", "9+"], 40)
    y = np.tile([9, 1, 2, 3, 4, 5, 6, 7, 8, 0], 40) + Y[:400] / 10
    model = TableRegressor(monotone={"years": 1}).fit({"years": cells}, y)
    assert np.diff(model.predict({"years": cells[:10]})).min() >= -1e-12
    assert "out_of_time" not in [own.code for own in model.diagnostics_]


@pytest.mark.parametrize("loss", [Huber(1.0), Quantile(0.9)], ids=str)
def test_one_named_member_with_a_robust_loss_is_no_estimator(loss):
    model = TableRegressor(models=["linear"], monotone={"area": 1}, loss=loss).fit(X, Y)
    assert not hasattr(model, "estimator_")
    assert describe(model).record["members"][0]["name"] == "linear"


def test_zeros_and_positions():
    plain = TableRegressor(models=["linear"]).fit(X, Y).predict(NEW)
    assert_array_equal(
        TableRegressor(models=["linear"], monotone={"town": 0}).fit(X, Y).predict(NEW), plain
    )
    model = TableRegressor(models=["linear"], monotone={0: -1}).fit(X, Y)
    assert_monotone(model.predict, directions={"area": -1})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone": {"size": 1}}, "monotone names 'size', which is not a column"),
        ({"monotone": {"town": 1}}, "'town' cannot be monotone: it was read as a category"),
        ({"monotone": {"code": 1}}, "'code' cannot be monotone: it was read as a category"),
        ({"monotone": {"area": 2}}, "must give 'area' 1 to rise"),
        ({"monotone": {"area": "up"}}, "must give 'area' 1 to rise"),
        ({"monotone": [1, 0]}, "must be a dict"),
        ({"monotone": {"area": 1, 0: -1}}, "both increasing and decreasing"),
        ({"monotone": {"age": 1}, "categorical": ["age"]}, "since it is categorical"),
        ({"monotone": {"age": 1}, "ignore": ["age"]}, "since it is left out"),
        ({"monotone": {"size": 0}}, "monotone names 'size'"),
    ],
)
def test_bad_options_are_refused_before_any_fit(params, message):
    stages = []
    model = TableRegressor(verbose=lambda stage, _: stages.append(stage), **params)
    with pytest.raises(ValueError, match=message):
        model.fit(X.assign(code=pd.Categorical(X["age"] % 3)), Y)
    assert set(stages) <= {"Encoding"}


def test_three_classes_are_refused():
    with pytest.raises(ValueError, match="two classes"):
        TableClassifier(monotone={"area": 1}).fit(X, X["age"] % 3)


@pytest.mark.parametrize("seed", range(5))
def test_the_projection_is_that_of_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    root, signs = rng.normal(size=(40, 12)), rng.choice([-1.0, 0, 1], 12)
    orthant, rates = Orthant(signs, 3), np.linalg.inv(root.T @ root)
    # A free coefficient is the difference of two that are not negative.
    rays = np.hstack([np.diag(np.where(signs, signs, 1)), -np.eye(12)[:, signs == 0]])
    for coefs in rng.normal(size=(2, 3, 12)):  # the second starts from the first's solution
        expected = [rays @ nnls(root @ rays, root @ own)[0] for own in coefs]
        assert_allclose(orthant.nearest(coefs, rates), expected, atol=1e-6)
