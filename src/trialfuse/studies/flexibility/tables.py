"""A design as a registry, a trial and new people whose true means are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from trialfuse.arrays import Floats
from trialfuse.studies.flexibility.designs import USUAL
from trialfuse.studies.flexibility.rough import ROUGH
from trialfuse.studies.flexibility.set_aside import SET_ASIDE

# The model's constants were chosen with the first two sets in view.
SETS = {"usual": USUAL, "rough": ROUGH, "set-aside": SET_ASIDE}
ALL_DESIGNS = {design.__name__: design for designs in SETS.values() for design in designs}
_NEW_PEOPLE = 500
_HIDDEN = 0.6  # the hidden variable's share of the noise's standard deviation
HORIZON, LONGEST_FOLLOW_UP = 1.0, 4.0  # censoring is uniform up to the second
_SHARES_BELOW = {"binary": [0.65], "survival": [0.65], "ordinal": [0.15, 0.4, 0.65, 0.85]}


@dataclass(frozen=True)
class Tables:
    registry: pd.DataFrame
    trial: pd.DataFrame
    people: pd.DataFrame
    means: Floats  # (arms, people)
    effect: float  # over the population
    constant_effect: bool  # before any cutting into levels


def draw_tables(
    seed: int,
    design: str,
    family: str,
    confounding: float,
    rows: int,
    covariates: int = 12,
    trial_rows: int = 300,
) -> Tables:
    """The hidden variable always carries 36% of the noise's variance, and
    `confounding` times it adds to the registry's log odds of treatment.

    Levels are cut from the continuous outcome, with noise at least as large as the signal.
    A time is log-normal, and within the horizon when the binary outcome is one.
    """
    random, total = np.random.default_rng(seed), rows + trial_rows + _NEW_PEOPLE
    registry, trial, new = slice(rows), slice(rows, -_NEW_PEOPLE), slice(-_NEW_PEOPLE, None)
    drawn = ALL_DESIGNS[design](random, total, covariates)
    means, deviation = np.stack([drawn.untreated, drawn.untreated + drawn.effect]), drawn.noise
    hidden, noise = random.normal(size=(2, total))
    treated = 1 * (drawn.log_odds + confounding * hidden > random.logistic(size=total))
    treated[trial] = np.arange(trial_rows) % 2
    if family != "continuous":
        deviation = max(float(np.mean(deviation)), float(drawn.untreated.std()))
    outcome = means[treated, np.arange(total)]
    outcome = outcome + deviation * (_HIDDEN * hidden + np.sqrt(1 - _HIDDEN**2) * noise)
    if family != "continuous":
        cuts = np.quantile(outcome, _SHARES_BELOW[family])
        time = HORIZON * np.exp((cuts[0] - outcome) / deviation)
        outcome = np.searchsorted(cuts, outcome)
        means = ndtr((means[..., None] - cuts) / deviation).sum(axis=2)
    people = pd.DataFrame(drawn.covariates.T).add_prefix("x")
    everyone = people.assign(treated=treated, y=outcome)
    if family == "survival":
        ending = random.uniform(0, LONGEST_FOLLOW_UP, total)
        everyone = everyone.assign(y=np.minimum(time, ending), event=1 * (time <= ending))
    return Tables(
        everyone[registry],
        everyone[trial],
        people[new],
        means[:, new],
        float(np.mean(means[1] - means[0])),
        np.ndim(drawn.effect) == 0,
    )
