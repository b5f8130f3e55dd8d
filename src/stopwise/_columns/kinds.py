"""Inferring what a column holds, and from that how to use it as a feature or as the target."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stopwise._columns import dates, numbers
from stopwise._columns.column import Column
from stopwise._text import natural_sort, normalised, quote
from stopwise._types import Array, Indices, Mask

Kind: TypeAlias = Literal["number", "date", "time of day", "text", "empty"]

# The patterns below are matched against a column's name, in the form that `_words` returns.
_ENTITIES = (
    "account|animal|case|client|cust|customer|employee|invoice|order|participant|patient|person|"
    "record|row|sample|serial|specimen|student|subj|subject|ticket|user"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uuid|guid|identifier)|id .*|(.* )?({_ENTITIES}) ?(id|key|no|nr|num|number)|"
    r"index|row|no|nr|participant|patient|subj|subject|mrn|ssn|(.* )?phone|unnamed \d+"
)
_CODE = re.compile(r"(.* )?(zip|zipcode|postcode|postal|sku|(?<!of )code)")
_DATE = re.compile(r"(.* )?(?<!to )(date|datetime|datum|fecha)|(date|datum|fecha) .*")
_ELAPSED = re.compile(r"(.* )?(t|x|time|age|step|period|minute|hour|day|week|month|quarter|year)s?")
# A column is likely an identifier if it has over 20 values, and under 10 rows for each value.
_MANY_VALUES, _FEW_ROWS = 20, 10
# If an identifier has fewer values than this, new rows likely have the same ones. Its repeats then
# do not bias the held-out score, and get no warning.
_MANY_ENTITIES = 8
_REPEATS = 1.2  # the fewest rows for each label, on average, from which something can be learned
_MOST_SPELLINGS = 3
_LABELS_TRIED = 1_000
MOST_CLASSES = 1_000
# A target of 0, 1, 2... is taken as classes if it has at most this many values, and the rarest has
# at least this share of the commonest one's rows.
_MOST_CODES, _RAREST_CODE = 30, 0.2
_NAMES_OF_CLASSES = re.compile(r"\b(class|label|category|type|species|variety|cultivar)\b")


class Usage(NamedTuple):
    """How to use a column as a feature."""

    use: Kind | Literal["category", "common categories", "identifier"]
    identifies_entity: bool = False  # whether rows with the same value may be of one entity


def kind_of(column: Column) -> Kind:
    """Return the kind of most cells. A cell of another kind raises later, when it is parsed."""
    if column.is_temporal:
        return "empty" if np.isnan(column.days().value_range.low) else "date"
    if column.is_numeric:
        values, value_range = column.parsed_numbers
        return "empty" if np.isnan(value_range.low) else _number_or_date(column, values)
    if not len(column.labels.distinct):
        return "empty"
    if not column.labels.distinct.str.contains("[0-9]").any():
        return "text"

    # Parse only the commonest labels, which is enough to find the kind of most cells.
    common = np.argsort(-(counts := column.labels.counts), kind="stable")[:_LABELS_TRIED]
    text, counts = column.labels.distinct.iloc[common].reset_index(drop=True), counts[common]
    values = numbers.read_numbers(text, column.cell_format.decimal)

    def share(fits: Mask) -> float:
        return float(max(counts[fits].sum() / counts.sum(), fits.mean()))

    if text.str.fullmatch(r"\([0-9]+\)").all():  # labels such as (1) and (2), not debts
        return "text"
    if share(~np.isnan(values)) > 0.5:
        return _number_or_date(column, values)
    if (form := column.date_format) and share(~np.isnan(dates.read_formatted(text, form))) > 0.5:
        return "date"
    as_dates = max(share(~np.isnan(dates.read_dates(text, day_first=way))) for way in (True, False))
    if max(as_dates, as_clock := share(~np.isnan(dates.read_clock(text)))) > 0.5:
        return "date" if as_dates >= as_clock else "time of day"
    has_units = len(text) > _MANY_VALUES and share(numbers.resemble_numbers(text)) > 0.5
    return "number" if has_units else "text"


def infer_usage(column: Column, *, may_count_rows: bool) -> Usage:
    """Choose how to use a column, from its kind, its name, and how often its values repeat."""
    kind, words = kind_of(column), _words(column.name)
    is_identifier, is_code = (bool(pattern.fullmatch(words)) for pattern in (_IDENTIFIER, _CODE))
    if kind == "number":
        if not ((is_identifier or is_code) and _is_whole(column)):
            is_counter = may_count_rows and not _ELAPSED.fullmatch(words) and _counts_rows(column)
            return Usage("identifier" if is_counter else "number")
    elif kind != "text":
        return Usage(kind)

    counts = column.labels.counts
    n_values, rows_each = len(counts), counts.mean()
    if (n_values > _MANY_VALUES and rows_each < 2) or (n_values > 2 and rows_each == 1):
        return Usage("identifier", identifies_entity=True)
    if is_identifier:
        is_informative = rows_each >= _FEW_ROWS or n_values <= _MANY_VALUES
        return Usage(
            "category" if is_informative else "identifier",
            identifies_entity=n_values >= _MANY_ENTITIES,
        )
    are_serials = column.labels.distinct.str.fullmatch(r"[^ ]*[0-9][^ ]*").all() and not is_code
    return Usage("category", are_serials and n_values > _MANY_VALUES and rows_each < _FEW_ROWS)


def usage_of_many_labels(column: Column, usage: Usage, *, is_given: bool) -> Usage:
    """Revise a usage, for a model that can learn from free text and from very many labels."""
    if usage.use == "number" and not is_given and _has_varied_text(column):
        usage = Usage("category")
    is_row_number = usage.use == "identifier" and not usage.identifies_entity
    if usage.use not in ("category", "identifier") or is_row_number:
        return usage
    labels, rows_each = column.labels.distinct, column.labels.counts.mean()
    if usage.use == "category" and len(labels) <= _MANY_VALUES:
        return usage
    if not (is_given or column.is_numeric or _IDENTIFIER.fullmatch(_words(column.name))):
        has_words = labels.iloc[:_LABELS_TRIED].str.contains(" ").mean() > 0.5
        if rows_each < 2 or (has_words and rows_each < _FEW_ROWS):
            return usage._replace(use="text")
    has_repeats = is_given or rows_each >= _REPEATS
    return usage._replace(use="common categories") if has_repeats else usage


def _has_varied_text(column: Column) -> bool:
    """Say whether numbers are mixed with more text than units or codes for gaps explain."""
    if column.is_numeric:
        return False
    others = column.labels.distinct[np.isnan(column.label_numbers)]
    return bool(others.str.replace(r"[0-9.,\s]", "", regex=True).nunique() > _MOST_SPELLINGS)


def _words(name: str) -> str:
    """Return a name such as "PatientID" or "patient_id" as "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _number_or_date(column: Column, values: Array) -> Kind:
    if not _DATE.fullmatch(_words(column.name)):
        return "number"
    if column.date_format:
        return "date"
    known = np.unique(values[~np.isnan(values)])
    return "number" if np.isnan(dates.numbers_as_days(known)).any() else "date"


def _is_whole(column: Column) -> bool:
    values = column.numbers() if column.is_numeric else column.label_numbers
    return not np.any(values % 1 > 0)


def _counts_rows(column: Column) -> bool:
    """Say whether a column counts the rows as 1, 2, 3 and so on, allowing for a few removed."""
    values, (low, high, _) = column.parsed_numbers
    if not (low >= 0 and _MANY_VALUES <= len(values) <= high + 1 <= 1.2 * len(values)):
        return False
    steps = np.diff(values)
    return bool(np.all(steps >= 1) and not np.any(steps % 1))


def infer_task(target: Column) -> tuple[str, str]:
    """Return the task that a target suggests, and a note if the other task is plausible too."""
    kind = kind_of(target)
    if kind == "text":
        if len(labels := target.labels.distinct) > 4 and numbers.resemble_numbers(labels).all():
            raise ValueError(
                f"The target {quote(target.name)} has numbers with text on them, such as "
                f"{quote(labels[0])}. Remove the text, or add --task classification."
            )
        return "classification", ""
    if kind != "number":
        raise ValueError(
            f"The target {quote(target.name)} holds a {kind} in each row. Give a column of "
            "numbers or classes, or use --task classification."
        )
    values = target.numbers()
    if len(np.unique(values[:1_000])) > _MOST_CODES:
        return "regression", ""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > _MOST_CODES or np.any(distinct % 1) or counts.mean() < 2:
        return "regression", ""
    # Counts are also 0, 1, 2..., but unlike class codes their largest values are rare.
    are_codes = np.array_equal(distinct, np.arange(len(distinct)))
    are_codes &= counts.min() >= _RAREST_CODE * counts.max()
    has_class_name = _NAMES_OF_CLASSES.search(normalised(target.name).replace("_", " "))
    if len(distinct) == 2 or are_codes or has_class_name:
        return "classification", "--task regression would treat them as amounts"
    return "regression", f"--task classification would treat its {len(distinct)} values as classes"


def classes_of(target: Column) -> tuple[list[str], Indices]:
    """Return the sorted class labels, and each row's index in them."""
    labels, name = target.labels.distinct, quote(target.name)
    if len(labels) > MOST_CLASSES or target.labels.counts.mean() < 2:
        raise ValueError(
            f"The target {name} has {len(labels):,} different labels in {len(target.cells):,} "
            f"rows. There can be {MOST_CLASSES:,} classes at most, with two rows each on average."
            "\nIf they are amounts, use --task regression."
        )
    classes = natural_sort(labels.tolist())
    return classes, target.indices_in(classes)[0]
