"""Fits of each kind, made once."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf

AWKWARD = [
    "cost $ in $ \\frac{",
    '<img src=x onerror="alert(1)">',
    "_年龄 и возраст",
    "a_very_long_name_" * 8 + "end",
    "=1+1\x1b[31m\x07",
]
SETTINGS = {
    "binary": {"modification": 1.5},
    "ordinal": {"family": "ordinal", "levels": 7, "factors": 1},
    "categorical": {"family": "categorical", "arms": 3},
    "continuous": {"family": "continuous", "arms": 4, "missing": 0.1},
    "untreated": {"untreated_only": True},
    "table": {"factors": 3},
    "tiny": {"trial_rows": 14, "observational_rows": 300, "relevant": 0, "baseline_risk": 0.1},
    "wide": {"covariates": 1000, "observational_rows": 600, "trial_rows": 100, "slope": 1.0},
    "designed": {},
    "competing": {},
    "count": {"family": "count", "observational_rows": 400, "covariates": 1, "relevant": 1},
    "awkward": {"family": "ordinal", "levels": 3, "covariates": 5, "relevant": 5, "factors": 1},
}


def _awkward_fit(sim):
    names = dict(zip(sim.covariates, AWKWARD, strict=True))
    names |= {sim.treatment: "_治疗 $x$", sim.outcome: "</title><b>结果"}
    levels = dict(zip(sim.levels, ["_low $", "@mid</text>", "high $^$"], strict=True))
    tables = [
        table.assign(**{sim.outcome: table[sim.outcome].map(levels)}).rename(columns=names)
        for table in (sim.observational, sim.trial)
    ]
    roles = {"treatment": names[sim.treatment], "outcome": names[sim.outcome], "covariates": "all"}
    return tf.fit(*tables, **roles, family="ordinal", levels=list(levels.values()))


def _designed_fit():
    """A clustered trial alone, of a time to an event, with drop-outs and partial take-up."""
    rng = np.random.default_rng(0)
    ward, age = np.arange(240) // 6, rng.normal(60, 9, 240).round()
    took = ward % 2 * (rng.random(240) < 0.7)
    days = rng.exponential(300 * np.exp(took - (age - 60) / 12)).round() + 1
    trial = pd.DataFrame({"ward": ward, "age": age, "arm": ward % 2, "took": took})
    trial = trial.assign(days=np.minimum(days, 400), died=1 * (days <= 400))
    trial.loc[:11, ["days", "died"]] = np.nan
    roles = {"treatment": "arm", "outcome": "days", "event": "died", "covariates": ["age"]}
    words = {"labels": {"arm": "screening", "died": "death"}, "units": "days"}
    return tf.fit(None, trial, **roles, **words, cluster="ward", received="took", better="longer")


def competing_people(rows, seed):
    rng = np.random.default_rng(seed)
    born, frail, drug = rng.integers(1930, 1970, rows), *rng.integers(0, 2, (2, rows))
    death = rng.exponential(np.exp((born - 1950) / 15 - frail + drug * (3 * frail - 1)))
    times = np.array([np.full(rows, 3.0), death, rng.exponential(4, rows)])
    columns = {"BORN": born, "FRAIL": frail, "DRUG": drug, "END": times.argmin(axis=0)}
    return pd.DataFrame({**columns, "TIME": times.min(axis=0)})


def _competing_fit():
    """Two sources, an event that competes with death, and a tree under a budget."""
    labels = {"BORN": "year of birth", "FRAIL": {"FRAIL": "state", 0: "fit", 1: "frail"}}
    labels |= {"DRUG": "surgery", "TIME": "follow-up", "END": {1: "death", 2: "transplant"}}
    sources = {"clinic": competing_people(400, 1), "claims": competing_people(400, 2)}
    roles = {"treatment": "DRUG", "outcome": "TIME", "event": "END", "cause": 1, "horizon": 2}
    words = {"labels": labels, "units": "years", "better": "longer", "splines": False}
    fit = tf.fit(sources, competing_people(200, 0), **roles, covariates="all", **words)
    fit.policy(0.01, 0.4, 1)
    return fit


@cache
def _fit(kind):
    if kind == "competing":
        return _competing_fit()
    if kind == "designed":
        return _designed_fit()
    usual = {"observational_rows": 1500, "trial_rows": 200, "covariates": 3, "relevant": 2}
    sim = tf.simulate(**usual | SETTINGS[kind])
    if kind == "awkward":
        return _awkward_fit(sim)
    if kind == "continuous":  # as large as earnings, whose squares are long numbers
        for table in (sim.observational, sim.trial):
            table[sim.outcome] *= 50_000
        arms = {
            a: f"the usual treatment and {n} tablets, taken with a glass of water"
            for n, a in enumerate(sorted(sim.trial[sim.treatment].unique()))
        }
        return tf.fit(sim.observational, sim.trial, **sim.roles, labels={sim.treatment: arms})
    options = {"table": {"family": "table"}, "binary": {"better": "lower"}}.get(kind, {})
    return tf.fit(sim.observational, sim.trial, **sim.roles | options)


@pytest.fixture(scope="session")
def fit_of():
    return _fit


@pytest.fixture(scope="session")
def report_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    return cache(lambda kind: _fit(kind).report(folder / f"{kind}.html"))


@pytest.fixture(params=SETTINGS)
def kind(request):
    return request.param
