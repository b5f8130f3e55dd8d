"""The user's arrays, checked; and rows that come in chunks, reduced to their moments."""
