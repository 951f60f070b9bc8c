"""A budgeted policy beside the rules of a trial alone, and the coverage of its value."""

from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

import trialfuse as tf
from trialfuse.analyses.policy.ranking import Ranking
from trialfuse.analyses.policy.record import ranking_of
from trialfuse.analyses.policy.terms import Terms
from trialfuse.analyses.summaries import Summaries
from trialfuse.arrays import Floats
from trialfuse.fusion.retrial import with_trial
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.flexibility.designs import DESIGNS
from trialfuse.studies.policies import forest
from trialfuse.tables.table import Table

_BUDGET = 0.3
_TERMS = Terms((0.0, 0.0), _BUDGET)
_REGISTRY, _TRIAL, _NEW_PEOPLE = 10_000, 300, 2000
_REGISTRIES = 4  # that the runs share, since a registry's search is most of a fit's cost
_KINDS = ("sound", "confounded", "reversed")
_CUT = 0.5  # above which a binary outcome is an event


def _drawn(
    rng: np.random.Generator, design: str, rows: int, count: int, kind: str
) -> tuple[pd.DataFrame, Floats]:
    """A trial or a kind of registry, and (arms, rows) its people's means. A hidden variable
    carries 36% of the noise's variance, and in a confounded registry adds to the log odds of
    treatment. In a reversed one, each effect is mirrored about their mean."""
    drawn, (hidden, noise) = DESIGNS[design](rng, rows, count), rng.normal(size=(2, rows))
    effect = 2 * np.mean(drawn.effect) - drawn.effect if kind == "reversed" else drawn.effect
    treated = 1 * (drawn.log_odds + hidden * (kind == "confounded") > rng.logistic(size=rows))
    treated = np.arange(rows) % 2 if kind == "trial" else treated
    means = np.stack([drawn.untreated, drawn.untreated + effect])
    y = means[treated, np.arange(rows)] + drawn.noise * (0.6 * hidden + 0.8 * noise)
    return pd.DataFrame(drawn.covariates.T).add_prefix("x").assign(treated=treated, y=y), means


def _cut(frame: pd.DataFrame, binary: bool) -> pd.DataFrame:
    return frame.assign(y=1.0 * (frame["y"] > _CUT)) if binary else frame


def _fit(registry: pd.DataFrame | None, trial: pd.DataFrame) -> tf.Fit:
    names = list(trial.filter(like="x"))
    return tf.fit(
        registry, trial, treatment="treated", outcome="y", covariates=names, better="higher"
    )


@lru_cache(maxsize=len(_KINDS) * _REGISTRIES * 4)
def _searched(design: str, count: int, kind: str, binary: bool, number: int) -> tf.Fit:
    rng = np.random.default_rng(number)
    registry = _drawn(rng, design, _REGISTRY, count, kind)[0]
    return _fit(
        _cut(registry, binary), _cut(_drawn(rng, design, _TRIAL, count, "trial")[0], binary)
    )


def _table(frame: pd.DataFrame, **extras: Floats) -> Table:
    values, arm = np.ascontiguousarray(frame.filter(like="x").T), frame["treated"].to_numpy()
    return Table(frame["y"].to_numpy(), arm, values, np.ones(len(frame)), extras)


def _met_by(known: tf.Fit, trial: Table) -> Summaries:
    analysis = with_trial(known.with_rows(), trial)
    return Summaries(replace(known.record, predictor=analysis.predictor), analysis)


def _gain(ranking: Ranking, means: Floats) -> float:
    """The true one, on treating nobody."""
    return float(np.mean(ranking.assigned(_BUDGET, 0, 0) * (means[1] - means[0])))


def _by_benefit(benefits: Floats) -> Ranking:
    return Ranking.of(np.array([0 * benefits, benefits]), 0)


def regret(seed: int, design: str) -> Measures:
    rng = np.random.default_rng(seed)
    trial = _drawn(rng, design, _TRIAL, 12, "trial")[0]
    people, means = _drawn(rng, design, _NEW_PEOPLE, 12, "trial")
    records = {
        kind: _met_by(_searched(design, 12, kind, False, seed % _REGISTRIES), _table(trial)).record
        for kind in _KINDS
    } | {"trial_alone": _fit(None, trial).record}
    rankings = {name: ranking_of(r, _TERMS, (), _table(people)) for name, r in records.items()}
    if forest.is_installed():
        rankings["forest"] = _by_benefit(forest.forest_benefits(trial, people.drop(columns="y")))
    rankings["lottery"] = _by_benefit(np.ones(_NEW_PEOPLE))
    best = _gain(_by_benefit(means[1] - means[0]), means)
    return {name: best - _gain(ranking, means) for name, ranking in rankings.items()}


# The design, the registry, whether the outcome is binary, and whether the trial has 30 clusters
# and loses a quarter of its people.
_SETTINGS = {
    "sound": ("additive", "sound", False, False),
    "reversed": ("additive", "reversed", False, False),
    "reversed, binary": ("additive", "reversed", True, False),
    "confounded, no modifier": ("nie_wager_c", "confounded", False, False),
    "confounded, clusters, drop-out": ("additive", "confounded", False, True),
}


def _risks(means: Floats, binary: bool) -> Floats:
    return ndtr(means - _CUT) if binary else means


@cache
def _untreated(design: str, binary: bool) -> float:
    return float(
        _risks(DESIGNS[design](np.random.default_rng(0), 10**6, 4).untreated, binary).mean()
    )


def coverage(seed: int, setting: str) -> Measures:
    (design, kind, binary, clustered), rng = _SETTINGS[setting], np.random.default_rng(seed)
    trial = _table(_cut(_drawn(rng, design, _TRIAL, 4, "trial")[0], binary))
    if clustered:
        cluster = np.arange(_TRIAL) % 30
        y = trial.outcome + 0.4 * rng.normal(size=30)[cluster]
        y[rng.logistic(size=_TRIAL) < (2 * trial.arm - 1) * trial.values[0] - 1.3] = np.nan
        trial = replace(trial, outcome=y, extras={"cluster": 1.0 * cluster})
    found = _met_by(_searched(design, 4, kind, binary, seed % _REGISTRIES), trial)
    frame, means = _drawn(rng, design, _NEW_PEOPLE, 4, "trial")
    people, means, level = _table(frame), _risks(means, binary), _untreated(design, binary)
    measures: dict[str, float | bool] = {}
    for name, terms in (("ranking", _TERMS), ("tree", replace(_TERMS, depth=2))):
        policy = found.policy(terms)
        ranking = ranking_of(found.record, terms, policy.groups, people)
        own, nobody, _, lottery = (row for _, row in policy.value.iterrows())
        gain, share = _gain(ranking, means), ranking.assigned(_BUDGET, 0, 0).mean()
        by_lot = share * np.mean(means[1] - means[0])
        measures |= {
            f"{name}_value": bool(own["lower"] <= level + gain <= own["upper"]),
            f"{name}_on_nobody": bool(nobody["gain_lower"] <= gain <= nobody["gain_upper"]),
            f"{name}_on_lottery": bool(
                lottery["gain_lower"] - 1e-9 <= gain - by_lot <= lottery["gain_upper"] + 1e-9
            ),
            f"{name}_width": nobody["gain_upper"] - nobody["gain_lower"],
            f"{name}_bias": nobody["gain"] - gain,
        }
    return measures | {"targeting_found": policy.targeting.area[1] > 0}


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean regrets or, if those were not run, the coverages."""
    if (regrets := runs[runs["experiment"] == "regret"]).empty:
        measures = runs.loc[:, "ranking_value":].astype(float)
        return measures.groupby(runs["setting"], sort=False).mean().T.rename_axis("measure")
    rules = regrets.filter([*_KINDS, "trial_alone", "forest", "lottery"])
    return rules.groupby(regrets["design"], sort=False).mean()


STUDY = Study(
    "policies",
    [
        Experiment(
            "regret",
            regret,
            grid(design=["additive", "nie_wager_b", "nie_wager_d", "wager_athey"]),
            runs=25,
            title="the mean outcome lost on the best rule, when 30% of people can be treated",
        ),
        Experiment(
            "coverage",
            coverage,
            grid(setting=list(_SETTINGS)),
            runs=500,
            title="how often 95% intervals hold the policy's value, and its gains on other rules",
        ),
    ],
    [
        "The width and the bias are those of the gain on treating nobody. The forest is run only"
        " where R has grf."
    ],
    conclusions=conclusions,
)
