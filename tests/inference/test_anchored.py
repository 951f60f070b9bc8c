import numpy as np
import pytest
import statsmodels.formula.api as smf

import trialfuse as tf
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
