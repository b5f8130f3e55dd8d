"""A stack of early-stopped models for tables, with its importances and explanations."""
