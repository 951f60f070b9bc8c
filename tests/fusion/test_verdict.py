import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import trialfuse as tf


def fit_with_bias(bias, trial_rows=4000, seed=0, **options):
    """Raises the registry's treated outcomes by `bias`."""
    sim = tf.simulate(
        family="continuous", covariates=2, observational_rows=8000, trial_rows=trial_rows, seed=seed
    )
    registry = sim.observational.eval(f"outcome = outcome + {bias} * treatment")
    return tf.fit(registry, sim.trial, **sim.roles, **options), registry, sim.trial


def test_the_bias_is_the_difference_of_two_regressions():
    fit, *tables = fit_with_bias(0.3)
    seen, tried = (smf.ols("outcome ~ treatment + x1", table).fit() for table in tables)
    (found,) = fit.verdict.comparisons
    error = np.hypot(seen.bse["treatment"], tried.bse["treatment"])
    bias = seen.params["treatment"] - tried.params["treatment"]
    assert found.bias == pytest.approx(bias, abs=0.5 * error)
    assert found.standard_error == pytest.approx(error, rel=0.03)
    assert found.upper - found.bias == pytest.approx(stats.norm.ppf(0.975) * error, rel=0.03)
    assert found.upper_90 - found.bias == pytest.approx(stats.norm.ppf(0.95) * error, rel=0.03)
    assert found.margin == pytest.approx(0.1 * tables[1]["outcome"].std(), rel=1e-3)


@pytest.mark.parametrize(
    ("bias", "trial_rows", "margin", "label"),
    [
        (0.0, 4000, 0.2, "consistent"),
        (0.3, 4000, 0.2, "conflict"),
        (0.3, 4000, 0.6, "consistent"),  # a bias that is real but too small to matter
        (0.0, 100, 0.2, "inconclusive"),
    ],
)
def test_labels(bias, trial_rows, margin, label):
    assert fit_with_bias(bias, trial_rows, margin=margin)[0].verdict.label == label


def test_the_trial_size_needed_is_that_of_an_equivalence_test():
    fit = fit_with_bias(0.0, 1000, margin=0.2)[0]
    registry_variance = 4.6 / 8000  # unit noise, with a treatment that follows x1
    expected = 4 / ((0.2 / (2 * stats.norm.ppf(0.95))) ** 2 - registry_variance)
    assert fit.verdict.leading.trial_size_needed == pytest.approx(expected, rel=0.1)
    assert fit_with_bias(0.0, 1000, margin=0.05)[0].verdict.leading.trial_size_needed is None


def test_an_untreated_registry_is_compared_with_the_control_arm():
    sim = tf.simulate(
        family="continuous", covariates=2, trial_rows=1000, untreated_only=True, trial_shift=0.5
    )
    verdict = tf.fit(sim.observational, sim.trial, **sim.roles).verdict
    assert (verdict.label, verdict.leading.arm, verdict.leading.against) == ("conflict", 0, None)
    assert verdict.leading.lower < -0.5 < verdict.leading.upper


def counted(*cells):
    """Events and people, in the control and the treated arm."""
    rows = [
        (t, y, n)
        for t, (events, size) in enumerate(cells)
        for y, n in [(1, events), (0, size - events)]
    ]
    return pd.DataFrame(rows, columns=["t", "y", "n"])


def verdict(registry, trial, **options):
    roles = {"treatment": "t", "outcome": "y", "covariates": [], "weights": "n", "trusted": ["n"]}
    return tf.fit(counted(*registry), counted(*trial), **roles, **options).verdict


def test_the_default_margin_shrinks_with_the_risk():
    """A spurious lift of a third, at a risk of 2%, which this trial is too small to detect."""
    found = verdict([(2000, 100_000), (2667, 100_000)], [(60, 3000), (60, 3000)])
    assert found.margin == pytest.approx(0.2 * 0.02 * 0.98) and found.label == "inconclusive"


def test_only_a_chosen_margin_excuses_a_bias_that_was_detected():
    tables = [(50_000, 100_000), (52_000, 100_000)], [(25_000, 50_000), (25_000, 50_000)]
    assert verdict(*tables).margin == pytest.approx(0.05)
    assert (verdict(*tables).label, verdict(*tables, margin=0.05).label) == (
        "conflict",
        "consistent",
    )


@pytest.mark.parametrize("family", ["binary", "survival"])
def test_points_given_for_a_share_are_refused(family):
    sim = tf.simulate(family=family, observational_rows=400, trial_rows=100, covariates=2)
    for option in ("margin", "max_bias"):
        with pytest.raises(tf.InputError, match=f"`{option}` of 5 is more than"):
            tf.fit(sim.observational, sim.trial, **sim.roles, **{option: 5})
    with pytest.raises(tf.InputError, match="cannot be biased by 5"):
        tf.fit(sim.observational, sim.trial, **sim.roles).sensitivity([5])
