"""A row's prediction is the same alone, in a dict, among very many, and in any thread."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import stopwise as sw
from stopwise._caching import cached_property
from stopwise._operators import numba_loops
from stopwise._table import reading
from stopwise._table.stack import Stack
from tests.tables.houses import QUICK, houses, in_classes
from tests.tables.test_entities import TRAINED, visits
from tests.tables.test_time import SMALL, drifting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, Y = houses(1_700)
MANY = houses(17_001, seed=1)[0]
MEMBERS = "linear", "additive", "network", "matern", "laplacian"


@pytest.fixture(scope="module")
def model():
    return sw.TableRegressor().fit(X, Y)


def with_cells(**cells):
    return {**X.iloc[0].to_dict(), **cells}


ROWS = [
    with_cells(),
    with_cells(area=50, age=np.float32(2.5), town=np.str_("Bath")),
    with_cells(noise=None, town="bath"),
    with_cells(area=np.nan, sold=pd.NaT),
    with_cells(town="Rye"),
    with_cells(area=np.inf),
    with_cells(town=" Cork\t", area="55.5", sold="2020-01-03"),
    with_cells(town="NA", noise=pd.NA),
    with_cells(age=1e6, sold=pd.Timestamp("2031-05-06 07:08")),
    with_cells(east=True, unused="anything"),
]


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_one_row_gives_what_it_does_among_others(model, row):
    others = pd.DataFrame([row] * 30)
    expected = model.predict(others)[:1], *(own[:1] for own in model.predict_interval(others))
    for one in row, [row], others[:1]:
        assert_allclose([model.predict(one), *model.predict_interval(one)], expected, rtol=1e-11)


def test_one_row_is_known_to_be_of_a_known_entity_or_later():
    people = sw.TableRegressor(models=QUICK).fit(*visits(TRAINED))
    days, y = drifting(0)
    in_time = sw.TableRegressor(models=SMALL).fit(days[:300], y[:300])
    assert people.entity_ == "who"
    assert "later rows" in in_time.held_out_rows_
    who = ["P-3", "p-3", "P-900", None]
    when = [days.day[5], days.day[299], days.day[340], "2021-12-24", None]
    for model, rows in (
        (people, [{"age": 0.1, "size": 0.2, "dose": 1, "who": own} for own in who]),
        (in_time, [{"day": own, "x": 0.5} for own in when]),
    ):
        for row in rows:
            lower, upper = model.predict_interval([row] * 30)
            assert_allclose(model.predict_interval(row), [lower[:1], upper[:1]], rtol=1e-11)


def test_a_dict_that_lacks_a_column_or_has_a_bad_cell_is_refused(model):
    with pytest.raises(ValueError, match="no column named 'age'"):
        model.predict({name: cell for name, cell in with_cells().items() if name != "age"})
    with pytest.raises(ValueError, match="'area'"):
        model.predict(with_cells(area=1e300))


@pytest.mark.parametrize("member", MEMBERS)
@pytest.mark.parametrize("n_classes", [0, 3])
def test_compiled_loops_agree_with_numpy(member, n_classes, monkeypatch):
    kind, y = (sw.TableClassifier, in_classes(Y, 3)) if n_classes else (sw.TableRegressor, Y)
    model = kind(models=[member]).fit(X, y)
    rows = MANY.assign(age=MANY.age * np.resize([1, 1, 1e4, -50, 0], len(MANY)))
    predict = model.predict_proba if n_classes else model.predict
    compiled = predict(rows)
    assert numba_loops.has_compiled_loops()
    assert_allclose(compiled[-300:], predict(rows[-300:]), rtol=1e-10, atol=1e-11)
    monkeypatch.setattr(numba_loops, "has_compiled_loops", lambda: False)
    assert_allclose(compiled, predict(rows), rtol=1e-10, atol=1e-11)


def test_blocks_keep_the_rows_in_order_and_warn_once(model, monkeypatch):
    rows = MANY[:500].set_axis(range(1_000, 0, -2))
    rows.iloc[[40, 440], rows.columns.get_loc("age")] = 1e5
    expected = sw.predict_frame(model, rows, coverage=0.9)
    monkeypatch.setattr(reading, "_BLOCK", 64)
    with pytest.warns(UserWarning, match="row 40, .* Later rows have more") as caught:
        assert_frame_equal(sw.predict_frame(model, rows, coverage=0.9), expected, rtol=1e-11)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="row 40, .* Later rows have more") as caught:
        each = list(sw.predict_chunks(model, [rows[:100], rows[100:]], coverage=0.9))
    assert len(caught) == 1
    assert_frame_equal(pd.concat(each), expected, rtol=1e-11)


def test_a_dict_is_one_row_or_whole_columns(model):
    row = X.iloc[0].to_dict()
    with pytest.raises(ValueError, match="several for 'age'"):
        model.predict(row | {"age": [1, 2]})
    with pytest.raises(ValueError, match="not dicts"):
        model.predict([row, None])


def test_each_chunk_needs_its_exposure():
    counts = np.random.default_rng(0).poisson(np.exp(Y / 3))
    model = sw.TableRegressor(models=QUICK, loss="poisson").fit(X, counts)
    chunks = sw.predict_chunks(model, [X[:2], X[2:5]], exposure=[[1, 3]])
    assert_allclose(next(chunks).prediction, model.predict(X[:2]) * [1, 3])
    with pytest.raises(ValueError, match="fewer chunks"):
        next(chunks)


def test_memory_grows_only_by_the_output(model):
    peaks, tables = [], [pd.concat([MANY[:16_000]] * count) for count in (4, 12)]
    model.predict(MANY)
    for rows in tables:
        tracemalloc.start()
        model.predict(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 4 * 8 * (len(tables[1]) - len(tables[0]))


def test_threads_may_share_a_model_from_its_first_use(model, tmp_path):
    sw.save(model, tmp_path / "model")
    shared = sw.load(tmp_path / "model")
    jobs = [(rows, level) for rows in (*ROWS, X[:300], MANY) for level in (0.5, 0.9)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: shared.predict_interval(*job), jobs))
    for job, result in zip(jobs, results, strict=True):
        assert_allclose(result, model.predict_interval(*job), rtol=1e-11)


def test_a_cached_property_does_not_make_other_instances_wait():
    both = threading.Barrier(2, timeout=10)

    class Rows:
        @cached_property
        def outputs(self):
            return both.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda own: own.outputs, [Rows(), Rows()])) == [0, 1]


def test_saving_refits_nothing_and_keeps_the_importances(monkeypatch, tmp_path):
    model = sw.TableClassifier().fit(X[:500], in_classes(Y[:500], 2))
    monkeypatch.delattr(Stack, "refitted")
    sw.save(model, tmp_path / "model")
    assert_series_equal(sw.load(tmp_path / "model").importances_, model.importances_)
    assert model.importances_.index[0] == "area"


def test_use_changes_neither_the_file_nor_the_predictions_of_a_pickle(model, tmp_path):
    sw.save(model, before := tmp_path / "before")
    used = sw.load(before)
    for rows in ROWS[0], MANY:
        used.predict_interval(rows)
    used.explain(X[:2])
    sw.save(used, after := tmp_path / "after")
    assert after.stat().st_size == before.stat().st_size
    assert_array_equal(pickle.loads(pickle.dumps(used)).predict(X), model.predict(X))


@pytest.mark.parametrize("form", [dict, lambda row: pd.DataFrame([row | {"flag": None}, row])])
@pytest.mark.parametrize("labels", [(False, True), ("FALSE", "TRUE")])
def test_a_word_that_is_neither_true_nor_false_draws_a_warning(form, labels):
    table = pd.DataFrame({"size": np.sin(np.arange(200)), "flag": np.tile(labels, 100)})
    model = sw.TableRegressor(models=["linear"]).fit(table, Y[:200])
    with pytest.warns(UserWarning, match="'flag' has 'yes' in row ., which is neither true nor"):
        model.predict(form({"size": 0.0, "flag": "yes"}))
