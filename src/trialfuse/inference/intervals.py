"""From an estimate to limits at any level, and to p-values.

An `Interval` stands for all levels at once: its `quantile` at p is the one-sided limit that lies
below the truth with chance 1 - p. A ratio's is of its log.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtr, ndtri, stdtr, stdtrit

from trialfuse.arrays import Floats
from trialfuse.inference.estimate import Estimate

CONFIDENCE = 0.95
TAILS = np.array([0.025, 0.975])  # the chances at which its limits lie
NORMAL_95 = float(ndtri(TAILS[1]))  # their distance from a normal estimate, in standard errors
_ONE_SIDED = float(ndtri(CONFIDENCE))
_SKEW_SHIFT = (2 * _ONE_SIDED**2 + 1) / 6  # of a one-sided limit, for a skewness of one (Hall 1992)


class Interval(ABC):
    estimate: float
    standard_error: float

    @property
    def skewness(self) -> float:
        """Of the estimate, if it has a long tail that the sample can only understate."""
        return 0.0

    @abstractmethod
    def quantile(self, chances: Floats) -> Floats: ...

    def below(self, value: float) -> float:
        """The one-sided p-value of `value` or less: the inverse of `quantile`."""
        z = np.linspace(-8.0, 8.0, 641)
        return float(ndtr(np.interp(value, self.quantile(ndtr(z)), z)))

    def limits(self, confidence: float = CONFIDENCE) -> tuple[float, float]:
        lower, upper = self.quantile(np.array([1 - confidence, 1 + confidence]) / 2).tolist()
        return lower, upper

    def p_value(self, null: float = 0.0) -> float:
        chance = self.below(null)
        return 2 * min(chance, 1 - chance)


def given_back(skewness: Floats | float) -> Floats:
    """The share of its gain that a limit forgoes, if it takes all the error rate on the side of a
    long tail. Samples understate such a tail, so that limit misses too often, and the other no
    longer makes up for it. The share is what the skewness could shift it by."""
    return np.clip(skewness * _SKEW_SHIFT / (NORMAL_95 - _ONE_SIDED), 0.0, 1.0)


def side_of_zero(lower: float, upper: float) -> str:
    return "higher" if lower > 0 else "lower" if upper < 0 else "unclear"


@dataclass(frozen=True)
class Student(Interval):
    estimate: float
    standard_error: float
    freedom: float = np.inf
    range: tuple[float, float] = (-np.inf, np.inf)

    @staticmethod
    def of(estimate: Estimate, range: tuple[float, float] = (-np.inf, np.inf)) -> "Student":
        """With Satterthwaite's degrees of freedom: 1 / Σ (a group's share of the variance)² / its
        own. Over two arms of people those are Welch's."""
        value, influences = float(estimate.value), estimate.influences
        parts = np.concatenate([each.by_group(2) for each in influences])
        if not 0 < (variance := float(parts.sum())) < np.inf:
            return Student(value, 0.0 if variance == 0 else np.inf, range=range)
        own = np.maximum(np.concatenate([each.freedom for each in influences]), 1.0)
        freedom = 1 / max(float(np.sum((parts / variance) ** 2 / own)), 1e-300)
        return Student(value, variance**0.5, freedom, range)

    def _distances(self, t: Floats) -> Floats:
        """To the limits at these quantiles of Student's t, in standard errors."""
        return t

    def _t(self, distance: float) -> float:
        """The inverse."""
        return distance

    def quantile(self, chances: Floats) -> Floats:
        if self.standard_error == np.inf:
            return np.where(chances < 0.5, *self.range)
        distances = self._distances(stdtrit(self.freedom, chances))
        return np.clip(self.estimate + distances * self.standard_error, *self.range)

    def below(self, value: float) -> float:
        if np.isnan(self.estimate + self.standard_error):
            return np.nan
        if self.standard_error == np.inf or value == self.estimate:
            return 0.5
        if self.standard_error == 0:
            return 1.0 * (value > self.estimate)
        return float(stdtr(self.freedom, self._t((value - self.estimate) / self.standard_error)))


class Credible(Interval):
    """The quantiles of posterior draws."""

    def __init__(self, draws: Floats) -> None:
        self.draws = draws
        self.estimate, self.standard_error = float(draws.mean()), float(draws.std())

    def quantile(self, chances: Floats) -> Floats:
        return np.quantile(self.draws, chances)

    def below(self, value: float) -> float:
        """Beyond the draws' reach it is that of a normal posterior."""
        share = float(np.mean(self.draws < value))
        return share if 0 < share < 1 else Student(self.estimate, self.standard_error).below(value)


class Difference(Interval):
    """Of two independent estimates, each with limits of its own shape: the distances to their
    limits add in squares (Zou and Donner 2008)."""

    def __init__(self, first: Interval, second: Interval) -> None:
        self.first, self.second, self.estimate = first, second, first.estimate - second.estimate
        self.standard_error = float(np.hypot(first.standard_error, second.standard_error))

    def quantile(self, chances: Floats) -> Floats:
        first = self.first.quantile(chances) - self.first.estimate
        second = self.second.quantile(1 - chances) - self.second.estimate
        return self.estimate + np.where(chances < 0.5, -1, 1) * np.hypot(first, second)


def joint_test(estimate: Estimate) -> tuple[float, int, float, float]:
    """Whether all elements are zero: Hotelling's F, its two degrees of freedom, and its p-value
    (Tipton and Pustejovsky 2015, with the harmonic mean of the whitened contrasts' freedom)."""
    flat = estimate.linear(lambda values: values.reshape(-1, values.shape[-1]))
    if not (np.isfinite(flat.value).all() and np.isfinite(flat.covariance).all()):
        return np.nan, 0, np.nan, np.nan
    variances, directions = np.linalg.eigh(flat.covariance)
    parts = [Student.of(flat.dot(d)) for d in directions.T[variances > 1e-9 * variances.max()]]
    if not (count := len(parts)):
        return np.nan, 0, np.nan, np.nan
    freedom = min(count / sum(1 / part.freedom for part in parts), 1e9)
    wald, left = (
        sum((part.estimate / part.standard_error) ** 2 for part in parts),
        freedom - count + 1,
    )
    if left <= 0:
        return np.nan, count, np.nan, np.nan
    statistic = wald * left / (freedom * count)
    return statistic, count, left, float(fdtrc(count, left, statistic))
