"""The checks of a table run in Python, and advise in Python's terms."""

import numpy as np
import pandas as pd
import pytest

from stopwise import StopRegressor, TableClassifier, TableRegressor

RNG = np.random.default_rng(1)
X = pd.DataFrame(RNG.normal(5, [1, 10, 0.1], (240, 3)), columns=["a", "b", "c"])
Y = (X.a + 0.1 * X.b + RNG.normal(size=240)).rename("price")
TWICE = RNG.permutation(480) % 240
TABLES = {
    "target_leak": (X.assign(tax=0.2 * Y), Y, ("tax",)),
    "target_in_features": (X.assign(price=Y), Y, ("price",)),
    "missing_value_code": (X.assign(b=X.b.mask(X.index == 3, 9999)), Y, ("b",)),
    "target_outlier": (X, Y.mask(X.index == 3, 1234.5), ()),
    "similar_labels": (X.assign(genotype=["AA", "Aa", "aa"] * 80), Y, ("genotype",)),
    "no_pattern": (X[["c"]], Y, ()),
    "serial_correlation": (X, Y + 3 * np.sin(X.index / 8), ()),
}


@pytest.mark.parametrize("models", [["linear"], [StopRegressor()]], ids=["stack", "single"])
@pytest.mark.parametrize("code", TABLES)
def test_each_check_warns_and_is_kept(code, models):
    table, y, columns = TABLES[code]
    with pytest.warns(UserWarning, match=".") as caught:
        model = TableRegressor(models=models).fit(table, y)
    assert [warning.message.diagnostic for warning in caught] == model.diagnostics_
    (found,) = (each for each in model.diagnostics_ if each.code == code)
    assert found.columns == columns
    assert "--" not in found.advice


def test_what_a_single_model_cannot_allow_for_draws_a_warning():
    patients = TWICE[:240] // 4
    table, y = X.assign(who=[f"P{own}" for own in patients]), Y + 2 * Y[patients].to_numpy()
    with pytest.warns(UserWarning, match="Pass groups='who'"):
        model = TableRegressor(models=StopRegressor()).fit(table, y)
    assert [(own.code, own.columns) for own in model.diagnostics_] == [
        ("repeated_identifier", ("who",))
    ]
    with pytest.warns(UserWarning, match="Many rows have a copy"):
        model = TableRegressor(models=StopRegressor(stop="loo")).fit(X.iloc[TWICE], Y.iloc[TWICE])
    assert [own.code for own in model.diagnostics_] == ["duplicate_rows"]


def test_a_clean_table_and_taken_advice_give_no_warning():
    model = TableRegressor(models=["linear"])
    assert not model.fit(X, Y).diagnostics_
    assert not model.fit(X.iloc[TWICE], Y.iloc[TWICE], groups=TWICE).diagnostics_
    assert not model.set_params(ignore=["tax"]).fit(*TABLES["target_leak"][:2]).diagnostics_


def test_an_outlier_in_a_feature_matters_only_without_ranks():
    table = X.assign(c=X.c.mask(X.index == 3, 1234.5))
    with pytest.warns(UserWarning, match="'c' has '1234.5' in row 3"):
        TableRegressor(models=[StopRegressor()]).fit(table, Y)
    assert not TableRegressor(models=["additive"]).fit(table, Y).diagnostics_


def test_a_leak_of_a_class():
    with pytest.warns(UserWarning, match="'refund' gives away 'price'"):
        TableClassifier(models=["linear"]).fit(X.assign(refund=np.where(Y > 6, "y", "n")), Y > 6)


def test_the_target_is_not_learned_from_its_own_column():
    with pytest.warns(UserWarning, match="X has the target itself"):
        model = TableRegressor(models=["linear"]).fit(X.assign(price=Y), Y)
    assert model.held_out_loss_ == TableRegressor(models=["linear"]).fit(X, Y).held_out_loss_


def test_a_row_counter_is_set_aside_only_in_a_table_sorted_by_its_target():
    model, order = TableRegressor(models=["linear"]), np.argsort(Y.to_numpy())
    assert not model.fit(X.assign(dose=np.arange(240)), Y).set_aside_
    with pytest.warns(UserWarning, match="'dose' is not used.*list it in numeric="):
        model.fit(X.iloc[order].assign(dose=np.arange(240)), Y.iloc[order])
    assert "dose" in model.set_aside_


def test_codes_and_a_format_of_dates_can_be_named():
    days = pd.date_range("2010", periods=240, freq="9D")[TWICE[:240]]
    clean = X.assign(a=X.a.mask(X.index < 9), b=X.b.mask(X.index > 230), day=days)
    written = clean.assign(a=clean.a.fillna(-1), b=clean.b.astype(object).fillna("?"))
    written["day"] = days.strftime("%y/%m/%d")
    model = TableRegressor(models=["linear"], missing=["a=-1", "?"], date_format="%y/%m/%d")
    expected = TableRegressor(models=["linear"]).fit(clean, Y).predict(clean)
    np.testing.assert_allclose(model.fit(written, Y).predict(written), expected)
