"""Each example runs, and shows what it says that it does."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from examples import (
    deblurring,
    embeddings,
    encoding_model,
    figure_1,
    lecture,
    linear_probe,
    rating_table,
    spectra,
    tangent_kernel,
    tutorial,
)
from stopwise.schedules import Polynomial

pytestmark = pytest.mark.usefixtures("figures")


def run(name):
    return runpy.run_path(Path(figure_1.__file__).with_name(f"{name}.py"))


def test_the_tutorial_draws_its_pictures(tmp_path):
    tutorial.run_page(tmp_path)
    page = tutorial.PAGE.read_text(encoding="utf-8")
    drawn = {picture.name for picture in tmp_path.glob("*.png")}
    assert drawn == set(re.findall(r"\(images/(.+?)\)", page))


def test_the_rating_table_finds_the_regions_and_rates_a_policy(tmp_path, monkeypatch):
    monkeypatch.setattr(rating_table, "N_TRAIN", 15_000)
    table, model = rating_table.main(tmp_path)
    factors = model.effect("region").set_index("region")["factor"]
    assert factors["capital"] / factors["countryside"] == pytest.approx(1.6 / 0.7, rel=0.15)
    new = rating_table.policies(20, 2)[0].assign(years=1)
    rates = [rating_table.rate(table, policy) for _, policy in new.iterrows()]
    assert rates == pytest.approx(model.predict(new), rel=1e-9)


def test_a_good_start_beats_ridge():
    result = run("good_start")
    assert result["descent"] < result["ridge"] / 4
    assert result["ours"] < result["theirs"] / 4


def test_stopping_removes_the_peak_of_random_features():
    stopped, limit = np.array(list(run("random_features")["results"].values())).T
    assert stopped.max() < 2 * stopped.min()
    assert limit[2] > 100 * limit[[0, 1, 3, 4]].max()


def test_target_rows_help_under_covariate_shift():
    *others, informed = run("covariate_shift")["errors"].values()
    assert informed < 0.95 * min(others)


def test_two_minima():
    assert run("two_minima")["stops"] == (7, 23978)


def test_a_flipped_label_comes_near_the_stability_bound_and_stays_under_it():
    _, observed, bound = lecture.stability(last=30, n_trials=3)
    assert 0.2 < np.max(observed / bound) < 1


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_excess_risks_fall_and_stay_under_their_bound():
    bound, *measured = lecture.excess_risks([100, 1_600], n_draws=2).values()
    assert np.all(np.array(measured) < bound)
    assert all(late < early / 1.5 for early, late in measured)


def test_one_run_does_as_well_as_a_grid_with_fewer_gradients():
    run, [grid] = lecture.one_run_against_many([10])
    assert run[0] < grid[0]
    assert run[1] < 1.05 * grid[1]


def test_a_probe_of_embeddings_matches_its_peer():
    digits = load_digits()
    frozen = embeddings.autoencoder_embeddings(digits.images[:600] / 16)
    ours, theirs = embeddings.probe(frozen, digits.target[:600], 100).values()
    assert ours[1] < 1.05 * theirs[1]


def test_deblurring_reaches_landweber_s_iterate_with_a_tenth_of_the_products():
    sharp, seen = deblurring.blurred(48)
    stop, picture = deblurring.by_stopwise(ours := deblurring.Blur(48), seen)
    step, expected = deblurring.by_landweber(theirs := deblurring.Blur(48), seen)
    assert stop == step
    np.testing.assert_allclose(picture, expected, atol=1e-6)
    assert theirs.n_products > 10 * ours.n_products
    assert np.linalg.norm(picture - sharp) < np.linalg.norm(seen - sharp)


def test_a_real_probe_follows_its_forecast(tmp_path, monkeypatch):
    monkeypatch.setattr(linear_probe, "STEPS", 400)
    assert max(linear_probe.main(tmp_path / "probe.png")) < 0.03


def test_only_a_wide_network_follows_the_forecast_from_its_tangent_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(tangent_kernel, "STEPS", 150)
    monkeypatch.setattr(tangent_kernel, "WIDTHS", (16, 2_048))
    narrow, wide = tangent_kernel.main(tmp_path / "kernel.png")
    assert wide < 0.03 < narrow / 2


def test_the_example_s_tangent_kernel_is_that_of_autograd():
    network, X = tangent_kernel.Network(3, 5, seed=0), torch.linspace(-2, 3, 12).sin().view(4, 3)
    each = (torch.autograd.grad(network(row), network.parameters()) for row in X)
    gradients = torch.stack([torch.nn.utils.parameters_to_vector(own) for own in each])
    np.testing.assert_allclose(network.tangent_kernel(X), gradients @ gradients.T, atol=1e-5)


def test_every_display_has_curves():
    assert all(display.lines_ for display in run("displays")["displays"])


@pytest.mark.parametrize("name", "BC")
def test_the_simulation_in_figure_1_lies_on_the_exact_curve(name, figures):
    setting, schedule = figure_1.SETTINGS[name], Polynomial(0.9, 0.5, relative=True)
    figure_1.draw_panel(ax := figures.subplots()[1], setting, schedule)
    steps, simulated = ax.lines[1].get_data()
    np.testing.assert_allclose(simulated, setting.risk().at(schedule, steps).total, rtol=0.02)


def test_the_encoding_model_beats_ridge(tmp_path):
    ours, ridge = encoding_model.main(tmp_path / "picture.png")
    assert ours > 1.5 * ridge > 0


def test_the_model_of_spectra_matches_tuned_pls(tmp_path):
    ours, pls = spectra.main(tmp_path / "picture.png")
    assert ours < 1.05 * pls
