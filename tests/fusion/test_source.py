"""The observational estimate, where its model is wrong or its table is not a plain sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trialfuse as tf
from trialfuse.tables import margins

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["a", "b"]}
RIGID = {"interactions": False, "splines": False}


def people(rng, rows, log_odds="0 * a", mean="a + b + 0.3 * t", centre=0.0):
    table = pd.DataFrame({"a": centre + rng.normal(size=rows), "b": rng.normal(size=rows)})
    table["t"] = 1 * (rng.random(rows) < expit(table.eval(log_odds)))
    return table.assign(y=table.eval(mean) + rng.normal(size=rows))


def observational(fit, **question):
    return fit.effects(**question).query("estimator == 'observational'")


def near(row, truth):
    return (abs(row["estimate"] - truth) < 3.5 * row["standard_error"]).all()


def test_weights_mend_a_model_that_lacks_a_confounding_product():
    rng, mean = np.random.default_rng(0), "a + 0.5 * b + 0.5 * a * b + 0.3 * t"
    registry, trial = (
        people(rng, 10_000, "0.5 * a + 0.7 * a * b", mean),
        people(rng, 2000, mean=mean),
    )
    fit = tf.fit(registry, trial, **ROLES, **RIGID, borrowing="pooled")
    assert near(observational(fit), 0.3)
    assert fit.benefit(trial)["estimate"].mean() > 0.45  # the model alone is wrong


def test_it_is_weighted_to_the_people_who_are_asked_about():
    rng, mean = np.random.default_rng(1), "a + t * a"
    registry, trial = people(rng, 8000, mean=mean), people(rng, 2000, mean=mean, centre=0.6)
    fit = tf.fit(registry, trial, **ROLES, **RIGID)
    assert near(observational(fit), trial["a"].mean())
    assert near(observational(fit, population="observational"), registry["a"].mean())
    thirds = trial["a"].groupby(pd.qcut(trial["a"], 3), observed=True).mean().to_numpy()
    assert observational(fit, by="a")["estimate"].to_numpy() == pytest.approx(thirds, abs=0.25)


def test_a_registrys_clusters_count_in_its_error():
    rng = np.random.default_rng(2)
    registry = people(rng, 4000).assign(site=np.arange(4000) % 40)
    registry["y"] += registry["t"] * rng.normal(size=40)[registry["site"]]
    fit = tf.fit(registry, people(rng, 200).assign(site=range(200)), **ROLES, cluster="site")
    left = registry.eval("y - a - b").groupby([registry["site"], registry["t"]]).mean().unstack()
    by_site = (left[1] - left[0]).sem()
    assert observational(fit)["standard_error"].item() == pytest.approx(by_site, rel=0.15)


def test_a_registry_sampled_by_outcome_is_weighted_back():
    rng = np.random.default_rng(3)
    registry = people(rng, 16_000).eval("w = 1 + 4 * (t * (y < a + b))")
    registry = registry[rng.random(len(registry)) < 1 / registry["w"]]
    trial = people(rng, 200).assign(w=1.0)
    assert near(observational(tf.fit(registry, trial, **ROLES, sampling_weights="w")), 0.3)


def test_people_whom_the_registry_never_treated_are_said_to_be():
    rng = np.random.default_rng(4)
    registry, trial = people(rng, 3000), people(rng, 200)
    selective = registry.assign(t=registry["t"] * (registry["a"] > 0))
    found = [
        [each for each in tf.fit(table, trial, **ROLES).findings if each.code == "no_counterparts"]
        for table in (registry, selective)
    ]
    assert not found[0] and "'t' = 1" in found[1][0].message


def test_with_non_compliance_the_registrys_effect_is_weighted_by_who_complies():
    rng, mean = np.random.default_rng(5), "a + b + t * (1 + a)"
    trial = people(rng, 3000).eval("took = t * (a > 0)")
    trial["y"] = trial.eval("a + b + took * (1 + a)") + rng.normal(size=3000)
    fit = tf.fit(people(rng, 6000, mean=mean), trial, **ROLES, received="took")
    among_compliers = 1 + np.sqrt(2 / np.pi)
    assert near(observational(fit), among_compliers / 2)
    assert near(observational(fit, population="compliers"), among_compliers)
    assert abs(fit.verdict.bias) < 3.5 * fit.verdict.leading.standard_error < 0.16


def test_what_drop_outs_took_need_not_be_known():
    rng = np.random.default_rng(5)
    trial = people(rng, 2000).assign(took=lambda f: f.t * (rng.random(2000) < 0.6))
    trial["y"] = trial.eval("a + b + took") + rng.normal(size=2000)
    trial.loc[rng.random(2000) < expit(trial["a"] - 1), ["y", "took"]] = np.nan
    fit = tf.fit(people(rng, 2000, mean="a + b + t"), trial, **ROLES, received="took")
    assert near(fit.effects(), 0.6)
    assert near(fit.effects(population="compliers"), 1.0)


def test_rows_beyond_the_sample_keep_their_precision_whether_or_not_streamed(monkeypatch, tmp_path):
    rng = np.random.default_rng(6)
    registry, trial = people(rng, 20_000, "0.5 * a"), people(rng, 400)
    registry.to_parquet(path := tmp_path / "registry.parquet")
    whole = observational(tf.fit(registry, trial, **ROLES, **RIGID))
    monkeypatch.setattr(margins, "_MOST_SAMPLED_ROWS", 2000)
    held, streamed = (
        observational(tf.fit(table, trial, **ROLES, **RIGID, memory=memory))
        for table, memory in ((registry, 2.0), (path, 0.005))
    )
    pd.testing.assert_frame_equal(held, streamed, atol=1e-4)
    error = whole["standard_error"].item()
    assert held["standard_error"].item() == pytest.approx(error, rel=0.1)
    assert held["estimate"].item() == pytest.approx(whole["estimate"].item(), abs=0.6 * error)
