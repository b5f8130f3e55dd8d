"""Engines: ways to compute the path of gradient descent; for least squares, without walking it."""
