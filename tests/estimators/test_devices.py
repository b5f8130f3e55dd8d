"""Arrays of other libraries. array-api-strict's second device refuses to become a NumPy array."""

import math
import pickle
from functools import partial

import array_api_compat as compat
import array_api_strict as strict
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    load,
    save,
)
from stopwise.losses import Huber
from tests.oracles import assert_close, awkward_rows, make_data

no_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_strict = partial(strict.asarray, device=strict.Device("device1"))


@pytest.fixture(
    params=[
        pytest.param(on_strict, id="strict"),
        pytest.param(torch.tensor, id="torch"),
        pytest.param(partial(torch.tensor, device="cuda"), id="cuda", marks=no_cuda),
    ]
)
def put(request):
    return request.param


def back(result, like):
    """Return a result as a NumPy array, after checking that it is on the input's device."""
    assert type(result) is type(like)
    assert compat.device(result) == compat.device(like)
    return np.from_dlpack(result, device="cpu")


def assert_same_model(model, put, X, y, weights=None, tolerance=1e-6):
    placed = put(X)
    expected = clone(model).fit(X, y, weights)
    model = clone(model).fit(placed, put(y), None if weights is None else put(weights))
    assert model.engine_ == expected.engine_
    step = expected.path_.steps[len(expected.path_.steps) // 3]
    for ask in (
        lambda model, X: model.path_.coef(step),
        lambda model, X: model.path_.predict(X, step),
        lambda model, X: model.path_.intercept(step),
        lambda model, X: model.predict(X),
    ):
        assert_close(back(ask(model, placed), placed), ask(expected, X), tolerance)
    if model.rule_ in ("loo", "cv"):
        held_out = back(model.path_.held_out(step), placed)
        assert_close(held_out, expected.path_.held_out(step), tolerance)
    assert back(model.held_out_predictions_, placed).shape == y.shape
    assert_array_equal(back(placed, placed), X)


@pytest.mark.parametrize("engine", ["spectral", "krylov", "descent"])
@pytest.mark.parametrize(
    "model",
    [StopRegressor(), KernelStopRegressor(gamma=0.2), KernelStopRegressor(gamma=0.2, n_centers=30)],
    ids=["linear", "kernel", "nystrom"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_engine_matches_numpy(put, model, engine):
    X, y, weights = awkward_rows(300)
    model = clone(model).set_params(engine=engine, max_steps=30 if engine == "descent" else None)
    assert_same_model(model, put, X, y - [1e10 - 1e4, 0], weights, 1e-9)


@pytest.mark.parametrize("shape", ["wide", "deficient"])
@pytest.mark.parametrize("settings", [{}, {"cv": KFold(3)}, {"stop": "plugin"}])
def test_wide_and_dependent_columns(put, shape, settings):
    assert_same_model(StopRegressor(**settings), put, *make_data(shape))


def test_ill_conditioned_columns_are_factorised_in_place(put):
    X = np.vander(np.linspace(0, 1, 60), 10)[:, :-1]
    model = StopRegressor(stop=math.inf).fit(placed := put(X), X.sum(axis=1))
    assert_allclose(back(model.coef_, placed), 1, rtol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        *({"kernel": name} for name in ("linear", "laplacian", "matern", "poly", "ntk")),
        {"kernel": lambda X, Z: (X @ Z.T + 1) ** 2},
        {"gamma": "search"},
    ],
)
def test_every_kernel_matches_numpy(put, settings):
    X, y, _ = make_data("tall")
    X[1] = X[0] + 1e-7
    # A search interpolates gamma between errors that it computes to only a few digits.
    tolerance = 1e-4 if "gamma" in settings else 1e-6
    assert_same_model(KernelStopRegressor(**settings), put, X, y, tolerance=tolerance)


def test_precomputed_and_recomputed_kernels(put):
    X, y, _ = awkward_rows(600)
    X, y = X - X.mean(axis=0), y[:, 1]
    assert_same_model(KernelStopRegressor(kernel="precomputed"), put, X[:50] @ X[:50].T, y[:50])
    tiled = KernelStopRegressor(memory_limit=2e6, loss=Huber(1.0), stop=5)
    assert_same_model(tiled, put, X, y)


@pytest.mark.parametrize("estimator", [StopClassifier, KernelStopClassifier])
def test_classifiers(put, estimator):
    X, y, _ = awkward_rows(150)
    X, labels = X - X.mean(axis=0), np.digitize(y[:, 1], [-0.3, 0.3])
    placed, expected = put(X), estimator().fit(X, labels)
    model = estimator().fit(placed, put(labels))
    assert_close(back(model.predict_proba(placed), placed), expected.predict_proba(X), 1e-6)
    assert_array_equal(back(model.predict(placed), placed), expected.predict(X))
    assert model.score(placed, put(labels)) == expected.score(X, labels)
    names = np.array(["a", "b", "c"])
    named = estimator().fit(placed, names[labels])
    assert_array_equal(named.predict(placed), names[expected.predict(X)])


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_float32_intervals_files_and_rows_from_elsewhere(put, estimator, tmp_path):
    X, y, _ = make_data("tall")
    placed = put(X := X.astype(np.float32))
    given = {"X_val": placed[:20, :], "y_val": put(y[:20] + 0.3)}
    model = estimator(max_steps=10**9).fit(placed[20:, :], y[20:], **given)
    lower, _ = model.predict_interval(placed, 0.8)
    assert back(lower, placed).dtype == np.float32
    assert_allclose(model.predict_interval(X, 0.8)[0], back(lower, placed), rtol=1e-6)
    assert_allclose(model.score(placed, put(y)), model.score(X, y), rtol=1e-6)
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(back(copy.predict(placed), placed), model.predict(X), rtol=1e-6)


def test_a_stream_of_tensors(put):
    X, y, _ = awkward_rows()
    model = StopRegressor().partial_fit(put(X[:9]), y[:9]).partial_fit(put(X[9:]), put(y[9:]))
    assert_close(back(model.coef_, put(X)), StopRegressor().partial_fit(X, y).coef_, 1e-6)


def test_a_stream_stays_on_one_device():
    X, y, _ = make_data("tall")
    with pytest.raises(ValueError, match="earlier chunks were on cpu"):
        StopRegressor().partial_fit(X, y).partial_fit(on_strict(X), y)


def test_a_lazily_negated_tensor_keeps_its_sign():
    X, y, _ = make_data("tall")
    negated = (1j * torch.tensor(y)).conj().imag
    assert_close(
        StopRegressor(stop=9).fit(X, negated).coef_, StopRegressor(stop=9).fit(X, -y).coef_, 1e-12
    )


def test_a_pickle_holds_no_tensor():
    X, y, _ = make_data("tall")
    assert b"_rebuild_tensor" in pickle.dumps(rows := torch.tensor(X))
    assert b"_rebuild_tensor" not in pickle.dumps(KernelStopRegressor().fit(rows, y))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.float64])
def test_tensors_of_any_type_even_with_gradients(dtype):
    X, y, _ = make_data("tall")
    X, y = (torch.tensor(9 * a).to(dtype).requires_grad_(dtype.is_floating_point) for a in (X, y))
    expected = StopRegressor().fit(*(a.detach().double().numpy() for a in (X, y)))
    assert_close(StopRegressor().fit(X, y).coef_.numpy(), expected.coef_, 1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda X, y: {"y": strict.asarray(y)}, "y is on the device cpu, but X is on .*device1"),
        (lambda X, y: {"X": X, "y": on_strict(y)}, "Move them to one device"),
        (lambda X, y: {"sample_weight": torch.ones(40)}, "sample_weight is on the device cpu"),
        (lambda X, y: {"X_val": torch.tensor(X), "y_val": y}, "X_val is on the device cpu"),
        (lambda X, y: {"coef_init": torch.ones(7)}, "coef_init is on the device cpu"),
        (lambda X, y: {"X": on_strict(X * np.nan)}, "X contains NaN"),
        (lambda X, y: {"X": on_strict(X[:, 0])}, "two dimensions"),
        (lambda X, y: {"X": on_strict(X * 1j)}, "complex"),
        (lambda X, y: {"X": torch.tensor(X).to_sparse()}, "sparse tensor"),
        (
            lambda X, y: {"X": strict.ones((40, 2), device=strict.Device("no_float64"))},
            "has no float64",
        ),
    ],
)
def test_refusals(arguments, message):
    X, y, _ = make_data("tall")
    with pytest.raises(ValueError, match=message):
        StopRegressor().fit(**{"X": on_strict(X), "y": y} | arguments(X, y))


def test_a_bessel_function_is_refused(put):
    X, y, _ = make_data("tall")
    with pytest.raises(ValueError, match=r"nu can be 0\.5, 1\.5 or 2\.5"):
        KernelStopRegressor(kernel="matern", kernel_params={"nu": 4}).fit(put(X), y)
