"""The user's choices of how to read a file."""

from dataclasses import dataclass, field

from stopwise._columns.column import CellFormat
from stopwise._memory import Budget


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, and which columns are needed. An option that is None is inferred."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    cell_format: CellFormat = field(default_factory=CellFormat)
    wanted: tuple[str, ...] = ()  # column names, by which the header row is recognised
    verbatim: tuple[str, ...] = ()  # columns to keep as text, even if they look like numbers
    keeps_every_row: bool = False  # whether to keep a row in which every cell is missing
    header_row: int | None = None  # counted from 1, or 0 if the file has no header
    skip_rows: tuple[range, ...] = ()
    memory_limit: float | None = None  # in bytes

    def __post_init__(self) -> None:
        separator = self.separator or ","
        if len(separator) > 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError(f"--separator takes one mark, such as ; or tab, not {separator!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"--encoding takes a name such as utf-8, utf-16 or cp1252, not {self.encoding!r}."
            ) from None

    @property
    def budget(self) -> Budget:
        """The memory that reading may take."""
        return Budget.of(self.memory_limit)

    def skips(self, row: int) -> bool:
        """Say whether the user asked to skip the row of this number."""
        return any(row in span for span in self.skip_rows)
