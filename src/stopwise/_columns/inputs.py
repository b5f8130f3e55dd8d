"""A column as the input of a graph: doubles with NaN for a gap, or strings."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stopwise._caching import cached_property
from stopwise._columns.column import CellFormat
from stopwise._graph import NoGraphError, Tensor, parsed, positions_among, positions_in, take
from stopwise._text import Matcher, normalised, quote
from stopwise._types import Array

_SECONDS_PER_DAY = 86_400.0
UNSEEN, MISSING = -1, -2


class Traced(NamedTuple):
    """What an encoder makes of an input."""

    blocks: Sequence[Any]  # its features, as tensors and `OneHot` blocks
    values: Any  # these two are as the encoder's methods of these names give them
    lacks: Any
    cells: Any  # the input itself


@dataclass(frozen=True)
class Input:
    """A tensor of cells, with the codes that mean a missing value."""

    cells: Tensor
    cell_format: CellFormat

    @classmethod
    def of(cls, cell_format: CellFormat, *, is_text: bool) -> "Input":
        return cls(Tensor(np.array(["" if is_text else 0.0])), cell_format)

    @cached_property
    def numbers(self) -> Any:
        cells: Any = self.cells
        finite = np.where(np.abs(cells) < np.inf, cells, np.nan)
        return _without(finite, self.cell_format.missing_numbers)

    @cached_property
    def days(self) -> Any:
        """Dates and times are given in seconds."""
        return _without(self.cells / _SECONDS_PER_DAY, self.cell_format.missing_days)

    def numbers_written_as(self, pattern: str) -> Any:
        """Return the numbers in the strings that have this pattern, and NaN for the others."""
        return _without(parsed(self.cells, pattern), self.cell_format.missing_numbers)

    def indices_in(self, levels: Sequence[str], spellings: Mapping[str, str] | None = None) -> Any:
        """Return each cell's index in `levels`, or else UNSEEN or MISSING."""
        if self.cells.dtype.kind == "f":
            values = rounded(np.array(list(map(number_in, levels))))
            order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
            found = take([*order, UNSEEN], positions_in(values[order], rounded(self.numbers)))
            return np.where(np.isnan(self.numbers), MISSING, found)
        match, known = Matcher(levels), dict[str, int]()
        for level in levels:
            cases = level, level.lower(), level.upper(), level.title(), level.capitalize()
            known |= {own: index for own in cases if (index := match.index(own)) >= 0}
        codes = "", *self.cell_format.usual_codes, *self.cell_format.missing
        known |= dict.fromkeys(codes, MISSING)
        known |= {text: known[label] for text, label in (spellings or {}).items()}
        return positions_among(self.cells, known, UNSEEN)


def number_in(label: str) -> float:
    """Return the number that would have this label, or NaN."""
    for text in label, normalised(label):
        with contextlib.suppress(ValueError):
            return float(text)
    return np.nan


def differ_as_doubles(labels: Sequence[str]) -> bool:
    """Say whether a graph can tell these numbers apart. Identifiers may have too many digits."""
    values = rounded(np.array(list(map(number_in, labels))))
    return len(np.unique(values, equal_nan=False)) == len(values)


def too_long_for_doubles(column: str) -> NoGraphError:
    return NoGraphError(
        f"Column {quote(column)} has numbers with too many digits for a graph to tell them apart. "
        "Convert it to text, and fit again with categorical= for it."
    )


def rounded(values: Any) -> Any:
    """Give a fraction the precision of a float32, in which it may have been stored."""
    return np.where(np.floor(values) == values, values, values.astype(np.float32))


def _without(values: Any, codes: Array) -> Any:
    return np.where((values[:, None] == codes).any(1), np.nan, values) if codes.size else values
