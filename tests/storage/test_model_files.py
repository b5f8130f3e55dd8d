import enum
import errno
import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal, assert_equal
from safetensors import safe_open
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    load,
    losses,
    plots,
    save,
    schedules,
    stopping,
)
from stopwise._estimators.base import solution_of
from stopwise._storage import container

rng = np.random.default_rng(0)
X = rng.normal(3, 1, (60, 20))
y = X[:, 0] + 0.3 * rng.normal(size=60)
CODES = np.digitize(y, [2.5, 3.5])
FORMS = {
    "dense": X,
    "float32": X.astype(np.float32),
    "sparse": sparse.csr_matrix(X * (X > 2)),
    "frame": pd.DataFrame(X).add_prefix("é"),
}
METHODS = "predict", "predict_interval", "predict_proba", "decision_function"
ATTRIBUTES = (
    *("coef_", "dual_coef_", "intercept_", "stop_", "step_weights_", "classes_", "gamma_"),
    *("effective_dof_", "alpha_", "noise_var_", "signal_var_", "engine_", "rule_", "momentum_"),
    *("n_features_in_", "feature_names_in_"),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.stopwise"


def assert_survives(model, rows, path):
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    for name in METHODS:
        assert hasattr(loaded, name) == hasattr(model, name)
        if hasattr(model, name) and (
            name != "predict_interval" or solution_of(model).curve.residuals
        ):
            ours, theirs = getattr(loaded, name)(rows), getattr(model, name)(rows)
            assert_array_equal(ours, theirs, strict=True)
    for name in ATTRIBUTES:
        assert_equal(getattr(loaded, name, None), getattr(model, name, None), name)
    assert_equal(*([m.path_.steps, m.path_.losses, m.path_.horizon] for m in (loaded, model)))
    assert loaded.stability(30) == model.stability(30)
    save(pickle.loads(pickle.dumps(loaded)), again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()
    return loaded


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (StopRegressor, y),
        (StopRegressor, np.column_stack([y, -y])),
        (KernelStopRegressor, y),
        (StopClassifier, np.array(["a", "é", "c"], dtype=object)[CODES]),
        (StopClassifier, y > 3),
        (KernelStopClassifier, np.array(["a", "bb", "c"])[CODES]),
    ],
)
def test_a_loaded_model_is_the_saved_one_to_the_bit(kind, target, form, path):
    assert_survives(kind().fit(FORMS[form], target, 1 + CODES), FORMS[form], path)


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(stop=np.inf, ridge=0.1),
        StopRegressor(stop=10**30, engine="krylov"),
        StopRegressor(stop=stopping.Discrepancy(noise_var=0.1)),
        StopRegressor(loss=losses.Quantile(0.8), cv=np.int64(3)),
        StopRegressor(
            stop=9,
            schedule=schedules.Chain([(schedules.Explicit([0.1]), 1), (schedules.Flow(1), 8)]),
        ),
        KernelStopRegressor(kernel="poly", kernel_params={"degree": 2}),
        KernelStopRegressor(kernel="linear"),
        KernelStopRegressor(kernel="precomputed"),
        StopClassifier(loss="squared", class_weight={0: 2.0}),
        KernelStopClassifier(loss="smooth_hinge", stop="stability", gamma=0.1, fit_intercept=False),
    ],
    ids=repr,
)
def test_parameters_survive(model, path):
    rows = X @ X.T if getattr(model, "kernel", "") == "precomputed" else X
    target = CODES if hasattr(model, "class_weight") else y
    loaded = assert_survives(model.fit(rows, target), rows, path)
    assert_array_equal(clone(loaded).fit(rows, target).predict(rows), model.predict(rows))


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["2024-01-01", "2024-06-01"], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
        np.array(list(Colour), dtype=object),
        np.array([2**63, 1], np.uint64),
        np.array([1, 2], np.float32),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_of_any_type_survive(labels, path):
    assert_survives(StopClassifier(stop=5).fit(X, labels[CODES % 2]), X, path)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_scaler_comes_along(path, output):
    model = make_pipeline(StandardScaler(), StopRegressor()).set_output(transform=output)
    save(model.fit(FORMS["frame"], y), path)
    assert_array_equal(load(path).predict(FORMS["frame"]), model.predict(FORMS["frame"]))
    with pytest.raises(ValueError, match="feature names"):
        load(path).predict(FORMS["frame"].iloc[:, ::-1])


@pytest.mark.parametrize(
    "params",
    [
        {"cv": KFold(3)},
        {"cv": [(np.arange(40), np.arange(40, 60))]},
        {"scoring": make_scorer(r2_score)},
        {"random_state": np.random.RandomState(0)},
    ],
)
def test_code_is_left_out_and_a_refit_asks_for_it(path, params):
    loaded = assert_survives(StopRegressor(**params).fit(X, y), X, path)
    with pytest.raises(ValueError, match=rf"set_params\({next(iter(params))}="):
        loaded.fit(X, y)
    assert loaded.set_params(**params).fit(X, y).path_.coef(1).shape == (20,)


def test_a_loaded_path_has_its_curve_but_no_iterates(path, figures):
    save(StopRegressor().fit(X, y), path)
    assert plots.HeldOutCurveDisplay.from_estimator(load(path)).lines_
    with pytest.raises(AttributeError, match="no other iterate"):
        load(path).path_.coef(1)


def test_what_cannot_be_saved(path):
    with pytest.raises(NotFittedError):
        save(StopRegressor(), path)
    for model, clue in [
        (KernelStopRegressor(kernel=lambda A, B: A @ B.T), "holds no code"),
        (make_pipeline(MinMaxScaler(), StopRegressor()), "not MinMaxScaler"),
        (StandardScaler(), "got a StandardScaler"),
    ]:
        with pytest.raises(ValueError, match=clue):
            save(model.fit(X, y), path)
    assert not list(path.parent.iterdir())


def test_any_damage_is_refused_by_name(path):
    save(StopRegressor().fit(X, y), path)
    whole, draws = path.read_bytes(), np.random.default_rng(0)
    damaged = [whole[:length] for length in (0, 7, 100, len(whole) - 1)]
    damaged += [whole + b"\0", pickle.dumps(StopRegressor()), safetensors.numpy.save({"x": y})]
    for place in draws.integers(len(whole), size=300):
        damaged.append(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.stopwise (is damaged|was saved by a newer)"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


def test_a_newer_format_is_refused_by_name(path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        save(StopRegressor().fit(X, y), path)
    with pytest.raises(ValueError, match=r"model\.stopwise was saved by a newer release"):
        load(path)


def test_a_file_cannot_name_other_code(path):
    content = {"$component": ["from_torch", {}]}
    header = {"format_version": 1, "content": content}
    header["sha256"] = container._checksum(header, {})
    path.write_bytes(safetensors.numpy.save({}, {"stopwise": json.dumps(header)}))
    with pytest.raises(ValueError, match="does not know"):
        load(path)


def test_the_file_is_safetensors_with_json(path):
    save(model := StopRegressor().fit(X, y), path)
    with safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["stopwise"])["format_version"] == 4
        assert any(np.array_equal(file.get_tensor(k), [model.coef_]) for k in file.offset_keys())


def test_a_failed_write_leaves_the_earlier_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.stopwise"):
        save(StopRegressor().fit(X, y), path, force=True)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "earlier")]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_write_leaves_the_earlier_file(path):
    path.write_text("earlier")
    program = (
        "import os, sys; from stopwise._writing import replacing\n"
        "with replacing(sys.argv[1]) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_replacing_keeps_a_link_and_a_mode(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    save(StopRegressor().fit(X, y), link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, load(path).n_features_in_) == (0o600, 20)


def test_column_names_that_are_set_after_the_fit_are_saved(path):
    model = StopRegressor().fit(X, y)
    model.feature_names_in_ = np.array([f"x{j}" for j in range(X.shape[1])], dtype=object)
    save(model, path)
    assert list(load(path).feature_names_in_) == list(model.feature_names_in_)


def test_too_much_text_is_refused_and_leaves_the_earlier_file(path):
    save(model := StopRegressor(stop=1).fit(X, y), path)
    earlier = path.read_bytes()
    model.feature_names_in_ = np.array(["x" * 101_000_000], dtype=object)
    with pytest.raises(ValueError, match="at most 100 MB of text"):
        save(model, path)
    assert path.read_bytes() == earlier
