"""The ways in which a new row can differ from the held-out ones. Each is a `Case`.

A stack is fitted for the hard case, in which a row has no copy and no known entity. A case
remembers what recurs, or judges a row by held-out rows that were as new as it is.
"""
