"""Gradient boosting on raw tables: each library with its own handling of categories and gaps."""

import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold, RandomizedSearchCV, StratifiedKFold

DRAWS = 10  # of a random search, each scored on three folds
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
    return Booster(kind(random_state=0), _with_categories)


def lightgbm(data):
    """Return LightGBM with its defaults."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if data.has_classes else LGBMRegressor
    return Booster(kind(random_state=0, verbose=-1), _with_categories)


def tuned_histogram(data):
    """Return HistGradientBoosting in a random search."""
    names = "max_iter", "learning_rate", "max_leaf_nodes", "min_samples_leaf", "max_features"
    return _tuned(histogram(data), names, data)


def tuned_lightgbm(data):
    """Return LightGBM in a random search."""
    names = "n_estimators", "learning_rate", "num_leaves", "min_child_samples", "colsample_bytree"
    # The search runs its fits in parallel, and LightGBM would take every core in each of them.
    return _tuned(lightgbm(data).set_params(model__n_jobs=1), names, data)


def _tuned(booster, names, data):
    values = [100, 300], loguniform(0.02, 0.2), [4, 8, 16, 31], [3, 10, 30], [0.3, 0.6, 1.0]
    search = RandomizedSearchCV(
        booster.model,
        dict(zip(names, values, strict=True)),
        n_iter=DRAWS,
        scoring="neg_log_loss" if data.has_classes else "neg_mean_squared_error",
        cv=3,
        random_state=0,
        n_jobs=-1,
    )
    return Booster(search, booster.prepare)


def _with_categories(X, levels):
    known = {name: X[name].where(X[name].isin(own)) for name, own in levels.items()}
    X = X.assign(**{name: pd.Categorical(known[name], levels[name]) for name in levels})
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)
