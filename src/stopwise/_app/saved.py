"""Reading a file of new rows as a saved model's training file was read."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import stopwise
from stopwise._files import ReadOptions, Table


class Saved:
    """A loaded model, and the record of its fit."""

    def __init__(self, path: Path) -> None:
        self.model = stopwise.load(path)
        self.record = stopwise.describe(self.model).record
        self._has_names = hasattr(self.model, "feature_names_in_")

    def options(self, options: ReadOptions, others: list[str], *codes: str) -> ReadOptions:
        """Say how to read the model's columns and some `others`, with any more codes for gaps."""
        given, record = options.cell_format, self.record
        cell_format = replace(
            given,
            missing=(*given.missing, *record["missing"], *codes),
            decimal=record["decimal"],
            is_decimal_trained=True,
            date_format=given.date_format or record["date_format"],
        )
        wanted = *(record["columns"] if self._has_names else ()), *others
        return replace(options, wanted=wanted, cell_format=cell_format)

    def inputs(self, table: Table, others: list[str]) -> Table:
        """Return the model's X. If it has no names, it takes all but the `others` in order."""
        return table if self._has_names else table.without(others)

    def used(self, table: Table, others: list[str]) -> set[str]:
        """Return the names of the table's columns that the model reads."""
        inputs = self.inputs(table, others)
        columns = inputs.select(list(self.record["columns"])) if self._has_names else inputs.columns
        return {column.name for column in columns}

    @staticmethod
    def exposure(table: Table, name: str | None) -> Any:
        """Return the column of exposures. If the table lacks it, the model's error says so."""
        return table.get(name) if name and table.has(name) else name
