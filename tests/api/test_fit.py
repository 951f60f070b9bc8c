"""The main job, against simulated truths and independent computations."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from reference.subsets import LINEAR, ROLES, correlated_table
from scipy import special, stats

import trialfuse as tf


def analyse(simulation, **options):
    return tf.fit(simulation.observational, simulation.trial, **simulation.roles | options)


def effect(found, estimator, measure="risk_difference"):
    return found.effects().set_index(["estimator", "measure"]).loc[estimator, measure]


def weight(found, hypothesis):
    return found.hypotheses.query("hypothesis == @hypothesis")["probability"].sum()


@pytest.fixture(scope="module")
def sound():
    simulation = tf.simulate("sepsis", observational_rows=10_000, trial_rows=400, seed=3)
    return simulation, analyse(simulation, better="lower")


@pytest.fixture(scope="module")
def confounded():
    sizes = {"observational_rows": 10_000, "trial_rows": 1_500}
    simulation = tf.simulate("sepsis", **sizes, seed=3, confounding=2.0)
    return simulation, analyse(simulation)


def test_a_sound_registry_is_borrowed_from():
    """About one trial in ten strays from a sound registry by chance, so most of nine must hold."""
    claims = []
    for seed in range(9):
        simulation = tf.simulate("sepsis", observational_rows=10_000, trial_rows=400, seed=seed)
        found, truth, rows = analyse(simulation), simulation.truth, simulation.test_rows(300)
        assert found.hypotheses["probability"].sum() == pytest.approx(1.0)
        anchored, fused = effect(found, "anchored"), effect(found, "fused")
        risks, predicted = truth.mean(rows, "yes"), found.predict(rows, do="yes")
        claims.append(
            {
                "boundary": set(found.boundary.covariates) == truth.markov_boundary - {"steroids"},
                "covered": anchored["lower"] < truth.effect < anchored["upper"],
                "narrower": fused["upper"] - fused["lower"]
                < 0.9 * (anchored["upper"] - anchored["lower"]),
                "borrowed": found.verdict.label != "conflict" and found.borrowed > 100,
                "close": (predicted["estimate"] - risks).abs().mean() < 0.025,
                "risks covered": risks.between(predicted["lower"], predicted["upper"]).mean() > 0.9,
            }
        )
    shares = pd.DataFrame(claims).mean()
    assert (shares > 0.5).all(), shares


def test_a_confounded_registry_is_exposed_and_lends_nothing(confounded):
    simulation, found = confounded
    assert found.verdict.label == "conflict" and weight(found, "same parameters") < 1e-3
    assert 0 <= found.borrowed < 0.1 * len(simulation.trial)
    for estimator in ("anchored", "fused"):
        row = effect(found, estimator)
        assert row["lower"] < simulation.truth.effect < row["upper"]
    assert effect(found, "observational")["lower"] > 0 > simulation.truth.effect


def test_the_answer_comes_before_the_tables_and_exports_as_json(sound):
    _, found = sound
    opening = " ".join(str(found).partition("estimator")[0].split())
    for words in ("percentage points", "lactate", "inconclusive", "400 people in the trial"):
        assert words in opening
    exported = json.loads(found.to_json())
    assert exported["rows"] == {"observational": 10_000, "trial": 400}
    assert exported["verdict"]["label"] == "inconclusive"
    assert exported["boundary"]["inclusion"]["lactate"] > 0.99
    assert (
        pd.DataFrame(exported["effects"])["estimate"].tolist()
        == found.effects()["estimate"].tolist()
    )


def test_predictions_agree_with_each_other_and_with_the_fused_effect(sound):
    simulation, found = sound
    rows = simulation.trial.set_axis([f"p{i}" for i in range(400)])
    treated, untreated = (found.predict(rows, do=arm) for arm in ("yes", "no"))
    benefit, chances = found.benefit(rows), found.predict_proba(rows, do="yes")
    assert benefit.index.equals(rows.index) and list(chances.columns) == ["no", "yes"]
    assert chances["yes"].to_numpy() == pytest.approx(treated["estimate"].to_numpy())
    assert benefit["estimate"].to_numpy() == pytest.approx(
        treated["estimate"] - untreated["estimate"]
    )
    assert benefit["estimate"].mean() == pytest.approx(effect(found, "fused")["estimate"], abs=0.02)
    assert benefit["probability_better"].to_numpy() == pytest.approx(
        1 - benefit["probability_higher"]
    )


def test_better_is_never_guessed(confounded):
    simulation, found = confounded
    assert "probability_better" not in found.benefit(simulation.trial.head())
    assert "benefit" not in str(found) and "harm" not in str(found)


def test_every_covariate_that_is_given_is_used():
    data = correlated_table(400, 3, 1, slopes=(0.8, 0.12))
    found = tf.fit(data, correlated_table(100, 3, 2, slopes=(0.8, 0.12)), **ROLES, **LINEAR)
    minor = [
        name for name in found.boundary.inclusion.index if name not in found.boundary.covariates
    ]
    people = pd.DataFrame({"z0": 0.0, "z1": 0.0, "z2": 0.0}, index=[0, 1])
    people.loc[1, minor[0]] = 3.0
    assert found.predict(people, do=1)["estimate"].nunique() == 2


def test_effects_by_a_covariate_average_to_the_whole(sound):
    _, found = sound
    parts = found.effects(by="sex", measure="risk_difference").query("estimator == 'observational'")
    assert parts["sex"].tolist() == ["female", "male"]
    whole = effect(found, "observational")["estimate"]
    assert np.average(parts["estimate"], weights=parts["people"]) == pytest.approx(whole, abs=0.003)
    assert found.effects(by="age")["age"].nunique() == 3


@pytest.mark.parametrize("family", ["binary", "ordinal", "categorical", "continuous"])
def test_the_choice_of_control_changes_no_prediction(family):
    sizes = {"observational_rows": 1500, "trial_rows": 150}
    simulation = tf.simulate("general", **sizes, family=family, covariates=3, arms=3, seed=1)
    level = simulation.levels[-1] if simulation.levels else None
    first, second = (
        analyse(simulation, control=arm).predict(simulation.trial, simulation.arms[1], level)
        for arm in simulation.arms[::2]
    )
    pd.testing.assert_frame_equal(first, second)


def test_pooled_and_trial_only_match_statsmodels():
    registry, trial = (
        correlated_table(3000, 2, 1, slopes=(1, -1)),
        correlated_table(1500, 2, 2, slopes=(0.7, -1)),
    )
    for borrowing, rows in (("pooled", pd.concat([registry, trial])), ("none", trial)):
        found = tf.fit(registry, trial, **ROLES, **LINEAR, borrowing=borrowing)
        model = smf.logit("y ~ x + z0 + z1", rows).fit(disp=0)
        expected = model.get_prediction(trial.head(50).assign(x=1)).summary_frame()
        assert found.predict(trial.head(50), do=1).to_numpy() == pytest.approx(
            expected[["predicted", "ci_lower", "ci_upper"]].to_numpy(), abs=0.012
        )


def test_the_cfs_test_and_findimb_follow_their_definitions():
    registry, trial = (
        correlated_table(500, 2, 3, slopes=(1, -1)),
        correlated_table(120, 2, 4, slopes=(1, -1)),
    )
    options = ROLES | {"prior": tf.NormalPrior(2.0)}
    found = tf.fit(registry, trial, **options, **LINEAR, borrowing="findimb")
    assert found.boundary.covariates == ("z0", "z1") and len(found.adjustment_sets) == 4

    def evidence(table, covariates):
        return tf.regress(table, **options | {"covariates": covariates}, draws=100).log_evidence

    alone, both = {}, {}
    for subset, factor, accepted in found.adjustment_sets.itertuples(index=False):
        alone[subset] = evidence(trial, subset)
        both[subset] = evidence(pd.concat([registry, trial]), subset) - evidence(registry, subset)
        assert factor == pytest.approx(both[subset] - alone[subset], abs=0.12)
        assert accepted == (factor > 0)
    odds = both["z0", "z1"] - special.logsumexp(list(alone.values()))
    assert special.logit(found.findimb.probability_identifiable) == pytest.approx(odds, abs=0.12)
    assert weight(found, "identifiable") == found.findimb.probability_identifiable


def test_hypothesis_weights_match_the_normal_closed_form():
    """With no covariate and a large sample, each evidence is a normal density of the gap."""
    rng = np.random.default_rng(0)

    def table(rows, shift):
        arm = np.arange(rows) % 2
        return pd.DataFrame({"x": arm, "y": rng.standard_normal(rows) + shift * (arm - 0.5)})

    registry, trial = table(20_000, 0.0), table(2_000, 0.1)
    stated = {"same parameters": 0.5, "mild bias": 0.5}
    found = tf.fit(
        registry, trial, treatment="x", outcome="y", covariates=[], hypothesis_weights=stated
    )
    from trialfuse.fusion.hypotheses import HYPOTHESES

    mild = next(hypothesis for hypothesis in HYPOTHESES if hypothesis.name == "mild bias")
    low, high = trial.groupby("x")["y"].mean() - registry.groupby("x")["y"].mean()
    gaps = [(low + high) / 2, high - low, np.log(trial["y"].std() / registry["y"].std())]
    noise = np.array([1, 4, 0.5]) * (1 / 20_000 + 1 / 2_000)
    same, biased = (
        stats.norm.logpdf(gaps, 0, np.sqrt(noise + np.square(bias))).sum()
        for bias in ([0, 0, 0], [mild.level, mild.effect, mild.own])
    )
    assert special.logit(weight(found, "same parameters")) == pytest.approx(same - biased, abs=0.15)


def test_a_large_boundary_has_its_subsets_searched():
    slopes = (0.6,) * 14
    registry = correlated_table(3000, 14, 5, 0.0, slopes, "continuous")
    found = tf.fit(
        registry, correlated_table(150, 14, 6, 0.0, slopes, "continuous"), **ROLES, **LINEAR
    )
    sets = found.adjustment_sets
    assert len(found.boundary.covariates) == 14 and 16 <= len(sets) < 100
    assert sets["accepted"].all() and found.findimb.probability_identifiable > 0.99


def test_the_trial_can_add_what_the_registry_cannot_see():
    rng = np.random.default_rng(1)

    def table(rows, treated):
        frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["a", "b", "lab"])
        frame["x"] = (rng.random(rows) < treated) * 1
        frame["y"] = frame.eval("a + lab + x * (1 + b)") + rng.standard_normal(rows)
        return frame

    found = tf.fit(table(4000, 0.0).drop(columns="lab"), table(400, 0.5), **ROLES)
    people = pd.DataFrame({"a": 0.0, "b": [-1.0, 1.0, 0.0], "lab": [0.0, 0.0, 1.0]})
    assert found.benefit(people)["estimate"].to_numpy() == pytest.approx([0, 2, 1], abs=0.3)
    assert found.predict(people, do=0)["estimate"].to_numpy() == pytest.approx([0, 0, 1], abs=0.2)


def test_an_untreated_registry_informs_the_control_arm_only():
    registry, trial = correlated_table(6000, 3, 7).query("x == 0"), correlated_table(200, 3, 8)
    found, alone = (tf.fit(registry, trial, **ROLES, borrowing=b) for b in ("adaptive", "none"))
    assert found.effects().query("estimator == 'observational'")["estimate"].isna().all()
    assert "not estimable" in str(found) and found.verdict.leading.against is None
    rows = correlated_table(500, 3, 9)
    truth = special.expit(rows[["z0", "z1", "z2"]] @ np.array([0.7, -0.5, 0.4]))
    errors = [
        (each.predict(rows, do=0)["estimate"] - truth).abs().mean() for each in (found, alone)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_an_arm_that_only_the_trial_has():
    sizes = {"observational_rows": 3000, "trial_rows": 450}
    simulation = tf.simulate("general", **sizes, family="continuous", covariates=3, arms=3, seed=2)
    new = simulation.arms[2]
    registry = simulation.observational[simulation.observational[simulation.treatment] != new]
    rows = (
        tf.fit(registry, simulation.trial, **simulation.roles)
        .effects()
        .set_index(["estimator", "arm"])
    )
    assert np.isnan(rows.loc[("observational", new), "estimate"])
    anchored = rows.loc["anchored", new]
    assert anchored["lower"] < rows.loc[("fused", new), "estimate"] < anchored["upper"]


def test_ordinal_effects_come_per_level_and_overall():
    registry, trial = (correlated_table(n, 3, n, kind="ordinal") for n in (2000, 300))
    found = tf.fit(registry, trial, **ROLES, better="higher")
    rows = found.effects().query("estimator == 'trial'")
    assert {"common_odds_ratio", "better_minus_worse", "risk_difference"} <= set(rows["measure"])
    shares = pd.crosstab(trial["x"], trial["y"], normalize="index")
    by_level = rows.query("measure == 'risk_difference'")
    assert by_level["estimate"].to_numpy() == pytest.approx(shares.loc[1] - shares.loc[0])
    treated, control = (trial["y"][trial["x"] == arm].to_numpy() for arm in (1, 0))
    net = rows.query("measure == 'better_minus_worse'")["estimate"].item()
    assert net == pytest.approx(np.sign(treated[:, None] - control).mean())


@pytest.mark.parametrize(
    "change, options, message",
    [
        (None, {"covariates": ["z0", "nope"]}, "nope"),
        (None, {"covariates": None}, "z0.*z1"),
        (lambda t: t.assign(x=1), {}, "'x'"),
        (lambda t: t.assign(y=0), {}, "'y'"),
        (lambda t: t.assign(z1=np.where(t.index == 3, np.inf, t["z1"])), {}, "'z1'"),
        (None, {"borowing": "none"}, "borrowing"),
        (None, {"borrowing": "all"}, "adaptive"),
        (None, {"margin": -1}, "margin"),
        (None, {"treatment": None}, "treatment"),
        (None, {"hypothesis_weights": {"tiny bias": 1}}, "same parameters"),
    ],
)
def test_bad_input_is_named(change, options, message):
    trial = correlated_table(60, 2, 1)
    with pytest.raises(tf.InputError, match=message):
        tf.fit(correlated_table(200, 2, 0), change(trial) if change else trial, **ROLES | options)


def test_bad_prediction_requests_are_named(sound):
    simulation, found = sound
    rows = simulation.trial.head(2)
    for call, message in [
        (lambda: found.predict(rows), "`do`"),
        (lambda: found.predict(rows, do="maybe"), "'yes'"),
        (lambda: found.predict(rows.drop(columns="lactate"), do="no"), "lactate"),
        (lambda: found.predict(rows.assign(diabetes="type 3"), do="no"), "diabetes.*type 3"),
        (lambda: found.benefit(rows, arm="no"), "control"),
        (lambda: found.effects(by="ward"), "sex"),
    ]:
        with pytest.raises(tf.InputError, match=message):
            call()
