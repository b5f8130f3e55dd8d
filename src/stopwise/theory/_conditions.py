"""The conditions that the results on stopping share. Each is named if it is broken, else None."""

from stopwise.schedules import Schedule


def no_ridge(ridge: float) -> str | None:
    """Descent is unpenalised."""
    return f"ridge=0, but it is {ridge:g}" if ridge else None


def no_overshoot(schedule: Schedule, curvature: float) -> str | None:
    """No step passes the minimum in any direction."""
    if schedule._peak * curvature <= 1 + 1e-9:
        return None
    return (
        f"rates of at most 1 / curvature, which is {1 / curvature:.7g}, but the schedule "
        f"reaches {schedule._peak:.7g}"
    )


def require(result: str, *conditions: str | None) -> None:
    """Raise if any of the conditions of a result is broken."""
    if broken := next(filter(None, conditions), None):
        raise ValueError(f"{result} needs {broken}.")
