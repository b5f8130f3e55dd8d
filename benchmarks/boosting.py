"""Gradient boosting on raw tables: each library with its own handling of categories and gaps."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold, StratifiedKFold

BAGS = 8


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


class Bagged(BaseEstimator):
    """The mean of boosting models that each hold out one fold, and stop early on it."""

    def __init__(self, make_model, folds):
        self.make_model, self.folds = make_model, folds

    def fit(self, X, y):
        """Fit a model for each fold."""
        self.models_ = [
            self.make_model().fit(X.iloc[train], y[train], eval_set=(X.iloc[held], y[held]))
            for train, held in self.folds.split(X, y)
        ]
        self.classes_ = self.models_[0].classes_
        return self

    def predict(self, X):
        """Return the mean prediction."""
        return np.mean([model.predict(X) for model in self.models_], axis=0)

    def predict_proba(self, X):
        """Return the mean probabilities."""
        return np.mean([model.predict_proba(X) for model in self.models_], axis=0)


def text_columns(X):
    """Return the names of the columns that are not numbers."""
    return list(X.select_dtypes(exclude=["number", "bool"]))


def catboost(data):
    """Return CatBoost with its defaults."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if data.has_classes else CatBoostRegressor
    model = kind(cat_features=text_columns(data.X), verbose=False, allow_writing_files=False)
    return Booster(model, lambda X, levels: X.fillna(dict.fromkeys(levels, "missing")))


def bagged_catboost(data):
    """Return the mean of eight CatBoost models, each stopped early on a fold of its own."""
    single = catboost(data)
    # The number of trees is only a limit, as the held-out fold ends each fit.
    single.model.set_params(learning_rate=0.05, iterations=10_000, early_stopping_rounds=60)
    folds = (StratifiedKFold if data.has_classes else KFold)(BAGS, shuffle=True, random_state=0)
    return Booster(Bagged(single.model.copy, folds), single.prepare)


def histogram(data):
    """Return scikit-learn's HistGradientBoosting with its defaults."""
    kind = HistGradientBoostingClassifier if data.has_classes else HistGradientBoostingRegressor

    def prepare(X, levels):  # It refuses more levels, so such a column is given as their numbers.
        X = _with_categories(X, levels)
        many = [own for own in X.select_dtypes("category") if len(X[own].cat.categories) > 255]
        return X.assign(**{name: X[name].cat.codes for name in many})

    return Booster(kind(random_state=0), prepare)


def lightgbm(data):
    """Return LightGBM with its defaults."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if data.has_classes else LGBMRegressor
    return Booster(kind(random_state=0, verbose=-1), _with_categories)


def ebm(data):
    """Return InterpretML's explainable boosting machine with its defaults."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if data.has_classes else ExplainableBoostingRegressor
    # By default it leaves one core idle.
    return Booster(kind(n_jobs=-1), _with_categories)


def _with_categories(X, levels):
    known = {name: X[name].where(X[name].isin(own)) for name, own in levels.items()}
    X = X.assign(**{name: pd.Categorical(known[name], levels[name]) for name in levels})
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)
