"""Telling what a column holds, and so whether and how it becomes features."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stopwise._tables import dates, numbers
from stopwise._tables.column import Column
from stopwise._types import Array, Mask

Kind: TypeAlias = Literal["number", "date", "time of day", "text", "empty"]

_THINGS = (
    "account|animal|case|client|cust|customer|employee|invoice|order|participant|patient|person|"
    "record|row|sample|serial|specimen|student|subj|subject|ticket|user"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uuid|guid|identifier)|id .*|(.* )?({_THINGS}) ?(id|key|no|nr|num|number)|"
    r"index|row|no|nr|participant|patient|subj|subject|mrn|ssn|(.* )?phone|unnamed \d+"
)
_CODE = re.compile(r"(.* )?(zip|zipcode|postcode|postal|sku|(?<!of )code)")
_DATE = re.compile(r"(.* )?(?<!to )(date|datetime|datum|fecha)|(date|datum|fecha) .*")
_ELAPSED = re.compile(r"(.* )?(t|x|time|age|step|period|minute|hour|day|week|month|quarter|year)s?")
# More values than this, on so few rows each, name the rows rather than describe them.
_MANY_VALUES, _FEW_ROWS = 20, 10
# Fewer things than this are likely all that there are, so no new one will come.
_MANY_THINGS = 8
_LABELS_TRIED = 1_000


class Reading(NamedTuple):
    """What to make of a column."""

    use: Literal["number", "category", "date", "time of day", "identifier", "empty"]
    names_things: bool = False  # so that rows which share a value may be of the same thing


def kind_of(column: Column) -> Kind:
    """Return what most cells are. The others will be errors, and never a change of kind."""
    if column.is_temporal:
        return "empty" if np.isnan(column.days().extent.low) else "date"
    if column.is_numeric:
        values, extent = column.measured
        return "empty" if np.isnan(extent.low) else _number_or_date(column, values)
    if not len(column.labels.distinct):
        return "empty"
    if not column.labels.distinct.str.contains("[0-9]").any():
        return "text"

    # The commonest labels decide.
    common = np.argsort(-(counts := column.labels.counts), kind="stable")[:_LABELS_TRIED]
    text, counts = column.labels.distinct.iloc[common].reset_index(drop=True), counts[common]
    values = numbers.read_numbers(text, column.spelling.decimal)

    def share(fits: Mask) -> float:
        return float(max(counts[fits].sum() / counts.sum(), fits.mean()))

    if share(~np.isnan(values)) > 0.5:
        return _number_or_date(column, values)
    as_dates = max(share(~np.isnan(dates.read_dates(text, day_first=way))) for way in (True, False))
    if max(as_dates, as_clock := share(~np.isnan(dates.read_clock(text)))) > 0.5:
        return "date" if as_dates >= as_clock else "time of day"
    is_measure = len(text) > _MANY_VALUES and share(numbers.resemble_numbers(text)) > 0.5
    return "number" if is_measure else "text"


def reading_of(column: Column, *, may_count_rows: bool) -> Reading:
    """Decide on a feature by its kind, its name, and how often its values repeat."""
    kind, words = kind_of(column), _words(column.name)
    is_identifier, is_code = (bool(pattern.fullmatch(words)) for pattern in (_IDENTIFIER, _CODE))
    if kind == "number":
        if not ((is_identifier or is_code) and _is_whole(column)):
            is_counter = may_count_rows and not _ELAPSED.fullmatch(words) and _counts_rows(column)
            return Reading("identifier" if is_counter else "number")
    elif kind != "text":
        return Reading(kind)

    counts = column.labels.counts
    n_values, rows_each = len(counts), counts.mean()
    if (n_values > _MANY_VALUES and rows_each < 2) or (n_values > 2 and rows_each == 1):
        return Reading("identifier", names_things=True)
    if is_identifier:
        is_telling = rows_each >= _FEW_ROWS or n_values <= _MANY_VALUES
        return Reading(
            "category" if is_telling else "identifier", names_things=n_values >= _MANY_THINGS
        )
    are_serials = column.labels.distinct.str.fullmatch(r"[^ ]*[0-9][^ ]*").all() and not is_code
    return Reading("category", are_serials and n_values > _MANY_VALUES and rows_each < _FEW_ROWS)


def _words(name: str) -> str:
    """Return a name such as "PatientID" or "patient_id" as "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _number_or_date(column: Column, values: Array) -> Kind:
    if not _DATE.fullmatch(_words(column.name)):
        return "number"
    known = np.unique(values[~np.isnan(values)])
    return "number" if np.isnan(dates.numbers_as_days(known)).any() else "date"


def _is_whole(column: Column) -> bool:
    values = column.numbers() if column.is_numeric else column.label_numbers
    return not np.any(values % 1 > 0)


def _counts_rows(column: Column) -> bool:
    """Say whether a column is 1, 2, 3 and so on, give or take rows that were removed."""
    values, (low, high, _) = column.measured
    if not (low >= 0 and _MANY_VALUES <= len(values) <= high + 1 <= 1.2 * len(values)):
        return False
    steps = np.diff(values)
    return bool(np.all(steps >= 1) and not np.any(steps % 1))
