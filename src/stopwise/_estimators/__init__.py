"""The scikit-learn estimators: thin shells that assemble an operator, an engine and a rule."""
