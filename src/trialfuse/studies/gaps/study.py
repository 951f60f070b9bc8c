"""What gaps and unmeasured covariates cost, against complete data and against dropping them."""

from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.simulation.simulate import Simulation, simulate
from trialfuse.studies.coverage import covered
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.tables.roles import FamilyName

_SETTINGS: dict[str, Any] = {
    "observational_rows": 2_000,
    "trial_rows": 300,
    "covariates": 8,
    "factors": 2,
    "correlation": 0.3,
}
_PEOPLE = 100
# Each has unit variance, and is a rising function of the normal covariate that it replaces.
_SHAPES = {
    "normal": lambda values: values,
    "skewed": lambda values: np.exp(0.8 * values) / 1.30,
    "zero-inflated": lambda values: np.maximum(values - 0.25, 0) / 0.50,
    "two-valued": lambda values: 2.0 * (values > 0),
}


def with_gaps(seed: int, family: str, missing: float) -> Measures:
    sim = simulate(seed=seed, family=family, missing=missing, **_SETTINGS)
    complete_rows = tf.fit(sim.observational.dropna(), sim.trial.dropna(), **sim.roles)
    return _scores(sim, "complete_rows", complete_rows)


def with_absent_confounder(seed: int, family: str) -> Measures:
    sim = simulate(seed=seed, family=family, unmeasured="x1", **_SETTINGS)
    roles = sim.roles
    roles["covariates"] = [name for name in sim.covariates if name in sim.trial]
    return _scores(sim, "shared_columns", tf.fit(sim.observational, sim.trial, **roles))


def _scores(sim: Simulation, rival_name: str, rival: "tf.Fit") -> Measures:
    fit = tf.fit(sim.observational, sim.trial, **sim.roles)
    no_gaps = tf.fit(sim.complete_observational, sim.complete_trial, **sim.roles)
    people, (control, treated) = sim.test_rows(_PEOPLE), sim.arms
    truth = {arm: sim.truth.mean(people, arm) for arm in sim.arms}
    effects = fit.effects()
    effects = effects[effects["measure"].isin(["risk_difference", "mean_difference"])]

    def error(model: "tf.Fit") -> float:
        misses = [model.predict(people, do=arm)["estimate"] - truth[arm] for arm in sim.arms]
        return float(np.mean(np.square(misses)))

    return {
        "headline_covered": bool(
            covered(effects[effects["estimator"] == "anchored"], sim.truth.effect)
        ),
        "fused_covered": bool(covered(effects[effects["estimator"] == "fused"], sim.truth.effect)),
        "predictions_covered": float(
            np.mean([covered(fit.predict(people, do=arm), truth[arm]) for arm in sim.arms])
        ),
        "benefits_covered": covered(fit.benefit(people), truth[treated] - truth[control]),
        "conflict": fit.record.verdict.label == "conflict",
        "prediction_squared_error": error(fit),
        f"{rival_name}_squared_error": error(rival),
        "no_gaps_squared_error": error(no_gaps),
    }


def coefficients(seed: int, family: FamilyName, shape: str, missing: float) -> Measures:
    """A hard case: a strong confounder whose gaps follow the outcome and the treatment."""
    random, rows = np.random.default_rng(seed), _SETTINGS["observational_rows"]
    latent = np.sqrt(0.3) * random.normal(size=rows) + np.sqrt(0.7) * random.normal(size=(3, rows))
    full = pd.DataFrame({"x1": _SHAPES[shape](latent[0]), "x2": latent[1], "x3": latent[2]})
    confounder = full["x1"] - full["x1"].mean()
    full["treated"] = 1.0 * (confounder > random.logistic(size=rows))
    linear = full["treated"] + 2 * confounder + full["x2"] - full["x3"]
    if family == "binary":
        full["y"] = 1 * (linear > random.logistic(size=rows))
    else:
        full["y"] = linear + 0.75 * random.normal(size=rows)
    place = (full["y"].rank() + full["treated"].rank()).rank(pct=True)
    seen = full.copy()
    for name in ("x1", "x2"):
        seen[name] = seen[name].mask(random.random(rows) < missing * (0.1 + 1.8 * place))
    wanted, found = (
        tf.regress(table, outcome="y", covariates="all", family=family).summary()
        for table in (full, seen)
    )
    measures: dict[str, float | bool] = {}
    for name, term, truth in (("effect", "treated", 1), ("slope", "x1", 2)):
        row = found.loc[term]
        measures[f"{name}_shift"] = float(row["mean"] - wanted.loc[term, "mean"])
        measures[f"{name}_covered"] = bool(row["lower"] <= truth <= row["upper"])
    return measures


_FAMILIES = ["binary", "continuous"]
STUDY = Study(
    "gaps",
    (
        Experiment(
            "missing",
            with_gaps,
            grid(family=_FAMILIES, missing=[0.2]),
            title="values missing at random in both tables",
        ),
        Experiment(
            "absent",
            with_absent_confounder,
            grid(family=_FAMILIES),
            title="a confounder that the trial did not measure",
        ),
        Experiment(
            "coefficients",
            coefficients,
            grid(family=_FAMILIES, shape=list(_SHAPES), missing=[0.2, 0.5]),
            title="a regression's coefficients (true values 1 and 2), less those without gaps",
        ),
    ),
)
