"""The truth is worked out by quadrature and the rows are drawn apart from it: they must agree."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import trialfuse as tf

FRONT_DOOR = "X -> M; M -> Y; X <-> Y; Z -> M; Z -> X; Y -> Later"
NAPKIN = "W -> Z; Z -> X; X -> Y; W <-> X; W <-> Y"
SCENARIOS = [
    ("thesis-binary", {"b": [0.1, 0.2, 1.4, 0.15]}),
    ("thesis-three-level", {}),
    ("sepsis", {"confounding": 1.5}),
    ("general", {"confounding": -1.5, "instruments": 2, "modification": 1, "correlation": 0.6}),
    ("general", {"m_bias": 2, "confounding": 1, "trial_shift": -1, "trial_slopes": 0.3}),
    ("general", {"subgroup_confounding": 2, "factors": 3, "curved": 0.7}),
    ("general", {"family": "ordinal", "nonproportional": 0.8, "confounding": 1, "arms": 3}),
    ("general", {"family": "categorical", "levels": 4, "m_bias": -2}),
    ("general", {"family": "continuous", "noise": "skewed", "heteroskedastic": 1, "m_bias": 2}),
    ("general", {"untreated_only": True, "confounding": 2, "allocation": [1, 3]}),
    ("general", {"family": "count", "noise": "skewed", "confounding": 0.7}),
    ("general", {"family": "amount", "noise": "heavy-tailed", "confounding": 0.7}),
    (NAPKIN, {"family": "count", "nodes": "discrete"}),
    (FRONT_DOOR, {"strength": 2}),
    (FRONT_DOOR, {"strength": 2, "nodes": "discrete", "family": "ordinal"}),
    (NAPKIN, {"strength": 2, "family": "continuous"}),
    (NAPKIN, {"strength": 2, "nodes": "discrete"}),
    ("X -> Y; X <-> Y", {"nodes": "discrete"}),
]


def scores(sim, table):
    outcome = table[sim.outcome]
    if not sim.levels:
        return outcome / table.get("exposure", 1.0)
    if sim.family == "categorical":
        return 1.0 * (outcome == sim.levels[-1])
    return outcome.map({level: rank for rank, level in enumerate(sim.levels)})


def assert_mean_zero(values):
    assert abs(values.mean()) <= 4 * values.std() / np.sqrt(len(values)) + 1e-9


@pytest.mark.parametrize(("scenario", "options"), SCENARIOS)
def test_rows_follow_the_truth(scenario, options):
    sim = tf.simulate(scenario, observational_rows=20_000, trial_rows=20_000, **options)
    for table, mean in (
        (sim.observational, sim.truth.observational_mean),
        (sim.trial, sim.truth.mean),
    ):
        for arm, rows in table.groupby(sim.treatment):
            expected = mean(rows, arm)
            residuals = scores(sim, rows) - expected
            assert_mean_zero(residuals)
            assert_mean_zero(residuals * (expected - expected.mean()))
    for arm, rows in sim.trial.groupby(sim.treatment):
        assert_mean_zero(scores(sim, rows) - sim.truth.arms.loc[arm, "mean"])


def test_continuous_bias_matches_adaptive_quadrature():
    """With no measured confounder the bias is 2c·E[U | treated]."""
    truth = tf.simulate(family="continuous", selection=0, confounding=1.3).truth
    half, _ = integrate.quad(lambda u: u * special.expit(1.3 * u) * stats.norm.pdf(u), -12, 12)
    assert truth.bias == pytest.approx(2 * 1.3 * half / 0.5, abs=1e-5)
    assert truth.effect == pytest.approx(-0.5)


def test_the_thesis_formulas():
    row = pd.DataFrame({"Z1": [3.0], "Z2": [-1.0]})
    binary = tf.simulate("thesis-binary").truth
    assert binary.mean(row, 1)[0] == pytest.approx(special.expit(1 + 1.4 - 1.15 + 1))
    effect, _ = integrate.quad(
        lambda z: (
            (special.expit(3.4 + 1.15 * z) - special.expit(2 + 1.15 * z)) * stats.norm.pdf(z, 0, 10)
        ),
        -60,
        60,
        points=[-2],
    )
    assert binary.effect == pytest.approx(effect, abs=1e-4)
    below = [
        integrate.quad(lambda e, a=a: special.expit(a + 0.25 + e) * stats.norm.pdf(e), -9, 9)[0]
        for a in (-4, 4)
    ]
    ordinal = tf.simulate("thesis-three-level").truth.probabilities(row, do=1)
    np.testing.assert_allclose(ordinal.cumsum(axis=1).iloc[0], [*below, 1], atol=1e-6)


@pytest.mark.parametrize("bias", [-0.03, 0.0, 0.08])
def test_targets_are_met_in_the_rows(bias):
    sim = tf.simulate(
        bias=bias, baseline_risk=0.2, selection=0, observational_rows=400_000, trial_rows=400_000,
        covariates=2,
    )  # fmt: skip
    registry, trial = (
        t.groupby("treatment").outcome.mean() for t in (sim.observational, sim.trial)
    )
    assert sim.truth.bias == pytest.approx(bias, abs=1e-5)
    assert trial[0] == pytest.approx(0.2, abs=0.003)
    assert registry.diff()[1] - trial.diff()[1] == pytest.approx(bias, abs=0.006)


def test_m_bias_comes_from_adjusting():
    sim = tf.simulate(
        family="continuous", m_bias=1.5, selection=0, observational_rows=200_000, covariates=1
    )
    crude = sim.observational.groupby("treatment").outcome.mean().diff()[1]
    assert crude == pytest.approx(sim.truth.effect, abs=0.03)
    assert sim.truth.bias < -0.5
    assert sim.truth.adjustment_sets == [frozenset()]
    assert not sim.truth.is_adjustment_set(["collider"])


def test_boundaries_of_named_scenarios():
    truth = tf.simulate("thesis-seven-level").truth
    assert truth.markov_boundary == truth.interventional_boundary == {"X", "Z2"}
    assert truth.causal_boundaries == [{"X", "Z2"}]
    assert truth.adjustment_sets == [{"Z2"}]
    truth = tf.simulate(covariates=3, relevant=1, instruments=1, confounding=1).truth
    assert truth.markov_boundary == {"treatment", "x1", "instrument1"}
    assert truth.interventional_boundary == {"treatment", "x1"}
    assert truth.causal_boundaries == truth.adjustment_sets == []


@st.composite
def graphs(draw):
    nodes = ["A", "B", "C", "X", "Y"]
    pairs = [(a, b) for place, a in enumerate(nodes) for b in nodes[place + 1 :]]
    directed = draw(st.sets(st.sampled_from(pairs))) | {("X", "Y")}
    return tf.Graph(nodes, directed, draw(st.sets(st.sampled_from(pairs), max_size=3)))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(graphs(), st.sampled_from(["continuous", "discrete"]))
def test_a_graphs_numbers_obey_its_boundaries(graph, nodes):
    sim = tf.simulate(graph, nodes=nodes, observational_rows=40, trial_rows=0)
    rows, truth = sim.observational, sim.truth
    for mean, boundary in (
        (truth.mean, truth.interventional_boundary),
        (truth.observational_mean, truth.markov_boundary),
    ):
        for name in sim.covariates:
            change = (mean(rows.assign(**{name: 1 - rows[name]}), 1) - mean(rows, 1)).abs().max()
            assert (change > 1e-9) == (name in boundary)
    gap = (truth.mean(rows, 1) - truth.observational_mean(rows, 1)).abs().max()
    assert (gap < 1e-9) == truth.is_adjustment_set(sim.covariates)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="age"), "needs 'age'"),
        (lambda rows: rows.assign(age=np.nan), "needs 'age'"),
        (lambda rows: rows.assign(age="old"), "'age' cannot be 'old'"),
        (lambda rows: rows.assign(sex="f"), "'sex' cannot be 'f'"),
    ],
)
def test_rows_without_a_truth_are_refused(change, message):
    sim = tf.simulate("sepsis")
    with pytest.raises(tf.InputError, match=message):
        sim.truth.mean(change(sim.trial), "yes")
