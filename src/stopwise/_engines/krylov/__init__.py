"""The Krylov engine: a few products with the data replay very many steps of descent."""

from stopwise._engines.krylov.run import KrylovRun

__all__ = ["KrylovRun"]
