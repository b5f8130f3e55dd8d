"""A rating table of motorcycle claims, against a penalised GLM with splines and CatBoost."""

import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from benchmarks.tables import read
from stopwise import TableRegressor

FOLDS = 5
CATEGORIES, NUMBERS = ["sex", "zone", "vehicle_class", "bonus_class"], ["owner_age", "vehicle_age"]


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    header = "Model", "Test deviance", "Less the rating table's, with standard error", "Fit (s)"
    return {"rating": (header, rows(folder))}


def rows(folder):
    """Yield each model's mean deviance, when every policy is in a test fold once."""
    X, _ = read(folder, "motorcycle_claims")
    claims, years, first = X.pop("claims").to_numpy(), X.pop("years").to_numpy(), None
    for name, fit in MODELS.items():
        deviances, seconds = [], 0.0
        for train, test in KFold(FOLDS).split(X):
            start = time.perf_counter()
            model = fit(X.iloc[train], claims[train], years[train])
            seconds += (time.perf_counter() - start) / FOLDS
            counts = model.predict(X.iloc[test]) * years[test]
            deviances.append(mean_poisson_deviance(claims[test], counts))
        gaps = pd.Series(deviances) - (first := first or deviances)
        gap = f"{gaps.mean():+.5f} ± {gaps.sem():.5f}" if gaps.any() else ""
        yield name, f"{np.mean(deviances):.5f}", gap, f"{seconds:.1f}"


def _ours(**params):
    return lambda X, claims, years: TableRegressor(**params).fit(X, claims, exposure=years)


def _glum(X, claims, years):
    from glum import GeneralizedLinearRegressorCV

    levels = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    columns = make_column_transformer(
        (levels, CATEGORIES), (SplineTransformer(6, knots="quantile"), NUMBERS)
    )
    glm = GeneralizedLinearRegressorCV(
        family="poisson", l1_ratio=0, alphas=np.geomspace(1e-2, 1e-7, 16), cv=5
    )
    weights = {"generalizedlinearregressorcv__sample_weight": years}
    return make_pipeline(columns, glm).fit(X, claims / years, **weights)


def _catboost(X, claims, years):
    """Stop on a fifth of the rows, since the default thousand trees overfit so few claims."""
    from catboost import CatBoostRegressor, Pool

    named = list(X.select_dtypes(exclude="number"))
    rows, held = next(KFold(5, shuffle=True, random_state=0).split(X))
    train, test = (
        Pool(X.iloc[own], (claims / years)[own], named, weight=years[own]) for own in (rows, held)
    )
    model = CatBoostRegressor(3_000, 0.05, loss_function="Poisson", allow_writing_files=False)
    return model.fit(train, eval_set=test, early_stopping_rounds=100, verbose=False)


MODELS = {
    "The rating table": _ours(models=["additive"]),
    "The default stack": _ours(),
    "glum, with splines and a tuned penalty": _glum,
    "CatBoost, stopped early": _catboost,
}
