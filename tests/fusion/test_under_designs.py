"""Predictions count a trial's information by its design."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trialfuse as tf

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["x"]}
PERSON = pd.DataFrame({"x": [0.0]})


def table(rng, count, effect=1.0, **columns):
    frame = pd.DataFrame({"x": rng.normal(size=count), "t": rng.integers(2, size=count)} | columns)
    return frame.assign(
        y=frame["x"] + effect * frame.get("took", frame["t"]) + rng.normal(size=count)
    )


def benefit(*tables, **options):
    return tf.fit(*tables, **ROLES, **options).benefit(PERSON).iloc[0]


def test_clusters_are_as_informative_as_their_means():
    rng = np.random.default_rng(0)
    site = np.repeat(range(40), 50)
    trial = table(rng, 2000, site=site, t=site % 2)
    trial["y"] += rng.normal(size=40)[site]
    means = (trial["y"] - trial["x"]).groupby(site).mean()
    error = np.sqrt(means.groupby(means.index % 2).var().sum() / 20)
    found = benefit(table(rng, 2000), trial, cluster="site", borrowing="anchored")
    assert found["upper"] - found["lower"] == pytest.approx(4 * error, rel=0.25)


def test_a_stratum_that_is_no_covariate_does_not_confound_predictions():
    rng = np.random.default_rng(1)
    block = np.repeat([0, 1], 2000)
    trial = table(rng, 4000, block=block, t=1 * (rng.random(4000) < 0.1 + 0.6 * block))
    trial["y"] += 2 * block
    found = benefit(table(rng, 1000), trial, strata="block", borrowing="anchored")
    assert found["estimate"] == pytest.approx(1.0, abs=0.3)


def test_benefit_is_of_assignment_and_borrows_by_take_up():
    rng = np.random.default_rng(2)
    arm = rng.integers(2, size=1000)
    trial = table(rng, 1000, 2.0, t=arm, took=arm * (rng.random(1000) < 0.3))
    found = benefit(table(rng, 20_000, 2.0), trial, received="took", borrowing="pooled")
    assert found["estimate"] == pytest.approx(2 * trial.query("t == 1")["took"].mean(), abs=0.05)


def following_the_modifier(rng, trial_rows, arms=2):
    """The last arm's treatment adds 1 + x, and is taken by a share that rises with x."""
    registry, trial = (
        table(rng, rows, 0.0, t=np.arange(rows) % arms) for rows in (8000, trial_rows)
    )
    trial["took"] = trial["t"] * (rng.random(trial_rows) < expit(1.5 * trial["x"]))
    for frame, taken in ((registry, "t"), (trial, "took")):
        frame["y"] += (frame[taken] == arms - 1) * (1 + frame["x"])
    return registry, trial


@pytest.mark.parametrize("arms", [2, 3])
def test_each_persons_benefit_follows_their_own_take_up_and_survives_saving(arms, tmp_path):
    registry, trial = following_the_modifier(np.random.default_rng(5), 3000 * arms, arms)
    fit = tf.fit(registry, trial, **ROLES, received="took", borrowing="pooled")
    people = pd.DataFrame({"x": [-1.5, 0.0, 1.5, np.nan]})
    found = fit.benefit(people, arm=arms - 1)
    everyone = np.random.default_rng(0).normal(size=10**5)
    true = [np.mean(expit(1.5 * x) * (1 + x)) for x in (*people["x"][:3], everyone)]
    assert found["estimate"].tolist() == pytest.approx(true, abs=0.2)
    loaded = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    pd.testing.assert_frame_equal(loaded.benefit(people, arm=arms - 1), found)


def test_a_benefits_limits_hold_the_error_of_take_up():
    rng = np.random.default_rng(6)
    took = (np.arange(200) % 4 == 1) * 1
    trial = table(rng, 200, 10.0, t=np.arange(200) % 2, took=took)
    found = benefit(table(rng, 8000, 10.0), trial, received="took", borrowing="pooled")
    assert found["upper"] - found["lower"] > 0.9 * 10 * 2 * 1.96 * np.sqrt(0.25 / 100)


def test_a_registrys_clusters_count_too():
    rng = np.random.default_rng(3)
    site = np.repeat(range(20), 500)
    registry = table(rng, 10_000, site=site, t=site % 2)
    registry["y"] += 0.5 * rng.normal(size=20)[site]
    trial = table(rng, 200, site=100 + np.arange(200))
    with_sites, without = (
        benefit(each, trial, cluster="site", borrowing="pooled")
        for each in (registry, registry.drop(columns="site"))
    )
    assert with_sites["upper"] - with_sites["lower"] > 3 * (without["upper"] - without["lower"])


def visits(rng, people, each):
    """Only x matters. Most of the noise is the person's, and so comes back at each visit."""
    rows = table(rng, people, **dict(zip("abcd", rng.normal(size=(4, people)), strict=True)))
    rows = rows.assign(person=people + rows.index).loc[rows.index.repeat(each)]
    return rows.assign(y=rows["y"] + 0.3 * rng.normal(size=len(rows))).reset_index(drop=True)


@pytest.mark.parametrize("memory", [2.0, 1e-4])
def test_a_registrys_repeated_measures_are_no_evidence_for_needless_terms(memory, tmp_path):
    rng, roles = np.random.default_rng(4), ROLES | {"covariates": list("xabcd")}
    registry, trial = visits(rng, 500, 8), visits(rng, 100, 1)
    registry.to_parquet(path := tmp_path / "registry.parquet")
    roles |= {"borrowing": "pooled"}
    rows = tf.fit(path, trial, **roles, id="person", cluster="person", memory=memory)
    means = tf.fit(registry.groupby("person").mean(), trial, **roles)
    assert rows.boundary.inclusion.sum() < means.boundary.inclusion.sum() + 0.7
    found, wanted = (each.predict(trial, do=1) for each in (rows, means))
    assert (found["estimate"] - wanted["estimate"]).std() < 0.05
    widths = [each.eval("upper - lower").mean() for each in (found, wanted)]
    assert widths[0] == pytest.approx(widths[1], rel=0.25)
