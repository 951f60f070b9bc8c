"""Trials of many designs, and a confounded registry, with an outcome that the model misfits."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints, sigmoid

COVARIATES = ["x0", "x1", "x2", "x3"]
SHIFT = 0.5  # of the registry's people from the trial's, in x0 and x1
_ALLOCATIONS = np.array([0.1, 0.3, 0.55, 0.8])
_CUTS = {"binary": [1.0], "ordinal": [-0.5, 0.5, 1.5, 2.5]}
_BETWEEN_CLUSTERS = 0.6  # the deviation of their levels, which gives a correlation near 0.1


@dataclass(frozen=True)
class Layout:
    people: int = 400
    treated: float = 0.5
    clusters: int = 0
    strata: bool = False  # four, with `_ALLOCATIONS` treated
    pairs: bool = False
    probability: bool = False  # from 10% to 80%, with x0
    sampled: bool = False  # those with a high x0 thrice as often
    dropout: bool = False  # about 30%, on the modifier and on the prognosis, by arm
    take_up: bool = False  # about 30%, among the frail
    population: str = "trial"


def _latent(x: Floats, taken: Floats | Ints, noise: Floats) -> Floats:
    untreated = 0.7 * x[0] + 0.5 * x[1] * x[2] + np.abs(x[1]) - 0.8 + 0.8 * (x[3] > 0.5)
    return untreated + taken * (0.4 + 0.5 * x[0] + 0.5 * (x[1] > 0)) + noise


def _outcome(family: str, latent: Floats) -> Floats:
    return latent if family == "continuous" else 1.0 * np.searchsorted(_CUTS[family], latent)


def _complies(x: Floats, frailty: Floats) -> Floats:
    return 1.0 * (frailty + 0.5 * x[0] > 0.59)


def _noise(rng: np.random.Generator, frailty: Floats) -> Floats:
    return 0.6 * frailty + 0.55 * rng.standard_t(5, len(frailty))


def registry(family: str, rng: np.random.Generator, people: int = 2000) -> pd.DataFrame:
    x, frailty = rng.normal(size=(4, people)), rng.normal(size=people)
    x[:2] += SHIFT
    taken = 1 * (rng.random(people) < sigmoid(0.5 * x[0] + frailty))
    y = _outcome(family, _latent(x, taken, _noise(rng, frailty)))
    return pd.DataFrame(x.T, columns=COVARIATES).assign(t=taken, y=y)


def _assigned(rng: np.random.Generator, strata: Any, shares: Floats) -> Floats:
    """Each stratum's share of its units, to within one, and at least two in each arm if it can."""
    sizes, order = (
        np.bincount(strata, minlength=len(shares)),
        np.lexsort((rng.random(len(strata)), strata)),
    )
    places = np.argsort(order) - (np.cumsum(sizes) - sizes)[strata]
    least = np.minimum(2, sizes // 2)
    return 1.0 * (places < np.clip(np.round(shares * sizes), least, sizes - least)[strata])


def trial(
    family: str, layout: Layout, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A trial, and the options that declare its design."""
    count, options = layout.people, {}
    unit = np.arange(count)
    if layout.clusters:  # their sizes have a coefficient of variation near 0.6
        sizes = 1 + rng.multinomial(count - layout.clusters, rng.dirichlet([3.0] * layout.clusters))
        unit, options["cluster"] = np.repeat(np.arange(layout.clusters), sizes), "site"
    units, x, frailty = unit.max() + 1, rng.normal(size=(4, count)), rng.normal(size=count)
    shared = rng.normal(size=(2, units))
    x[0] = 0.6 * shared[0, unit] + 0.8 * x[0]
    weights = np.ones(count)
    if layout.sampled:
        x[0] = np.abs(x[0]) * np.where(rng.random(count) < 0.75, 1, -1)
        weights, options["sampling_weights"] = np.where(x[0] > 0, 10.0, 30.0), "represents"

    level = np.bincount(unit, x[0]) / np.bincount(unit)
    strata, shares = np.zeros(units, int), np.array([layout.treated])
    if layout.strata:
        strata, shares = np.searchsorted([-0.6, 0, 0.6], level / level.std()), _ALLOCATIONS
    if layout.pairs:
        strata, shares = np.argsort(np.argsort(level)) // 2, np.full(units // 2, 0.5)
    options |= {"strata": "block"} if len(shares) > 1 else {}
    arm, chance = _assigned(rng, strata, shares)[unit], 0.1 + 0.7 * sigmoid(2 * x[0])
    if layout.probability:
        arm, options["probability"] = 1.0 * (rng.random(count) < chance), "chance"
    taken = arm * _complies(x, frailty) if layout.take_up else arm
    options |= {"received": "took"} if layout.take_up else {}

    noise = _noise(rng, frailty) + _BETWEEN_CLUSTERS * shared[1, unit] * bool(layout.clusters)
    y = _outcome(family, _latent(x, taken, noise))
    if layout.dropout:
        y[
            rng.random(count) < sigmoid(-1.0 + np.where(arm, 1.0 * x[0], -0.7 * x[0] + 0.5 * x[3]))
        ] = np.nan
    design = {"site": unit, "block": strata[unit], "represents": weights, "took": taken}
    design["chance"] = np.where(arm, chance, 1 - chance)
    columns = {name: design[name] for name in options.values()}
    return pd.DataFrame(x.T, columns=COVARIATES).assign(t=arm.astype(int), y=y, **columns), options


@cache
def true_means(family: str, layout: Layout) -> Floats:
    """(arms, outputs), from a million people."""
    rng, count = np.random.default_rng(0), 10**6
    x, frailty = rng.normal(size=(4, count)), rng.normal(size=count)
    x[:2] += SHIFT * (layout.population == "observational")
    noise = _noise(rng, frailty) + _BETWEEN_CLUSTERS * rng.normal(size=count) * bool(
        layout.clusters
    )
    taken = _complies(x, frailty) if layout.take_up else np.ones(count)
    among = taken > 0 if layout.population == "compliers" else slice(None)
    outcomes = (_outcome(family, _latent(x, arm * taken, noise))[among] for arm in (0, 1))
    if family == "continuous":
        return np.array([[y.mean()] for y in outcomes])
    return np.array([np.bincount(y.astype(int)) / len(y) for y in outcomes])
