"""From an estimate to limits at any level, and to p-values.

An `Interval` stands for all levels at once: its `quantile` at p is the one-sided limit that lies
below the truth with chance 1 - p. A ratio's is of its log.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtr, ndtri, stdtr, stdtrit

from trialfuse.arrays import Floats
from trialfuse.inference.estimate import Estimate, Influence

CONFIDENCE = 0.95
TAILS = np.array([0.025, 0.975])  # the chances at which its limits lie
NORMAL_95 = float(ndtri(TAILS[1]))  # their distance from a normal estimate, in standard errors


class Interval(ABC):
    estimate: float
    standard_error: float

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


def side_of_zero(lower: float, upper: float) -> str:
    return "higher" if lower > 0 else "lower" if upper < 0 else "unclear"


def _skewness(influence: Influence, variance: float) -> float:
    """Of an estimate from people: the sample's own or, if larger, that which it has if the
    outcome has one shape in its two arms.

    A small arm's interval fails when it has missed the long tail, and then shows no skew itself;
    the larger arm still does. Samples understate skewness, so one standard error is added.
    """
    parts, cubes = influence.by_group(2) / variance, influence.by_group(3) / variance**1.5
    two = np.argsort(-parts)[: min(2, np.count_nonzero(parts > 1e-12))]
    if not len(two):
        return 0.0
    sizes = influence.freedom[two] + 1
    leverage = parts[two] ** 1.5 / np.sqrt(sizes)
    shape = np.average(np.abs(cubes[two]) / leverage, weights=sizes)
    shared = (shape + np.sqrt(6 / sizes.sum())) * abs(leverage[0] - leverage[1:].sum())
    return float(max(abs(cubes.sum()), shared))


@dataclass(frozen=True)
class Student(Interval):
    """Student's interval, with the skewness term of its two-sided Edgeworth expansion (Hall
    1992): t + skewness² · z(z⁴ + 2z² - 3) / 18."""

    estimate: float
    standard_error: float
    freedom: float = np.inf
    skewness: float = 0.0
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
        skewness = sum(_skewness(each, variance) for each in influences if each.units.are_people)
        return Student(value, variance**0.5, freedom, skewness, range)

    def _critical(self, chances: Floats) -> Floats:
        z = ndtri(chances)
        skew = self.skewness**2 * z * np.maximum(z**4 + 2 * z**2 - 3, 0.0) / 18
        return stdtrit(self.freedom, chances) + skew

    def quantile(self, chances: Floats) -> Floats:
        if self.standard_error == np.inf:
            return np.where(chances < 0.5, *self.range)
        return np.clip(self.estimate + self._critical(chances) * self.standard_error, *self.range)

    def below(self, value: float) -> float:
        if np.isnan(self.estimate + self.standard_error):
            return np.nan
        if self.standard_error == np.inf or value == self.estimate:
            return 0.5
        if self.standard_error == 0:
            return 1.0 * (value > self.estimate)
        distance = (value - self.estimate) / self.standard_error
        tail = stdtr(self.freedom, -abs(distance))
        if self.skewness and tail > 0:
            tails = np.geomspace(tail, 0.5, 65)  # the skewness term can only raise it
            tail = np.exp(np.interp(-abs(distance), self._critical(tails), np.log(tails)))
        return float(tail if distance < 0 else 1 - tail)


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


class Quotient(Interval):
    """Anderson and Rubin's (1949) interval for one estimate over a positive other: all q at which
    numerator - q · denominator may be zero. It is unbounded if the denominator may be."""

    def __init__(self, numerator: Estimate, denominator: Estimate) -> None:
        self._parts = Estimate.stack([numerator, denominator])
        self.estimate = float(numerator.value / denominator.value)
        residual = Student.of(numerator - denominator * self.estimate)
        self.standard_error = residual.standard_error / abs(float(denominator.value))
        self._pivot = Student(0.0, 1.0, residual.freedom, residual.skewness)

    def quantile(self, chances: Floats) -> Floats:
        """The roots of (n - q·d)² = t² · var(n - q·d)."""
        t, value = self._pivot.quantile(chances)[:, None, None], self._parts.value
        form = np.outer(value, value) - t**2 * self._parts.covariance
        a, b, c = form[:, 1, 1], form[:, 0, 1], form[:, 0, 0]
        side = np.where(chances < 0.5, -1.0, 1.0)
        root = (b + side * np.sqrt(np.maximum(b**2 - a * c, 0.0))) / np.where(a > 0, a, 1.0)
        return np.where(a > 0, root, side * np.inf)

    def below(self, value: float) -> float:
        gap = self._parts.dot(np.array([-1.0, value]))
        return self._pivot.below(float(gap.value) / max(gap.variance**0.5, 1e-300))


class LogRatio(Interval):
    """Of the second of two positive means over the first. It is the `Quotient` of their square
    roots, on which a count's variance is stable. Student's interval for the log is too short under
    a long tail, and the quotient of the means themselves is too often unbounded."""

    def __init__(self, means: Estimate) -> None:
        below, above = (means[at].through(np.sqrt) for at in (0, 1))
        self._roots, self._inverse = Quotient(above, below), Quotient(below, above)
        self.estimate = float(np.log(means.value[1] / means.value[0]))
        self.standard_error = means.dot(np.array([-1.0, 1.0]) / means.value).variance ** 0.5

    def quantile(self, chances: Floats) -> Floats:
        """A lower limit is one over the inverse's upper one. It is then above zero whenever the
        second mean clearly is, although the first may be so near zero that there is no upper."""
        tops = np.maximum(chances, 1 - chances)
        upper, inverse = (each.quantile(tops) for each in (self._roots, self._inverse))
        with np.errstate(divide="ignore"):
            return 2 * np.log(np.maximum(np.where(chances < 0.5, 1 / inverse, upper), 0.0))

    def below(self, value: float) -> float:
        return self._roots.below(float(np.exp(np.clip(value / 2, -100, 100))))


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
