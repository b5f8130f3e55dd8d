"""One solution for several targets, each of which comes from a fit with its own rates."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Average, Model
from stopwise._memory import blocks
from stopwise._operators.base import Features
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.per_target import PerTargetKernels
from stopwise._solve.constant import constant_fact
from stopwise._solve.rates.learning import Learning
from stopwise._solve.residuals import Residuals
from stopwise._solve.solution import Curve, SavedCurve, Solution
from stopwise._types import Array, Indices

# Coefficients are formed for this many targets at a time, which bounds the temporary copies.
_TARGETS_AT_ONCE = 512


class _Part(NamedTuple):
    """What is kept of one fit. Its path is not, as those of all fits might not fit in memory."""

    solution: Solution  # with a `SavedCurve`, and no coefficients
    positions: Indices  # of each of the user's targets among the fit's


class PerTarget:
    """Collects the targets' models. A later fit replaces an earlier one for the same target."""

    def __init__(self, learning: Learning) -> None:
        data, has_intercept = learning.data, learning.settings.fit_intercept
        # Linear models must all subtract the same row from X.
        shift = LinearFeatures.of(data.X, data.weights, may_shift=has_intercept).shift
        self._shift = shift + data.summarised.shift if data.summarised else shift
        self._varies = np.ptp(data.targets, axis=1) > 0
        self._parts: list[_Part] = []
        self._owners = np.zeros(len(data.targets), dtype=np.intp)
        self._coef, self._offset = np.empty(0), np.empty(len(data.targets))

    def put(self, targets: Indices, solution: Solution, positions: Indices) -> None:
        """Take these targets from a solution for scaled rows, where they have these positions."""
        fit, curve = solution.fit, solution.curve
        assert isinstance(curve, Curve)
        for block in blocks(len(targets), 1, _TARGETS_AT_ONCE):
            model = fit.model.select(positions[block]).unscaled(curve.scaling)
            if not self._coef.size:
                self._coef = np.empty((len(self._owners), model.coef.shape[1]))
            is_linear = not model.features.has_centres
            offset = model.predict(self._shift[None])[:, 0] if is_linear else model.offset
            self._coef[targets[block]], self._offset[targets[block]] = model.coef, offset
        steps, losses = curve.quick_losses
        saved = SavedCurve(steps, losses, curve.horizon, residuals=None)
        fit = replace(fit, model=Model(model.features, np.empty(0), np.empty(0)))
        of_all = np.zeros_like(self._owners)
        of_all[targets], self._owners[targets] = positions, len(self._parts)
        self._parts.append(
            _Part(replace(solution, fit=fit, curve=saved, smoother=None, deferred=None), of_all)
        )

    def solution(self, residuals: Residuals | None, predictions: Array | None) -> Solution:
        """Return the solution for all targets, given their held-out residuals and predictions."""
        used, owners = np.unique(self._owners, return_inverse=True)
        fits: list[Solution] = [self._parts[number].solution for number in used]
        sources = [(fits[n], self._parts[used[n]].positions[t]) for t, n in enumerate(owners)]
        features: Features = LinearFeatures(self._shift)
        if fits[0].fit.model.features.has_centres:
            features = PerTargetKernels([each.fit.model.features for each in fits], owners)
        model, attributes = Model(features, self._coef, self._offset), fits[0].feature_attributes
        if len(set(gammas := [each.feature_attributes.get("gamma_") for each in fits])) > 1:
            attributes = {**attributes, "gamma_": np.array(gammas)[owners]}
        stop = np.array([np.ravel(each.stop)[position] for each, position in sources], np.float64)
        steps, losses = _losses(sources, stop)
        horizon, unknown = min(each.curve.horizon for each in fits), np.full(len(stop), np.nan)
        return replace(
            fits[0],
            fit=replace(fits[0].fit, model=model, target_shape=owners.shape),
            curve=SavedCurve(steps, losses, horizon, residuals, predictions),
            schedule=tuple(each.schedule for each, _ in sources),
            stop=stop,
            noise_var=np.array([np.ravel(each.noise_var)[position] for each, position in sources]),
            signal_var=unknown,
            average=_average(sources),
            eigenvalues=None,
            feature_attributes=attributes,
            diagnostics=self._diagnostics(fits),
            feature_rates=np.array([each.feature_rates for each in fits])[owners],
        )

    def _diagnostics(self, fits: list[Solution]) -> tuple[Diagnostic, ...]:
        """Return the first of each kind, and count the constant models again."""
        found: dict[str, Diagnostic] = {}
        for diagnostic in (diagnostic for each in fits for diagnostic in each.diagnostics):
            found.setdefault(diagnostic.code, diagnostic)
        constant = found.pop("constant_model", None)
        if constant and (count := int(np.sum(self._varies & ~self._coef.any(axis=1)))):
            found[constant.code] = replace(constant, fact=constant_fact(count, len(self._varies)))
        return tuple(found.values())


def _average(sources: list[tuple[Solution, Any]]) -> Average:
    """Stack the targets' averages. Shorter ones are padded in front, with weights of zero."""
    count = max(each.average.steps.shape[1] for each, _ in sources)
    steps, weights = np.zeros((2, len(sources), count))
    for target, (each, position) in enumerate(sources):
        for padded, values in (steps, each.average.steps), (weights, each.average.weights):
            padded[target, count - values.shape[1] :] = values[position % len(values)]
    return Average(steps, weights)


def _losses(sources: list[tuple[Solution, Any]], stop: Array) -> tuple[Array, Array]:
    """Interpolate each target's curve to the steps of all. It is NaN past a finite horizon."""
    curves = {id(each): each.curve for each, _ in sources}.values()
    steps = np.unique(np.concatenate([stop, *(curve.steps for curve in curves)]))
    losses, wanted = np.empty((len(steps), len(sources))), np.log1p(steps)
    for target, (each, position) in enumerate(sources):
        curve = each.curve
        end = None if curve.horizon == math.inf else np.nan
        known = np.log1p(curve.steps), curve.losses[:, position]
        losses[:, target] = np.interp(wanted, *known, right=end)
    return steps, losses
