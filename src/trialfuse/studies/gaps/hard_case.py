"""People with a strong confounder, whose gaps follow the outcome."""

from collections.abc import Callable
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trialfuse.arrays import Floats, sigmoid
from trialfuse.tables.roles import FamilyName

Generator = np.random.Generator
LOG_LINK_SCALE = 0.25  # of the slopes, for a count or an amount

# Each has unit variance, and is a rising function of the normal covariate that it replaces.
SHAPES = {
    "normal": lambda values: values,
    "skewed": lambda values: np.exp(0.8 * values) / 1.30,
    "zero-inflated": lambda values: np.maximum(values - 0.25, 0) / 0.50,
    "two-valued": lambda values: 2.0 * (values > 0),
}


def _whales(random: Generator, x: Floats) -> Floats:
    return random.gamma(4, 0.25, len(x)) * np.where(random.random(len(x)) < 0.02, 30, 1) / 1.58


# Given the second covariate. A continuous outcome's has mean zero, and the others' mean one.
NOISES: dict[str, tuple[FamilyName, Callable[[Generator, Floats], Floats]]] = {
    "heavy": ("continuous", lambda random, x: random.standard_t(3, len(x))),
    "skewed": ("continuous", lambda random, x: random.lognormal(0, 0.8, len(x)) - np.exp(0.32)),
    "skewed, unequal": (
        "continuous",
        lambda random, x: np.exp(0.3 * x) * (random.gamma(2, 1, len(x)) - 2),
    ),
    "two humps": (
        "continuous",
        lambda random, x: random.normal(2 * (random.random(len(x)) < 0.25) - 0.5, 0.6),
    ),
    "count, whales": ("count", _whales),
    "amount, log-normal": (
        "amount",
        lambda random, x: (
            random.lognormal(-0.72, 1.2, len(x)) * (random.random(len(x)) < 0.7) / 0.7
        ),
    ),
}


def family_of(outcome: str) -> FamilyName:
    return NOISES[outcome][0] if outcome in NOISES else cast(FamilyName, outcome)


def hard_case(
    random: Generator, rows: int, outcome: str, shape: str, randomized: bool
) -> tuple[pd.DataFrame, Floats]:
    """People with a strong confounder, and their (arms, rows) expected outcomes. The `outcome` is
    "binary", "continuous" with normal noise, or one of the `NOISES`."""
    latent = np.sqrt(0.3) * random.normal(size=rows) + np.sqrt(0.7) * random.normal(size=(3, rows))
    full = pd.DataFrame({"x1": SHAPES[shape](latent[0]), "x2": latent[1], "x3": latent[2]})
    confounder = full["x1"] - SHAPES[shape](ndtri(np.arange(0.5, 2000) / 2000)).mean()
    full["treated"] = 1.0 * ((0 if randomized else confounder) > random.logistic(size=rows))
    untreated = (2 * confounder + full["x2"] - full["x3"]).to_numpy()
    linear, by_arm = full["treated"] + untreated, np.stack([untreated, untreated + 1])
    if outcome == "binary":
        return full.assign(y=1 * (linear > random.logistic(size=rows))), sigmoid(by_arm)
    if outcome == "continuous":
        return full.assign(y=linear + 0.75 * random.normal(size=rows)), by_arm
    noise = NOISES[outcome][1](random, latent[1])
    if family_of(outcome) == "continuous":
        return full.assign(y=linear + noise), by_arm
    amounts = np.exp(LOG_LINK_SCALE * linear) * noise
    y = random.poisson(amounts) if family_of(outcome) == "count" else amounts
    return full.assign(y=y), np.exp(LOG_LINK_SCALE * by_arm)


def hidden(random: Generator, full: pd.DataFrame, missing: float) -> pd.DataFrame:
    """With gaps in two covariates that follow the outcome and the treatment."""
    chances = missing * (0.1 + 1.8 * (full["y"].rank() + full["treated"].rank()).rank(pct=True))
    gappy = {name: full[name].mask(random.random(len(full)) < chances) for name in ("x1", "x2")}
    return full.assign(**gappy)
