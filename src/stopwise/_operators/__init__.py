"""Data as products with blocks of vectors. Only this layer touches X.

Vectors are rows throughout: a block of c coefficient vectors has shape (c, n_coefs), and
their predictions have shape (c, n_rows). Results are float64 whatever X holds.
"""
