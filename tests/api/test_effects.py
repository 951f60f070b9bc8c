"""What a protocol asks of the effects: other levels, arms, groups and people, and tests."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialfuse as tf
from trialfuse.cli.main import main

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["x", "g"]}


def people(rng, count, shift=0.0, arms=2):
    """The effect of each step in the arm is 1 + x."""
    x, g, t = (
        rng.normal(shift, 1, count),
        rng.choice(["a", "b"], count),
        rng.integers(arms, size=count),
    )
    return pd.DataFrame({"x": x, "g": g, "t": t, "y": x + t * (1 + x) + rng.normal(size=count)})


def row(effects, estimator="anchored"):
    return effects[effects["estimator"] == estimator].iloc[0]


def holds(found, truth):
    return abs(found["estimate"] - truth) < 4 * found["standard_error"]


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    return people(rng, 3000, shift=0.7, arms=3), people(rng, 1200, arms=3)


@pytest.fixture(scope="module")
def fit(tables):
    return tf.fit(*tables, **ROLES)


def test_any_two_arms_at_any_level(fit, tables):
    by_arm = tables[1].groupby("t")["y"]
    welch = stats.ttest_ind(by_arm.get_group(0), by_arm.get_group(2), equal_var=False)
    effects = fit.effects(against=2, confidence=0.8)
    assert set(effects["arm"]) == {0, 1}
    found = row(effects, "trial")
    assert [found["lower"], found["upper"]] == pytest.approx(
        welch.confidence_interval(0.8), abs=1e-3
    )


def test_each_arms_mean_has_its_interval(fit, tables):
    control = tables[1].query("t == 0")["y"]
    found, expected = (
        row(fit.arm_means, "trial"),
        stats.ttest_1samp(control, 0).confidence_interval(),
    )
    # Student's limit stands on one side, and the sample's skew moves the other out a little.
    moved = np.array([expected.low - found["lower"], found["upper"] - expected.high])
    assert moved.min() == pytest.approx(0.0, abs=1e-6) and moved.max() < 0.05 * np.ptp(expected)


def test_groups_by_two_covariates_hold_everyone(fit):
    effects = fit.effects(by=["g", "x"]).query("estimator == 'anchored' and arm == 1")
    assert len(effects) == 6 and effects["people"].sum() == 1200
    assert list(effects.columns[:2]) == ["g", "x"]


def test_the_joint_tests_find_the_arms_and_the_modifier_alone(fit):
    tests = fit.tests.set_index(["test", "of"])
    assert tests.loc[("arms", "t"), "df"] == 2 and tests.loc[("subgroups", "x"), "df"] == 4
    assert tests["p_value"].drop(("subgroups", "g")).max() < 1e-9
    assert tests.loc[("subgroups", "g"), "p_value"] > 1e-4


def test_the_effect_follows_the_population(fit, tables):
    ours, theirs = row(fit.effects()), row(fit.effects(population="observational"))
    assert holds(ours, 1.0) and holds(theirs, 1.7) and not holds(theirs, 1.0)
    assert theirs["unreached"] < 0.05
    given = row(fit.effects(population=tables[0][["x", "g"]]))
    assert given["estimate"] == pytest.approx(theirs["estimate"])
    split = fit.effects(by="g", population="observational").query(
        "estimator == 'anchored' and arm == 1"
    )
    assert split["people"].sum() == 3000 and all(holds(r, 1.7) for _, r in split.iterrows())


def test_people_beyond_the_trial_are_counted(tables):
    fit = tf.fit(tables[0], tables[1].query("x < 0.7"), **ROLES)
    with pytest.warns(UserWarning, match="nobody like"):
        assert row(fit.effects(population="observational"))["unreached"] == pytest.approx(
            0.5, abs=0.1
        )


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"confidence": 95}, "between 0 and 1"),
        ({"against": 7}, "7"),
        ({"measure": "hazard_ratio"}, "mean_difference"),
        ({"population": "registry"}, "'observational'"),
        ({"population": "compliers"}, "`received`"),
        ({"by": ["x", "z"]}, "`by` must name"),
    ],
)
def test_what_cannot_be_answered_is_refused(fit, asked, message):
    with pytest.raises(tf.InputError, match=message):
        fit.effects(**asked)


def test_compliers_have_the_wald_ratio():
    rng = np.random.default_rng(1)
    trial = people(rng, 4000)
    frail = rng.normal(size=4000)
    trial["took"] = trial["t"] * (frail < -0.5)
    trial["y"] = trial["x"] + frail + 2 * trial["took"] + rng.normal(size=4000)
    effects = tf.fit(people(rng, 500), trial, **ROLES, received="took").effects(
        population="compliers"
    )
    steps = trial.groupby("t")[["y", "took"]].mean().diff().iloc[1]
    assert row(effects, "trial")["estimate"] == pytest.approx(steps["y"] / steps["took"])
    assert holds(row(effects), 2.0)


@pytest.fixture(scope="module")
def with_dropouts():
    rng = np.random.default_rng(2)
    registry, trial = people(rng, 1000), people(rng, 3000)
    lost = rng.random(3000) < special.expit(1.5 * trial["x"] - 1)
    return tf.fit(registry, trial.assign(y=trial["y"].mask(lost)), **ROLES), trial, lost


def test_the_effect_is_over_everyone_randomized(with_dropouts):
    fit = with_dropouts[0]
    assert holds(row(fit.effects()), 1.0) and not holds(row(fit.effects(), "trial"), 1.0)
    assert "3,000 people" in fit.population and "fared like others" in " ".join(str(fit).split())


def test_the_drop_outs_shift_takes_the_limit_to_zero(with_dropouts):
    fit, trial, lost = with_dropouts
    found = fit.sensitivity().dropout.set_index("dropouts_of")
    shares = lost.groupby(trial["t"]).mean()
    assert found["share"].to_dict() == pytest.approx(shares.to_dict())
    lower = row(fit.effects())["lower"]
    assert (found["shift"] * shares).to_dict() == pytest.approx({0: lower, 1: -lower})
    assert "would have to be" in " ".join(str(fit.sensitivity()).split())


@pytest.mark.parametrize("numeric", [False, True])
def test_a_trusted_covariate_that_set_the_allocation_gives_the_true_effect(numeric):
    rng = np.random.default_rng(3)
    trial = people(rng, 4000)
    high = trial["x"] > 0 if numeric else trial["g"] == "b"
    trial["t"] = 1 * (rng.random(4000) < np.where(high, 0.5, 0.1))
    trial["y"] = 3 * high + 2 * high * trial["t"] + rng.normal(size=4000)
    effects = tf.fit(people(rng, 500), trial, **ROLES, trusted=["x" if numeric else "g"]).effects()
    assert holds(row(effects), 1.0) and not holds(row(effects, "trial"), 1.0)


@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_noninferiority_is_judged_on_the_anchored_interval(better, sign):
    rng = np.random.default_rng(4)
    tables = [
        each.assign(y=sign * (rng.normal(size=400) - 0.3 * each["t"]))
        for each in (people(rng, 400), people(rng, 400))
    ]
    worst = abs(row(tf.fit(*tables, **ROLES).effects())["lower" if sign > 0 else "upper"])
    for factor, words in ((1.01, "It is non-inferior"), (0.99, "Non-inferiority is not shown")):
        fit = tf.fit(*tables, **ROLES, better=better, noninferiority=worst * factor)
        assert words in fit.to_dict()["answer"][0]
        p_value = fit.tests.set_index("test").loc["noninferiority", "p_value"]
        assert (p_value < 0.025) == (factor > 1) and p_value == pytest.approx(0.025, abs=0.005)
    with pytest.raises(tf.InputError, match="needs `better`"):
        tf.fit(*tables, **ROLES, noninferiority=0.1)


def test_the_command_takes_the_same_questions(fit, tables, tmp_path, capsys):
    paths = [tmp_path / name for name in ("o.parquet", "t.parquet")]
    for table, path in zip(tables, paths, strict=True):
        table.to_parquet(path)
    flags = (
        "--treatment t --outcome y --covariates x,g --json --by g,x --against 1 --confidence 0.9"
    )
    assert main(["fit", *map(str, paths), *flags.split(), "--population", str(paths[0])]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["effects_by"])
    expected = fit.effects(["g", "x"], tables[0], 1, 0.9)
    np.testing.assert_allclose(found["lower"], expected["lower"])
