"""Finding columns that say whom a row is about, such as a patient. This only draws a warning."""

import re
from collections.abc import Iterator

import numpy as np

from stopwise._columns.column import LABELS_TRIED, Column
from stopwise._columns.evidence import FEW_ROWS, MANY_LABELS
from stopwise._diagnostics import Diagnostic
from stopwise._table.preparing import Prepared
from stopwise._text import counted, name_in_words, quote

#: A smaller share of repeated rows hardly biases the score.
MANY_REPEATS = 0.1
_ENTITIES = (
    "account|animal|case|client|cust|customer|employee|invoice|order|participant|patient|person|"
    "record|sample|serial|specimen|student|subj|subject|ticket|user"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uuid|guid|identifier)|(id )?({_ENTITIES}) ?(id|key|no|nr|num|number)|"
    rf"id ({_ENTITIES})|participant|patient|subj|subject|mrn|ssn"
)
# If an identifier has fewer values than this, new rows likely have the same ones. Its repeats then
# do not bias the held-out score.
_MANY_ENTITIES = 8


def repeated_identifiers(prepared: Prepared) -> Iterator[Diagnostic]:
    """Report the identifiers whose repeats let held-out rows be recognised."""
    kinds = {encoder.column: encoder.kind for encoder in prepared.encoding.encoders}
    unused = [name for name, why in prepared.encoding.set_aside.items() if why != "ignored"]
    others = [column for column in prepared.used.columns if column.name in unused]
    for column in (*prepared.columns, *others):
        if column.name in prepared.listed or not _is_identifier(column, kinds.get(column.name)):
            continue
        counts = column.labels.counts
        if counts[counts > 1].sum() >= MANY_REPEATS * len(column.cells):
            yield Diagnostic(
                "repeated_identifier",
                f"{quote(column.name)} looks like an identifier, and repeats: "
                f"{counted(len(counts), 'value')} in {counted(int(counts.sum()), 'row')}. If the "
                "model is for new ones, the score is too good.",
                f"Pass groups={quote(column.name)} to fit, to hold each one's rows out together.",
                columns=(column.name,),
            )


def _is_identifier(column: Column, kind: str | None) -> bool:
    """Say whether a column has an identifier's name, or many labels with digits and no spaces."""
    is_named = bool(_IDENTIFIER.fullmatch(name_in_words(column.name)))
    if kind not in (None, "category", "text") and not (is_named and kind == "number"):
        return False
    if column.order:
        return False
    if column.is_numeric:
        values = column.stored_numbers.values
        if not is_named or np.any(values > np.floor(values)):
            return False
    labels, counts = column.labels.distinct.iloc[:LABELS_TRIED], column.labels.counts
    if is_named:  # A person's name has up to three words. Longer text is prose.
        return len(counts) >= _MANY_ENTITIES and labels.str.count(" ").median() < 3
    has_digits = labels.str.fullmatch(r"[!-~]*[0-9][!-~]*").all()
    return bool(len(counts) > MANY_LABELS and counts.mean() < FEW_ROWS and has_digits)
