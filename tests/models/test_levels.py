"""Factors of many levels."""

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.fusion.retrial import with_trial
from trialfuse.loading.streaming import open_dataset
from trialfuse.models.problem import build_problem
from trialfuse.options import SearchOptions

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["x", "site"]}


def people(rng, effects, rows, confounding=0.0):
    site, x = rng.integers(len(effects), size=rows), rng.normal(size=rows)
    t = rng.random(rows) < 1 / (1 + np.exp(-confounding * effects[site]))
    mean = x + effects[site] + 0.5 * t
    names = np.char.add("s", np.char.zfill(site.astype(str), 4))
    noise = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "site": names, "t": t * 1, "y": mean + noise, "mean": mean})


def test_level_effects_are_the_mixed_models():
    from statsmodels.formula.api import mixedlm

    rng = np.random.default_rng(1)
    table = people(rng, 0.5 * rng.normal(size=120), 2400)
    options = SearchOptions(outcome="y", covariates=["x", "site"])
    basis = build_problem(open_dataset(table, None, options), options).basis
    peer = mixedlm("y ~ x", table, groups="site").fit()
    effects = np.array([each.iloc[0] for each in peer.random_effects.values()])
    errors = np.sqrt([each.iloc[0, 0] for each in peer.random_effects_cov.values()])
    ours = basis.codes[1][0, :-1]
    scale = (ours @ effects) / (ours @ ours)
    assert np.abs(scale * ours - effects).max() < 0.05
    assert abs(scale) * basis.level_errors[1][0, :-1] == pytest.approx(errors, rel=0.1)


def test_a_factor_of_noise_is_seldom_chosen():
    chances = []
    for seed in range(12):
        table = people(np.random.default_rng(seed), np.zeros(200), 2000)
        table["y"] = 1 * (table["y"] > 0)
        chances.append(tf.markov_boundary(table, **ROLES).inclusion["site"])
    assert np.mean(chances) < 0.25


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(2)
    effects = rng.normal(size=400)
    registry = people(rng, effects, 4000, confounding=1.5)
    registry.loc[:40, "site"] = None
    fit = tf.fit(registry, people(rng, effects, 300), **ROLES)
    return fit, registry, people(rng, effects, 3000)


def test_shrinking_leaves_no_confounding_by_level(sites):
    effects = sites[0].effects().set_index("estimator")
    assert effects.loc["observational", "estimate"] == pytest.approx(0.5, abs=0.11)


def test_a_factor_that_acts_only_as_its_share_treated_does_is_kept():
    rng = np.random.default_rng(5)
    site = rng.integers(80, size=6000)
    t = 1 * (rng.random(6000) < rng.uniform(0.1, 0.9, 80)[site])
    table = pd.DataFrame({"site": np.char.add("s", site.astype(str)), "t": t})
    noise = pd.Series(rng.normal(size=6000))
    table["y"] = 2 * table.groupby("site")["t"].transform("mean") + noise
    table["y"] -= 0.3 * noise.groupby(site).transform("mean")  # so that nothing else is left
    found = tf.markov_boundary(table, treatment="t", outcome="y", covariates=["site"])
    assert found.covariates == ("site",)
    assert found.posterior(draws=200).summary().loc["t", "mean"] == pytest.approx(0, abs=0.09)


def test_a_level_of_one_persons_many_rows_has_no_effect_of_its_own():
    rng = np.random.default_rng(3)
    table = people(rng, rng.normal(size=120), 2400).rename_axis("who").reset_index()
    table.loc[0, ["site", "y"]] = "lone", 3.0
    table = table.loc[table.index.repeat(6)].reset_index(drop=True)
    table["y"] += 0.1 * rng.normal(size=len(table))
    options = SearchOptions(**ROLES, id="who", cluster="who")
    problem = build_problem(open_dataset(table[:-1200], table[-1200:], options), options)
    codes = problem.basis.codes[1][0]
    assert codes[problem.dataset.schema.covariates[1].levels.index("lone")] == codes[-1]


def test_a_trial_alone_may_have_a_wide_factor():
    rng = np.random.default_rng(6)
    fit = tf.fit(None, people(rng, rng.normal(size=100), 2000), **ROLES)
    assert fit.effects()["estimate"].iloc[0] == pytest.approx(0.5, abs=0.2)


def test_intervals_hold_each_levels_own_error_and_are_saved(sites, tmp_path):
    fit, registry, new = sites
    new = new[(new["t"] == 1) & new["site"].isin(registry["site"])]
    found = fit.predict(new, do=1)
    assert 0.9 < new["mean"].between(found["lower"], found["upper"]).mean() < 0.995
    unknown = fit.predict(new.assign(site=None), do=1)
    assert new["mean"].between(unknown["lower"], unknown["upper"]).mean() > 0.88
    common = new[new["site"].map(registry["site"].value_counts()) > 9]
    loaded = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    assert np.allclose(loaded.predict(common, do=1), found.loc[common.index], atol=0.02)


def test_counted_and_streamed_rows_give_the_same_boundary(tmp_path):
    rng = np.random.default_rng(3)
    table = people(rng, 0.3 * rng.normal(size=100), 1500).assign(n=rng.integers(1, 3, 1500))
    repeated = table.loc[table.index.repeat(table["n"])].reset_index(drop=True)
    repeated.to_parquet(tmp_path / "rows.parquet")
    found = [
        tf.markov_boundary(table, weights="n", splines=False, **ROLES),
        tf.markov_boundary(repeated, splines=False, **ROLES),
        tf.markov_boundary(tmp_path / "rows.parquet", memory=1e-5, splines=False, **ROLES),
    ]
    evidences = [boundary.models["log_evidence"].iloc[0] for boundary in found]
    assert evidences == pytest.approx([evidences[0]] * 3, abs=0.05)


def test_a_factor_that_only_the_trial_has_is_learned_without_the_held_out():
    rng = np.random.default_rng(4)
    effects = rng.normal(size=60)
    registry, trial = people(rng, effects, 1000).drop(columns="site"), people(rng, effects, 600)
    fit = tf.fit(registry, trial, **ROLES)
    assert fit.boundary.inclusion["site"] > 0.9
    analysis = fit.with_rows()
    rest = analysis.dataset.trial.take(analysis.dataset.trial.values[1] > 0)
    assert analysis.backend.problem.basis.codes[1][0, 0] != 0
    assert with_trial(analysis, rest).backend.problem.basis.codes[1][0, 0] == 0
