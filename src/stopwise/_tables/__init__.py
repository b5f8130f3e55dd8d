"""Tables as people save them: reading their cells, and encoding their columns as features."""
