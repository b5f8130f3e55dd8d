"""Turning the command's options into an estimator."""

import ast
import math
import re
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

from stopwise import losses, schedules
from stopwise._component import classes_in
from stopwise._engines.descent import DescentEngine
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._solve.settings import RULE_NAMES, Settings
from stopwise._table.stack import RECIPES
from stopwise._text import quote

_HOLD_OUT = "auto", "loo", "cv"


@dataclass(frozen=True)
class TargetOptions:
    """The parameters that concern the target, and the task if an option gives or implies it."""

    task: str | None
    params: dict[str, Any]
    has_exposure: bool

    @classmethod
    def parse(
        cls,
        task: str | None,
        loss: str | None,
        intervals: str | None,
        transform: str | None,
        exposure: str | None,
    ) -> Self:
        """Parse and check the text of the options."""
        given = {"--intervals": intervals, "--target-transform": transform, "--exposure": exposure}
        implied = {option: "regression" for option, value in given.items() if value}
        params: dict[str, Any] = {}
        if loss is not None or exposure:
            text = "poisson" if loss is None else loss
            params["loss"] = _parse_component("--loss", text, losses, "huber:1.5 or tweedie:1.5")
            if exposure and not params["loss"]._power:
                raise ValueError(f"--exposure needs --loss poisson, gamma or tweedie, not {loss}.")
            if len(tasks := params["loss"]._tasks) == 1 and loss:
                implied[f"--loss {loss}"] = tasks[0]
        if intervals:
            params["intervals"] = intervals
        if transform:
            params["target_transform"] = None if transform == "none" else transform
        source = "--task is"
        for option, own in implied.items():
            if task not in (None, own):
                raise ValueError(f"{option} is for {own}, but {source} {task}.")
            task, source = own, f"{option} is for"
        return cls(task, params, bool(exposure))


@dataclass(frozen=True)
class ModelOptions:
    """The estimator's parameters, and the task if it is known."""

    task: str | None
    params: dict[str, Any]

    @classmethod
    def parse(
        cls,
        target: TargetOptions,
        kernel: str | None,
        gamma: str | None,
        rule: str | None,
        schedule: str | None,
    ) -> Self:
        """Parse and check the text of the options."""
        params: dict[str, Any] = {"stop": _parse_rule("auto" if rule is None else rule)}
        if kernel not in (None, "linear"):
            params |= {"kernel": kernel, "gamma": _parse_gamma(gamma or "scale", params["stop"])}
        elif gamma is not None:
            raise ValueError("--gamma is for a kernel. Add --kernel rbf, or leave it out.")
        if schedule is not None:
            params["schedule"] = parse_schedule(schedule)
        if target.params.get("intervals") == "adaptive" and params["stop"] not in _HOLD_OUT:
            raise ValueError(
                "Adaptive intervals need held-out rows. Use --rule auto, or --intervals constant."
            )
        if target.has_exposure and params["stop"] in _HOLD_OUT:
            params["intervals"] = "adaptive"
        return cls(target.task, params | target.params)

    def with_learned_rates(self) -> Self:
        """Add --learn-rates."""
        if isinstance(rule := self.params["stop"], str) and rule not in ("auto", "cv"):
            raise ValueError(
                "--learn-rates judges the rates on folds, so --rule must be auto, cv or a number."
            )
        return replace(self, params=self.params | {"feature_rates": "learn"})

    @property
    def has_kernel(self) -> bool:
        """Whether the model is nonlinear."""
        return "kernel" in self.params

    def estimator(self, *, has_classes: bool, cv: Any) -> BaseStopEstimator:
        """Return the estimator, unfitted."""
        loss, rule = self.params.get("loss"), self.params["stop"]
        is_squared = isinstance(loss, losses.Squared) if loss else not has_classes
        if not is_squared and Settings(stop=rule).rule(None)._needs not in DescentEngine.provides:
            raise ValueError(f"--rule {rule} needs --loss squared. With another loss, use cv.")
        kinds = (StopRegressor, KernelStopRegressor), (StopClassifier, KernelStopClassifier)
        estimator: BaseStopEstimator = kinds[has_classes][self.has_kernel](**self.params, cv=cv)
        return estimator


@dataclass(frozen=True)
class StackOptions:
    """The parameters of a table estimator, and the task if it is known."""

    task: str | None
    params: dict[str, Any]

    @classmethod
    def parse(
        cls, target: TargetOptions, model: str, time_limit: float | None, others: dict[str, Any]
    ) -> Self:
        """Parse and check --model. `others` has the value of each option of a single model."""
        loss, task = target.params.get("loss"), target.task
        is_squared = isinstance(loss, losses.Squared) and task != "classification"
        if loss and not (is_squared or loss._power):
            others = others | {f"--loss {loss_as_option(loss)}": loss}
        if given := [option for option, value in others.items() if value is not None]:
            raise ValueError(
                f"{given[0]} is for a single model, and --model fits a stack that tunes its own "
                "members. Leave out one of them."
            )
        if time_limit is not None and not time_limit > 0:
            raise ValueError(f"--time-limit takes a number of seconds above 0, not {time_limit:g}.")
        names = list(dict.fromkeys(name.strip() for name in model.lower().split(",")))
        if names != ["auto"] and not RECIPES.keys() >= set(names):
            raise ValueError(
                f"--model takes auto, or some of {', '.join(RECIPES)} with commas between them, "
                f"not {quote(model)}."
            )
        params = {"models": "auto" if names == ["auto"] else names, "time_limit": time_limit}
        return cls("regression" if loss else task, params | target.params)


def parse_schedule(text: str) -> schedules.Schedule:
    """Parse a schedule. A number alone is a constant rate."""
    text = text if text.strip()[:1].isalpha() else f"constant:{text}"
    example = "constant:0.1 or 'Cosine(0.9, 500, relative=True)'"
    schedule: schedules.Schedule = _parse_component("--schedule", text, schedules, example)
    return schedule


def loss_as_option(loss: losses.Loss) -> str:
    """Return the text that --loss takes for a loss."""
    if isinstance(loss, losses.Huber):
        return f"huber:{loss.threshold:g}"
    if isinstance(loss, losses.Quantile):
        return f"quantile:{loss.level:g}"
    if isinstance(loss, losses.Tweedie):
        return f"tweedie:{loss.power:g}"
    return "logistic" if loss._gives_probabilities else _snake_case(type(loss).__name__)


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _parse_gamma(text: str, rule: str | float) -> str | float:
    if text == "search" and rule not in _HOLD_OUT:
        raise ValueError(
            "--gamma search compares held-out rows, so --rule must be auto, loo or cv."
        )
    try:
        return text if text in ("scale", "search") else float(text)
    except ValueError:
        raise ValueError(f"--gamma takes a number, scale or search, not {quote(text)}.") from None


def _parse_rule(text: str) -> str | float:
    names = [name for name in RULE_NAMES if name != "validation"]
    if (name := text.lower().replace("-", "_")) in names:
        return name
    try:
        if (steps := float(text)) >= 0 and (steps == math.inf or steps.is_integer()):
            return steps
    except ValueError:
        pass
    raise ValueError(f"--rule takes {', '.join(names)} or a number of steps, not {quote(text)}.")


def _parse_component(option: str, text: str, module: ModuleType, example: str) -> Any:
    """Parse a call such as Cosine(0.5, 100), or cosine:0.5,100, without running it as Python."""
    kinds = {_snake_case(name): kind for name, kind in classes_in(module).items()}

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name(name), arguments, keywords):
                kind = kinds[name.lower() if name.isupper() else _snake_case(name)]
                named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                return kind(*map(value, arguments), **named)
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            case ast.Name(name):
                return {"true": True, "false": False, "inf": math.inf}[name.lower()]
        return ast.literal_eval(node)

    name, _, arguments = text.strip().partition(":")
    call = text.strip() if "(" in name else f"{name.replace('-', '_')}({arguments})"
    try:
        return value(ast.parse(call, mode="eval").body)
    except (SyntaxError, KeyError):
        problem = f"The names are {', '.join(kinds)}"
    except (TypeError, ValueError) as error:
        problem = re.sub(r".__init__\(\) missing .*:", " needs", str(error)).rstrip(".")
    raise ValueError(f"{option} {quote(text)} is not of a form such as {example}.\n{problem}.")
