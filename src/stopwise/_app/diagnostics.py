"""Showing the library's diagnostics in the command's terms, and writing diagnostics as JSON."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from stopwise._diagnostics import Diagnostic

# The library's advice names Python arguments, so the command gives this advice instead.
# A code that is not listed here gets no advice.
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
}


def json_keys(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    """Return the JSON keys "warnings" and "diagnostics", with the advice unchanged."""
    return {
        "warnings": list(map(str, diagnostics)),
        "diagnostics": [{"code": d.code, "fact": d.fact, "advice": d.advice} for d in diagnostics],
    }


def library_json_keys(diagnostics: Iterable[Diagnostic]) -> dict[str, Any]:
    """Return `json_keys` for diagnostics from the library, with the command's advice."""
    return json_keys(list(map(with_command_advice, diagnostics)))


@contextmanager
def caught_diagnostics() -> Iterator[list[Diagnostic]]:
    """Yield a list that is filled, when the block ends, with each distinct UserWarning from it."""
    diagnostics: list[Diagnostic] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield diagnostics
    distinct = {
        getattr(warning.message, "diagnostic", Diagnostic("other", str(warning.message)))
        for warning in caught
        if issubclass(warning.category, UserWarning)
    }
    diagnostics += sorted(map(with_command_advice, distinct), key=str)


def with_command_advice(diagnostic: Diagnostic) -> Diagnostic:
    return replace(diagnostic, advice=_ADVICE.get(diagnostic.code, ""))
