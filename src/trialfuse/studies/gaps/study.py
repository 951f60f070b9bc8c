"""What gaps and unmeasured covariates cost, against complete data and against dropping them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import trialfuse as tf
from trialfuse.arrays import Floats, sigmoid
from trialfuse.errors import Caution
from trialfuse.results.boundary import BoundaryRecord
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
_ROLES: dict[str, Any] = {"outcome": "y", "treatment": "treated", "covariates": "all"}
_DIFFERENCES = ["risk_difference", "mean_difference"]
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
    effects = effects[effects["measure"].isin(_DIFFERENCES)]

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


def _hard_case(
    random: np.random.Generator, rows: int, family: FamilyName, shape: str, randomized: bool
) -> tuple[pd.DataFrame, Floats]:
    """People with a strong confounder, and their (arms, rows) expected outcomes."""
    latent = np.sqrt(0.3) * random.normal(size=rows) + np.sqrt(0.7) * random.normal(size=(3, rows))
    full = pd.DataFrame({"x1": _SHAPES[shape](latent[0]), "x2": latent[1], "x3": latent[2]})
    confounder = full["x1"] - _SHAPES[shape](ndtri(np.arange(0.5, 2000) / 2000)).mean()
    full["treated"] = 1.0 * ((0 if randomized else confounder) > random.logistic(size=rows))
    untreated = (2 * confounder + full["x2"] - full["x3"]).to_numpy()
    linear, by_arm = full["treated"] + untreated, np.stack([untreated, untreated + 1])
    if family == "binary":
        return full.assign(y=1 * (linear > random.logistic(size=rows))), sigmoid(by_arm)
    return full.assign(y=linear + 0.75 * random.normal(size=rows)), by_arm


def _hidden(random: np.random.Generator, full: pd.DataFrame, missing: float) -> pd.DataFrame:
    """With gaps in two covariates that follow the outcome and the treatment."""
    chances = missing * (0.1 + 1.8 * (full["y"].rank() + full["treated"].rank()).rank(pct=True))
    gappy = {name: full[name].mask(random.random(len(full)) < chances) for name in ("x1", "x2")}
    return full.assign(**gappy)


def _has_curve(boundary: BoundaryRecord) -> bool:
    return bool(boundary.curved or (boundary.pairs["probability"] > 0.5).any())


def other_noise(seed: int, noise: str, gaps: str) -> Measures:
    """The outcome is straight in normal covariates, of which two lack three values in ten."""
    random, rows = np.random.default_rng(seed), 20_000
    full, means = _hard_case(random, rows, "continuous", "normal", False)
    drawn = random.standard_t(3, rows) if noise == "heavy" else random.lognormal(0, 0.8, rows)
    full["y"] = means[0] + full["treated"] + drawn
    seen = _hidden(random, full, 0.3)
    if gaps == "by chance":
        seen = full.mask(seen.isna().to_numpy()[random.permutation(rows)])
    found = tf.markov_boundary(seen, **_ROLES, family="continuous", seed=seed).record
    return {"false_curve": _has_curve(found), "false_modifier": bool(found.modifiers)}


def predictions(seed: int, family: FamilyName, shape: str, missing: float, rows: int) -> Measures:
    """No curve, product or modifier is real, and the trial agrees with the other table."""
    random = np.random.default_rng(seed)
    seen = _hidden(random, _hard_case(random, rows, family, shape, False)[0], missing)
    trial = _hard_case(random, rows // 7, family, shape, True)[0]
    effect = np.diff(_hard_case(random, 10**5, family, shape, True)[1].mean(axis=1))[0]
    people, truth = _hard_case(random, 3 * _PEOPLE, family, shape, True)
    fit = tf.fit(seen, trial, **_ROLES, family=family, seed=seed)
    effects = fit.effects().query("estimator == 'observational'")
    with warnings.catch_warnings(action="ignore", category=Caution):  # of a far, skewed value
        found, benefits = [fit.predict(people, do=arm) for arm in (0, 1)], fit.benefit(people)
    boundary = fit.record.boundary
    return {
        "predictions_covered": float(np.mean(list(map(covered, found, truth)))),
        "benefits_covered": covered(benefits, truth[1] - truth[0]),
        "squared_error": float(np.mean(([each["estimate"] for each in found] - truth) ** 2)),
        "observational_covered": covered(effects[effects["measure"].isin(_DIFFERENCES)], effect),
        "false_curve": _has_curve(boundary),
        "false_modifier": bool(boundary.modifiers),
        "conflict": fit.record.verdict.label == "conflict",
    }


def coefficients(seed: int, family: FamilyName, shape: str, missing: float) -> Measures:
    random = np.random.default_rng(seed)
    full = _hard_case(random, _SETTINGS["observational_rows"], family, shape, False)[0]
    seen = _hidden(random, full, missing)
    wanted, found = (
        tf.regress(table, outcome="y", covariates="all", family=family, seed=seed).summary()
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
            "predictions",
            predictions,
            grid(family=_FAMILIES, shape=list(_SHAPES)[:3], missing=[0.5], rows=[2_000, 20_000]),
            title="predictions for complete rows, after a fit with gaps in a strong confounder",
        ),
        Experiment(
            "noise",
            other_noise,
            grid(noise=["heavy", "skewed"], gaps=["by chance", "by the outcome"]),
            title="terms that are not there, with gaps and noise that is not normal",
        ),
        Experiment(
            "coefficients",
            coefficients,
            grid(family=_FAMILIES, shape=list(_SHAPES), missing=[0.2, 0.5]),
            title="a regression's coefficients (true values 1 and 2), less those without gaps",
        ),
    ),
)
