import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import trialfuse as tf
from trialfuse.analyses.folds import Folds
from trialfuse.analyses.policy.ranking import Ranking
from trialfuse.analyses.policy.sequence import learn_in_sequence
from trialfuse.analyses.policy.values import Valuer
from trialfuse.analyses.search import analyse
from trialfuse.cli.main import main
from trialfuse.studies.designs.trials import COVARIATES, Layout, registry, trial
from trialfuse.studies.policies.study import coverage

ROLES = {"treatment": "a", "outcome": "y", "covariates": "all", "better": "higher"}


def people(rows, seed, effect=lambda frame: frame["x"], arms=2):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "site": rng.choice([*"ABC"], rows)})
    frame["a"] = np.arange(rows) % arms
    return frame.assign(y=np.where(frame["a"] > 0, effect(frame), 0) + rng.normal(size=rows))


@pytest.fixture(scope="module")
def fit():
    return tf.fit(people(3000, 0), people(2000, 1), **ROLES)


@pytest.mark.parametrize(("cost", "budget"), [(0, None), (0.5, None), (0.2, 0.1)])
def test_the_value_is_that_of_the_best_threshold(fit, cost, budget):
    cut = max(cost, stats.norm.isf(budget or 0.5))
    value, share = fit.policy(cost, budget).value.set_index("rule"), stats.norm.sf(cut)
    net = stats.norm.pdf(cut) - cost * share  # E[x - cost; x > cut]
    assert value.loc["policy", "estimate"] == pytest.approx(stats.norm.pdf(cut), abs=0.12)
    assert value.loc["policy", "cost"] == pytest.approx(cost * share, abs=0.03)
    expected = {"everyone 0": net, "everyone 1": net + cost, "chance": stats.norm.pdf(cut)}
    for rule, gain in expected.items():
        row = value.loc[rule]
        assert abs(row["gain"] - gain) < row["gain_upper"] - row["gain_lower"] < 0.2


def test_the_qini_curve_and_its_area_are_the_normal_ones(fit):
    policy = fit.policy()
    curve, test = policy.curve, policy.targeting
    expected = stats.norm.pdf(stats.norm.isf(curve["share"]))
    np.testing.assert_allclose(curve["estimate"], expected, atol=0.17)
    assert curve["estimate"].iloc[-1] == pytest.approx(curve["chance"].iloc[-1])
    assert test["estimate"] == pytest.approx(1 / (2 * np.sqrt(np.pi)), abs=0.05)
    assert test["p_value"] < 1e-6 and "Targeting helps" in str(policy)


def test_a_gain_that_rests_on_one_person_is_within_noise(fit):
    scores = fit.with_rows().scores
    rule = np.outer([0.0, 1.0], np.ones(len(scores.trial)))
    rule[:, np.where(scores.trial.arm == 1, np.abs(scores.residuals[0]), 9).argmin()] = 1, 0
    valuer, change = Valuer(scores, np.ones(len(scores.trial), bool)), rule - rule.mean(1)[:, None]
    _, lower, upper = valuer.gain(change, 1.0, np.zeros(2))[0] * len(scores.trial)
    assert upper - lower > 2 * 1.96  # the noise of one outcome is one


def test_the_limits_hold_the_final_policy_though_the_first_folds_follow_a_reversed_registry():
    reversed_ = people(3000, 0, lambda frame: -frame["x"])
    policy = tf.fit(reversed_, people(1000, 1), **ROLES).policy()
    new = people(20_000, 2)
    truth, (own, nobody) = np.mean(policy.assign(new) * new["x"]), policy.value[:2].itertuples()
    assert nobody.gain < truth - 0.08, "a fifth of the trial is scored by the worst of rules"
    assert own.lower < truth < own.upper and nobody.gain_lower < truth < nobody.gain_upper
    assert nobody.gain_upper - nobody.gain > 1.5 * (nobody.gain - nobody.gain_lower)


def test_a_policy_of_one_arm_gains_nothing_on_that_arm():
    rows = people(200, 3, lambda frame: 0.0)
    rows["y"] += rows["a"] * (0.1 - np.diff(rows.groupby("a")["y"].mean()))
    fit = tf.fit(None, rows, **ROLES, interactions=False)
    policy = fit.policy()
    own, nobody, everyone, _ = policy.value.itertuples()
    assert policy.assign(rows).all() and np.isnan(policy.targeting["p_value"])
    assert (everyone.gain, everyone.gain_lower, everyone.gain_upper) == (0, 0, 0)
    assert [everyone.estimate, nobody.estimate + nobody.gain] == pytest.approx([own.estimate] * 2)
    assert nobody.gain == pytest.approx(fit.effects()["estimate"][0]), "which is the headline"
    assert nobody.gain_lower < 0 and "does not show that this beats" in " ".join(
        str(policy).split()
    )


def test_a_policy_that_differs_from_a_rule_for_one_person_keeps_the_folds_limits(fit):
    maker = fit.summaries.maker()
    changes = np.zeros((2, 2, 2000))
    changes[0], changes[1, :, 0] = [[-1.0], [1.0]], [-1.0, 1.0]
    (gain, lower, upper), p_value = maker._gain(changes, np.zeros(2))
    assert lower <= min(gain, 0) and max(gain, 0) <= upper < lower + 0.5 and p_value == 1


def test_a_flag_reads_as_a_level_in_a_tree():
    rows = people(600, 0, lambda frame: 2.0 * np.sign(frame["x"])).eval("x = 1 * (x > 0)")
    policy = tf.fit(None, rows, **ROLES, labels={"x": {"x": "sex", 1: "male"}}).policy(depth=1)
    assert [rule.partition(",")[0] for rule in policy.rules] == [
        "If sex is male",
        "If sex is not male",
    ]
    assert list(policy.assign(rows)) == list(rows["x"])


def test_validation_values_the_same_policy(fit):
    names = ["estimate", "lower", "upper", "gain", "gain_lower", "gain_upper"]
    pd.testing.assert_frame_equal(fit.validate().policies[names], fit.policy().value[names][:-1])


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_printed_tree_is_the_applied_one(better):
    rng, x = np.random.default_rng(0), np.arange(1600) // 2 % 4 + 1
    rows = pd.DataFrame({"x": x, "a": np.arange(1600) % 2})
    rows["y"] = rows["a"] * np.where(x > 2, 1, -1) + 0.3 * rng.normal(size=1600)
    policy = tf.fit(None, rows, **ROLES | {"better": better}).policy(depth=2)
    treated = "over 2" if better == "higher" else "at most 2"
    assert len(policy.rules) == 2 and policy.rules[0].startswith(f"If x is {treated}, give a = 1")
    new = pd.DataFrame({"x": [1, 2, 2.001, 3, 4, np.nan]}, index=[*"uvwxyz"])
    unknown = float(re.search(r"unknown x counts as (\d+)", " ".join(str(policy).split()))[1])
    expected = (new["x"].fillna(unknown) > 2) == (better == "higher")
    pd.testing.assert_series_equal(policy.assign(new), expected.astype(int).rename("a"))


def test_a_tree_picks_each_groups_arm_and_names_nobodys_value():
    def effect(frame):
        return np.where(frame["a"] == 1, 2 * frame["x"], np.where(frame["site"] == "B", 9, -9))

    rows = people(1500, 0, effect, arms=3)
    policy = tf.fit(None, rows, **ROLES).policy(cost={1: 1.0}, depth=2)
    best = np.where(rows["site"] == "B", 2, rows["x"] > 0.5)
    assert np.mean(policy.assign(rows) == best) > 0.93
    assert policy.rules[0].startswith("If site is B, give a = 2")
    [cut] = set(re.findall(r"x is (?:over|at most) ([\d.]+)", " ".join(policy.rules)))
    assert len(cut) <= 5 and not np.isclose(rows["x"], float(cut), 0, 1e-9).any()
    assert list(policy.assign(rows) == 1) == list((rows["site"] != "B") & (rows["x"] > float(cut)))


def test_a_group_larger_than_the_budget_is_served_by_lot():
    rows = people(1200, 0, lambda frame: 2.0 * (frame["site"] == "A") - 0.5)
    policy = tf.fit(None, rows, **ROLES).policy(budget=0.1, depth=1)
    treated = rows[policy.assign(rows) == 1]
    assert len(treated) == 120 and set(treated["site"]) == {"A"} and treated.index.max() > 900


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-3, 3), min_size=1, max_size=40), st.floats(0.01, 1))
def test_a_budget_takes_the_highest_positive_benefits(benefits, budget):
    gains = np.array(benefits, dtype=float)
    treated = Ranking.of(np.array([0 * gains, gains]), 0).assigned(budget, 0, 0) == 1
    best = np.sort(gains[gains > 0])[::-1][: int(budget * len(gains) + 1e-9)]
    assert sorted(gains[treated]) == sorted(best)


@pytest.mark.parametrize("alone", [False, True])
def test_a_folds_rule_knows_only_the_folds_before_it(alone):
    analysis = tf.fit(None if alone else people(300, 0), people(120, 1), **ROLES).with_rows()
    folds, dataset = Folds.of(analysis, 3), analysis.dataset
    changed = replace(dataset.trial, outcome=dataset.trial.outcome + 3 * folds.dealt[1])
    dataset = replace(
        dataset, trial=changed, observational=changed if alone else dataset.observational
    )
    other = Folds.of(analyse(dataset, analysis.options)[0], 3)
    before, after = (learn_in_sequence(each, changed) for each in (folds, other))
    same = [np.allclose(a.own, b.own) for a, b in zip(before, after, strict=True)]
    assert same == [True, True, False][alone:]


@pytest.mark.parametrize(
    "layout",
    [
        Layout(clusters=20, pairs=True),
        Layout(clusters=30, strata=True, dropout=True),
        Layout(probability=True, sampled=True, take_up=True),
    ],
)
def test_a_single_arms_value_is_its_anchored_mean_under_the_design(layout):
    rng = np.random.default_rng(0)
    rows, design = trial("continuous", layout, rng)
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "better": "lower"}
    fit = tf.fit(registry("continuous", rng, 400), rows, **roles, **design, interactions=False)
    means, value = fit.arm_means.query("estimator == 'anchored'"), fit.policy(budget=0.5).value
    names = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(value["estimate"][1:3], means["estimate"], atol=1e-9)
    slack = 0.1 * (means["upper"] - means["lower"]).max() * layout.strata
    np.testing.assert_allclose(value[names][1:3], means[names], atol=slack + 1e-9)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"family": "ordinal", "arms": 3, "missing": 0.1}, {}),
        ({"family": "count"}, {}),
        ({"family": "amount", "untreated_only": True}, {}),
        ({"family": "survival"}, {"better": "longer"}),
        ({"factors": 2}, {"family": "table"}),
    ],
)
def test_every_ordered_outcome_has_a_policy(shape, options):
    sim = tf.simulate(covariates=2, observational_rows=500, trial_rows=150, modification=1, **shape)
    fit = tf.fit(sim.observational, sim.trial, **sim.roles | {"better": "lower"} | options)
    policy, arm = fit.policy(), fit.description.schema.treatment.levels[1]
    if "arms" not in shape:
        benefit = fit.benefit(sim.trial)["estimate"]
        assert list(policy.assign(sim.trial) == arm) == list(benefit < 0)
    for each in (policy, fit.policy(0.01, 0.4, 2)):
        value = each.value
        assert ((value["lower"] < value["estimate"]) & (value["estimate"] < value["upper"])).all()
        assert json.loads(each.to_json())["answer"][0][:40] in str(each)


def test_a_saved_model_keeps_its_policies_and_ranks_under_any_terms(fit, tmp_path):
    new, tree = people(50, 2), fit.policy(0.1, 0.3, 2)
    model = tf.load(fit.save(tmp_path / "model.tfz"))
    assert str(model.policy(0.1, 0.3, 2)) == str(tree) and model.policy(depth=2).rules
    assert model.policy(0.1, 0.3, 2).assign(new[["x"]]).equals(tree.assign(new))
    unsaved = model.policy(0.15, 0.2)
    assert unsaved.assign(new).equals(fit.policy(0.15, 0.2).assign(new))
    assert "not valued" in unsaved.to_json()
    for lacking in (lambda: unsaved.value, unsaved.plot, lambda: model.policy(depth=3)):
        with pytest.raises(tf.InputError, match="save it again"):
            lacking()


def test_the_command_assigns_new_rows_from_a_saved_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    people(400, 0).to_csv("trial.csv", index=False)
    new = people(20, 1)[["x", "site"]].assign(patient=[f"00{n}" for n in range(20)])
    new.to_csv("new.csv", index=False)
    roles = "--treatment a --outcome y --covariates all --better higher"
    terms = "--cost 1=0.1 --budget 0.25 --depth 1"
    outputs = "--save m.tfz --report r.html --plot p.svg --table t.csv"
    assert main(f"policy trial.csv {roles} {terms} {outputs}".split()) == 0
    rule = re.search(r"If x is over [-\d.]+, give a = 1", capsys.readouterr().out)[0]
    assert rule in (tmp_path / "r.html").read_text("utf-8")
    assert main(f"policy m.tfz {terms} --rows new.csv --keep patient -o arms.csv".split()) == 0
    arms = pd.read_csv("arms.csv", dtype={"patient": str})
    assert arms["patient"].equals(new["patient"]) and 0 < arms["a"].sum() <= 5
    assert main(["policy", "m.tfz", "--rows", "new.csv", "-o", "new.csv"]) == 2
    assert main(f"policy m.tfz {roles}".split()) == 2


@pytest.mark.parametrize(
    ("terms", "mend"),
    [
        ({"cost": -1}, "`cost`"),
        ({"cost": np.nan}, "`cost`"),
        ({"cost": "much"}, "`cost`"),
        ({"cost": {7: 1}}, "no level"),
        ({"budget": 0}, "share of people"),
        ({"budget": 20}, "give 0.2"),
        ({"depth": 0}, "`depth`"),
        ({"depth": 1.5}, "`depth`"),
    ],
)
def test_terms_out_of_range_are_named(fit, terms, mend):
    with pytest.raises(tf.InputError, match=mend):
        fit.policy(**terms)


def test_a_policy_needs_a_direction_and_a_cost_on_the_outcomes_scale():
    rows = people(100, 0).assign(y=lambda frame: frame["y"] > 0)
    with pytest.raises(tf.InputError, match="`better`"):
        tf.fit(None, rows, **ROLES | {"better": None}).policy()
    with pytest.raises(tf.InputError, match="five percentage points"):
        tf.fit(None, rows, **ROLES).policy(cost=5)


def test_the_study_runs():
    assert coverage(0, "sound").keys() > {"ranking_value", "tree_on_nobody"}
