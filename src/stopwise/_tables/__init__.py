"""Reading tables from files, parsing their cells, and encoding their columns as features."""
