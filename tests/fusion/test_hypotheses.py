import numpy as np
import pytest
import statsmodels.formula.api as smf
from pandas import concat

import trialfuse as tf
from trialfuse.fusion.hypotheses import HYPOTHESES, prior_weights
from trialfuse.options import Options

NAMES = [hypothesis.name for hypothesis in HYPOTHESES]


def fit(sim, **options):
    return tf.fit(sim.observational, sim.trial, **sim.roles, **options)


def predictions(sim, **options):
    return fit(sim, **options).predict(sim.test_rows(20), do=1).to_numpy()


def test_unstated_hypotheses_share_what_is_left():
    usual = prior_weights(Options(outcome="y"))
    stated = prior_weights(Options(outcome="y", hypothesis_weights={NAMES[0]: 0.9}))
    assert usual.sum() == pytest.approx(1)
    assert stated == pytest.approx([0.9, *0.1 * usual[1:] / usual[1:].sum()])


@pytest.mark.parametrize(
    "weights",
    [{"no bias": 0.5}, {NAMES[0]: -0.1}, dict.fromkeys(NAMES, 0.5), dict.fromkeys(NAMES, 0.1)],
)
def test_impossible_weights_are_refused(weights):
    with pytest.raises(tf.InputError):
        prior_weights(Options(outcome="y", hypothesis_weights=weights))


@pytest.mark.parametrize(("name", "mode"), [("same parameters", "pooled"), ("unrelated", "none")])
def test_a_weight_of_one_is_an_end_point(name, mode):
    sim = tf.simulate(covariates=3, seed=1)
    stated = predictions(sim, hypothesis_weights={name: 1.0})
    np.testing.assert_array_equal(stated, predictions(sim, borrowing=mode))


def test_the_end_points_are_least_squares_on_both_tables_and_on_the_trial():
    sim = tf.simulate(family="continuous", covariates=2, relevant=2, trial_rows=1000, confounding=1)
    both = concat([sim.observational, sim.trial])
    for mode, table in (("pooled", both), ("none", sim.trial)):
        found = fit(sim, borrowing=mode, splines=False, interactions=False)
        expected = smf.ols("outcome ~ treatment + x1 + x2", table).fit()
        gap = found.benefit(sim.trial[:1])["estimate"].item() - expected.params["treatment"]
        assert abs(gap) < 0.3 * expected.bse["treatment"]  # the prior and the draws move it


@pytest.mark.parametrize(("family", "arms"), [("binary", 2), ("ordinal", 3)])
def test_the_control_changes_no_prediction(family, arms):
    sim = tf.simulate(family=family, arms=arms, covariates=3, confounding=1, seed=2)
    np.testing.assert_allclose(predictions(sim, control=0), predictions(sim, control=1), atol=1e-10)


@pytest.mark.parametrize(("confounding", "low", "high"), [(0.0, 0.9, 1.0), (0.5, 0.0, 0.01)])
def test_large_tables_settle_whether_the_parameters_are_the_same(confounding, low, high):
    sizes = {"observational_rows": 50_000, "trial_rows": 20_000}
    sim = tf.simulate(family="continuous", covariates=1, confounding=confounding, **sizes)
    table = fit(sim).hypotheses
    assert low <= table["probability"][table["hypothesis"] == NAMES[0]].sum() <= high


def test_a_table_in_flat_conflict_lends_next_to_nobody():
    lent = []
    for seed in range(6):
        sim = tf.simulate(family="continuous", covariates=3, observational_rows=5000, seed=seed)
        opposed = sim.observational.eval("outcome = outcome + 1.5 * treatment")
        assert 0 <= tf.fit(opposed, sim.trial, **sim.roles).borrowed < 0.1 * len(sim.trial)
        lent.append(fit(sim).borrowed)
    assert np.median(lent) > 0.25 * len(sim.trial)  # a width of 0.86 is worth a third more


def test_intervals_on_benefit_hold_under_a_bias_too_small_to_see():
    hits = []
    for seed in range(12):
        sim = tf.simulate(family="continuous", covariates=1, observational_rows=4000, seed=seed)
        biased = sim.observational.eval("outcome = outcome + 0.25 * treatment")  # 1.8 errors
        row = tf.fit(biased, sim.trial, **sim.roles).benefit(sim.trial[:1]).iloc[0]
        hits.append(row["lower"] <= sim.truth.effect <= row["upper"])
    assert sum(hits) >= 10
