"""The spectral engine: decompose once, and every iterate is a filter on the eigenvalues."""

from stopwise._engines.spectral.engine import SpectralEngine

__all__ = ["SpectralEngine"]
