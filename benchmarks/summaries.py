"""Reducing a table that has a row for each data set to the summary that the page keeps.

Such a table has `Figure` columns in its header. Each is reduced to its median, geometric mean and
worst value. The summary is computed from the printed cells, so a reader can check it against them.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

STATISTICS = "Median", "Geometric mean", "Worst"
REFUSED = "refused"  # in place of a figure, if stopwise would not fit the data set


@dataclass(frozen=True)
class Figure:
    """A column of numbers, none negative, to summarise."""

    title: str
    worst: Callable = max
    part: int = 0  # which number to read, in a cell such as "1.02 / 1.10 / 1.29"

    def __str__(self):
        return self.title


@dataclass(frozen=True)
class Group:
    """A column of labels. The rows with each label are summarised apart."""

    title: str
    total: str = ""  # if given, the label of a further summary of all those rows together

    def __str__(self):
        return self.title


def summary(header, rows):
    """Return the header and rows of a table's summary, or None if it has no `Figure`."""
    figures = {index: title for index, title in enumerate(header) if isinstance(title, Figure)}
    if not figures:
        return None
    groups = _grouped(header, rows)
    counts = [_count([row[min(figures)] for row in own]) for own in groups.values()]
    cells = [
        [_statistics(figure, [row[index] for row in own]) for index, figure in figures.items()]
        for own in groups.values()
    ]
    if len(figures) <= len(groups):
        corner = *(title for title in header if isinstance(title, Group)), "Sets"
        labels = [(*key, count) for key, count in zip(groups, counts, strict=True)]
        return _laid_out(corner, labels, figures.values(), cells)
    # The table is narrower with a row for each figure.
    titles = [", ".join([*key, f"{count} sets"]) for key, count in zip(groups, counts, strict=True)]
    corner = titles if len(groups) == 1 else [""]
    labels = [(figure,) for figure in figures.values()]
    return _laid_out(corner, labels, titles, zip(*cells, strict=True))


def _laid_out(corner, labels, titles, cells):
    """Give each statistic a column if there is room, and otherwise put all three in one cell."""
    rows = zip(labels, cells, strict=True)
    if len(titles) == 1:
        return (*corner, *STATISTICS), [(*label, *only) for label, (only,) in rows]
    return (*corner, *titles), [(*label, *map(" / ".join, own)) for label, own in rows]


def _grouped(header, rows):
    """Return the rows of each group. A total follows the last of the groups that it covers."""
    columns = {index: title for index, title in enumerate(header) if isinstance(title, Group)}
    groups = {}
    for row in rows:
        key = tuple(row[index] for index in columns)
        groups.setdefault(key, []).append(row)
        if (total := tuple(own.total or row[index] for index, own in columns.items())) != key:
            groups[total] = [*groups.pop(total, []), row]
    return groups


def _count(cells):
    n_refused = cells.count(REFUSED)
    return f"{len(cells) - n_refused}" + f", and {n_refused} {REFUSED}" * (n_refused > 0)


def _statistics(figure, cells):
    """Return them to about three digits, and to no more decimals than the cells have."""
    texts = [cell.split(" / ")[figure.part] for cell in cells if cell not in (REFUSED, "")]
    if not texts:
        return [REFUSED if REFUSED in cells else "–"] * len(STATISTICS)
    values = [float(text.replace(",", "")) for text in texts]
    decimals = max(len(text.partition(".")[2]) for text in texts)
    mean = statistics.geometric_mean(values) if min(values) else None
    results = statistics.median(values), mean, figure.worst(values)
    return ["–" if x is None else f"{x:,.{min(decimals, _decimals(x))}f}" for x in results]


def _decimals(value):
    if value < 1.1:  # three digits would hide a small loss, such as 1.004
        return 3
    return max(2 - math.floor(math.log10(float(f"{value:.3g}"))), 0)
