"""Rows that come in chunks, from `partial_fit` or a Dask array, and are not seen again.

A `FoldAssigner` gives each row a fold. `FoldMoments` accumulates the moments of each fold's rows,
and at the end turns them into a few ordinary rows, which are fitted as any others are.
"""
