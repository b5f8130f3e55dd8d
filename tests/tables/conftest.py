import pytest

from stopwise import TableClassifier, TableRegressor
from tests.tables.houses import houses, in_classes


@pytest.fixture(scope="session")
def regressor():
    return TableRegressor().fit(*houses(400))


@pytest.fixture(scope="session")
def classifier():
    X, y = houses(400)
    return TableClassifier().fit(X, in_classes(y, 2))


@pytest.fixture(scope="session")
def three_classes():
    X, y = houses(300)
    return TableClassifier(models=["additive", "matern"]).fit(X, in_classes(y, 3))
