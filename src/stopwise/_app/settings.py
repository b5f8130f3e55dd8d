"""Turning the command's options into an estimator."""

import ast
import inspect
import math
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import stopwise
from stopwise import losses, schedules
from stopwise._app.options import RULES
from stopwise._text import quote

_HOLD_OUT = "auto", "loo", "cv"
_FOR_ANY_LOSS = "auto", "cv", "stability"
_OF_SINGLE_MODELS = "kernel", "gamma", "learn_rates", "rule", "schedule"
_OF_REGRESSION = "keep_outliers", "intervals", "target_transform", "exposure"
_REGRESSORS: Any = stopwise.TableRegressor, stopwise.StopRegressor, stopwise.KernelStopRegressor
_CLASSIFIERS: Any = stopwise.TableClassifier, stopwise.StopClassifier, stopwise.KernelStopClassifier
_FOR_CLASSES = losses.Logistic, losses.Multinomial, losses.SmoothHinge


@dataclass(frozen=True)
class Choices:
    """A table estimator's parameters, and the task if an option gives or implies it."""

    task: str | None
    params: dict[str, Any]
    single: dict[str, Any] | None  # the parameters of its only member, if that is an estimator

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        """Parse and check the options of `fit`, by name."""
        given = {
            name: value
            for name, value in given.items()
            if value not in (None, ()) and value is not False
        }
        params: dict[str, Any] = {"intervals": given["intervals"]} if "intervals" in given else {}
        if text := given.get("loss", "exposure" in given and "poisson"):
            example = "huber:1.5 or tweedie:1.5"
            params["loss"] = _parse_component("--loss", text, losses, example)
        if transform := given.get("target_transform"):
            params["target_transform"] = None if transform == "none" else transform
        params |= {name: True for name in ("keep_outliers", "keep_rows") if name in given}
        task, loss = _task(given, params.get("loss")), params.get("loss")
        if of_single := [name for name in _OF_SINGLE_MODELS if name in given]:
            if "model" in given:
                raise ValueError(
                    f"{_option(of_single[0])} is for a single model, and --model fits a stack that "
                    "tunes its own members. Leave out one of them."
                )
        elif "model" in given:
            names = [name.strip() for name in given["model"].lower().split(",")]
            params["models"] = "auto" if names == ["auto"] else names
        is_robust = isinstance(loss, losses.Huber | losses.Quantile)
        is_single = of_single or (
            is_robust and not given.keys() & {"model", "increasing", "decreasing"}
        )
        if is_single and "exposure" not in given:
            params = {"intervals": "constant"} | params
        if (seconds := given.get("time_limit")) is not None and not seconds > 0:
            raise ValueError(f"--time-limit takes a number of seconds above 0, not {seconds:g}.")
        return cls(task, params | {"time_limit": seconds}, _single(given) if is_single else None)

    def estimator(self, *, has_classes: bool) -> Any:
        """Return the table estimator, unfitted."""
        table, linear, kernel = _CLASSIFIERS if has_classes else _REGRESSORS
        params = {k: v for k, v in self.params.items() if k != "intervals" or not has_classes}
        if self.single is not None:
            loss, rule = params.get("loss"), self.single["stop"]
            is_squared = isinstance(loss, losses.Squared) if loss else not has_classes
            if not is_squared and rule in RULES and rule not in _FOR_ANY_LOSS:
                raise ValueError(f"--rule {rule} needs --loss squared. With another loss, use cv.")
            params["models"] = (kernel if "kernel" in self.single else linear)(**self.single)
        return table(**params)


def _task(given: dict[str, Any], loss: losses.Loss | None) -> str | None:
    """Return the task that the options give or imply. Raise if they contradict each other."""
    implied = {_option(name): "regression" for name in _OF_REGRESSION if name in given}
    if "loss" in given and not isinstance(loss, losses.Squared):
        own = "classification" if isinstance(loss, _FOR_CLASSES) else "regression"
        implied[f"--loss {given['loss']}"] = own
    task, source = given.get("task"), "--task is"
    for option, own in implied.items():
        if task not in (None, own):
            raise ValueError(f"{option} is for {own}, but {source} {task}.")
        task, source = own, f"{option} is for"
    return task


def _single(given: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of a single model, after checking that the options suit its rule."""
    params: dict[str, Any] = {"stop": (rule := _parse_rule(given.get("rule", "auto")))}
    if given.get("kernel", "linear") != "linear":
        params |= {"kernel": given["kernel"], "gamma": _parse_gamma(given.get("gamma", "scale"))}
    elif "gamma" in given:
        raise ValueError("--gamma is for a kernel. Add --kernel rbf, or leave it out.")
    if "schedule" in given:
        params["schedule"] = parse_schedule(given["schedule"])
    if "learn_rates" in given:
        params["feature_rates"] = "learn"
    by_folds = "auto", "cv"
    for is_given, reason, rules in [
        ("learn_rates" in given and isinstance(rule, str), "--learn-rates needs folds", by_folds),
        (params.get("gamma") == "search", "--gamma search compares held-out rows", _HOLD_OUT),
        (given.get("intervals") == "adaptive", "Adaptive intervals need held-out rows", _HOLD_OUT),
    ]:
        if is_given and rule not in rules:
            raise ValueError(f"{reason}, so --rule must be {' or '.join(rules)}.")
    return params


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_schedule(text: str) -> schedules.Schedule:
    """Parse a schedule. A number alone is a constant rate."""
    text = text if text.strip()[:1].isalpha() else f"constant:{text}"
    example = "constant:0.1 or 'Cosine(0.9, 500, relative=True)'"
    schedule: schedules.Schedule = _parse_component("--schedule", text, schedules, example)
    return schedule


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _parse_gamma(text: str) -> str | float:
    try:
        return text if text in ("scale", "search") else float(text)
    except ValueError:
        raise ValueError(f"--gamma takes a number, scale or search, not {quote(text)}.") from None


def _parse_rule(text: str) -> str | float:
    if (name := text.lower().replace("-", "_")) in RULES:
        return name
    try:
        if (steps := float(text)) >= 0 and (steps == math.inf or steps.is_integer()):
            return steps
    except ValueError:
        pass
    raise ValueError(f"--rule takes {', '.join(RULES)} or a number of steps, not {quote(text)}.")


def _parse_component(option: str, text: str, module: ModuleType, example: str) -> Any:
    """Parse a call such as Cosine(0.5, 100), or cosine:0.5,100, without running it as Python."""
    classes = (getattr(module, name) for name in module.__all__ if name[0].isupper())
    kinds = {_snake_case(kind.__name__): kind for kind in classes if not inspect.isabstract(kind)}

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
