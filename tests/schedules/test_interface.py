import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from stopwise import schedules as s
from tests.oracles import every_schedule, name_of


@pytest.mark.parametrize("schedule", every_schedule(), ids=name_of)
class TestEverySchedule:
    def test_resolving_divides_by_the_curvature(self, schedule):
        assert_allclose(schedule.resolve(4.0).rates(200), schedule.resolve(1.0).rates(200) / 4)
        assert_array_equal(schedule.resolve(4.0).resolve(9).rates(9), schedule.resolve(4).rates(9))

    def test_relative_rates_are_not_mistaken_for_absolute_ones(self, schedule):
        with pytest.raises(ValueError, match="resolve"):
            schedule.residual_factor(1, 1.0)

    def test_copies_behave_alike(self, schedule):
        for copy in clone(schedule), pickle.loads(pickle.dumps(schedule)):
            assert repr(copy) == repr(schedule)
            assert_array_equal(copy.resolve(2.0).rates(50), schedule.resolve(2.0).rates(50))

    def test_time_is_inverted(self, schedule):
        absolute, steps = schedule.resolve(1.0), np.array([0.0, 1, 2, 77, 200])
        assert_array_equal(absolute._step_at(absolute.elapsed(steps) * (1 - 1e-12)), steps)

    def test_shapes_follow_the_arguments(self, schedule):
        absolute = schedule.resolve(1.0)
        assert isinstance(absolute.residual_factor(3, 0.5), float)
        assert absolute.residual_factor([[1, 2]], [0.1, 0.2, 0.3]).shape == (1, 2, 3)
        assert absolute.rates(0).shape == (0,)


def test_nested_parameters_are_set_and_checked():
    schedule = s.Cyclic(s.Constant(0.1), 3).set_params(base__rate=0.2)
    assert repr(schedule) == "Cyclic(base=Constant(rate=0.2), period=3)"
    with pytest.raises(ValueError, match="rate"):
        schedule.set_params(base__rate=-1)
    assert schedule.base.rate == 0.2


@pytest.mark.parametrize(
    ("schedule", "last"),
    [
        (s.Linear(0.9, 0.3), 3),
        (s.Linear(0.3, 0.1), 3),
        (s.Linear(1.0, 0.3), 4),
        (s.Cosine(1.0, 5), 5),
        (s.Explicit([1, 2]), 2),
        (s.Chain([(s.Constant(1), 2), (s.Flow(1), 4)]), 6),
    ],
)
def test_finite_schedules_end(schedule, last):
    assert schedule.rates(last).min() > 0.01
    for step in last + 1, math.inf:
        with pytest.raises(ValueError, match=f"last step is {last}"):
            schedule.elapsed(step)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: s.Constant(0), "rate"),
        (lambda: s.Constant(math.nan), "rate"),
        (lambda: s.Flow("0.1"), "rate"),
        (lambda: s.Polynomial(1, -1), "power"),
        (lambda: s.Linear(1, -1), "decay"),
        (lambda: s.Exponential(1, 1.1), "factor"),
        (lambda: s.Cosine(1, 2.5), "period"),
        (lambda: s.Cosine(1, 5, floor=2), "floor"),
        (lambda: s.Explicit([]), "values"),
        (lambda: s.Explicit([1, -1]), "values"),
        (lambda: s.Cyclic(s.Cosine(1, 5), 6), "past the end"),
        (lambda: s.Cyclic(s.Explicit([0, 1]), 1), "all zero"),
        (lambda: s.Cyclic(0.1, 6), "Expected a schedule"),
        (lambda: s.Chain([s.Constant(1)]), "pairs"),
        (lambda: s.Chain([(s.Constant(1), math.inf), (s.Constant(1), 1)]), "stage 1"),
        (lambda: s.Constant(1).elapsed(-1), "count steps"),
        (lambda: s.Constant(1).elapsed(1.5), "count steps"),
        (lambda: s.Constant(1).residual_factor(1, -1), "eigenvalues"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_step_counts_may_pass_64_bits():
    assert_allclose(s.Constant(1.0).residual_factor(10**30, 1e-30), math.exp(-1))
