"""Putting tables into the benchmark page."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def line(row):
    """Return a row of a Markdown table."""
    return f"| {' | '.join(map(str, row))} |"


def markdown(header, rows):
    """Return a Markdown table."""
    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))


def with_table(page, name, table, setting):
    """Return the page with this table, and the parts of its setting that are not the usual ones.

    The page gives the usual hardware and versions once, before its first section.
    """
    usual = " ".join(page.split("\n## ")[0].split())
    unusual = [part for part in setting if not re.search(rf"\b{re.escape(part)}(?!\w)", usual)]
    note = f"\nMeasured with {', '.join(unusual)}.\n" if unusual else ""
    return with_section(page, name, f"{table}\n{note}")


def with_section(page, name, text):
    """Return the page with `text` between the marker of this name and the next end marker."""
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    before, rest = page.split(start)
    # Without a blank line, some Markdown parsers take the end marker for a row of the table.
    gap = "\n" * text.endswith("|\n")
    return before + start + text + gap + rest[rest.index(end) :]
