"""A pytest plugin that moves random inputs by a unit in the last place: ``-p tests.rounding``.

A test that fails with it depends on one machine's rounding.
"""

import numpy as np

_default_rng = np.random.default_rng


class _Nudged(np.random.Generator):
    pass


def _nudging(name):
    def draw(self, *arguments, **options):
        values = getattr(np.random.Generator, name)(self, *arguments, **options)
        if not isinstance(values, np.ndarray):
            return values
        is_up = values.view(f"i{values.itemsize}") % 3 == 0
        return np.nextafter(values, np.where(is_up, np.inf, -np.inf).astype(values.dtype))

    return draw


def _nudged_rng(seed=None):
    return _Nudged(_default_rng(seed).bit_generator)


def pytest_configure():
    for name in "normal", "standard_normal", "uniform", "random", "lognormal", "exponential":
        setattr(_Nudged, name, _nudging(name))
    np.random.default_rng = _nudged_rng
