"""The result of `describe` and of `evaluate`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stopwise._diagnostics import Diagnostic, discreet
from stopwise._summaries.coverage import Coverage
from stopwise._table.ensemble import Ensemble
from stopwise._table.new_rows import NewRows
from stopwise._table.origin import Origin
from stopwise._table.outcomes import Outcomes
from stopwise._types import Indices
from stopwise._writing import require_replaceable


class Scored(NamedTuple):
    """A model, and how it did on some rows. This is what a report draws."""

    ensemble: Callable[[], Ensemble]  # which may take time to measure its columns
    origin: Origin
    outcomes: Outcomes | None  # None if no rows were held out, or the model was loaded
    coverage: Coverage | None  # None without intervals
    constant: Any  # the output that the model is compared with
    rows: NewRows | None = None  # unless they are the held-out ones

    def places(self, ensemble: Ensemble, index: int) -> Indices:
        """Return where each of the rows is in a column's grid."""
        if self.rows:
            return ensemble.grids[index].places(ensemble.encoders[index], self.rows.columns[index])
        assert self.outcomes
        return self.outcomes.places[index]


@dataclass(frozen=True, repr=False)
class Summary:
    """What is known of a fit, or of how a model did on new rows. Print it to read it.

    Attributes
    ----------
    record : dict
        Plain data, with the keys that the command prints as JSON.
    lines : list of (str, str)
        The same for people, as pairs of a label and a text.
    diagnostics : list of Diagnostic
        Reasons for caution.
    """

    record: dict[str, Any]
    lines: list[tuple[str, str]]
    diagnostics: list[Diagnostic]
    _scored: Scored
    _fit: "Callable[[], Summary] | None" = None  # for an evaluation, the model's own summary

    def __repr__(self) -> str:
        lines = [*self.lines, *(("Warning", str(each)) for each in self.diagnostics)]
        return "\n".join(f"{label:<11} {text}" for label, text in lines)

    def write_report(
        self,
        path: str | os.PathLike[str],
        *,
        advice: Callable[[Diagnostic], str] = lambda diagnostic: diagnostic.advice,
        force: bool = False,
    ) -> None:
        """Write one HTML page, which needs no other file. This needs the ``plot`` extra.

        A loaded model has no held-out rows, so the page of its fit has no pictures of them.

        Parameters
        ----------
        path : str or path-like
        advice : callable, optional
            Returns the advice to show for a diagnostic, in place of its own.
        force : bool, default=False
            Whether to replace a file that is not a report.
        """
        from stopwise._summaries.report import write_report  # matplotlib is slow to import

        def warnings(summary: "Summary") -> list[str]:
            return [str(replace(discreet(d), advice=advice(d))) for d in summary.diagnostics]

        if not force:
            require_replaceable("report", path)
        fit = self._fit() if self._fit else self
        of_fit = [("Warning", text) for text in warnings(fit)] if self._fit else []
        sections = self.lines if self._fit else [], fit.lines + of_fit
        record = self.record | {"warnings": warnings(self)}
        write_report(path, self._scored, record, fit.record, *sections)
