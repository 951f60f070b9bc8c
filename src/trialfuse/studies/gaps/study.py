"""What gaps and unmeasured covariates cost, against complete data and against dropping them."""

import warnings
from typing import Any

import numpy as np

import trialfuse as tf
from trialfuse.errors import Caution
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.simulation.simulate import Simulation, simulate
from trialfuse.studies.coverage import covered
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.gaps.hard_case import (
    LOG_LINK_SCALE,
    NOISES,
    SHAPES,
    family_of,
    hard_case,
    hidden,
)

_SETTINGS: dict[str, Any] = {
    "observational_rows": 2_000,
    "trial_rows": 300,
    "covariates": 8,
    "factors": 2,
    "correlation": 0.3,
}
_ROLES: dict[str, Any] = {"outcome": "y", "treatment": "treated", "covariates": "all"}
_DIFFERENCES = ["risk_difference", "mean_difference", "rate_difference"]
_TRUSTED = ["x1", "y"]  # whose long tails are no typos
_PEOPLE = 100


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


def _has_curve(boundary: BoundaryRecord) -> bool:
    return bool(boundary.curved or (boundary.pairs["probability"] > 0.5).any())


def predictions(seed: int, outcome: str, shape: str, missing: float, rows: int) -> Measures:
    """No curve, product or modifier is real, and the trial agrees with the other table."""
    random = np.random.default_rng(seed)
    seen = hidden(random, hard_case(random, rows, outcome, shape, False)[0], missing)
    trial = hard_case(random, rows // 7, outcome, shape, True)[0]
    effect = np.diff(hard_case(random, 10**5, outcome, shape, True)[1].mean(axis=1))[0]
    people, truth = hard_case(random, 3 * _PEOPLE, outcome, shape, True)
    fit = tf.fit(seen, trial, **_ROLES, trusted=_TRUSTED, family=family_of(outcome), seed=seed)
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


def coefficients(seed: int, outcome: str, shape: str, missing: float) -> Measures:
    random = np.random.default_rng(seed)
    full = hard_case(random, _SETTINGS["observational_rows"], outcome, shape, False)[0]
    seen = hidden(random, full, missing)
    wanted, found = (
        tf.regress(
            table,
            outcome="y",
            covariates="all",
            trusted=_TRUSTED,
            family=family_of(outcome),
            seed=seed,
        ).summary()
        for table in (full, seen)
    )
    measures: dict[str, float | bool] = {}
    scale = LOG_LINK_SCALE if family_of(outcome) in ("count", "amount") else 1.0
    part = ": if any" if family_of(outcome) == "amount" else ""
    for name, term, truth in (
        ("effect", "treated" + part, scale),
        ("slope", "x1" + part, 2 * scale),
    ):
        row = found.loc[term]
        measures[f"{name}_shift"] = float(row["mean"] - wanted.loc[term, "mean"])
        measures[f"{name}_covered"] = bool(row["lower"] <= truth <= row["upper"])
    return measures


_FAMILIES = ["binary", "continuous"]
_OTHER_NOISE: dict[str, Any] = {"missing": [0.3], "rows": [2_000, 20_000]}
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
            grid(outcome=_FAMILIES, shape=list(SHAPES)[:3], missing=[0.5], rows=[2_000, 20_000]),
            title="predictions for complete rows, after a fit with gaps in a strong confounder",
        ),
        Experiment(
            "noise",
            predictions,
            [
                *grid(outcome=list(NOISES)[:4], shape=["skewed"], **_OTHER_NOISE),
                # On a log link, the log-normal confounder would give an infinite mean.
                *grid(outcome=list(NOISES)[4:], shape=["zero-inflated"], **_OTHER_NOISE),
            ],
            title="the same, with noise that is not normal",
        ),
        Experiment(
            "coefficients",
            coefficients,
            grid(outcome=_FAMILIES, shape=list(SHAPES), missing=[0.2, 0.5]),
            title="a regression's coefficients (true values 1 and 2), less those without gaps",
        ),
        Experiment(
            "noise-coefficients",
            coefficients,
            grid(outcome=list(NOISES), shape=["skewed"], missing=[0.3]),
            title="the same, with noise that is not normal",
        ),
    ),
)
