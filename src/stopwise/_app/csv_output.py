"""Writing a table as CSV in which users' text stays text."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd

from stopwise._app import console
from stopwise._files import PARQUET, WORKBOOKS

# A spreadsheet runs a cell that starts like this as a formula, unless it is a signed number.
_FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\n]"
_SIGNED_NUMBER = r"[+-][0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?"


def check_name(option: str, path: Path | None) -> None:
    """Raise if a file's name says that it is of another format."""
    if path and path.suffix.lower() in (*WORKBOOKS, *PARQUET, ".gz", ".tsv"):
        raise ValueError(f"The table is written as CSV, so {option} cannot end in {path.suffix}.")


def write_csv(rows: pd.DataFrame, stream: BinaryIO, *, is_terminal: bool) -> None:
    """Add UTF-8 CSV, escaping spreadsheet formulas and, for a terminal, control characters."""

    def escaped(text: pd.Series) -> pd.Series:
        # Replace carriage returns, because pandas would not quote them and they would start a row.
        text = text.str.replace("\r\n?", "\n", regex=True)
        is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
        text = text.mask(is_formula, "'" + text)
        return text.map(console.without_controls) if is_terminal else text

    table = rows.apply(lambda cells: escaped(cells) if cells.dtype == "str" else cells)
    header = False if stream.tell() else list(escaped(pd.Series(table.columns)))
    table.to_csv(stream, header=header, index=False, lineterminator="\n")
