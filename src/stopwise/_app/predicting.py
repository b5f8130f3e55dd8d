"""``stopwise predict``."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

import stopwise
from stopwise._app.csv_output import check_name, write_csv
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.outputs import check_predictions
from stopwise._app.saved import Saved
from stopwise._files import (
    ReadOptions,
    Table,
    is_long_text,
    read_parts,
    read_table,
)
from stopwise._progress import Listener
from stopwise._text import quote
from stopwise._writing import replacing


@dataclass(frozen=True)
class Job:
    """What to predict, and where it goes. `wanted` has arguments of `predict_chunks`."""

    saved: Saved
    keep: list[str]
    wanted: dict[str, Any]
    out: Path | None
    show: Listener
    force: bool

    def __post_init__(self) -> None:
        check_name("--out", self.out)

    def run(self, data: Path, options: ReadOptions, spool: BinaryIO) -> list[stopwise.Diagnostic]:
        """Write a row of predictions to `spool` for each row of the file."""
        self.show("Reading", 0)
        options = replace(options, verbatim=tuple(self.keep), keeps_every_row=True)
        options = self.saved.options(options, self._others)
        if not is_long_text(data):
            return self._write([(read_table(data, options), 1.0)], spool)
        try:
            return self._write(read_parts(data, options), spool)
        except _RefusalError:
            raise
        except ValueError as error:  # All rows together may settle what a part leaves unclear.
            try:
                table = read_table(data, options)
            except MemoryError:
                raise error from None
        spool.seek(0)
        spool.truncate()
        return self._write([(table, 1.0)], spool)

    @property
    def _exposure(self) -> str | None:
        return self.wanted["exposure"] or self.saved.record.get("exposure")

    @property
    def _others(self) -> list[str]:
        return [*self.keep, *filter(None, [self._exposure])]

    def _write(
        self, parts: Iterable[tuple[Table, float]], spool: BinaryIO
    ) -> list[stopwise.Diagnostic]:
        saved, tables, done = self.saved, list[Table](), [0.0, 0.0]

        def inputs() -> Iterator[Table]:
            for table, share in parts:
                if not spool.tell():
                    self._check(table)
                tables[:], done[:] = [table], [done[1], share]
                yield saved.inputs(table, self._others)

        def show(stage: str, share: float) -> None:
            self.show(stage, done[0] + share * (done[1] - done[0]))

        exposures = (saved.exposure(tables[0], self._exposure) for _ in count())
        wanted: dict[str, Any] = self.wanted | {"exposure": exposures, "verbose": show}
        with caught_diagnostics() as diagnostics:
            for frame in stopwise.predict_chunks(saved.model, inputs(), **wanted):
                kept = {column.name: column.as_written() for column in tables[0].select(self.keep)}
                if clashes := set(kept) & set(frame):
                    raise _RefusalError(
                        f"--keep {quote(min(clashes))} has the name of a column of the output."
                    )
                rows = pd.concat([pd.DataFrame(kept), frame.reset_index(drop=True)], axis=1)
                write_csv(rows, spool, is_terminal=self.out is None and sys.stdout.isatty())
        return diagnostics

    def _check(self, table: Table) -> None:
        """Raise if the table lacks a column, or if the output would replace what it should not."""
        try:
            kept = {column.name for column in table.select(self.keep)}
            used = self.saved.used(table, self._others)
            if self.out and not self.force:
                check_predictions(self.out, kept, set(table.names), used)
        except ValueError as error:
            raise _RefusalError(*error.args) from None


class _RefusalError(ValueError):
    """An error that reading more rows cannot change."""


def deliver(spool: BinaryIO, out: Path | None) -> None:
    """Copy the finished predictions to their file, or to standard output."""
    spool.seek(0)
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream:
        shutil.copyfileobj(spool, stream)
