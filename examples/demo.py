"""Compare the stack with gradient boosting, and single models with tuned ridge, on bundled data."""

import time

import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler

from stopwise import KernelStopRegressor, StopRegressor, TableRegressor


def compare(title, X, y, models):
    """Print what each model chose, its error on a quarter of the rows, and its time to fit."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    print(f"\n{title}: {len(X):,} training rows, {X.shape[1]} features")
    print(f"  {'model':<26}{'chose':<18}{'test RMSE':>10}{'fit':>12}")
    for name, model in models.items():
        model.fit(X[:200], y[:200])  # warm up, so that imports are not timed
        start = time.perf_counter()
        model.fit(X, y)
        milliseconds = 1000 * (time.perf_counter() - start)
        error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
        print(f"  {name:<26}{describe(model):<18}{error:>10.3f}{milliseconds:>9,.0f} ms")


def describe(model):
    """Say what a fitted model's tuning chose."""
    if isinstance(model, TableRegressor):
        return f"{model.model_weights_.max():.0%} {model.model_weights_.idxmax()}"
    if isinstance(model, HistGradientBoostingRegressor):
        return "its defaults"
    if isinstance(model, GridSearchCV):
        return f"alpha {model.best_params_['alpha']:.3g}"
    return f"alpha {model.alpha_:.3g}" if isinstance(model, RidgeCV) else f"stop {model.stop_:,}"


def main():
    """Run both comparisons."""
    general = {
        "TableRegressor": TableRegressor(),
        "HistGradientBoosting": HistGradientBoostingRegressor(random_state=0),
    }
    linear = {"StopRegressor": StopRegressor(), "RidgeCV": RidgeCV(np.logspace(-3, 5, 20))}
    X, y = load_diabetes(return_X_y=True)
    compare("Diabetes progression", StandardScaler().fit_transform(X), y, general | linear)

    X, y = load_digits(return_X_y=True)
    kernel_ridge = KernelRidge(kernel="rbf", gamma=1 / (X.shape[1] * X.var()))
    kernel = {
        "KernelStopRegressor": KernelStopRegressor(),
        "KernelRidge, grid search": GridSearchCV(kernel_ridge, {"alpha": np.logspace(-5, 2, 20)}),
    }
    compare("Value of a handwritten digit", X, y, general | linear | kernel)


if __name__ == "__main__":
    main()
