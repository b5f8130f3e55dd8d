"""Walking the full fit and every fold together, and keeping checkpoints."""

import math
from functools import partial
from time import monotonic

import numpy as np

from stopwise._engines.descent.held_out import HeldOutRows
from stopwise._engines.descent.judge import Judge
from stopwise._engines.descent.objectives import Objectives, Observer
from stopwise._engines.descent.path import Checkpoint, CheckpointPath, next_checkpoint
from stopwise._engines.descent.step_sizes import step_sizes_for
from stopwise._engines.descent.stepper import Stepper
from stopwise._engines.path import Limit, Plan, ScoredRows
from stopwise._engines.problem import Problem, Splits
from stopwise._types import Array

# Steps: the fewest that show a curve's shape, and the most unless the user names a number.
_FIRST_STEPS, _MOST_STEPS = 8, 10_000
# The most for a rule that merely wishes for more, with momentum and without.
_FAIR_STEPS = {True: 500, False: 5_000}
# Steps are dear, so the rule looks again each time that the time has grown by this much.
_STRIDE = 1.2
# Arrays the size of all coefficients, and of all predictions, that a step holds at once.
_COEF_COPIES, _PREDICTION_COPIES = 16, 2
_SECONDS_BETWEEN_REPORTS = 1.0


class DescentRun:
    """Takes real steps, for as long as the rule asks for more."""

    def __init__(self, problem: Problem, splits: Splits, plan: Plan) -> None:
        self._problem, self._validation, self._plan = problem, splits.validation, plan
        fits, operator = splits.fits(problem.weights), problem.operator
        self._kept: list[Checkpoint] = []
        self._n_values = 0
        each = _COEF_COPIES * operator.n_coefs + _PREDICTION_COPIES * operator.n_rows
        self._require_memory(len(fits) * len(problem.targets) * each)

        self._folds = HeldOutRows.of(problem, splits) if splits.folds else None
        self._scored = self._folds.scored(problem) if self._folds else None
        if validation := splits.validation:
            weights = validation.weights / validation.weights.sum()
            self._scored = ScoredRows(None, weights, validation.targets)
        self._judge = Judge(problem, self._scored) if self._scored else None

        self._objectives = Objectives.of(problem, fits)
        if operator.is_dual:
            _ = self._objectives.top  # refuses an indefinite kernel
        self._step_sizes = step_sizes_for(
            plan, self._objectives, problem.ridge, splits.inflation(problem.weights)
        )
        self._stops = np.empty(0) if splits.stops is None else splits.stops
        named = self._stops[np.isfinite(self._stops)].max(initial=0)
        allowed = max(_MOST_STEPS, named) if plan.max_steps == math.inf else plan.max_steps
        self._last_step = min(allowed, self._step_sizes.end)

        self._reported = monotonic()
        predictions, observe = self._observer()
        self._stepper = Stepper(
            self._objectives, self._step_sizes, observe, momentum=plan.momentum, ridge=problem.ridge
        )
        self._keep(predictions, self._stepper.points)
        first = self._stops.max() if self._stops.size else _FIRST_STEPS
        while self._stepper.step < first and self._walk():
            pass

    def path(self) -> CheckpointPath:
        """Return the path as far as it has been walked."""
        step, end = self._stepper.step, self._step_sizes.end
        horizon = min(end, self._plan.max_steps) if self._is_settled else step
        if horizon == end:
            limit = Limit.SCHEDULE_ENDED
        else:
            limit = Limit.STEP_LIMIT if horizon >= self._last_step else Limit.DESCENT_STOPPED
        return CheckpointPath(
            self._problem.loss,
            self._problem.operator.features,
            self._problem.targets,
            tuple(self._kept),
            step if self._is_settled else math.inf,
            self._folds,
            self._scored,
            self._step_sizes.schedule(is_endless=self._is_settled),
            horizon,
            limit,
        )

    def extend(self, factor: float, *, is_required: bool) -> bool:
        """Walk towards `factor` times as much time, and say whether there was a step to take."""
        before = self._stepper.step
        if is_required or before < _FAIR_STEPS[self._plan.momentum]:
            goal = self._stepper.time * min(factor, _STRIDE)
            while self._walk() and self._stepper.time < goal:
                pass
        return self._stepper.step > before

    def _walk(self) -> bool:
        """Go on to the next checkpoint, if there is one."""
        stepper = self._stepper
        if self._is_settled or stepper.step >= self._last_step:
            return False
        later_stop = self._stops[self._stops > stepper.step].min(initial=math.inf)
        goal = min(next_checkpoint(stepper.step), later_stop, self._last_step)
        origin = stepper.points
        with self._problem.operator.passes():
            while stepper.step < goal - 1:
                stepper.advance(None)
                self._report()
            predictions, observe = self._observer()
            stepper.advance(observe)
            self._keep(predictions, origin)
        self._report()
        return True

    def _observer(self) -> tuple[Array | None, Observer | None]:
        """Return room for the folds' predictions, and what fills it during a step."""
        if self._folds is None:
            return None, None
        predictions = np.empty((len(self._problem.targets), len(self._folds.rows)))
        return predictions, partial(self._folds.collect, predictions)

    def _keep(self, predictions: Array | None, origin: Array) -> None:
        """Add a checkpoint, given the points at the last one."""
        stepper, objectives = self._stepper, self._objectives
        coefs, offsets = objectives.coefs(stepper.points), objectives.offsets(stepper.points)
        if self._validation:
            features = self._problem.operator.features
            predictions = features.apply(coefs[0], self._validation.X) + offsets[0, :, None]
        standing = None
        if self._judge and predictions is not None:
            standing = self._judge(predictions, objectives.coefs(stepper.gradients)[0])
        if self._folds and self._folds.X is not None:
            predictions = None
        else:
            coefs, offsets = coefs[:1], offsets[:1]
        slopes = objectives.inner(stepper.gradients, stepper.points - origin)
        self._require_memory(coefs.size + (0 if predictions is None else predictions.size))
        progress = stepper.step, stepper.time, slopes, stepper.is_lagging
        self._kept.append(Checkpoint(*progress, coefs.copy(), offsets, predictions, standing))
        self._is_settled = stepper.is_settled

    def _report(self) -> None:
        if (now := monotonic()) - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported, last = now, self._kept[-1]
            score = f", held-out loss {last.standing.loss.mean():.5g}" if last.standing else ""
            self._plan.report(f"step {self._stepper.step:,}{score}")

    def _require_memory(self, n_more_values: int) -> None:
        self._n_values += n_more_values
        self._problem.budget.require(
            self._n_values,
            f"Descent with {len(self._kept) + 1} checkpoint(s) of "
            f"{len(self._problem.targets):,} output(s)",
            "Use fewer folds, a validation set, or max_steps.",
        )
