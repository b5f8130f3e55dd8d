"""Checking the user's arrays, making folds, and reducing chunked rows to their moments."""
