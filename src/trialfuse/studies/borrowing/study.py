"""The fused interval under each bias, false conflicts, and targeting after a true one."""

from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import sigmoid
from trialfuse.fusion.retrial import with_borrowing
from trialfuse.studies.borrowing.intervals import BOUND, SCENARIOS, bounded, confounded, planted
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.flexibility.designs import DESIGNS
from trialfuse.studies.flexibility.tables import draw_tables
from trialfuse.studies.shared_registry import TRIALS, analyses
from trialfuse.tables.table import Table

_BIASES = [-8, -5, -3, -1.5, -0.5, 0, 0.5, 1.5, 3, 5, 8]
_ROLES: dict[str, Any] = {"treatment": "treated", "outcome": "y", "covariates": "all"}


def false_conflicts(seed: int, design: str) -> Measures:
    tables = draw_tables(seed, design, "continuous", 0.0, 10_000, trial_rows=300 * TRIALS)
    trials = analyses(tables.registry, tables.trial, **_ROLES, family="continuous")
    return {"conflict": float(np.mean([each.verdict.label == "conflict" for each in trials]))}


def _voters(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """A letter raises turnout most among past voters."""
    voted, treated = rng.integers(2, size=(2, rows))
    age = rng.normal(size=rows)
    chances = sigmoid(-1 + 0.7 * voted + 0.3 * age + treated * (0.15 + 0.45 * voted))
    turnout = 1 * (rng.random(rows) < chances)
    return pd.DataFrame({"voted": voted, "age": age, "treated": treated, "y": turnout})


def targeting(seed: int) -> Measures:
    """The log drops many of the treated who voted neither time, so it ranks people backwards. The
    regret is the turnout lost by treating the half with the highest `benefit`, not the best half.
    Only trials that end in conflict count."""
    rng = np.random.default_rng(seed)
    log, people = _voters(rng, 10_000), _voters(rng, 200)
    log = log[(log.eval("treated > voted + y") * rng.random(len(log))) < 0.3]
    values, regrets = people[["voted", "age"]].to_numpy(float).T, []
    rows = Table(np.zeros(200), np.zeros(200, np.intp), values, np.ones(200))
    untreated = -1 + 0.7 * values[0] + 0.3 * values[1]
    gains = sigmoid(untreated + 0.15 + 0.45 * values[0]) - sigmoid(untreated)
    for each in analyses(log, _voters(rng, 1000 * TRIALS), **_ROLES):
        if each.verdict.label == "conflict":
            predictors = each.predictor, with_borrowing(each, "anchored").predictor
            benefits = [p.means(rows, 1)[:, 1] - p.means(rows, 0)[:, 1] for p in predictors]
            best, *chosen = (gains[np.argsort(-b)[:100]].sum() / 200 for b in (gains, *benefits))
            regrets.append(best - np.array(chosen))
    regret, anchored = np.mean(regrets, axis=0) if regrets else (np.nan, np.nan)
    return {
        "conflict": len(regrets) / TRIALS,
        "regret": regret,
        "anchored_regret": anchored,
        "excess_regret": regret - anchored,
    }


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """By scenario: of the planted biases or, if those were not run, of the bounded ones."""
    name = "planted" if (runs["experiment"] == "planted").any() else "bounded"
    if (runs := runs[runs["experiment"] == name]).empty:
        return pd.DataFrame()
    cells = runs.groupby(["scenario", "bias"], sort=False)[["covered", "width"]].mean()
    covered, widths = cells["covered"].unstack(sort=False), cells["width"].unstack(sort=False)
    if name == "bounded":
        return covered.add_prefix("coverage at a bias of ").assign(width=widths[0])
    figures = covered.mean(axis=1), covered.min(axis=1), widths[0], widths.max(axis=1)
    names = "mean coverage", "least coverage", "width without bias", "greatest width"
    return pd.concat(figures, axis=1, keys=names)


STUDY = Study(
    "borrowing",
    [
        Experiment(
            "planted",
            planted,
            grid(scenario=list(SCENARIOS), bias=_BIASES),
            runs=50,
            title="the bias is in the trial's standard errors",
            paired=["bias"],
        ),
        Experiment(
            "bounded",
            bounded,
            grid(scenario=["binary", "continuous", "count", "table"], bias=[-BOUND, 0, BOUND]),
            runs=500,
            title=f"with `max_bias` at {BOUND} standard errors, and two trials for each registry",
            paired=["bias"],
        ),
        Experiment(
            "confounded",
            confounded,
            grid(scenario=["binary", "continuous"], confounding=[-0.9, 0.6]),
            runs=50,
            title="a hidden variable makes the bias, which is in the trial's standard errors",
        ),
        Experiment(
            "conflicts",
            false_conflicts,
            grid(design=list(DESIGNS)),
            runs=10,
            title="with nothing hidden, on the designs of the flexibility study",
            averaged_over="design",
        ),
        Experiment("targeting", targeting, [{}], 55, "by benefit, after a conflict"),
    ],
    [
        f"A run is one registry and {TRIALS} trials. Widths are over the anchored interval's, in"
        " the trials where both are bounded."
    ],
    conclusions=conclusions,
)
