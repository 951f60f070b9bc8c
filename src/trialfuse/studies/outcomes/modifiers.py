"""How often a modifier is named where the effect is the same for all, as a ratio or a difference,
and where it is not. x0 to x2 predict the outcome and x3 does not."""

from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.arrays import Floats, sigmoid
from trialfuse.studies.experiment import Experiment, Measures, grid

_TRIAL_ROWS, _SLOPES = 500, np.array([0.7, -0.5, 0.3, 0, 0, 0])
_RATIO, _MODIFICATION = -0.4, 0.3  # on the link's scale
_MODIFIERS = {"varies with x0": 0, "varies with x3": 3}


def _means(x: Floats, arm: Floats, effect: str, of_chances: bool) -> Floats:
    inverse_link, linear = sigmoid if of_chances else np.exp, _SLOPES @ x - 0.5
    if effect == "equal difference":
        return 0.85 * inverse_link(linear) + (0.1 if of_chances else 0.25) * (1 - arm)
    change = _RATIO - (_MODIFICATION * x[_MODIFIERS[effect]] if effect in _MODIFIERS else 0.0)
    return inverse_link(linear + change * arm)


def _outcomes(rng: np.random.Generator, family: str, means: Floats) -> dict[str, Any]:
    """A time's mean is its risk by time 1. Under an equal ratio, its hazards' ratio fades."""
    rows = len(means)
    if family in ("binary", "ordinal"):
        return {"y": rng.binomial(1 if family == "binary" else 3, means)}
    if family == "count":
        return {"y": rng.poisson(2 * means * rng.lognormal(-0.18, 0.6, rows))}
    if family == "amount":
        return {"y": means * rng.gamma(2, 1, rows) * (rng.random(rows) < 0.7)}
    times, ends = np.exp(rng.logistic(size=rows)) * (1 - means) / means, rng.uniform(0, 3, rows)
    return {"y": np.minimum(times, ends), "event": 1 * (times < ends)}


def name(seed: int, family: str, effect: str, rows: int) -> Measures:
    rng, observed = np.random.default_rng(seed), np.arange(rows + _TRIAL_ROWS) < rows
    x = 0.9 * rng.normal(size=(len(_SLOPES), len(observed))) + 0.4 * rng.normal(size=len(observed))
    arm = 1.0 * (rng.random(len(observed)) < sigmoid((0.6 * x[0] + 0.4 * x[3]) * observed))
    means = _means(x, arm, effect, family not in ("count", "amount"))
    table = pd.DataFrame(x.T).add_prefix("x")
    roles: dict[str, Any] = {"treatment": "treated", "outcome": "y", "covariates": list(table)}
    roles |= {"event": "event", "horizon": 1} if family == "survival" else {"family": family}
    table = table.assign(treated=arm.astype(int), **_outcomes(rng, family, means))
    fit = tf.fit(table[observed], table[~observed], **roles, trusted=["y"])
    wanted = {f"x{_MODIFIERS[effect]}"} if effect in _MODIFIERS else set(table)
    return {
        "named": bool(wanted & set(fit.modifiers)),
        "on_the_link": bool(wanted & {*fit.modifiers, *fit.relative_modifiers}),
    }


def by_effect(cells: pd.DataFrame) -> pd.DataFrame:
    shown = cells.map("{:.2f}".format)
    both = shown["named"] + " (" + shown["on_the_link"] + ")"
    return both.droplevel("rows").unstack("effect", sort=False)


_FAMILIES = ["binary", "ordinal", "count", "amount", "survival"]
EXPERIMENT = Experiment(
    "modifiers",
    name,
    grid(family=_FAMILIES, effect=["equal ratio", "equal difference"], rows=[30_000])
    + grid(family=_FAMILIES, effect=list(_MODIFIERS), rows=[5000]),
    runs=60,
    title=f"the share of runs that name a modifier, beside trials of {_TRIAL_ROWS}",
)
