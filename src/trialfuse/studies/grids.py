"""A user's study: scenarios to simulate, and analyses to score against their truth."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

import trialfuse as tf
from trialfuse.checked import checked_choice
from trialfuse.errors import InputError
from trialfuse.files import read_toml
from trialfuse.options import Options, SearchOptions, gather_options
from trialfuse.prior_choice import NormalPrior
from trialfuse.simulation.simulate import Simulation, simulate
from trialfuse.studies.experiment import Cell, Experiment, Measures, Study, grid
from trialfuse.studies.registry import BUILT_IN

_KEYS = ("scenario", "analysis", "runs", "seed", "settings", "grid")
# Every other setting belongs to the simulator.
_ANALYSIS_SETTINGS = (
    *("borrowing", "hypothesis_weights", "margin", "interactions", "splines", "engine"),
    *("always", "fit_family", "normal_prior"),
)
_TEST_ROWS = 200


def read_plan(path: str | os.PathLike[str]) -> dict[str, Any]:
    return read_toml(path, f"Give a TOML file, or a built-in study: {', '.join(BUILT_IN)}.")


def study_of_plan(plan: Mapping[str, Any]) -> Study:
    """The study that a TOML file describes. Every cell is checked before any is run."""
    if unknown := [key for key in plan if key not in _KEYS]:
        raise InputError(
            f"A study has no key {unknown[0]!r}; it has {', '.join(_KEYS)}. Fixed settings go "
            "under [settings], and lists of values to try under [grid]."
        )
    fixed, axes = plan.get("settings", {}), plan.get("grid", {})
    if not (isinstance(fixed, Mapping) and isinstance(axes, Mapping)):
        raise InputError("settings and grid must be tables: write [settings] and [grid].")
    fixed = {**fixed, **({"scenario": plan["scenario"]} if "scenario" in plan else {})}
    if twice := [name for name in axes if name in fixed]:
        raise InputError(f"{twice[0]} is both fixed and in the grid. Keep one.")
    if misplaced := [name for name in ("runs", "seed") if name in fixed or name in axes]:
        raise InputError(f"{misplaced[0]} belongs at the top of the file, before any [table].")
    name = checked_choice("analysis", plan.get("analysis", "fit"), tuple(_ANALYSES))
    function, record = _ANALYSES[name]
    cells = [fixed | cell for cell in grid(**axes)]
    for cell in cells:
        sizes = {size: 0 for size in ("observational_rows", "trial_rows") if size not in cell}
        gather_options(record, **_simulated(0, {**cell, **sizes})[1])
    return Study("study", [Experiment(name, function, cells, paired=_ANALYSIS_SETTINGS)])


def score_boundary(seed: int, **cell: Any) -> Measures:
    sim, options = _simulated(seed, cell)
    return _boundary_measures(sim, tf.markov_boundary(sim.observational, **options).covariates)


def score_fit(seed: int, **cell: Any) -> Measures:
    """The boundary, the verdict, the first treated arm's effect, and predictions for fresh rows."""
    sim, options = _simulated(seed, cell)
    fit = tf.fit(sim.observational, sim.trial, control=sim.arms[0], **options)
    measures = _boundary_measures(sim, fit.boundary.covariates)
    for label in ("consistent", "conflict"):
        measures[f"verdict_{label}"] = fit.record.verdict.label == label
    effects = fit.effects()
    outcome = fit.description.schema.outcome
    measure = outcome.difference(outcome.quantities[-1][0])
    chosen = (effects["arm"] == sim.arms[1]) & (effects["measure"] == measure.name)
    if measure.level is not None:
        chosen &= effects["level"] == measure.level
    for row in effects[chosen].dropna(subset="estimate").itertuples():
        error = row.estimate - sim.truth.effect
        measures[f"{row.estimator}_bias"] = error
        measures[f"{row.estimator}_squared_error"] = error**2
        measures[f"{row.estimator}_coverage"] = row.lower <= sim.truth.effect <= row.upper
        measures[f"{row.estimator}_width"] = row.upper - row.lower
    return measures | _prediction_measures(sim, fit)


def _simulated(seed: int, cell: Cell) -> tuple[Simulation, dict[str, Any]]:
    """A cell's tables, and the options of their analysis."""
    sim = simulate(seed=seed, **{k: v for k, v in cell.items() if k not in _ANALYSIS_SETTINGS})
    options = sim.roles | {name: cell[name] for name in _ANALYSIS_SETTINGS if name in cell}
    options["family"] = options.pop("fit_family", sim.family)
    if (scale := options.pop("normal_prior", None)) is not None:
        options["prior"] = NormalPrior(scale)
    return sim, options


def _boundary_measures(sim: Simulation, covariates: tuple[str, ...]) -> dict[str, float | bool]:
    found, true = {*covariates}, sim.truth.markov_boundary - {sim.treatment}
    return {
        "boundary_found": found == true,
        "covariates_missed": len(true - found),
        "covariates_extra": len(found - true),
    }


def _prediction_measures(sim: Simulation, fit: Any) -> dict[str, float | bool]:
    """Over all arms: the mean, or the probability of the last level."""
    rows, errors, covered = sim.test_rows(_TEST_ROWS), [], []
    for arm in sim.arms:
        if sim.levels:
            predicted = fit.predict(rows, do=arm, level=sim.levels[-1])
            true = sim.truth.probabilities(rows, arm)[sim.levels[-1]]
        else:
            predicted, true = fit.predict(rows, do=arm), sim.truth.mean(rows, arm)
        errors.append(predicted["estimate"] - true)
        covered.append(true.between(predicted["lower"], predicted["upper"]))
    return {
        "prediction_squared_error": np.mean(np.square(errors)),
        "prediction_coverage": np.mean(covered),
    }


_ANALYSES: dict[str, tuple[Any, type[SearchOptions]]] = {
    "fit": (score_fit, Options),
    "boundary": (score_boundary, SearchOptions),
}
