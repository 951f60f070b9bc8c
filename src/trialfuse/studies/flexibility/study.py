"""Errors, coverage and false alarms on other people's designs."""

from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.arrays import Floats
from trialfuse.inference.intervals import Student
from trialfuse.studies.coverage import covered
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.flexibility.rival import RivalFit, boosted_rival
from trialfuse.studies.flexibility.tables import ALL_DESIGNS, HORIZON, SETS, Tables, draw_tables
from trialfuse.tables.roles import FamilyName

_FAMILIES = ["continuous", "binary", "ordinal", "survival"]


def _errors(means: Floats, truth: Floats, prefix: str = "") -> dict[str, float]:
    misses = means - truth
    return {
        f"{prefix}prediction_squared_error": float(np.mean(misses**2)),
        f"{prefix}benefit_squared_error": float(np.mean((misses[1] - misses[0]) ** 2)),
    }


def scores(tables: Tables, family: FamilyName, rival: RivalFit | None) -> Measures:
    fit = tf.fit(
        tables.registry,
        tables.trial,
        treatment="treated",
        outcome="y",
        covariates=list(tables.people),
        family=family,
        event="event" if family == "survival" else None,
        horizon=HORIZON if family == "survival" else None,
    )
    truth, effects = tables.means, fit.effects()
    predictions = [fit.predict(tables.people, do=arm) for arm in (0, 1)]
    differences = effects["measure"].isin(["risk_difference", "mean_difference"])
    headline = effects[differences & (effects["estimator"] == "anchored")].head(1)
    found: dict[str, float | bool] = {
        **_errors(np.array([each["estimate"] for each in predictions]), truth),
        "predictions_covered": float(np.mean(list(map(covered, predictions, truth)))),
        "benefits_covered": covered(fit.benefit(tables.people), truth[1] - truth[0]),
        "headline_covered": bool(covered(headline, tables.effect)),
        "conflict": fit.record.verdict.label == "conflict",
    }
    if tables.constant_effect:
        found["false_modifier"] = bool(fit.modifiers)
    if rival:
        width = float((headline["upper"] - headline["lower"]).iloc[0])
        found |= _errors(rival.means, truth, "rival_")
        found["headline_width_ratio"] = width / np.ptp(
            Student(0.0, rival.headline_error, len(tables.trial) - 3).limits()
        )
    return found


def beside_rival(seed: int, design: str, family: FamilyName, confounded: bool) -> Measures:
    tables = draw_tables(seed, design, family, confounded, 10_000)
    return scores(tables, family, boosted_rival(tables.registry, tables.trial, tables.people))


def by_size(seed: int, design: str, family: FamilyName, rows: int, confounded: bool) -> Measures:
    return scores(draw_tables(seed, design, family, confounded, rows), family, None)


def by_bias(seed: int, confounding: float) -> Measures:
    return scores(
        draw_tables(seed, "additive", "continuous", confounding, 5_000), "continuous", None
    )


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """For each set of designs and family: geometric means of our error over the rival's, the
    worst design's, and the coverage of the worst design over all its sizes and registries."""
    if "rival_prediction_squared_error" not in runs:
        return pd.DataFrame()
    runs = runs[runs["experiment"] != "bias"]
    sets = {design.__name__: name for name, designs in SETS.items() for design in designs}
    runs = runs.assign(designs=runs["design"].map(sets))
    keys, measures = ["designs", "family"], list(runs.filter(regex="_error$|s_covered$"))
    runs = runs.astype(dict.fromkeys(measures, float))
    beside = runs[runs["experiment"] != "sizes"].groupby([*keys, "confounded", "design"])
    errors = beside[measures].mean()
    found: dict[str, Any] = {}
    for name in ("prediction", "benefit"):
        ratios = errors[f"{name}_squared_error"] / errors[f"rival_{name}_squared_error"]
        logs = ratios.transform(np.log).groupby([*keys, "confounded"]).mean().unstack() / 2
        found |= {f"{name}, sound": np.exp(logs[False]), f"{name}, confounded": np.exp(logs[True])}
        if name == "prediction":
            found["prediction, worst"] = ratios.groupby(keys).max() ** 0.5
    least = runs.groupby([*keys, "design"])[measures].mean().groupby(keys).min()
    found |= {f"{name} covered": least[f"{name}_covered"] for name in ("predictions", "benefits")}
    return pd.DataFrame(found).round(2)


STUDY = Study(
    "flexibility",
    (
        *(
            Experiment(
                name,
                beside_rival,
                grid(
                    family=_FAMILIES,
                    confounded=[False, True],
                    design=[design.__name__ for design in designs],
                ),
                runs=20,
                title=f"a registry of 10,000 and a trial of 300, on the {name} designs",
            )
            for name, designs in SETS.items()
        ),
        Experiment(
            "sizes",
            by_size,
            grid(
                family=_FAMILIES,
                rows=[5_000, 50_000],
                confounded=[False, True],
                design=list(ALL_DESIGNS),
            ),
            runs=20,
            title="by the registry's size",
        ),
        Experiment(
            "bias",
            by_bias,
            grid(confounding=[0.1, 0.2, 0.3, 0.5]),
            runs=100,
            title="the additive design, whose form is right, under biases that are hard to see",
        ),
    ),
    conclusions=conclusions,
)
