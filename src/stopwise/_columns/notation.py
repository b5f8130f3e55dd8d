"""How a column writes its numbers. That is learned in training, and holds for every later cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING, LABELS_TRIED, Column, Numbers
from stopwise._columns.numbers import CURRENCIES, OTHER_MARK, are_ambiguous
from stopwise._columns.quantities import PLAIN, Form, Quantities, conversion, read_quantities
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._text import quote
from stopwise._types import Array, Indices

CHECK_UNITS = "Check its units before you trust those predictions."
BARE = r"[-+]?([0-9]{1,15}(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
_MOST_FORMS = 16
# A column that has whole numbers drops its zeros after a decimal mark. If the mark in this many of
# its numbers is followed by three digits, and never by fewer, it stands between thousands.
_MANY_THOUSANDS = 20


@record
@dataclass(frozen=True)
class Notation:
    """A column's decimal mark, unit and forms."""

    decimal: str = ""  # if the column shows it, and the table shows the other or none
    unit: str = ""
    forms: Sequence[str] = (PLAIN,)  # those that enough rows share, with the commonest first
    is_text: bool = False  # whether the cells were stored as text
    #: For text, the number and the place in `forms` of each label that is not a BARE number. None
    #: if some are too rare to be kept, as the amounts of "$12.50" are.
    spellings: Mapping[str, tuple[float, int]] | None = None

    @classmethod
    def of(cls, column: Column) -> Self:
        """Learn the notation of training cells."""
        if _is_plain(column):
            return cls()
        own = cls("" if column.is_numeric else _own_decimal(column))
        found = own._quantities(column)
        counts = np.bincount(found.codes, column.labels.counts, len(found.forms))
        common = np.argsort(-counts, kind="stable")[:_MOST_FORMS]
        shared = common[counts[common] >= FEWEST_SHARING].tolist()
        own = replace(own, unit=_unit(found, shared), forms=[found.forms[k].text for k in shared])
        if column.came_as_numbers:
            return own
        return replace(own, is_text=True, spellings=own._spellings(column))

    def read(self, cell: Any) -> tuple[float, int] | None:
        """Return a plain cell's number and form, unless it must be parsed or is a surprise."""
        if type(cell) is str:
            if self.spellings is None or not re.fullmatch(BARE, cell):
                return self._known.get(cell)
            cell = float(cell)
        if type(cell) not in (float, int) or self._bare_form is None:
            return None
        return cell, self._bare_form if cell == cell else -1

    @cached_property
    def _bare_form(self) -> int | None:
        return None if self._has_new_unit(Form(PLAIN)) else self.place_of(PLAIN)

    @cached_property
    def _known(self) -> dict[str, tuple[float, int]]:
        return {label: own for label, own in (self.spellings or {}).items() if own[1] >= 0}

    def numbers(self, column: Column) -> Numbers:
        """Return each row's number. A word is NaN, as a missing value is."""
        if _is_plain(column):
            return column.parsed_numbers
        if not self.decimal and _needs_option(column):
            column.refuse_ambiguous_numbers()
        return column.checked(column.labels.by_row(self._quantities(column).in_unit(self.unit)))

    def form_of_rows(self, column: Column) -> Indices:
        """Return the position of each row's form among `forms`, or -1."""
        if _is_plain(column):
            return np.where(np.isnan(column.numbers()), -1, self.place_of(PLAIN))
        return np.append(self._form_of_labels(column), -1)[column.labels.codes]

    def place_of(self, form: str) -> int:
        """Return a form's position among `forms`, or -1."""
        return list(self.forms).index(form) if form in self.forms else -1

    def surprises(self, column: Column) -> Iterator[Diagnostic]:
        """Report the cells that are not written in this notation."""
        if _is_plain(column):
            if self._has_new_unit(Form(PLAIN)) and not np.isnan(
                column.parsed_numbers.value_range.low
            ):
                fact = f"{quote(column.name)} has plain numbers, but {self._usual}."
                yield Diagnostic("changed_symbol", fact, CHECK_UNITS)
            return
        found = self._quantities(column)
        is_known_word = np.array([own.is_word and own.text in self.forms for own in found.forms])
        yield from column.unread(np.isnan(found.values) & ~is_known_word[found.codes], "a number")
        is_new = np.array(list(map(self._has_new_unit, found.forms)))[found.codes]
        yield from column.about_labels(
            is_new & ~np.isnan(found.values), "changed_symbol", f"but {self._usual}.", CHECK_UNITS
        )
        yield from column.read_otherwise(found.has_other_mark, "with the other decimal mark")
        if column.cell_format.ambiguous and not (self.decimal or column.is_numeric):
            yield from column.about_labels(
                column.parsed(are_ambiguous, column.cell_format.ambiguous),
                "guessed_thousands",
                "whose comma was taken to stand between thousands.",
                "If it is a decimal comma, convert the column to numbers.",
            )

    def _form_of_labels(self, column: Column) -> Indices:
        found = self._quantities(column)
        return np.asarray([self.place_of(form.text) for form in found.forms])[found.codes]

    def _spellings(self, column: Column) -> dict[str, tuple[float, int]] | None:
        labels, values = column.labels.distinct, self._quantities(column).in_unit(self.unit)
        is_other = ~labels.str.fullmatch(BARE).to_numpy(bool)
        is_kept = is_other & (column.labels.counts >= FEWEST_SHARING)
        has_comma = (self.decimal or column.cell_format.decimal) == ","
        if (
            has_comma
            or any(column.spellings.values())
            or is_kept.sum() > LABELS_TRIED
            or np.any(is_other & ~is_kept & ~np.isnan(values))
        ):
            return None
        pairs = zip(
            values[is_kept].tolist(), self._form_of_labels(column)[is_kept].tolist(), strict=True
        )
        return dict(zip(labels[is_kept], pairs, strict=True))

    def _quantities(self, column: Column) -> Quantities:
        decimal = "" if column.is_numeric else self.decimal
        return column.parsed(read_quantities, decimal or column.cell_format.decimal)

    def _has_new_unit(self, form: Form) -> bool:
        """Say whether a unit may change a number's meaning. To add or drop a currency does not."""
        if form.text in self.forms or conversion(unit := form.unit, self.unit):
            return False
        return bool(self.unit or unit not in CURRENCIES) if unit else self.unit == "%"

    @property
    def _usual(self) -> str:
        return (
            f"most training rows had {f'the unit {quote(self.unit)}' if self.unit else 'no unit'}"
        )


def _is_plain(column: Column) -> bool:
    """Say whether the cells are stored as numbers. An infinity is read as the word that it is."""
    return column.is_numeric and not np.isinf(column.stored_numbers.value_range[:2]).any()


def _needs_option(column: Column) -> bool:
    """Say whether the user must settle a mark. In Python the decimal mark is a point by custom."""
    return not (column.is_numeric or column.cell_format.is_of_frame)


def _own_decimal(column: Column) -> str:
    """Return the decimal mark that a column's cells show, if the table's would not do."""
    table, text = column.cell_format, column.labels.distinct.iloc[:LABELS_TRIED]
    if table.is_decimal_given or not text.str.contains("[.,]").any():
        return ""
    misfits = {mark: read_quantities(text, mark).has_other_mark.sum() for mark in ".,"}
    if misfits["."] != misfits[","]:
        mark = min(misfits, key=misfits.__getitem__)
        return mark if table.ambiguous or mark != table.decimal else ""
    if text.str.fullmatch("[^0-9.,]*[0-9]{1,3}[^0-9.,]*").any():
        for mark in table.ambiguous:
            if are_ambiguous(text, mark).sum() >= _MANY_THOUSANDS:
                return OTHER_MARK[mark]
    return ""


def _unit(found: Quantities, shared: list[int]) -> str:
    """Return the commonest unit, or if numbers also stand alone, the one that they resemble."""

    def size(code: int) -> float:
        values: Array = np.abs(found.values[found.codes == code])
        return float(np.log(np.median(known))) if (known := values[values > 0]).size else np.nan

    if not (with_unit := [code for code in shared if found.forms[code].unit]):
        return ""
    if 0 in shared:
        with_unit.sort(key=lambda code: np.nan_to_num(abs(size(code) - size(0)), nan=np.inf))
    return found.forms[with_unit[0]].unit
