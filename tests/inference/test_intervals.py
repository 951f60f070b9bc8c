import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.proportion import score_test_proportions_2indep

from trialfuse.inference.intervals import SamplingError, score_limits, t_quantile

Z = stats.norm.ppf(0.975)


def error_of_difference(control, treated):
    def shares(values):
        return (values - values.mean()) / np.sqrt(len(values) * (len(values) - 1))

    arm = np.repeat([0, 1], [len(control), len(treated)])
    return SamplingError.of(np.append(-shares(control), shares(treated)), arm, np.ones(len(arm)))


@pytest.mark.parametrize("freedom", [1, 2.5, 5, 9.3, 40, 1e4, np.inf])
@pytest.mark.parametrize("probability", [0.95, 0.975, 0.995])
def test_t_quantile_is_scipys(probability, freedom):
    expected = stats.t.ppf(probability, freedom)
    assert t_quantile(probability, freedom) == pytest.approx(expected, rel=1e-3)


def test_variance_and_freedom_are_welchs():
    rng = np.random.default_rng(0)
    control, treated = rng.normal(size=31), 3 * rng.normal(size=12)
    welch = stats.ttest_ind(treated, control, equal_var=False)
    error = error_of_difference(control, treated)
    assert error.freedom == pytest.approx(welch.df)
    assert (treated.mean() - control.mean()) / error.variance**0.5 == pytest.approx(welch.statistic)
    assert 1 <= 2 * error.half_width() / np.ptp(welch.confidence_interval()) < 1.15


def test_skewness_cancels_between_like_arms():
    values = np.random.default_rng(1).lognormal(size=30)
    welch = stats.ttest_ind(values + 1, values, equal_var=False).confidence_interval()
    width = 2 * error_of_difference(values, values + 1).half_width()
    assert width == pytest.approx(np.ptp(welch), rel=1e-5)


def test_a_small_skewed_arm_is_covered_where_welch_fails():
    rng = np.random.default_rng(2)
    control, treated = rng.exponential(size=(2000, 48)), 2.5 * rng.exponential(size=(2000, 12))
    misses = np.abs(treated.mean(axis=1) - control.mean(axis=1) - 1.5)
    widths = [
        error_of_difference(*arms).half_width() for arms in zip(control, treated, strict=True)
    ]
    lower, upper = stats.ttest_ind(treated, control, axis=1, equal_var=False).confidence_interval()
    assert np.mean((lower <= 1.5) & (upper >= 1.5)) < 0.92 < np.mean(misses <= widths) < 0.97


def test_a_known_variance_adds_as_satterthwaite_says():
    total = SamplingError(1.0, 10.0, 0.8).plus(3.0)
    assert (total.variance, total.freedom, total.skewness) == pytest.approx((4, 160, 0.1))
    assert SamplingError(0.0, np.inf, 0.0).plus(4.0).half_width() == pytest.approx(2 * Z)


def limits(events, sizes, measure):
    control, treated = score_limits(np.divide(events, sizes), np.array(sizes, float), measure).T
    if measure == "risk_difference":
        return treated - control
    if measure == "odds_ratio":
        control, treated = control / (1 - control), treated / (1 - treated)
    return treated / control


@pytest.mark.parametrize(("measure", "name"), [("risk_ratio", "ratio"), ("odds_ratio", "or")])
@pytest.mark.parametrize(("events", "sizes"), [((48, 56), (80, 70)), ((1, 7), (40, 25))])
def test_a_ratios_limits_are_where_statsmodels_score_test_rejects(measure, name, events, sizes):
    compare = name.replace("or", "odds-ratio")
    for limit, sign in zip(limits(events, sizes, measure), (1, -1), strict=True):
        test = score_test_proportions_2indep(
            events[1], sizes[1], events[0], sizes[0], value=limit, compare=compare
        )
        assert test.statistic == pytest.approx(sign * Z, abs=1e-3)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 20), st.integers(0, 20), st.integers(1, 200), st.integers(1, 200))
def test_a_differences_limits_solve_the_score_equation(first, second, spare, other_spare):
    events = np.array([first, second])
    sizes = events + np.array([spare, other_spare])
    for limit in limits(events, sizes, "risk_difference"):
        moves = np.array([0, limit])
        control = optimize.minimize_scalar(
            lambda risk, moves=moves: -stats.binom.logpmf(events, sizes, risk + moves).sum(),
            bounds=(max(0, -limit), min(1, 1 - limit)),
            options={"xatol": 1e-10},
        ).x
        risks = control + moves
        variance = np.sum(risks * (1 - risks) / sizes) * sizes.sum() / (sizes.sum() - 1)
        gap = np.diff(events / sizes)[0] - limit
        assert abs(gap) / variance**0.5 == pytest.approx(Z, abs=2e-3)
