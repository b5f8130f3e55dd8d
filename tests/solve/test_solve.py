"""The function under the estimators, and the pieces that new features are built from."""

import gc
import weakref
from dataclasses import FrozenInstanceError, dataclass, replace

import numpy as np
import pytest
from dask.array import from_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Ridge as PeerRidge

from stopwise import KernelStopRegressor, StopRegressor, load, save
from stopwise._data.data import check_data
from stopwise._engines.filters import Ridge
from stopwise._engines.path import ScoredRows
from stopwise._features.base import Columns, FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._operators.base import Features
from stopwise._operators.linear import Dense, LinearFeatures
from stopwise._records import record
from stopwise._solve.method import method_for, with_folds
from stopwise._solve.settings import Settings
from stopwise._solve.solve import solve
from stopwise.losses import Huber, Squared
from stopwise.stopping._stacking import Predictions, ResidualGram, stack


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 4))
    return X, 2 * X[:, 0] + np.cos(3 * X[:, 1]) + 0.3 * rng.standard_normal(150)


@pytest.mark.parametrize(
    ("features", "estimator"),
    [(Columns(), StopRegressor), (Kernel("rbf", "scale"), KernelStopRegressor)],
)
def test_solve_needs_no_estimator_and_can_be_repeated(rows, features, estimator):
    data, expected = check_data(*rows), estimator(cv=4).fit(*rows)
    for _ in range(2):
        solution = solve(data, features, Settings(cv=4))
        assert_array_equal(solution.fit.predict(rows[0]), expected.predict(rows[0]))
        assert solution.stop == expected.stop_
    with pytest.raises(FrozenInstanceError):
        solution.stop = 1


def test_solve_returns_its_warnings_and_issues_none(rows):
    solution = solve(check_data(*rows), Columns(), Settings(max_steps=3))
    assert [diagnostic.code for diagnostic in solution.diagnostics] == ["max_steps"]


@record
@dataclass(frozen=True)
class Cosines(FeatureMap, Features):
    """A kind of features that no file of the package knows."""

    frequency: float
    kind, attribute_names = "cosines", ("frequency_",)

    @property
    def attributes(self):
        return {"frequency_": self.frequency}

    def size(self, X):
        return "dense", X.shape[1]

    def operator(self, X, weights, options):
        operator = Dense(np.cos(self.frequency * X), LinearFeatures(np.zeros(X.shape[1])))
        operator.features = self
        return operator

    def apply(self, coefs, X):
        return coefs @ np.cos(self.frequency * X).T


@pytest.mark.parametrize("engine", ["spectral", "krylov", "descent"])
def test_a_new_kind_of_features_fits_and_saves_with_no_other_change(
    rows, engine, monkeypatch, tmp_path
):
    X, y = rows
    expected = StopRegressor(engine=engine).fit(np.cos(3 * X), y).predict(np.cos(6 * X))
    monkeypatch.setattr(StopRegressor, "_features", lambda self: Cosines(3.0))
    save(StopRegressor(engine=engine).fit(X, y), tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(2 * X), expected, atol=1e-9)
    assert load(tmp_path / "model").frequency_ == 3


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
def test_an_expansion_takes_any_filter(rows, engine):
    path = solve(check_data(*rows), Columns(), Settings(engine=engine)).curve.path
    penalties = np.array([0.01, 1.0])
    expected = [PeerRidge(150 * penalty).fit(*rows).coef_ for penalty in penalties]
    assert_allclose(path.coef_path.change.at(Ridge(penalties))[0], expected, rtol=1e-9)


@pytest.mark.parametrize("loss", [Squared(), Huber(0.3)])
def test_stack_finds_the_best_combination_of_fits_on_different_features(rows, loss):
    data, y = check_data(*rows), rows[1]
    solutions = [solve(data, each, Settings()) for each in (Columns(), Cosines(3.0), Cosines(1.0))]
    # Doubled, since the first two fits each explain a different part of y.
    values = np.array([2 * s.curve.held_out_predictions - y.mean() for s in solutions])

    def mean_loss(weights):
        return loss.value(y, weights @ values[:, 0]).mean()

    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(
        mean_loss, np.ones(3) / 3, bounds=[(0, 1)] * 3, constraints=sums_to_one, tol=1e-12
    )
    candidates = [Predictions.of(values, ScoredRows(None, data.weights, data.targets), loss)]
    if isinstance(loss, Squared):
        residuals = values[:, 0] - y
        candidates.append(ResidualGram(residuals @ residuals.T, best=0))
    assert best.x[:2].min() > 0.3
    for each in candidates:
        assert_allclose(stack(each), best.x, atol=2e-3)
    assert stack(replace(candidates[0], values=values[:1], best=0)) == [1]


@pytest.mark.parametrize(
    ("model", "form", "message"),
    [
        (StopRegressor(stop="stability"), aslinearoperator, "need a Lipschitz loss"),
        (StopRegressor(stop="stability", engine="krylov"), np.asarray, "need a Lipschitz loss"),
        (StopRegressor(stop="loo", engine="krylov"), aslinearoperator, "loo' needs the entries"),
        (KernelStopRegressor(loss=Huber(1), engine="krylov"), from_array, "Huber.* needs the rows"),
    ],
)
def test_an_error_names_the_conflict_that_no_engine_can_resolve(rows, model, form, message):
    with pytest.raises(ValueError, match=message):
        model.fit(form(rows[0]), rows[1])


def test_fits_on_any_features_and_engine_share_the_folds_that_the_data_has(rows):
    data, settings = check_data(*rows), Settings(cv=3, random_state=np.random.RandomState(0))
    data = with_folds(data, method_for(data, Columns(), settings), settings)
    splits = [(np.flatnonzero(fold.weights), fold.test) for fold in data.folds]
    for features, peer in [
        (Columns(), StopRegressor()),
        (Columns(), StopRegressor(engine="descent")),
        (Kernel("rbf", "scale"), KernelStopRegressor()),
    ]:
        curve = solve(data, features, Settings(engine=peer.engine)).curve
        expected = peer.set_params(cv=splits).fit(*rows).held_out_predictions_
        assert_allclose(curve.held_out_predictions[0], expected, atol=1e-9)


def test_leave_one_out_leaves_the_data_without_folds(rows):
    data = check_data(*rows)
    assert with_folds(data, method_for(data, Columns(), Settings()), Settings()).folds is None


@pytest.mark.parametrize("engine", ["spectral", "krylov", "descent"])
def test_the_kernel_matrix_is_freed_without_a_garbage_collection(rows, engine):
    operators = []

    class Watched(Kernel):
        def operator(self, *arguments):
            operators.append(weakref.ref(operator := super().operator(*arguments)))
            return operator

    gc.disable()
    try:
        solution = solve(check_data(*rows), Watched("rbf", 0.1), Settings(engine=engine))
        assert (solution.engine, operators[0]()) == (engine, None)
    finally:
        gc.enable()
