"""What every way of learning rates starts from: standardised columns, and fixed folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stopwise._checks import target_steps
from stopwise._data.data import Data
from stopwise._engines.engine import Need
from stopwise._engines.replicates import NEAR_DUPLICATES, replicate_diagnostics
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._operators.devices import HOST
from stopwise._operators.matrix_free import Products
from stopwise._operators.scaling import Scaling
from stopwise._random import seed_from
from stopwise._solve.method import method_for, with_folds
from stopwise._solve.rates.parameters import Groups
from stopwise._solve.rates.scaled import column_units, scaled, with_scaling
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Solution
from stopwise._solve.solve import Task, prepare, solve
from stopwise._types import Array
from stopwise.stopping._rule import Fixed

_LEARNED = "the feature rates were learned from the data; give numbers"
_NARROW = 700


@dataclass(frozen=True)
class Learning:
    """A fit whose rates are to be learned. Its data has folds or validation rows."""

    data: Data
    features: FeatureMap
    settings: Settings
    groups: Groups
    units: Array  # what each column is divided by, to standardise it

    @classmethod
    def of(cls, data: Data, features: FeatureMap, settings: Settings, groups: Groups) -> "Learning":
        _check(data, settings)
        # Every fit must draw the same centres and minimise the same loss.
        if not isinstance(settings.random_state, int):
            settings = replace(settings, random_state=seed_from(settings.random_state))
        if not data.schema.classes:
            settings = replace(settings, loss=settings.loss_for(data))
        learning = cls(data, features, settings, groups, column_units(data))
        first, _ = learning.with_rates(learning.first_rates)  # which refuses a precomputed kernel
        if data.validation:
            return learning
        first = first.fitted(data.X, data.weights, settings.random_state)
        by_folds = replace(settings, stop="cv")
        folds = with_folds(data, method_for(data, first, by_folds), by_folds).folds or ()
        scored = [f for f in folds if np.any(data.weights[f.test] * f.is_scored)]
        return replace(learning, data=replace(data, folds=scored))

    @property
    def first_rates(self) -> Array:
        """The rates that give every group the same variance."""
        return self.groups.normalised(1 / self.groups.sizes)

    @property
    def holds_out(self) -> bool:
        """Whether held-out rows choose the stop too. If not, it is a number of steps."""
        rule = self.settings.rule(self.data.schema.classes, X_val=self.data.validation)
        return not isinstance(rule, Fixed)

    @property
    def is_narrow(self) -> bool:
        """Whether the fit is linear, with matrices too small to gain from BLAS's own threads."""
        is_linear = not isinstance(self.features, Kernel)
        return is_linear and self.data.device is HOST and self.data.X.shape[1] <= _NARROW

    @property
    def searches_gamma(self) -> bool:
        return isinstance(self.features, Kernel) and self.features.gamma == "search"

    @property
    def n_scored(self) -> float:
        """The effective number of the user's rows that are held out."""
        data = self.data
        if data.validation:
            return len(data.validation.weights)
        if data.summarised:
            return data.summarised.n_rows
        weights = np.zeros_like(data.weights)
        for fold in data.folds or ():
            weights[fold.test] = (data.uneven.capped if data.uneven else data.weights)[fold.test]
        return float(weights.sum() ** 2 / (weights @ weights))

    def with_rates(self, rates: Array) -> tuple[FeatureMap, Scaling]:
        """Return the feature map and the scaling for these rates of the groups."""
        return self.features.with_rates(rates[self.groups.labels], self.units)

    def of_targets(self, some: slice) -> "Learning":
        """Return the same fit for some of a regressor's targets."""
        data, settings = self.data, self.settings
        if not self.holds_out:
            steps = target_steps(settings.stop, "stop", len(data.targets))
            settings = replace(settings, stop=steps[some] if len(steps) > 1 else steps)
        validation, summary = data.validation, data.summarised
        data = replace(
            data,
            y=data.y[:, some],
            validation=validation and replace(validation, targets=validation.targets[some]),
            summarised=summary and summary._replace(level=summary.level[some]),
        )
        return replace(self, data=data, settings=settings)

    def solve(self, rates: Array, refits: Sequence[Task] = ()) -> Solution:
        """Solve on rows scaled by learned rates, with any `refits` that have their own rates."""
        features, scaling = self.with_rates(rates)
        solution = solve(scaled(self.data, features, scaling), features, self.settings, refits)
        premises = replace(solution.premises, obstacles=(*solution.premises.obstacles, _LEARNED))
        found = tuple(d for d in solution.diagnostics if d != NEAR_DUPLICATES or self._has_twins())
        return with_scaling(replace(solution, premises=premises, diagnostics=found), scaling, rates)

    def _has_twins(self) -> bool:
        """Look for near-duplicates in all columns, as the few that rates keep may have many."""
        features, scaling = self.with_rates(self.first_rates)
        task = prepare(scaled(self.data, features, scaling), features, self.settings)
        classes = self.data.schema.classes
        return bool(replicate_diagnostics(task.problem, len(classes.labels) if classes else 0))


def _check(data: Data, settings: Settings) -> None:
    if isinstance(data.X, Products):
        raise ValueError(
            "feature_rates='learn' needs the entries of X in memory, not an operator or a Dask "
            "array. Give an array of rates, or X as a dense or sparse matrix."
        )
    if data.offsets is not None:
        raise ValueError("With this loss, feature_rates='learn' takes no offset. Leave one out.")
    if settings.scoring and settings.subtracted is not None:
        raise ValueError("With scoring, feature_rates='learn' takes no offset. Leave one out.")
    if data.coef_init is not None:
        raise ValueError("feature_rates='learn' starts each fit from zero. Leave coef_init out.")
    arguments = {"groups": data.groups, "X_val": data.validation, "X_target": data.target_rows}
    rule = settings.rule(data.schema.classes, **arguments)
    if not (isinstance(rule, Fixed) or rule._holds_out) or Need.LEAVE_ONE_OUT in rule._needs:
        raise ValueError(
            f"With feature_rates='learn', stop={rule._name!r} would judge the rates on the rows "
            "that they were learned from. Use stop='auto', 'cv' or 'validation'."
        )
