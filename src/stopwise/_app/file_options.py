"""Parsing the options that say how to read a file, which four subcommands share."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stopwise._app.options import READING

if TYPE_CHECKING:  # so that --help does not import pandas
    from stopwise._files import ReadOptions


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a subcommand, which finds them in its context's parameters."""
    own = inspect.signature(command)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in READING.items()
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(**{name: given[name] for name in own.parameters})

    vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *added])
    run.__annotations__ = command.__annotations__ | READING
    return run


def read_options(given: Mapping[str, Any]) -> "ReadOptions":
    """Return the options for reading, from a subcommand's parameters by name."""
    from stopwise._files import CellFormat, ReadOptions, check_first_year, check_format

    codes = tuple(code.strip() for code in given["missing"] or [])
    codes += tuple(map(_exception, given["not_missing"] or []))
    if (date_format := given["date_format"]) is not None:
        check_format(date_format)
    check_first_year(given["first_year"])
    return ReadOptions(
        encoding=given["encoding"],
        separator="\t" if given["separator"] in ("tab", r"\t") else given["separator"],
        decimal=given["decimal"],
        sheet=given["sheet"],
        cell_format=CellFormat(
            day_first=given["day_first"],
            missing=codes,
            date_format=date_format,
            first_year=given["first_year"],
        ),
        header_row=_header_row(given["header_row"], given["no_header"]),
        skip_rows=_row_ranges(given["skip_rows"]),
        memory_limit=_bytes(given["memory_limit"]),
    )


def _exception(text: str) -> str:
    """Return NA or COLUMN=NA as !NA or COLUMN=!NA, which a model stores with the other codes."""
    from stopwise._files import MISSING_CODES

    column, equals, code = text.strip().rpartition("=")
    if code not in MISSING_CODES:
        raise ValueError(f"--not-missing takes a code such as NA or null, not {code!r}.")
    return f"{column}{equals}!{code}"


def _header_row(row: int | None, no_header: bool) -> int | None:
    if row is not None and no_header:
        raise ValueError("--header-row and --no-header contradict each other. Choose one.")
    if row is not None and row < 1:
        raise ValueError(f"--header-row counts from 1, so it cannot be {row}.")
    return 0 if no_header else row


def _row_ranges(text: str | None) -> tuple[range, ...]:
    spans = []
    for part in [] if text is None else text.split(","):
        ends = re.fullmatch(r"([0-9]{1,15})(?: ?[-–] ?([0-9]{1,15}))?", part.strip())
        if not ends or not 0 < int(ends[1]) <= int(ends[2] or ends[1]):
            raise ValueError(f"--skip-rows takes rows from 1 up, such as 3,10-12, not {text!r}.")
        spans.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
    return tuple(spans)


def _bytes(text: str | None) -> float | None:
    if text is None:
        return None
    size = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(?:([KMGT])(I?))?B?", text.strip().upper())
    if not size or not float(size[1]):
        raise ValueError(f"--memory-limit takes a size such as 500MB or 4GB, not {text!r}.")
    return float(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))
