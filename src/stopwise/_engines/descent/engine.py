"""Running descent on the full fit and every fold together, and storing checkpoints."""

import math
from dataclasses import replace
from time import monotonic

import numpy as np

from stopwise._engines.descent.held_out import SmallColumns, scored_rows
from stopwise._engines.descent.objectives import DualObjectives, PrimalObjectives
from stopwise._engines.descent.path import Checkpoint, CheckpointPath, next_checkpoint
from stopwise._engines.descent.preconditioner import Preconditioner
from stopwise._engines.descent.stepper import Stepper, step_sizes_for
from stopwise._engines.engine import Engine, Need, Plan
from stopwise._engines.path import HeldOutScorer, Limit
from stopwise._engines.problem import Problem
from stopwise._types import Array
from stopwise.schedules import Preconditioned

# The steps taken before the rule first sees the curve, and the limit unless the user sets one.
_FIRST_STEPS, _MOST_STEPS = 8, 10_000
# The limit for extensions that are not required, with momentum and without.
_OPTIONAL_STEPS = {True: 500, False: 5_000}
# Each step costs a pass over the data, so ask the rule again once time has grown by this factor.
_MOST_GROWTH = 1.2
# For the memory estimate: how many copies of the coefficients and of the predictions a step holds.
_COEF_COPIES, _PREDICTION_COPIES = 16, 2
_SECONDS_BETWEEN_REPORTS = 1.0


class DescentEngine(Engine):
    """Takes steps for as long as the stopping rule asks for more."""

    provides = Need.STEPS | Need.FOLDS | Need.VALIDATION | Need.TRAINING_ERROR | Need.OPERATOR

    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__(problem, plan)
        fits, operator = problem.fits, problem.operator
        self._kept: list[Checkpoint] = []
        self._n_values = 0
        n_held = (
            operator.n_rows if operator.is_dual else sum(len(own.test) for own in problem.folds)
        )
        each = _COEF_COPIES * operator.n_coefs + _PREDICTION_COPIES * n_held
        self._require_memory(len(fits) * len(problem.targets) * each)

        self._folds, self._scored = scored_rows(problem, plan.needs, may_recompute=True)
        if self._scored:
            self._scorer = HeldOutScorer(problem.loss, self._scored)
            self._small_columns = SmallColumns(problem, self._scored)

        self._preconditioner = None
        if isinstance(schedule := plan.schedule, Preconditioned):
            self._preconditioner = Preconditioner(problem, schedule.ceiling)
            if (start := problem.start) is not None:
                start = self._preconditioner.preconditioned(start)
            problem = replace(problem, operator=self._preconditioner, start=start)
            plan = replace(plan, schedule=schedule.base)
        kind = DualObjectives if operator.is_dual else PrimalObjectives
        self._objectives = kind(problem, fits, self._folds)
        if operator.is_dual:
            _ = self._objectives.top  # raises if the kernel is indefinite
        self._step_sizes = step_sizes_for(plan, self._objectives)
        self._stops = np.empty(0) if plan.stops is None else plan.stops
        latest_stop = self._stops[np.isfinite(self._stops)].max(initial=0)
        allowed = max(_MOST_STEPS, latest_stop) if plan.max_steps == math.inf else plan.max_steps
        self._last_step = min(allowed, self._step_sizes.end)

        self._reported = monotonic()
        predictions = self._room_for_predictions()
        self._stepper = Stepper(
            self._objectives, self._step_sizes, predictions, momentum=plan.momentum
        )
        self._add_checkpoint(predictions, self._stepper.points)
        first = self._stops.max() if self._stops.size else _FIRST_STEPS
        while self._stepper.step < first and self._advance():
            pass

    def path(self) -> CheckpointPath:
        step, end = self._stepper.step, self._step_sizes.end
        horizon = min(end, self._plan.max_steps) if self._is_settled else step
        if horizon == end:
            limit = Limit.SCHEDULE_ENDED
        else:
            limit = Limit.STEP_LIMIT if horizon >= self._last_step else Limit.DESCENT_STOPPED
        schedule = self._step_sizes.schedule(is_endless=self._is_settled)
        if self._preconditioner:
            schedule = Preconditioned(schedule, self._preconditioner.ceiling)
        return CheckpointPath(
            targets=self._problem.targets,
            schedule=schedule,
            horizon=horizon,
            limit=limit,
            settled=step if self._is_settled else math.inf,
            loss=self._problem.loss,
            features=self._problem.operator.features,
            kept=tuple(self._kept),
            folds=self._folds,
            _scored=self._scored,
        )

    def extend(self, factor: float, *, is_required: bool) -> bool:
        before = self._stepper.step
        if is_required or before < _OPTIONAL_STEPS[self._plan.momentum]:
            goal = self._stepper.time * min(factor, _MOST_GROWTH)
            while self._advance() and self._stepper.time < goal:
                pass
        return self._stepper.step > before

    def _advance(self) -> bool:
        """Go on to the next checkpoint, if there is one."""
        stepper = self._stepper
        if self._is_settled or stepper.step >= self._last_step:
            return False
        later_stop = self._stops[self._stops > stepper.step].min(initial=math.inf)
        goal = min(next_checkpoint(stepper.step), later_stop, self._last_step)
        origin = stepper.points
        with self._problem.operator.passes():
            while True:
                is_watched = stepper.step + 1 >= goal or self._plan.error_goal is not None
                stepper.advance(predictions := self._room_for_predictions() if is_watched else None)
                if stepper.step >= goal or self._meets_goal(predictions):
                    break
                self._report()
            self._add_checkpoint(predictions, origin)
        self._report()
        return True

    def _meets_goal(self, predictions: Array | None) -> bool:
        """Say whether this step is the first at which some training error is down to its goal."""
        if (goal := self._plan.error_goal) is None or predictions is None:
            return False
        errors = np.array([self._kept[-1].scores, self._scorer(predictions)])[:, 0]
        before, now = (
            errors if self._problem.per_target else errors.mean(1, keepdims=True)
        ) <= goal
        return bool(np.any(now & ~before))

    def _room_for_predictions(self) -> Array | None:
        """Return an array for the folds' predictions, which a step fills in."""
        size, dtype = len(self._problem.targets), self._problem.operator.precision
        return self._folds.empty(size, dtype) if self._folds else None

    def _add_checkpoint(self, predictions: Array | None, origin: Array) -> None:
        """Store the current iterate. `origin` holds the points at the previous checkpoint."""
        stepper, objectives = self._stepper, self._objectives
        coefs, offsets = objectives.coefs(stepper.points), objectives.offsets(stepper.points)
        if not (keeps_folds := self._folds and self._folds.X is not None):
            coefs, offsets = coefs[:1], offsets[:1]
        if self._preconditioner:
            coefs = self._preconditioner.original(coefs)
        if validation := self._problem.validation:
            features = self._problem.operator.features
            predictions = features.apply(coefs[0], validation.X) + offsets[0, :, None]
        scores = is_unlearnt = None
        if predictions is not None:
            scores, gradient = self._scorer(predictions), objectives.coefs(stepper.gradients)[0]
            is_unlearnt = self._small_columns.are_unlearnt(predictions, gradient)
        if keeps_folds:
            predictions = None  # they can be recomputed from the folds' coefficients
        slopes = objectives.inner(stepper.gradients, stepper.points - origin)
        self._require_memory(coefs.size + (0 if predictions is None else predictions.size))
        progress = stepper.step, stepper.time, slopes, stepper.is_lagging
        self._kept.append(
            Checkpoint(
                *progress,
                coefs.astype(self._problem.operator.precision),
                offsets,
                predictions,
                scores,
                is_unlearnt,
            )
        )
        self._is_settled = stepper.is_settled

    def _report(self) -> None:
        if (now := monotonic()) - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported, last = now, self._kept[-1]
            score = f", held-out loss {last.scores.loss.mean():.5g}" if last.scores else ""
            self._plan.report(f"step {self._stepper.step:,}{score}")

    def _require_memory(self, n_more_values: int) -> None:
        self._n_values += n_more_values
        self._problem.budget.require(
            self._n_values,
            f"Descent with {len(self._kept) + 1} checkpoint(s) of "
            f"{len(self._problem.targets):,} output(s)",
            "Use fewer folds, a validation set, or max_steps.",
        )
