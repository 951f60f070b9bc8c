"""The fused intervals, against their definitions and by exact normal theory."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import trialfuse as tf
from trialfuse.fusion.bounded import Bounded, TwoEstimates, half_width
from trialfuse.fusion.steered import Steered
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.inference.intervals import Student
from trialfuse.inference.skewed import Skewed

WEIGHTS, BIASES = np.array([0.5, 0.3, 0.2]), np.array([0.0, 3.0, 12.0])
UNITS = Units(np.full(4, 0.5), np.zeros(4, np.intp), are_people=False)
ROLES = {"treatment": "t", "outcome": "y", "covariates": ["x"]}


def pair(y, second, slope=0.0, own=0.2):
    values = np.kron([[1.0, 0.0], [slope, own]], [1, -1])  # without skew
    influence = Influence(UNITS, values, np.array([np.inf]))
    return Estimate(np.array([y, second]), (influence,))


def steered(y, second, slope=0.0, own=0.2):
    return Steered(Student(y, 1.0), pair(y, second, slope, own), WEIGHTS, BIASES[:, None])


def marginal(y, second):
    return WEIGHTS @ stats.norm.pdf(y, second, np.sqrt(1.04 + BIASES**2))


@pytest.mark.parametrize("second", [-0.7, 0.0, 2.5, 6.0])
def test_at_each_limit_the_estimate_is_an_end_of_the_most_powerful_test(second):
    def ends(effect):
        def at(share):
            return effect + stats.norm.ppf([0.05 * share, 1 - 0.05 * (1 - share)])

        def imbalance(share):
            return np.diff(
                [np.log(marginal(y, second)) + (y - effect) ** 2 / 2 for y in at(share)]
            )[0]

        return at(optimize.brentq(imbalance, 1e-12, 1 - 1e-12))

    lower, upper = steered(0.0, second).limits()
    assert (ends(lower)[1], ends(upper)[0]) == pytest.approx((0, 0), abs=3e-3)


@pytest.mark.parametrize("second", [-3.0, 0.4, 1.5, 30.0])
def test_the_estimate_is_the_posterior_mean_and_the_p_value_inverts_the_interval(second):
    found, effects = steered(0.0, second), np.linspace(-10, 10, 20_001)
    prior = WEIGHTS @ stats.norm.pdf(effects, second, np.sqrt(0.04 + BIASES**2)[:, None])
    mean = np.average(effects, weights=prior * stats.norm.pdf(effects))
    assert found.estimate == pytest.approx(mean, abs=5e-3)
    for confidence in (0.5, 0.9, 0.99):
        p_values = [found.p_value(limit) for limit in found.limits(confidence)]
        assert p_values == pytest.approx([1 - confidence] * 2, rel=1e-3)


@pytest.mark.parametrize(("bias", "slope"), [(0, 0), (1, 0), (-4, 0), (9, 0), (0, 0.5), (1, 0.5)])
def test_coverage_is_exact_under_any_bias_and_any_shared_error(bias, slope):
    """The true effect is zero. For each error of the second estimate, the y that cover it."""
    for noise in (-0.3, 0.1):

        def limit(y, side, noise=noise):
            return steered(y, bias + slope * y + noise, slope).limits()[side]

        low, high = (optimize.brentq(limit, -6, 6, (side,), xtol=1e-3) for side in (1, 0))
        assert stats.norm.cdf(high) - stats.norm.cdf(low) == pytest.approx(0.95, abs=1e-3)


def test_the_critical_value_is_the_folded_normals():
    shifts, alphas = np.meshgrid([0, 0.3, 1, 4, 30], [0.001, 0.05, 0.5, 0.9])
    expected = stats.foldnorm.isf(alphas, shifts, scale=2)
    assert half_width(np.array(2.0), 2 * shifts, alphas) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("bound", [0.0, 0.5, 2.0, 1e4])
def test_a_bound_gives_the_shortest_interval_that_holds_at_it(bound):
    found = Bounded(Student(0.0, 1.0), Student(1.0, np.hypot(0.1, 0.2)), pair(0, 1, 0.1), bound)

    def error(weight):
        return np.hypot(1 - weight + 0.1 * weight, 0.2 * weight)

    def half(weight):
        return stats.foldnorm.isf(0.05, weight * bound / error(weight), scale=error(weight))

    lower, upper = found.limits()
    assert (upper - lower) / 2 == pytest.approx(half(found.estimate))  # which is the weight
    assert half(found.estimate) <= 1.002 * min(map(half, np.linspace(0, 1, 21)))
    assert found.p_value(lower) == pytest.approx(0.05, rel=1e-3)


def test_under_a_bound_a_long_tails_side_keeps_half_the_error_rate():
    errors = np.array([[1.0, 1.0], [0.2, 0.2]])
    both = TwoEstimates(np.zeros(2), errors, 0.0, skewness=(-0.4, 0.4))
    expected = 1 + 0.2 * stats.norm.isf([0.05, 0.025])
    assert both.half_widths(np.ones(1), 1.0)[0] == pytest.approx(expected)


def tables(bias, seed=0, effect=0.3):
    rng = np.random.default_rng(seed)

    def table(rows, effect):
        x, t = rng.normal(size=rows), np.arange(rows) % 2
        noise = rng.normal(size=rows)
        noise -= pd.Series(noise).groupby(t).transform("mean")
        return pd.DataFrame({"x": x, "t": t, "y": x + effect * t + noise})

    return table(8000, effect + bias), table(300, effect)


def widths(effects):
    return effects.set_index("estimator").eval("upper - lower")


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(("bias", "change"), [(0.0, "narrower"), (0.55, "wider")])
def test_what_was_bought_agrees_with_the_printed_intervals_on_any_seed(bias, change):
    found, again = (tf.fit(*tables(bias), **ROLES, seed=seed) for seed in (0, 1))
    ratio = widths(found.effects())["fused"] / widths(found.effects())["anchored"]
    assert f"{abs(ratio - 1):.0%} {change} than the anchored" in words(found)
    assert found.borrowed == pytest.approx(max(300 / ratio**2 - 300, 0))
    assert again.borrowed == pytest.approx(found.borrowed, abs=1)


def test_a_bound_narrows_the_overall_difference_alone_and_survives_saving(tmp_path):
    plain, found = (tf.fit(*tables(0.0), **ROLES, max_bias=bound) for bound in (None, 0.05))
    assert widths(found.effects())["fused"] < 0.5 * widths(found.effects())["anchored"]
    pd.testing.assert_frame_equal(found.effects(by="x"), plain.effects(by="x"))
    assert "holds if the bias is at most 0.05" in words(found) and "contradicts" not in words(found)
    loaded = tf.load(found.save(tmp_path / "model.tfz", validate=False))
    assert (str(loaded), str(loaded.sensitivity())) == (str(found), str(found.sensitivity()))
    row = plain.sensitivity([-0.05]).bounds.iloc[0]
    fused = found.effects().set_index("estimator").loc["fused"]
    assert (row["lower"], row["upper"]) == pytest.approx((fused["lower"], fused["upper"]))


def test_a_bound_that_the_trial_contradicts_is_said_to_be():
    found = tf.fit(*tables(0.6), **ROLES, max_bias=0.05)
    assert "The trial contradicts the largest bias" in words(found)
    assert found.sensitivity([0.05, 1.0]).bounds["contradicted"].tolist() == [True, False]


def test_the_conclusion_survives_up_to_the_largest_bound_and_no_further():
    found = tf.fit(*tables(0.0, effect=0.15), **ROLES)
    largest = found.sensitivity().tipping["max_bias"].item()
    around = found.sensitivity([0.98 * largest, 1.02 * largest]).bounds
    assert around["conclusion"].tolist() == ["higher", "unclear"]
    sure, none = (tf.fit(*tables(0.0, effect=size), **ROLES).sensitivity() for size in (1.0, 0.0))
    assert np.isinf(sure.tipping["max_bias"].item()) and none.tipping["max_bias"].isna().all()


@pytest.mark.parametrize(
    "options", [{"max_bias": -1}, {"max_bias": 5}, {"max_bias": 0.1, "borrowing": "pooled"}]
)
def test_a_bound_that_cannot_be_meant_is_refused(options):
    registry, trial = (table.assign(y=1 * (table["y"] > 0)) for table in tables(0.0))
    with pytest.raises(tf.InputError, match="`max_bias`"):
        tf.fit(registry[:500], trial, **ROLES, **options)


def test_pooling_is_labelled_with_what_it_assumes():
    found = tf.fit(*tables(0.0), **ROLES, borrowing="pooled")
    assert "both tables, assuming that the observational data have no bias at all" in words(found)
    assert widths(found.effects())["fused"] < 0.3 * widths(found.effects())["anchored"]


def test_a_rejected_registry_does_not_rank_people():
    registry, trial = tables(0.0)
    registry = registry.eval("y = y + t * (0.4 - 0.4 * x)")
    found, anchored = (
        tf.fit(registry, trial, **ROLES, borrowing=b) for b in ("adaptive", "anchored")
    )
    assert found.verdict.label == "conflict" and "from the trial alone" in words(found)
    pd.testing.assert_frame_equal(found.benefit(trial), anchored.benefit(trial), atol=1e-3)


def test_a_plan_gives_the_size_that_a_bound_saves():
    registry, bound = tables(0.0)[0][:1000], 0.1
    plan = tf.plan(registry, **ROLES, effect=0.25, sizes=[400], runs=10, workers=1, max_bias=bound)
    row, own = plan.bounds.set_index("max_bias").loc[bound], np.sqrt(4 / 1000)
    trial = np.sqrt(4 / row["size"])
    errors = np.hypot((1 - (weights := np.linspace(0, 1, 201))) * trial, weights * own)
    halves = stats.foldnorm.isf(0.05, weights * bound / errors, scale=errors)
    power = stats.norm.cdf((0.25 - halves) / errors)[halves.argmin()]
    assert power == pytest.approx(0.8, abs=0.06)
    assert row["size"] + row["saved"] == plan.needed["size"].iloc[-1]
    assert row["false_positives"] == pytest.approx(0.05) and row["false_positives_if_wrong"] > 0.2
    assert {-bound, bound} < set(plan.errors["bias"]) and "as `max_bias` says" in words(plan)


def test_a_long_tail_keeps_the_gain_on_its_short_side_alone():
    anchored = Skewed(0.0, 1.0, shares=np.ones(1), jumps=np.array([0.4]), own=0.4)
    found = Steered(anchored, pair(0.0, 0.0), WEIGHTS, BIASES[:, None]).limits()
    assert found[0] == pytest.approx(steered(0.0, 0.0).limits()[0], abs=1e-3)
    assert found[0] > -1.75 and found[1] == pytest.approx(anchored.limits()[1], abs=1e-3)
