"""What a reader is told about a file."""

from dataclasses import dataclass, field

from stopwise._tables.column import Spelling


@dataclass(frozen=True)
class Request:
    """The user's word on how a file is written, where given, and what is needed from it."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    spelling: Spelling = field(default_factory=Spelling)
    wanted: tuple[str, ...] = ()  # names by which to know the header
    verbatim: tuple[str, ...] = ()  # columns whose text must not be taken for numbers
    keeps_every_row: bool = False  # even one in which every cell says NA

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
