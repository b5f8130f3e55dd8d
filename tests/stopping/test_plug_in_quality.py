"""How near the plug-in rule comes to the best stop, when it must estimate the variances."""

import itertools

import numpy as np
import pytest

from benchmarks.rules import scenarios


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("scenario", list(itertools.islice(scenarios(), 6)), ids=lambda s: s.name)
def test_on_the_settings_of_figure_1(scenario):
    risk, schedule = scenario.risk(), scenario.schedule
    stops = np.ravel([scenario.stops("plugin", y) for y, _ in scenario.batches(200)])
    best = risk.optimal_stop(schedule)
    ratios = risk.at(schedule, stops).total / risk.at(schedule, best).total
    assert np.median(ratios) <= 1.1
    # Where no signal can be seen, a single step costs up to 80 times the risk.
    assert best > 0 or np.quantile(stops, 0.9) == 0
