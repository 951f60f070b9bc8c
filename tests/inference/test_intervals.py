from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trialfuse.column import Column
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Difference, Student, joint_test
from trialfuse.inference.scores import Scores
from trialfuse.inference.skewed import LogRatio, Quotient, Skewed
from trialfuse.outcomes.amount import Amount
from trialfuse.outcomes.continuous import Continuous
from trialfuse.outcomes.count import Count
from trialfuse.tables.table import Table


def arm_means(*arms, kind=Continuous):
    values, arm = np.concatenate(arms), np.repeat(range(len(arms)), [len(each) for each in arms])
    ones = np.ones(len(arm))
    design = Design(Table(values, arm, np.empty((0, len(arm))), ones), len(arms))
    return Scores(kind(Column("y")), design, values[None], ones).arm_means()


def means_of(*arms):
    return arm_means(*arms).estimate[:, 0]


def difference(*arms, kind=Continuous):
    means = arm_means(*arms, kind=kind)
    return means.compare(means.outcome.difference(), 1, 0)


def test_variance_and_freedom_are_welchs():
    rng = np.random.default_rng(0)
    control, treated = rng.normal(size=31), 3 * rng.normal(size=12)
    welch, found = stats.ttest_ind(treated, control, equal_var=False), difference(control, treated)
    assert found.freedom == pytest.approx(welch.df)
    assert found.estimate / found.standard_error == pytest.approx(welch.statistic)
    moved = np.subtract(found.limits(), welch.confidence_interval()) * [-1, 1]
    assert moved.min() > -1e-6  # a small sample's skew may move a limit out, and never in


def test_one_mean_gets_the_score_limit_on_its_long_side_and_students_on_the_other():
    values = 1.0 * (np.arange(4000) < 7)
    found, t = arm_means(values).level(0, np.ones(1)), stats.t.ppf(0.975, 3999)
    poisson = 7 + t**2 / 2 + t * np.sqrt(7 + t**2 / 4)
    assert found.limits()[1] == pytest.approx(poisson / 4000, rel=0.002)
    assert found.limits()[0] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval()[0])


def test_an_arm_without_any_large_value_takes_their_size_from_the_other():
    """Six purchases all fall in the larger arm 18% of the time by chance."""
    arms = np.zeros(50), 40.0 * (np.arange(150) < 6)
    assert stats.ttest_ind(*arms, equal_var=False).pvalue < 0.05
    assert difference(*arms, kind=Amount).p_value() > 0.1


def test_tails_that_point_opposite_ways_do_not_cancel():
    values = np.random.default_rng(0).exponential(size=100)
    found = difference(-values, values)
    lower, upper = (np.array(found.limits()) - found.estimate) / found.standard_error
    assert lower == pytest.approx(stats.t.ppf(0.025, 198))
    assert upper > -1.1 * lower


@pytest.mark.parametrize("sign", [1, -1])
def test_limits_follow_a_change_of_units_and_of_the_arms_order(sign):
    rng = np.random.default_rng(1)
    control, treated = rng.lognormal(size=20), 2 * rng.lognormal(size=70)
    limits = np.array(difference(control, treated).limits())
    moved = difference(5 + 3 * sign * control, 5 + 3 * sign * treated).limits()
    assert moved == pytest.approx(np.sort(3 * sign * limits))
    assert difference(treated, control).limits() == pytest.approx(-limits[::-1])


@pytest.mark.parametrize("measure", ["mean_difference", "mean_ratio"])
def test_a_small_arm_with_a_long_tail_is_covered_on_each_side(measure):
    rng, outcome = np.random.default_rng(2), Amount(Column("y"))
    wanted = next(m for m in outcome.measures() + outcome.optional_measures() if m.name == measure)
    control, treated = (rng.lognormal(0, 1.3, (800, size)) for size in (25, 150))
    pairs = zip(control, treated, strict=True)
    found = [arm_means(*arms, kind=Amount).compare(wanted, 1, 0).limits() for arms in pairs]
    welch = stats.ttest_ind(treated, control, axis=1, equal_var=False).confidence_interval()
    assert np.mean(welch.low > 0) > 0.045
    assert np.mean(np.array(found) * [1, -1] > 0, axis=0).max() < 0.04


def test_a_doubled_tail_that_the_treated_arm_missed_is_allowed_for():
    rng = np.random.default_rng(0)
    control, treated = rng.gamma(8, 1 / 8, (2, 60)) * np.array([[1.0], [2.0]])
    control[:2] = 20.0
    means = arm_means(control, treated, kind=Amount)
    assert means.scales[1] / means.scales[0] == pytest.approx(2, rel=0.3)
    scaled, alike = (
        each.compare(means.outcome.headline, 1, 0).limits()[1]
        for each in (means, replace(means, scales=None))
    )
    assert alike < scaled
    assert scaled > 2 * control.mean() - control.mean()


def test_the_ratio_of_two_poisson_counts_has_the_textbook_interval():
    arms = 1.0 * (np.arange(2000) < 10), 1.0 * (np.arange(6000) < 45)
    means = arm_means(*arms, kind=Count)
    found = means.compare(means.outcome.headline, 1, 0).limits()
    expected = stats.norm.interval(0.95, np.log(1.5), np.sqrt(1 / 10 + 1 / 45))
    assert found == pytest.approx(expected, abs=0.01)


def normal(mean, error):
    return Estimate.of_errors(np.array([error])) + Estimate(np.array(float(mean)), ())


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
        Skewed.of(means_of(*arms)[1] + normal(0.0, 0.1)),
        Difference(skewed, Student(1.0, 0.2)),
        Quotient(means_of(*arms)[1], takeup, ()),
    ):
        for limit in interval.limits(confidence):
            assert interval.p_value(limit) == pytest.approx(1 - confidence, rel=0.02)


def test_a_quotient_is_unbounded_if_its_denominator_may_be_zero():
    top, bottom = (normal(mean, 1.0) for mean in (5, 1))
    assert Quotient(top, bottom, ()).limits() == (-np.inf, np.inf)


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
    ratio, inverse = (LogRatio(means_of(*arms[::way]), [0, 1]) for way in (1, -1))
    lower, upper = ratio.limits()
    assert lower > 0
    assert ratio.below(lower) == pytest.approx(0.025, abs=2e-4)
    np.testing.assert_allclose(inverse.limits(), [-upper, -lower])
