"""Gradient boosting on raw tables: each library with its own handling of categories and gaps."""

from sklearn.base import BaseEstimator


class Booster(BaseEstimator):
    """Gives a boosting model its text columns in the form that it takes."""

    def __init__(self, model, prepare):
        self.model, self.prepare = model, prepare

    def fit(self, X, y):
        """Fit the model."""
        self.levels_ = {name: X[name].dropna().unique() for name in text_columns(X)}
        self.model.fit(self.prepare(X, self.levels_), y)
        self.classes_ = getattr(self.model, "classes_", None)
        return self

    def predict(self, X):
        """Return the model's predictions."""
        return self.model.predict(self.prepare(X, self.levels_))

    def predict_proba(self, X):
        """Return the model's probabilities."""
        return self.model.predict_proba(self.prepare(X, self.levels_))


def text_columns(X):
    """Return the names of the columns that are not numbers."""
    return list(X.select_dtypes(exclude=["number", "bool"]))


def catboost(data):
    """Return CatBoost with its defaults."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if data.has_classes else CatBoostRegressor
    model = kind(cat_features=text_columns(data.X), verbose=False, allow_writing_files=False)
    return Booster(model, lambda X, levels: X.fillna(dict.fromkeys(levels, "missing")))
