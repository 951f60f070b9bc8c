"""A small fit of each family, and the saved copies that every later release must open.

`python tests/reference/saved_models.py` writes the copies for the current format. Those of a format
that has been released are never written again.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.saving.schema import FORMAT

FIXTURES = Path(__file__).parents[1] / "saving" / "fixtures"
# The simulation's settings and the fit's options.
CASES = {
    "binary": ({"modification": 1.5, "missing": 0.1}, {"better": "lower"}),
    "ordinal": ({"family": "ordinal", "factors": 1, "nonproportional": 2, "trial_rows": 900}, {}),
    "categorical": (
        {"family": "categorical", "levels": 3},
        {"prior": tf.NormalPrior(2), "splines": False, "interactions": False},
    ),
    "continuous": ({"family": "continuous", "arms": 3, "missing": 0.1}, {"splines": False}),
    "table": ({"factors": 2}, {"family": "table"}),
}
# The copies that are kept: those, every other kind of outcome, one with products and trees, and one
# of a trial in which some did not comply.
KEPT = {kind: ({"family": kind}, {"family": kind}) for kind in OUTCOMES} | CASES
KEPT["continuous-boosted"] = {"family": "continuous", "observational_rows": 2000}, {}
KEPT["binary-received"] = {}, {"received": "took"}


@cache
def simulated(family):
    usual = {"observational_rows": 600, "trial_rows": 120, "covariates": 2, "relevant": 2}
    return tf.simulate(**usual | KEPT[family][0])


@cache
def fitted(family):
    sim = simulated(family)
    tables = [sim.observational, sim.trial]
    if family.endswith("boosted"):
        tables = [_with_a_ridge(table, sim) for table in tables]
    if family.endswith("received"):
        refused = sim.trial[sim.covariates[0]] + np.sin(sim.trial.index) > 0.5
        tables[1] = sim.trial.assign(took=sim.trial[sim.treatment].mask(refused, sim.arms[0]))
    return tf.fit(*tables, **sim.roles | KEPT[family][1])


def _with_a_ridge(table, sim):
    first, second = table[sim.covariates].to_numpy().T
    ridge = first * second + 3 * (np.abs(first - second) < 0.4)
    return table.assign(**{sim.outcome: table[sim.outcome] + ridge})


def new_rows(family, count=8):
    """Complete rows, and three with gaps."""
    sim = simulated(family)
    rows = sim.test_rows(count)[sim.covariates].astype(object)
    rows.iloc[[0, 2], 0] = rows.iloc[[1, 2], 1] = None
    return rows


def predictions(fit, rows):
    """Every kind of prediction, side by side."""
    schema = fit.description.schema
    level = schema.outcome.levels[0] if schema.outcome.scores is None else None
    arms = schema.treatment.levels
    parts = [fit.predict(rows, arm, level) for arm in arms]
    parts += [fit.benefit(rows, arm, level) for arm in arms if arm != arms[schema.control]]
    parts += [fit.predict_proba(rows, arm) for arm in arms if schema.outcome.levels]
    return np.hstack(parts)


def quietly_saved(fit, path, **options):
    return fit.save(path, small_cells=True, **options)


def _write_json(entries, path):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def write_fixtures():
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for family in KEPT:
        fit, rows = fitted(family), new_rows(family).to_dict("list")
        quietly_saved(fit, folder / f"{family}.tfz")
        expected = {
            "rows": rows,
            "predictions": predictions(fit, pd.DataFrame(rows)).tolist(),
            "effects": fit.effects()["estimate"].tolist(),
            "verdict": fit.verdict.label,
            "tables": {name: len(table) for name, table in fit.tables().items()},
        }
        _write_json(expected, folder / f"{family}.json")


if __name__ == "__main__":
    write_fixtures()
