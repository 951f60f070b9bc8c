import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialfuse as tf


def test_the_verb_survives_importing_its_package():
    import trialfuse.simulation.simulate  # noqa: F401

    assert tf.simulate("sepsis").treatment == "steroids"


def test_each_table_has_its_own_stream():
    first, larger = tf.simulate(seed=3), tf.simulate(seed=3, observational_rows=1_500)
    pd.testing.assert_frame_equal(first.trial, larger.trial)
    assert not first.trial.equals(tf.simulate(seed=4).trial)
    assert not np.isin(first.test_rows(200).x1, [*first.trial.x1, *first.observational.x1]).any()


def test_equal_graphs_give_equal_rows():
    one = tf.simulate("Z -> X; Z -> Y; X -> Y; W -> Y")
    other = tf.simulate(tf.Graph(["Y", "W"], [("W", "Y"), ("X", "Y"), ("Z", "Y"), ("Z", "X")]))
    pd.testing.assert_frame_equal(one.observational, other.observational)


def test_dagitty_roles_latents_and_mediators():
    sim = tf.simulate("dag { T [exposure] D [outcome] U [latent] U->T U->D T->M M->D Z->D }")
    assert (sim.treatment, sim.outcome, sim.covariates) == ("T", "D", ["Z"])
    assert list(sim.trial) == ["Z", "T", "M", "D"]
    assert sim.truth.graph == tf.Graph.parse("T <-> D; T -> M; M -> D; Z -> D")


def test_correlation_factors_and_allocation():
    sim = tf.simulate(
        observational_rows=20_000, correlation=0.7, factors=1, arms=3, allocation=[2, 1, 1]
    )
    rows = sim.observational
    assert rows.x1.corr(rows.x3) == pytest.approx(0.7, abs=0.02)
    assert rows.x4.std() == pytest.approx(1, abs=0.02)
    assert rows.x2.value_counts(normalize=True).to_dict() == pytest.approx(
        dict.fromkeys("ABC", 1 / 3), abs=0.015
    )
    assert sim.trial.treatment.value_counts().to_dict() == {0: 100, 1: 50, 2: 50}


def test_gaps_depend_on_what_is_seen():
    sim = tf.simulate(observational_rows=20_000, missing=0.2, unmeasured="x1")
    rows = sim.observational
    gaps = rows.x3.isna()
    assert gaps.mean() == pytest.approx(0.2, abs=0.01)
    assert rows.outcome[gaps].mean() > rows.outcome[~gaps].mean() + 0.1
    assert rows[["x2", "treatment", "outcome"]].notna().all(axis=None)
    assert rows.x3[~gaps].equals(sim.complete_observational.x3[~gaps])
    assert "x1" not in sim.trial
    assert sim.complete_trial.notna().all(axis=None)


def test_an_untreated_registry_has_no_bias_to_report():
    sim = tf.simulate(untreated_only=True)
    assert sim.observational.treatment.tolist() == [0] * 1_000
    assert np.isnan(sim.truth.bias)
    assert json.loads(json.dumps(sim.truth.to_dict(), allow_nan=False))["arms"][1]["bias"] is None


@pytest.mark.parametrize(
    ("noise", "law"),
    [("normal", stats.norm()), ("heavy-tailed", stats.t(3)), ("skewed", stats.lognorm(0.75))],
)
def test_noise_has_its_law_at_unit_variance(noise, law):
    sim = tf.simulate(family="continuous", noise=noise, slope=0, effect=0, trial_rows=20_000)
    assert stats.kstest(sim.trial.outcome * law.std() + law.mean(), law.cdf).pvalue > 0.001


def test_heteroskedastic_arms():
    trial = tf.simulate(family="continuous", heteroskedastic=1, slope=0, trial_rows=40_000).trial
    spread = trial.groupby("treatment").outcome.std()
    assert spread[1] / spread[0] == pytest.approx(np.e, rel=0.04)


@pytest.mark.parametrize("scenario", ["general", "sepsis", "thesis-seven-level", "X -> Y"])
def test_empty_tables(scenario):
    sim = tf.simulate(scenario, observational_rows=0, trial_rows=0)
    assert len(sim.observational) == len(sim.truth.mean(sim.trial, sim.arms[1])) == 0


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        ("sepsys", {}, "no scenario 'sepsys'"),
        ("sepsis", {"slope": 1}, "no setting 'slope'"),
        ("general", {"trial_rows": -1}, "trial_rows must be a whole number"),
        ("general", {"observational_rows": 10**12}, "observational_rows must be"),
        ("general", {"seed": 1.5}, "seed must be"),
        ("general", {"slope": float("nan")}, "slope must be a number"),
        ("general", {"family": "poisson"}, "family must be one of"),
        ("general", {"noise": "skewed"}, "needs family 'continuous'"),
        ("general", {"relevant": 9}, "cannot exceed"),
        ("general", {"bias": 0.1, "confounding": 1}, "not both"),
        ("general", {"bias": 0.99, "covariates": 1}, "out of reach"),
        ("general", {"allocation": [1, 2, 3]}, "each of the 2 arms"),
        ("general", {"unmeasured": ["age"]}, "not among the covariates"),
        ("thesis-binary", {"b": [1, 2]}, "four numbers"),
        ("thesis-three-level", {"cuts": [4, -4]}, "must increase"),
        ("A -> B", {}, "Name its treatment"),
        ("Y -> X", {}, "must come before"),
    ],
)
def test_bad_settings_are_named(scenario, options, message):
    with pytest.raises(tf.InputError, match=message):
        tf.simulate(scenario, **options)
