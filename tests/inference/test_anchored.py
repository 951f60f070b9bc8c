import numpy as np
import pytest
import statsmodels.formula.api as smf

import trialfuse as tf
from trialfuse.inference.working_model import Regressors, cross_fit
from trialfuse.outcomes.binary import Logistic
from trialfuse.studies.validity.runs import headline


def anchored(observational, trial, roles, **options):
    effects = tf.fit(observational, trial, **roles, **options).effects()
    return effects[effects["estimator"] == "anchored"].iloc[0]


def test_a_large_trial_gives_the_analysis_of_covariance():
    sim = tf.simulate(family="continuous", covariates=3, trial_rows=2000, slope=1.0, seed=1)
    ancova = smf.ols("outcome ~ treatment + x1 + x2 + x3", sim.trial).fit(cov_type="HC2")
    found = anchored(sim.observational, sim.trial, sim.roles)
    lower, upper = ancova.conf_int().loc["treatment"]
    assert abs(found["estimate"] - ancova.params["treatment"]) < 0.2 * ancova.bse["treatment"]
    assert found["upper"] - found["lower"] == pytest.approx(upper - lower, rel=0.015)


def test_a_large_binary_trial_gives_logistic_standardization():
    sim = tf.simulate(covariates=3, trial_rows=2000, slope=1.5, seed=1)
    model = smf.logit("outcome ~ treatment + x1 + x2 + x3", sim.trial).fit(disp=False)
    control, treated = (model.predict(sim.trial.assign(treatment=arm)).mean() for arm in (0, 1))
    found = anchored(sim.observational, sim.trial, sim.roles)
    assert found["estimate"] == pytest.approx(treated - control, abs=0.002)


def test_the_registrys_effect_does_not_reach_the_estimate():
    sim = tf.simulate(family="continuous", covariates=3, seed=2)
    registry = sim.observational
    biased = registry.assign(outcome=registry["outcome"] + 2 * registry["treatment"])
    sound, moved = (anchored(each, sim.trial, sim.roles) for each in (registry, biased))
    assert moved["estimate"] == pytest.approx(sound["estimate"], abs=0.005)


def test_frequency_weights_stand_for_repeated_rows():
    sim = tf.simulate(covariates=3, trial_rows=150, seed=4)
    counts = np.arange(150) % 3 + 1
    registry, trial = sim.observational.assign(count=1), sim.trial.assign(count=counts)
    weighted = anchored(registry, trial, sim.roles, weights="count")
    repeated = anchored(
        registry, trial.loc[trial.index.repeat(counts)], sim.roles, trusted=sim.roles["covariates"]
    )
    names = ["estimate", "lower", "upper"]
    assert weighted[names].tolist() == pytest.approx(repeated[names].tolist(), abs=0.01)


def test_an_arm_without_events_has_an_interval_that_allows_for_some():
    sim = tf.simulate(covariates=2, trial_rows=60, baseline_risk=0.2, allocation=(1, 1), seed=5)
    trial = sim.trial.assign(outcome=sim.trial["outcome"] * (1 - sim.trial["treatment"]))
    effects = tf.fit(sim.observational, trial, **sim.roles).effects()
    ratio = effects.set_index(["estimator", "measure"]).loc[("anchored", "risk_ratio")]
    assert ratio["estimate"] == ratio["lower"] == 0
    assert 0.2 < ratio["upper"] < np.inf


def test_small_trials_with_few_events_are_covered_and_precise_beside_a_confounded_registry():
    runs = [headline(seed, "binary, n=60, p=4, rare", "gross") for seed in range(5)]
    mean = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    assert mean["headline_covered"] > 0.91  # 250 trials
    assert mean["anchored_squared_error"] < 1.1 * mean["adjusted_squared_error"]


def test_a_gain_from_few_residuals_costs_degrees_of_freedom():
    sim = tf.simulate(covariates=2, trial_rows=50, slope=2.5, allocation=(1, 3), seed=0)
    scores = tf.fit(sim.observational, sim.trial, **sim.roles).with_rows().scores
    adjusted, plain = (
        each.arm_means().compare(scores.outcome.headline, 1, 0)
        for each in (scores, scores.unadjusted())
    )
    assert adjusted.freedom < 200 and plain.freedom == np.inf
    binomial = np.sum(adjusted.risks * (1 - adjusted.risks) / adjusted.sizes)
    assert binomial > 1.001 * adjusted.standard_error**2  # the gain is moderated


def test_a_borderline_persons_outcome_hardly_moves_their_own_prediction():
    x, arm = np.linspace(-3, 3, 40), np.arange(40) % 2
    known, folds = Regressors(x[None], np.empty((2, 0, 40))), np.arange(40) // 2
    found = []
    for flipped in (0.0, 1.0):
        y = np.where(np.arange(40) == 20, flipped, 1.0 * (x > 0))
        model, held_out = cross_fit(Logistic(2), known, y, arm, np.ones(40), folds)
        found.append([held_out[0, 0, 20], model.linear(known)[0, 0, 20]])
    held_out, fitted = np.diff(found, axis=0)[0]
    assert abs(held_out) < 0.5 * fitted


@pytest.mark.parametrize("family", ["binary", "ordinal", "continuous"])
def test_without_covariates_there_is_nothing_to_adjust(family):
    sim = tf.simulate(family=family, covariates=1, trial_rows=90, seed=2)
    effects = tf.fit(None, sim.trial, **sim.roles | {"covariates": []}).effects()
    anchored, plain = (
        part[["estimate", "lower", "upper"]] for _, part in effects.groupby("estimator")
    )
    np.testing.assert_allclose(anchored, plain, atol=1e-6)
