"""A rate for each feature or group of features: given by the user, or learned from the data."""

from dataclasses import replace

import numpy as np

from stopwise._data.data import Data
from stopwise._features.base import FeatureMap
from stopwise._solve.rates.candidates import solve_by_candidates, suits_candidates
from stopwise._solve.rates.cross_fitting import solve_cross_fitted
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.parameters import groups_and_rates
from stopwise._solve.rates.per_target import PerTarget
from stopwise._solve.rates.scaled import solve_scaled, unscaled
from stopwise._solve.rates.unequal_scales import solve_in_any_units
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Solution
from stopwise.stopping._held_out import MOST_TARGETS_AVERAGED


def solve_with_rates(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve with the `feature_rates` and `feature_groups` of the settings."""
    groups, rates = groups_and_rates(settings, data.schema.attributes["n_features_in_"])
    if rates is None:
        solution = solve_in_any_units(data, features, settings, groups)
    elif isinstance(rates, np.ndarray):
        solution = solve_scaled(data, features, settings, groups, rates)
    else:
        solution = _learn(Learning.of(data, features, settings, groups))
    if not groups.names:
        return solution
    return replace(solution, feature_groups=groups.labels, group_names=groups.names)


def _learn(learning: Learning) -> Solution:
    data, settings = learning.data, learning.settings
    if data.schema.classes or len(data.targets) == 1 or not settings.per_target:
        return unscaled(solve_cross_fitted(learning))
    if suits_candidates(learning):
        return solve_by_candidates(learning)
    # The number of all targets decides whether iterates are averaged, as in any other fit.
    if settings.average == "auto" and len(data.targets) > MOST_TARGETS_AVERAGED:
        learning = replace(learning, settings=replace(settings, average=False))
    return _solve_each_target(learning)


def _solve_each_target(learning: Learning) -> Solution:
    models, each, predictions = PerTarget(learning), [], []
    for target in range(len(learning.data.targets)):
        solution = solve_cross_fitted(learning.of_targets(slice(target, target + 1)))
        models.put(np.array([target]), solution, np.array([0]))
        if own := solution.curve.residuals:
            each.append(own)
        if (values := solution.curve.held_out_predictions) is not None:
            predictions.append(values)
    residuals = replace(each[0], sizes=np.vstack([own.sizes for own in each])) if each else None
    return models.solution(residuals, np.vstack(predictions) if predictions else None)
