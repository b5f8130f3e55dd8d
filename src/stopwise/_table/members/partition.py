"""Splitting rows into regions of nearby ones. The splits do not look at the targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._caching import cached_property
from stopwise._graph import is_traced
from stopwise._records import record
from stopwise._types import Array, Indices

# Few power iterations leave the direction partly random, so that two trees have different borders.
_POWER_ITERATIONS = 2
_TIE = 1e-9  # rows that are closer than this are kept together, so that rounding cannot part them


@record
@dataclass(frozen=True)
class Branch:
    """Sends a row left if its position along `direction` is below `threshold`."""

    direction: Array
    threshold: float
    left: "Branch | int"  # an integer is the number of a leaf
    right: "Branch | int"

    @cached_property
    def directions(self) -> Array:
        """Its own, those of all the branches to its left, and those to its right."""
        below = (own.directions for own in (self.left, self.right) if isinstance(own, Branch))
        return np.vstack([self.direction, *below])


def partition(
    Z: Array, size: int, generator: np.random.Generator
) -> tuple[Branch | int, list[Indices]]:
    """Return a tree and the rows of each leaf, which are at most `size` unless they coincide."""
    leaves: list[Indices] = []

    def grown(rows: Indices) -> Branch | int:
        if (n_leaves := -(-len(rows) // size)) > 1:
            direction = _leading_direction(own := Z[rows], generator)
            ordered = np.sort(positions := own @ direction)
            if (gaps := np.flatnonzero(np.diff(ordered) > _TIE)).size:
                gap = gaps[np.abs(gaps + 1 - len(rows) * (n_leaves // 2) / n_leaves).argmin()]
                is_left = positions < (threshold := float(ordered[gap : gap + 2].mean()))
                return Branch(direction, threshold, grown(rows[is_left]), grown(rows[~is_left]))
        leaves.append(rows)
        return len(leaves) - 1

    return grown(np.arange(len(Z))), leaves


def routed(tree: Branch | int, Z: Array) -> Iterator[tuple[int, Indices]]:
    """Yield each leaf that some rows of Z fall in, with those rows."""

    def under(node: Branch | int, positions: Array, rows: Indices) -> Iterator[tuple[int, Indices]]:
        if not isinstance(node, Branch):
            yield node, rows
        elif rows.size:
            is_left = positions[0].take(rows) < node.threshold
            n_left = len(node.left.directions) if isinstance(node.left, Branch) else 0
            yield from under(node.left, positions[1:], rows.compress(is_left))
            yield from under(node.right, positions[1 + n_left :], rows.compress(~is_left))

    return under(tree, tree.directions @ Z.T if isinstance(tree, Branch) else Z, np.arange(len(Z)))


def leaf_of(tree: Branch | int, Z: Array) -> Any:
    """Return the number of each row's leaf. This suits one row, or a graph's rows."""
    if not isinstance(tree, Branch):
        return tree
    is_left = Z @ tree.direction < tree.threshold
    if is_traced(Z):
        return np.where(is_left, leaf_of(tree.left, Z), leaf_of(tree.right, Z))
    return leaf_of(tree.left if is_left else tree.right, Z)


def _leading_direction(Z: Array, generator: np.random.Generator) -> Array:
    centred, direction = Z - Z.mean(axis=0), generator.standard_normal(Z.shape[1])
    for _ in range(_POWER_ITERATIONS):
        direction = centred @ direction @ centred
        direction /= np.linalg.norm(direction) or 1
    return np.asarray(direction)
