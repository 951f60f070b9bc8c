"""Whether each person's limits hold the true mean of a long-tailed count or amount."""

from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.arrays import sigmoid
from trialfuse.studies.coverage import covered
from trialfuse.studies.experiment import Experiment, Measures, grid
from trialfuse.studies.outcomes.tails import LAWS

_ROWS, _TRIAL_ROWS, _NEW_PEOPLE = 3000, 400, 100
_SLOPES, _EFFECT, _BIAS = np.array([0.45, 0.2, -0.2, 0.1, 0, 0, 0, 0]), -0.3, 0.4
_LAWS = [
    "log-normal, σ 1.5",
    "Weibull, shape 0.5",
    "Pareto, index 2.2",
    "twentyfold for one in fifty",
]


def cover(seed: int, outcome: str, law: str, registry: str) -> Measures:
    """The covariates go together, and half of them matter."""
    rng, rows = np.random.default_rng(seed), _ROWS + _TRIAL_ROWS + _NEW_PEOPLE
    x = 0.9 * rng.normal(size=(len(_SLOPES), rows)) + 0.4 * rng.normal(size=rows)
    x[1] = np.sign(x[1])
    observed = np.arange(rows) < _ROWS
    arm = 1 * (rng.random(rows) < sigmoid(0.7 * x[0] * observed))
    sizes = np.exp(1 + _SLOPES @ x + _EFFECT * np.arange(2)[:, None])
    chances = sigmoid(0.8 + 0.5 * x[2]) if outcome == "amount with zeros" else 1.0
    values = np.choose(arm, sizes) * np.exp(_BIAS * (arm - 0.5) * observed) * LAWS[law](rng, rows)
    values = rng.poisson(values) if outcome == "count" else values * (rng.random(rows) < chances)
    people = pd.DataFrame(x.T).add_prefix("x")
    table, new = people.assign(treated=arm, y=values), people[-_NEW_PEOPLE:]
    roles: dict[str, Any] = {"treatment": "treated", "outcome": "y", "covariates": list(people)}
    roles |= {"family": outcome.split()[0], "trusted": ["y"]}
    fit = tf.fit(None if registry == "none" else table[:_ROWS], table[_ROWS:-_NEW_PEOPLE], **roles)
    truth = (sizes * chances)[:, -_NEW_PEOPLE:]
    return {
        "predictions_covered": covered(
            pd.concat([fit.predict(new, a) for a in (0, 1)]), truth.ravel()
        ),
        "benefits_covered": covered(fit.benefit(new), truth[1] - truth[0]),
    }


def by_registry(cells: pd.DataFrame) -> pd.DataFrame:
    table = cells.unstack("registry", sort=False)
    return table.set_axis([f"{what}, registry: {kind}" for what, kind in table.columns], axis=1)


EXPERIMENT = Experiment(
    "predictions",
    cover,
    grid(outcome=["count", "amount", "amount with zeros"], law=_LAWS, registry=["none", "biased"]),
    runs=60,
    title=f"the 95% limits of `predict` and `benefit`, from trials of {_TRIAL_ROWS}",
)
