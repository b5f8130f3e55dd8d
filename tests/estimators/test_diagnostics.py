import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stopwise import Diagnostic, KernelStopRegressor, StopClassifier, StopRegressor, load, save
from stopwise.schedules import Cosine, Polynomial
from stopwise.theory import Risk

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 40))
Y = X[:, 0] + 0.1 * RNG.standard_normal(60)
TWICE = np.repeat(X, 2, axis=0), np.repeat(Y + RNG.standard_normal(60), 2)
# Two distant clusters make 1 / variance far too small a gamma for a signal within each.
FINE = (np.linspace(0, 1, 60) + 16 * (np.arange(60) % 2))[:, None]


@pytest.mark.parametrize(
    ("code", "category", "model", "data"),
    [
        ("max_steps", ConvergenceWarning, StopRegressor(max_steps=3), (X, Y)),
        ("schedule_ended", ConvergenceWarning, StopRegressor(schedule=Cosine(1e-3, 5)), (X, Y)),
        (
            "schedule_decayed",
            ConvergenceWarning,
            StopRegressor(schedule=Polynomial(1e-5, 1)),
            (X, Y),
        ),
        ("step_limit", ConvergenceWarning, StopClassifier(max_steps=2), (X, Y > 0)),
        ("near_duplicates", UserWarning, StopRegressor(stop="loo"), TWICE),
        (
            "column_scales",
            UserWarning,
            KernelStopRegressor(kernel="linear", stop=1),
            (X[:, :2] * [1e7, 1], Y),
        ),
        (
            "largest_gamma",
            ConvergenceWarning,
            KernelStopRegressor(gamma="search"),
            (FINE, np.sin(40 * FINE[:, 0])),
        ),
    ],
)
def test_a_fit_lists_and_saves_what_it_warned_of(code, category, model, data, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    assert [warning.message.diagnostic for warning in caught] == model.diagnostics_
    warning, diagnostic = caught[0], model.diagnostics_[0]
    assert (diagnostic.code, warning.category, warning.filename) == (code, category, __file__)
    assert isinstance(diagnostic, Diagnostic)
    assert warning.message.args == (f"{diagnostic.fact} {diagnostic.advice}",)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").diagnostics_ == model.diagnostics_


@pytest.mark.parametrize(
    "call",
    [
        lambda model: make_pipeline(StandardScaler(), model).fit(X, Y),
        lambda model: GridSearchCV(model, {"ridge": [0.0]}, cv=2).fit(X, Y),
        lambda model: model.partial_fit(X, Y).predict(X),
        lambda model: model.partial_fit(X, Y)._repr_html_(),
        lambda model: Risk.from_data(*TWICE),
    ],
)
def test_a_warning_points_at_the_caller_s_line(call):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        call(StopRegressor(max_steps=3))
    assert {(w.filename, w.lineno) for w in caught} == {(__file__, call.__code__.co_firstlineno)}


def test_a_warning_that_is_an_error_leaves_the_earlier_model():
    model = StopRegressor().fit(X, Y)
    stop = model.stop_
    with pytest.raises(ConvergenceWarning):
        model.set_params(max_steps=3).fit(X, Y)
    assert (model.stop_, model.diagnostics_) == (stop, [])
