"""Measures of effect. Each compares two arms' mean responses (..., 2, outputs), control first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from trialfuse.arrays import Floats, logit
from trialfuse.column import Label


@dataclass(frozen=True)
class Measure:
    name: str
    compute: Callable[[Floats], Floats]  # of a ratio, its log
    is_ratio: bool = False
    level: Label | None = None
    risk_of: int | None = None  # the output whose two risks are compared, if only one is
    bound: float = np.inf  # the largest size that it can have

    def shown(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.is_ratio else values


def _contrast(link: Callable[[Floats], Floats], output: int, means: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return link(means[..., 1, output]) - link(means[..., 0, output])


def risk_difference(output: int, level: Label | None = None) -> Measure:
    return Measure("risk_difference", partial(_contrast, np.asarray, output), False, level, output)


def risk_ratio(output: int) -> Measure:
    return Measure("risk_ratio", partial(_contrast, np.log, output), True, risk_of=output)


def odds_ratio(output: int) -> Measure:
    return Measure("odds_ratio", partial(_contrast, logit, output), True, risk_of=output)


def ratio_of_means(name: str) -> Measure:
    return Measure(name, partial(_contrast, np.log, 0), True)


def mean_difference(scores: Floats) -> Measure:
    return Measure("mean_difference", lambda means: (means[..., 1, :] - means[..., 0, :]) @ scores)
