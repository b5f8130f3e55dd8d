"""Precomputed kernels as text files hold them, with a few digits."""

import numpy as np
import pytest
from sklearn.preprocessing import scale

from stopwise import KernelStopClassifier, KernelStopRegressor

ENGINES = ["spectral", "krylov", "descent"]
ROUNDINGS = {
    "four decimals": lambda K: K.round(4),
    "five decimals in float32": lambda K: K.round(5).astype(np.float32),
    "four digits": lambda K: np.char.mod("%.4g", K).astype(float),
    "each half apart": lambda K: (K + 1e-6 * np.triu(np.ones_like(K))).round(4),
}


@pytest.fixture(scope="module")
def relatedness():
    rng = np.random.default_rng(0)
    Z = scale(rng.binomial(2, 0.3, (400, 150)))
    return Z @ Z[:300].T / 150, Z @ rng.standard_normal(150) / 12 + 0.5 * rng.standard_normal(400)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rounded_kernel_predicts_as_the_exact_one(relatedness, rounding, engine):
    (K, y), model = relatedness, KernelStopRegressor(kernel="precomputed", engine=engine)
    exact, rounded = (
        model.fit(each[:300], y[:300]).score(each[300:], y[300:])
        for each in (K, ROUNDINGS[rounding](K))
    )
    assert exact > 0.6
    assert rounded == pytest.approx(exact, abs=0.005)


def test_a_classifier_takes_one_too(relatedness):
    (K, y), model = relatedness, KernelStopClassifier(kernel="precomputed")
    exact, rounded = (
        model.fit(each[:300], y[:300] > 0).predict_proba(each[300:]) for each in (K, K.round(4))
    )
    assert np.abs(exact - rounded).max() < 0.01


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize(("decimals", "shift"), [(4, 0.1), (6, 1e-3), (15, 1e-4)])
def test_what_rounding_cannot_explain_is_still_refused(relatedness, decimals, shift, engine):
    K, y = relatedness
    indefinite = (K[:300] - shift * np.eye(300)).round(decimals)
    with pytest.raises(ValueError, match="indefinite"):
        KernelStopRegressor(kernel="precomputed", engine=engine).fit(indefinite, y[:300])
