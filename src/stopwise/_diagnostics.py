"""Problems that do not stop a fit. Each is recorded as data, and issued as a warning."""

import inspect
import sys
import warnings
from dataclasses import dataclass, field, replace

from stopwise._records import record

# Warnings skip these packages' frames, so that they point at the user's line even via a Pipeline.
_LIBRARIES = {"stopwise", "sklearn", "joblib", *sys.stdlib_module_names}


@record
@dataclass(frozen=True)
class Diagnostic:
    """Something that the user should know about a result. Its text is `fact`, then `advice`.

    Attributes
    ----------
    code : str
        A name for the kind of problem, which stays the same in later releases.
    fact : str
        What happened.
    advice : str
        What to do about it. It may be empty.
    columns : tuple of str
        The columns of a table that the advice is about, if any.
    value : str
        The cell that the advice is about, if any, such as a code for a missing value.
    """

    code: str
    fact: str
    advice: str = ""
    columns: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    value: str = field(default="", kw_only=True, repr=False)
    _category: type[Warning] = field(default=UserWarning, repr=False, compare=False)
    #: If the fact quotes a user's text, the same without it, for a file that may be passed on.
    _discreet: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.fact} {self.advice}".rstrip()


def discreet(diagnostic: Diagnostic) -> Diagnostic:
    """Return the diagnostic without any text that it quotes from a table's cells."""
    return replace(diagnostic, fact=diagnostic._discreet or diagnostic.fact)


def warn(*diagnostics: Diagnostic) -> None:
    """Issue a warning for each, at the user's line. It is the warning's `diagnostic` attribute."""
    for diagnostic in diagnostics:
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
            frame, level = frame.f_back, level + 1
        warning = diagnostic._category(str(diagnostic))
        vars(warning)["diagnostic"] = diagnostic
        warnings.warn(warning, stacklevel=level)
