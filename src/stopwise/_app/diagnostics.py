"""Putting the library's warnings and errors in the command's terms."""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from stopwise import Diagnostic
from stopwise._text import quote

# The library's advice names Python arguments, so the command gives this advice instead.
_ADVICE = {
    "schedule_ended": "Give --schedule more steps or larger rates, or leave it out.",
    "schedule_decayed": "Give --schedule larger rates or a slower decay, or leave it out.",
    "kernel_rounding": "Try a larger --gamma.",
    "largest_gamma": "Try a larger number as --gamma.",
    "krylov_limit": "Give --stop the number of steps that you need.",
    "ill_conditioned": "Remove any near-duplicate rows.",
    "uneven_weights": "Check the largest weights, and cap them unless they are intended.",
    "centred_rows": "Use the data as it was before centring, or give --group the groups.",
    "near_duplicates": "If they are replicates of the same samples, average them.",
    "diverges": "Lower the rates or --momentum, or raise --batch-size.",
    "long_rows": "Lower the rates, raise --batch-size, or correct outlying values.",
    "drift": "Refit often, and check the intervals on new rows with stopwise evaluate.",
    "out_of_time": "Give a larger --time-limit.",
    "missing_value_code": "If it is a code, add --missing{code}.",
    "serial_dates": 'If they are, save them as dates, or end the name in "date". If not, add '
    "--numeric {only}.",
    "row_count": "If it is a dose or a time, which new rows will have too, add --numeric {only}.",
    "feature_outlier": "If it is a slip, correct it or give its row to --skip-rows; if not, "
    "transform the column, such as to its logarithm.",
    "target_outlier": "If it is a total or a slip, remove it; if not, try --loss huber:THRESHOLD, "
    "which fits a linear model.",
    "target_leak": "If {it} is not known before the target is, the score is too good: add "
    "--ignore {only}.",
    "no_pattern": "The default stack, with no option of a single model, may find a curved one.",
    "time_only": "Leave out --kernel to fit a trend, or --time to fit a curve within these times.",
    "repeated_identifier": "Add --group {only} to hold each one's rows out together.",
    "duplicate_rows": "Leave out --rule, so that copies are held out together.",
    "serial_correlation": "If the rows are in time order, add --time COLUMN; if they come in "
    "batches, add --group COLUMN.",
    "low_coverage": "Refit with recent rows. If rows are in time or in groups, give --time or "
    "--group.",
}
# The advice of these codes suits the command too. That of any other is left out.
_SUITED = (
    *("similar_labels", "zero_exposure", "out_of_range", "changed_symbol", "no_known_values"),
    *("unread_cells", "mixed_formats", "monotone_unused"),
    *("joined_lines", "skipped_rows", "unfilled_labels", "empty_rows", "unread_sheets"),
)
# The options that the library's errors name as arguments.
_OPTIONS = {
    "date_format": "--date-format",
    "first_year": "--first-year",
    "groups": "--group",
    "times": "--time",
    "coverage": "--interval",
    "quantiles": "--quantile",
    "stop": "--rule",
    "target_transform": "--target-transform",
    "memory_limit": "--memory-limit",
    **{name: f"--{name}" for name in ("exposure", "numeric", "categorical", "threshold")},
    **{
        name: f"--{name}"
        for name in ("text", "ignore", "reasons", "kernel", "loss", "gamma", "schedule")
    },
}


def advice_for(diagnostic: Diagnostic) -> str:
    """Return a diagnostic's advice in terms of the command's options."""
    advice = diagnostic.advice.replace("pass keep_outliers=True", "add --keep-outliers")
    names, value = diagnostic.columns, diagnostic.value
    if not advice or diagnostic.code in _SUITED or re.search(r"(^| )--\w", advice):
        return advice
    # A short code such as -1 may be a real value in other columns, so it is given for one.
    code = (
        f" {quote(f'{names[0]}={value}')}" if names and len(value) < 3 else f"={shlex.quote(value)}"
    )
    it, only = ("it", quote(names[0])) if len(names) == 1 else ("one", "COLUMN")
    return _ADVICE.get(diagnostic.code, "").format(code=code, it=it, only=only)


def message_of(error: Exception) -> str:
    """Return an error's cause. A second argument is advice that applies only in Python."""
    text = str(error.args[0] if len(error.args) == 2 and isinstance(error, ValueError) else error)
    text = text.replace("by memory_limit", "by memory_limit=").replace(
        "models must", "--model must"
    )
    names = rf"(?<![\w'=(-])({'|'.join(_OPTIONS)})=(?=(\s|[.,]|$)|.)"
    return re.sub(names, lambda found: _OPTIONS[found[1]] + " " * (found[2] is None), text)


@contextmanager
def caught_diagnostics() -> Iterator[list[Diagnostic]]:
    """Yield a list that is filled, when the block ends, with each distinct UserWarning from it."""
    diagnostics: list[Diagnostic] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield diagnostics
    diagnostics += dict.fromkeys(
        getattr(warning.message, "diagnostic", Diagnostic("other", str(warning.message)))
        for warning in caught
        if issubclass(warning.category, UserWarning)
    )
