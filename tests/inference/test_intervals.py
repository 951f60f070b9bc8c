import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trialfuse.column import Column
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.inference.intervals import Difference, LogRatio, Quotient, Student, joint_test
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.continuous import Continuous
from trialfuse.tables.table import Table


def means_of(*arms):
    values, arm = np.concatenate(arms), np.repeat(range(len(arms)), [len(each) for each in arms])
    ones = np.ones(len(arm))
    design = Design(Table(values, arm, np.empty((0, len(arm))), ones), len(arms))
    return Scores(Continuous(Column("y")), design, values[None], ones).arm_means().estimate[:, 0]


def difference(control, treated):
    return Student.of(means_of(control, treated).dot(np.array([-1.0, 1.0])))


def test_variance_and_freedom_are_welchs():
    rng = np.random.default_rng(0)
    control, treated = rng.normal(size=31), 3 * rng.normal(size=12)
    welch, found = stats.ttest_ind(treated, control, equal_var=False), difference(control, treated)
    assert found.freedom == pytest.approx(welch.df)
    assert found.estimate / found.standard_error == pytest.approx(welch.statistic)
    assert 1 <= np.ptp(found.limits()) / np.ptp(welch.confidence_interval()) < 1.15


def test_skewness_cancels_between_like_arms():
    values = np.random.default_rng(1).lognormal(size=30)
    welch, found = (
        stats.ttest_ind(values + 1, values, equal_var=False),
        difference(values, values + 1),
    )
    assert found.limits(0.9) == pytest.approx(tuple(welch.confidence_interval(0.9)))
    assert found.p_value() == pytest.approx(welch.pvalue)


def test_a_small_skewed_arm_is_covered_where_welch_fails():
    rng = np.random.default_rng(2)
    control, treated = rng.exponential(size=(2000, 48)), 2.5 * rng.exponential(size=(2000, 12))
    ours = np.array([difference(*arms).limits() for arms in zip(control, treated, strict=True)]).T
    welch = stats.ttest_ind(treated, control, axis=1, equal_var=False).confidence_interval()
    ours, welch = (np.mean((lower <= 1.5) & (upper >= 1.5)) for lower, upper in (ours, welch))
    assert welch + 0.015 < ours < 0.97


def normal(mean, error):
    units = Units(np.ones(1), np.zeros(1, np.intp), are_people=False)
    return Estimate(
        np.array(float(mean)), (Influence(units, np.array([error]), np.array([np.inf])),)
    )


def test_a_known_error_adds_its_variance_as_satterthwaite_says():
    sample = means_of(np.arange(11.0))[0]
    total = Student.of(sample + normal(0.0, np.sqrt(3)))
    assert (total.standard_error, total.freedom) == pytest.approx((2, 160))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.5, 0.999))
def test_a_p_value_at_a_limit_is_the_limits_level(seed, confidence):
    rng = np.random.default_rng(seed)
    arms = rng.exponential(size=40), rng.exponential(size=15)
    skewed, takeup = difference(*arms), means_of(rng.random(60) + 1)[0]
    for interval in (
        skewed,
        Difference(skewed, Student(1.0, 0.2)),
        Quotient(means_of(*arms)[1], takeup),
    ):
        for limit in interval.limits(confidence):
            assert interval.p_value(limit) == pytest.approx(1 - confidence, rel=0.02)


def test_a_quotient_is_unbounded_if_its_denominator_may_be_zero():
    top, bottom = (normal(mean, 1.0) for mean in (5, 1))
    assert Quotient(top, bottom).limits() == (-np.inf, np.inf)


def test_the_joint_test_is_close_to_welchs_analysis_of_variance():
    rng = np.random.default_rng(3)
    arms = [rng.normal(0.25 * arm, 1 + arm / 4, 60) for arm in range(4)]
    statistic, df, _, p_value = joint_test(means_of(*arms).linear(lambda v: v[1:] - v[0]))
    expected = stats.f_oneway(*arms, equal_var=False)
    assert df == 3
    assert statistic == pytest.approx(expected.statistic, rel=0.02)
    assert p_value == pytest.approx(expected.pvalue, rel=0.2, abs=0.005)


@pytest.mark.parametrize("control", [[0, 0, 0, 0, 0, 0, 0, 3.0], [1, 2, 0, 4, 1, 2, 0, 3.0]])
def test_a_ratios_limits_agree_with_its_p_value_although_one_mean_may_be_zero(control):
    arms = np.array(control), np.array([9, 12, 8, 14, 10, 11, 7, 13.0])
    ratio, inverse = (LogRatio(means_of(*arms[::way])) for way in (1, -1))
    lower, upper = ratio.limits()
    assert lower > 0
    assert ratio.below(lower) == pytest.approx(0.025, abs=1e-4)
    np.testing.assert_allclose(inverse.limits(), [-upper, -lower])
