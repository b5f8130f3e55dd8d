"""Preconditions of the theorems. Each returns None if it holds, or else words for an error."""

from stopwise.schedules import Schedule

# Relative slack, so that a rate computed as 1 / curvature is not refused for its rounding error.
_ROUNDING = 1 + 1e-9


def no_ridge(ridge: float) -> str | None:
    """Descent is unpenalised."""
    return f"ridge=0, but it is {ridge:g}" if ridge else None


def no_overshoot(schedule: Schedule, curvature: float) -> str | None:
    """No step passes the minimum in any direction."""
    if schedule._peak * curvature <= _ROUNDING:
        return None
    return (
        f"rates of at most 1 / curvature, which is {1 / curvature:.7g}, but the schedule "
        f"reaches {schedule._peak:.7g}"
    )


def rate_within(rate: float, multiple: int, smoothness: float) -> str | None:
    """Rates are at most `multiple` / M, where M is the smoothness of a single row's loss."""
    if rate * smoothness <= multiple * _ROUNDING:
        return None
    return (
        f"rates of at most {multiple} / (M₀κ²), which is {multiple / smoothness:.7g}, but the "
        f"rates reach {rate:.7g}"
    )


def require(result: str, *conditions: str | None) -> None:
    """Raise if any of the conditions of a result is broken."""
    if broken := next(filter(None, conditions), None):
        raise ValueError(f"{result} needs {broken}.")
