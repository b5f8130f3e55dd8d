"""Rules that read a path and choose where to stop.

Estimators select them through ``stop=``: a step count, ``"loo"``, ``"cv"`` or ``"validation"``.
"""
