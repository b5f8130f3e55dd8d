"""Several small networks as one array, with their gradients and the optimiser that trains them.

The hidden layers take Muon's steps (Jordan and others, 2024), which move all their directions
equally. The other parameters take Adam's.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stopwise._operators.numba_loops import TILE
from stopwise._table.members.likelihood import single
from stopwise._types import Array, Indices

WIDTH = TILE  # a layer's units, which the compiled loop keeps in registers
_MOMENTUM, _MEMORY = 0.9, 0.99
_MUON_RATE = 0.1
_ADAM_RATES = {"biases": 0.01, "last": 0.01, "direct": 0.005, "gates": 0.03}
_GATE_DECAY = 0.35  # beside that of the hidden layers
_SETTLING = 100  # after this many steps, the decay has halved
# Three steps of this polynomial take all but the least singular values near to 1.
_NEWTON_SCHULZ = [(3.4445, -4.775, 2.0315)] * 3


class Layers(NamedTuple):
    """Two layers of ReLU units, beside a linear path. The first axis is that of the networks."""

    first: Array  # (networks, WIDTH, inputs)
    second: Array  # (networks, WIDTH, WIDTH)
    biases: Array  # (networks, WIDTH, 1), of the second layer. The first has a constant input.
    last: Array  # (networks, targets, WIDTH)
    direct: Array  # (networks, targets, inputs)
    gates: Array  # (networks, groups): a factor for each group of inputs

    @classmethod
    def random(
        cls, count: int, n_targets: int, inputs: Array, n_groups: int, rng: np.random.Generator
    ) -> Self:
        """Draw weights under which a sample of (rows, inputs) gives units a variance of 1."""
        size, n_inputs = math.sqrt(np.sum(inputs**2) / len(inputs)), inputs.shape[1]
        return cls._make(
            single(own)
            for own in (
                rng.normal(0, 1 / size, (count, WIDTH, n_inputs)),
                rng.normal(0, WIDTH**-0.5, (count, WIDTH, WIDTH)),
                np.zeros((count, WIDTH, 1)),
                rng.normal(0, 0.1 * WIDTH**-0.5, (count, n_targets, WIDTH)),
                np.zeros((count, n_targets, n_inputs)),
                np.ones((count, n_groups)),
            )
        )

    def copy(self) -> "Layers":
        return Layers._make(own.copy() for own in self)

    def take(self, networks: slice | list[int]) -> "Layers":
        return Layers._make(own[networks] for own in self)

    def gated(self, groups: Indices) -> Array:
        """Return the weights of the inputs: those of the first layer, and then the direct ones."""
        return np.concatenate([self.first, self.direct], axis=1) * self.gates[:, None, groups]


def monotone_bounds(signs: Array) -> tuple[Layers, Layers]:
    """Return the least and greatest weights of networks that follow the `signs` of their inputs.

    Every second unit rises with the signed inputs, the others fall, and each weight keeps that so.
    A falling unit with a negative weight is concave, so a network is not limited to convex
    functions (Runje and Shankaranarayana, 2023).
    """
    units = np.resize([1, -1], WIDTH)
    own = Layers(
        np.outer(units, signs), np.outer(units, units), 0 * units[0], units, signs, units[0]
    )
    low = Layers._make(single(np.where(each > 0, 0, -np.inf)) for each in own)
    return low, Layers._make(single(np.where(each < 0, 0, np.inf)) for each in own)


class Pass:
    """The networks' scores for a batch of (rows, inputs), and the way back to their gradients."""

    def __init__(self, layers: Layers, groups: Indices, inputs: Array) -> None:
        self._layers, self._groups, self._inputs = layers, groups, inputs
        weights = layers.gated(groups)
        sums = (np.concatenate(weights) @ inputs.T).reshape(*weights.shape[:2], -1)
        zeros = np.zeros(sums[0, :WIDTH].shape, sums.dtype)  # NumPy is far slower with a scalar
        self._lower = np.maximum(sums[:, :WIDTH], zeros)
        self._upper = layers.second @ self._lower
        self._upper += layers.biases
        np.maximum(self._upper, zeros, out=self._upper)
        self.scores = layers.last @ self._upper + sums[:, WIDTH:]

    def gradients(self, slopes: Array) -> Layers:
        """Take the derivatives of a loss in the scores."""
        layers, lower, upper, groups = self._layers, self._lower, self._upper, self._groups
        # BLAS is slow for an inner dimension of 1.
        by_upper = layers.last.mT * slopes if slopes.shape[1] == 1 else layers.last.mT @ slopes
        by_upper *= upper > 0
        by_sum = np.empty((len(slopes), WIDTH + slopes.shape[1], slopes.shape[2]), slopes.dtype)
        np.multiply(layers.second.mT @ by_upper, lower > 0, out=by_sum[:, :WIDTH])
        by_sum[:, WIDTH:] = slopes
        by_weight = by_sum.reshape(-1, by_sum.shape[2]) @ self._inputs
        by_weight = by_weight.reshape(*by_sum.shape[:2], -1)
        by_first, by_direct = by_weight[:, :WIDTH], by_weight[:, WIDTH:]
        by_input = np.einsum("fuj,fuj->fj", by_first, layers.first)
        by_input += np.einsum("fuj,fuj->fj", by_direct, layers.direct)
        by_gate = np.array([np.bincount(groups, own) for own in by_input], slopes.dtype)
        by_weight *= layers.gates[:, None, groups]
        by_bias = by_upper @ np.ones((by_upper.shape[2], 1), slopes.dtype)
        return Layers(by_first, by_upper @ lower.mT, by_bias, slopes @ upper.mT, by_direct, by_gate)


class Optimiser:
    """Updates the layers in place, and keeps a running average of them, which is what predicts.

    The weights decay ever less, so that each step fits a little more closely than the one before.
    """

    def __init__(
        self, layers: Layers, decay: float, bounds: tuple[Layers, Layers] | None = None
    ) -> None:
        self.layers, self._decay, self.step = layers, decay, 0
        self._bounds = dict(zip(Layers._fields, zip(*bounds or (), strict=True), strict=False))
        for name, (low, high) in self._bounds.items():
            np.clip(own := getattr(layers, name), low, high, out=own)
        self.average = layers.copy()
        self._means, self._squares = (Layers._make(map(np.zeros_like, layers)) for _ in range(2))

    def update(self, gradients: Layers) -> None:
        self.step += 1
        settled, share = 1 / (1 + self.step / _SETTLING), 1 / (1 + self.step / 10)
        unbiased = math.sqrt(1 - _MEMORY**self.step) / (1 - _MOMENTUM**self.step)
        states = self.layers, gradients, self._means, self._squares, self.average
        for name, value, gradient, mean, square, average in zip(
            Layers._fields, *states, strict=True
        ):
            if bounds := self._bounds.get(name):  # Muon would turn a push on a bound into noise.
                gradient *= value != np.where(gradient > 0, *bounds)
            mean *= _MOMENTUM
            mean += gradient
            if rate := _ADAM_RATES.get(name):
                square += (1 - _MEMORY) * (gradient**2 - square)
                value *= 1 - rate * _GATE_DECAY * self._decay * (name == "gates")
                value -= rate * unbiased * (1 - _MOMENTUM) * mean / (np.sqrt(square) + 1e-8)
            else:
                rate = _MUON_RATE * math.sqrt(settled)
                value *= 1 - rate * settled * self._decay
                value -= _orthogonal(gradient + _MOMENTUM * mean, rate)
            if bounds:
                np.clip(value, *bounds, out=value)
            average += share * (value - average)


def _orthogonal(matrices: Array, size: float) -> Array:
    """Set each matrix's singular values near to `size`. All but two products are small squares."""
    gram, identity = matrices @ matrices.mT, np.eye(WIDTH, dtype=matrices.dtype)
    norms = np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-24
    gram, total = gram / norms, identity * (size / np.sqrt(norms))
    for a, b, c in _NEWTON_SCHULZ:
        factor = a * identity + (b * identity + c * gram) @ gram
        gram, total = factor @ gram @ factor, factor @ total
    return np.asarray(total @ matrices)
