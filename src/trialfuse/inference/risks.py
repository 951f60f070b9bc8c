"""Score intervals for risks. They hold with few events or none, where influence values vanish.

Two risks are compared as by Miettinen and Nurminen (1985): each statistic below takes the risks
(control first) and the sizes, and uses the likeliest risks at each tried value of the measure.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.inference.intervals import Interval, Student

_WIDEST_LOG_RATIO = 20.0  # a limit beyond it is open
_TINY = 1e-300


def _variance(risk: Floats, size: float) -> Floats:
    return np.maximum(risk * (1 - risk), 0.0) / size


def _difference(risks: Floats, sizes: Floats, tried: Floats) -> Floats:
    """The constrained risk is the root of a cubic (their appendix I)."""
    (p0, p1), (n0, n1), total = risks, sizes, sizes.sum()
    events = risks @ sizes
    b = ((n1 + 2 * n0) * tried - total - events) / (3 * total)
    c = ((n0 * tried - total - 2 * n0 * p0) * tried + events) / total
    d = n0 * p0 * tried * (1 - tried) / total
    radius = np.sqrt(np.maximum(b**2 - c / 3, 1e-100))
    angle = np.arccos(np.clip((b**3 - b * c / 2 + d / 2) / radius**3, -1.0, 1.0))
    control = 2 * radius * np.cos((np.pi + angle) / 3) - b
    variance = _variance(control, n0) + _variance(control + tried, n1)
    return (p1 - p0 - tried) / np.sqrt(variance + _TINY)


def _ratio(risks: Floats, sizes: Floats, tried: Floats) -> Floats:
    (p0, p1), (n0, n1), ratio, events = risks, sizes, np.exp(tried), risks @ sizes
    b = n1 * (ratio + p1) + n0 * (1 + p0 * ratio)
    control = 2 * events / (b + np.sqrt(np.maximum(b**2 - 4 * sizes.sum() * ratio * events, 0.0)))
    variance = ratio**2 * _variance(control, n0) + _variance(control * ratio, n1)
    return (p1 - ratio * p0) / np.sqrt(variance + _TINY)


def _odds_ratio(risks: Floats, sizes: Floats, tried: Floats) -> Floats:
    """With its margins fixed the table moves by s people: (a - s)(d - s) = ψ(b + s)(c + s)."""
    (c, a), (d, b), odds = risks * sizes, (1 - risks) * sizes, np.exp(tried)
    linear, constant = a + d + odds * (b + c), a * d - odds * b * c
    root = np.sqrt(np.maximum(linear**2 - 4 * (1 - odds) * constant, 0.0))
    shift = 2 * constant / (linear + root)
    cells = np.maximum([a - shift, b + shift, c + shift, d - shift], 1e-150)
    return shift * np.sqrt((1 / cells).sum(axis=0))


_STATISTICS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "risk_difference": _difference,
    "risk_ratio": _ratio,
    "odds_ratio": _odds_ratio,
}


@dataclass(frozen=True)
class TwoRisks(Interval):
    estimate: float
    standard_error: float
    measure: str
    risks: Floats
    sizes: Floats  # of simple random samples that would be as precise
    freedom: float = np.inf

    def _statistic(self, tried: Floats) -> Floats:
        """It rises with the tried value."""
        total = self.sizes.sum()
        bessel = np.sqrt(max(total - 1, 0.5) / total)
        return -bessel * _STATISTICS[self.measure](self.risks, self.sizes, tried)

    def quantile(self, chances: Floats) -> Floats:
        critical = Student(0.0, 1.0, self.freedom).quantile(chances)[:, None]
        is_ratio = self.measure != "risk_difference"
        reach = _WIDEST_LOG_RATIO if is_ratio else 1.0
        low, step = np.full(critical.shape, -reach), 2 * reach
        for _ in range(5):  # each round narrows the bracket 64-fold
            step /= 64
            passed = self._statistic(low + step * np.arange(1, 64)) < critical
            low = low + step * passed.sum(axis=1, keepdims=True)
        found = low[:, 0] + step / 2
        end = np.sign(found) * (np.inf if is_ratio else 1.0)
        return np.where(np.abs(found) > reach - step, end, found)

    def below(self, value: float) -> float:
        return Student(0.0, 1.0, self.freedom).below(float(self._statistic(np.array([value]))[0]))


@dataclass(frozen=True)
class OneRisk(Interval):
    """Wilson's (1927) interval."""

    estimate: float
    standard_error: float
    size: float
    freedom: float = np.inf

    def quantile(self, chances: Floats) -> Floats:
        z, risk = Student(0.0, 1.0, self.freedom).quantile(chances), self.estimate
        pull = z**2 / self.size
        half = np.sign(z) * np.sqrt(pull * (risk * (1 - risk) + pull / 4))
        return np.clip((risk + pull / 2 + half) / (1 + pull), 0.0, 1.0)

    def below(self, value: float) -> float:
        error = np.sqrt(max(value * (1 - value), _TINY) / self.size)
        return Student(self.estimate, error, self.freedom).below(value)
