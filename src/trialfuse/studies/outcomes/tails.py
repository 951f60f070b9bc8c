"""Each side of a mean difference's interval, in bare trials without covariates."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.inference.design import Design
from trialfuse.inference.intervals import Student
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.amount import Amount
from trialfuse.outcomes.continuous import Continuous
from trialfuse.studies.experiment import Experiment, Measures, grid
from trialfuse.tables.table import Table

_TRIALS = 100  # in a run
_Law = Callable[[np.random.Generator, int], Floats]


def _of(law: stats.rv_continuous, shape: float) -> _Law:
    return lambda rng, size: law.rvs(shape, size=size, random_state=rng) / law.mean(shape)


# Each has a mean of one.
LAWS: dict[str, _Law] = {
    "log-normal, σ 0.5": _of(stats.lognorm, 0.5),
    "log-normal, σ 1.5": _of(stats.lognorm, 1.5),
    "Weibull, shape 0.5": _of(stats.weibull_min, 0.5),
    "log-logistic, shape 3": _of(stats.fisk, 3.0),
    "Pareto, index 2.2": _of(stats.pareto, 2.2),
    "twentyfold for one in fifty": lambda rng, size: (
        rng.gamma(2, 1 / 2.76, size) * np.where(rng.random(size) < 0.02, 20, 1)
    ),
    "Poisson-log-normal count": lambda rng, size: (
        rng.poisson(rng.lognormal(-0.72, 1.2, size)) * 1.0
    ),
    "a long lower tail": lambda rng, size: 1.2 - 0.2 * rng.lognormal(-0.5, 1.0, size),
}


def miss(seed: int, law: str, arms: str, ratio: float) -> Measures:
    """The treatment multiplies the outcome by `ratio`."""
    rng, arm = np.random.default_rng(seed), np.repeat([0, 1], list(map(int, arms.split(":"))))
    trials = LAWS[law](rng, _TRIALS * len(arm)).reshape(_TRIALS, -1) * ratio**arm
    outcome = (Continuous if trials.min() < 0 else Amount)(Column("y"))
    ones, measure, found = np.ones(len(arm)), outcome.headline, []
    for values in trials:
        design = Design(Table(values, arm, np.empty((0, len(arm))), ones), 2)
        means = Scores(outcome, design, values[None], ones).arm_means()
        welch = Student.of(means.effect(measure, 1, 0))
        found.append([means.compare(measure, 1, 0).limits(), welch.limits()])
    lower, upper = np.transpose(found) - (ratio - 1)  # (intervals, trials) each
    high, low = np.mean(lower > 0, axis=1), np.mean(upper < 0, axis=1)
    return {
        "too_high": high[0],
        "too_low": low[0],
        "welch_too_high": high[1],
        "welch_too_low": low[1],
        "width_over_welch": float(np.median(np.divide(*(upper - lower)))),
    }


def by_law(cells: pd.DataFrame) -> pd.DataFrame:
    """From each cell's means."""

    def least_covered(prefix: str) -> pd.Series:
        missed = cells[f"{prefix}too_high"] + cells[f"{prefix}too_low"]
        return 1 - missed.groupby("law", sort=False).max()

    sides = cells[["too_high", "too_low"]].max(axis=1).groupby(["law", "ratio"]).max().unstack()
    found = {"least covered": least_covered(""), "Welch's": least_covered("welch_")}
    table = pd.DataFrame(found).join(sides.add_prefix("worst side at ratio "))
    return table.assign(width=cells["width_over_welch"].groupby("law").mean())


EXPERIMENT = Experiment(
    "tails",
    miss,
    grid(law=list(LAWS), arms=["30:90", "90:30", "60:60", "200:200"], ratio=[1, 1.25, 2]),
    runs=20,
    title=f"a mean difference's 95% interval beside Welch's, {_TRIALS} trials a run",
)
