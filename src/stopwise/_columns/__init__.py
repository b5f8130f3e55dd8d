"""The columns of a table: reading their cells, and encoding them as features."""
