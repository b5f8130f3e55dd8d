"""Products of the factors 1 - rate * eigenvalue, held as a sign and a logarithm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._types import Array, Mask


@dataclass(frozen=True)
class Product:
    """An array of products, stored as logarithms so that 1 - product stays accurate when tiny."""

    log: Array
    negative: Mask

    @classmethod
    def empty(cls, *shape: int) -> "Product":
        """Return empty products, which equal 1."""
        return cls(np.zeros(shape), np.zeros(shape, dtype=bool))

    @classmethod
    def positive(cls, log: Array) -> "Product":
        """Return the positive products with these logarithms."""
        return cls(log, np.zeros(log.shape, dtype=bool))

    @classmethod
    def one_minus(cls, x: Array) -> "Product":
        """Return the single factors 1 - x."""
        negative = x > 1
        with np.errstate(divide="ignore"):
            return cls(np.log1p(np.where(negative, x - 2, -x)), negative)

    def __getitem__(self, index: Any) -> "Product":
        return Product(self.log[index], self.negative[index])

    def __setitem__(self, index: Any, other: "Product") -> None:
        self.log[index] = other.log
        self.negative[index] = other.negative

    def __mul__(self, other: "Product") -> "Product":
        # A product that is exactly zero stays zero, even if a later factor has overflowed.
        with np.errstate(invalid="ignore"):
            log = np.where(self.log == -np.inf, -np.inf, self.log + other.log)
        return Product(log, self.negative ^ other.negative)

    def reshape(self, *shape: int) -> "Product":
        """Return the same products in another shape."""
        return Product(self.log.reshape(shape), self.negative.reshape(shape))

    def running(self) -> "Product":
        """Return the cumulative products down the first axis."""
        return Product(np.cumsum(self.log, axis=0), np.logical_xor.accumulate(self.negative))

    def repeated(self, counts: Array) -> "Product":
        """Raise a row of products to each of `counts`, which may be zero or infinite."""
        with np.errstate(invalid="ignore", over="ignore"):
            log = np.outer(counts, self.log)
            is_odd = counts % 2 == 1
        log[counts == 0] = 0
        # 1 to an infinite power is 1. But -1 to an infinite power has no limit, so it stays NaN.
        log[:, (self.log == 0) & ~self.negative] = 0
        return Product(log, np.outer(is_odd, self.negative))

    def value(self) -> Array:
        """Return the products as numbers."""
        with np.errstate(over="ignore"):
            return np.where(self.negative, -1.0, 1.0) * np.exp(self.log)

    def complement(self) -> Array:
        """Return 1 - product, without cancellation."""
        with np.errstate(over="ignore"):
            complement: Array = -np.expm1(self.log)
        if self.negative.any():
            np.subtract(2, complement, out=complement, where=self.negative)
        return complement
