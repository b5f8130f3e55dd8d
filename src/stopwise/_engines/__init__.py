"""Engines: ways to compute the whole path of gradient descent without walking it."""
