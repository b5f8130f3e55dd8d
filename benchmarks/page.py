"""Putting tables into the benchmark page."""

from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def with_section(page, name, text):
    """Return the page with `text` between the marker of this name and the next end marker."""
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    before, rest = page.split(start)
    return before + start + text + rest[rest.index(end) :]
