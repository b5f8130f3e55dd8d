"""The scikit-learn estimators: thin wrappers that check the data and call `solve`."""
