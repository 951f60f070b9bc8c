"""The shortest interval that holds while a second estimate's bias is at most B (Armstrong and
Kolesár 2018): the two are averaged with weight w on the second, and the critical value is that of
|N(w B / s, 1)|, s being the average's error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from trialfuse.arrays import Floats
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import NORMAL_95, TAILS, Interval, given_back

_WEIGHTS = np.linspace(0.0, 1.0, 401)


def half_width(error: Floats, bias: Floats, alpha: Floats | float = 0.05) -> Floats:
    """The c with P(|N(bias, error²)| > c) = α, by Newton's method from the one-sided value."""
    error = np.maximum(error, 1e-12 * bias + 1e-300)
    shift = bias / error
    beyond = np.maximum(-ndtri(alpha), -shift)
    for _ in range(6):
        slope = (np.exp(-(beyond**2) / 2) + np.exp(-((beyond + 2 * shift) ** 2) / 2)) / 2.50662827
        beyond = beyond + (ndtr(-beyond) + ndtr(-beyond - 2 * shift) - alpha) / slope
    return bias + error * beyond


@dataclass(frozen=True)
class TwoEstimates:
    """Of one effect, the anchored first. Each side of an interval has the error that its limit
    implies, so that t and score intervals keep their shapes."""

    values: Floats  # (2,)
    errors: Floats  # (2, sides): the lower and the upper, at 95%
    correlation: float
    skewness: tuple[float, float] = (0.0, 0.0)  # the larger of the two's, towards each side

    @staticmethod
    def of(first: Interval, second: Interval, pair: Estimate) -> "TwoEstimates":
        covariance = pair.covariance
        correlation = covariance[0, 1] / max(np.sqrt(covariance[0, 0] * covariance[1, 1]), 1e-300)
        errors, skews = implied_errors(first, second, TAILS), [pair[at].skewness for at in (0, 1)]
        return TwoEstimates(pair.value, errors, float(correlation), (-min(skews), max(skews)))

    def error(self, weight: Floats | float, errors: Floats) -> Floats:
        first, second = (1 - weight) * errors[0], weight * errors[1]
        return np.sqrt(np.maximum(first**2 + second**2 + 2 * self.correlation * first * second, 0))

    def reach(self, error: Floats, bias: Floats, chances: Floats) -> Floats:
        """From the average to its limits at these `chances`. At the bound, all misses are on one
        side."""
        tails = np.minimum(chances, 1 - chances)
        found, lost = half_width(error, bias, 2 * tails), given_back(np.array(self.skewness))
        return found + np.where(chances < 0.5, *lost) * (bias - error * ndtri(tails) - found)

    def half_widths(self, weights: Floats, bound: float) -> Floats:
        """(weights, sides), at 95%."""
        errors = self.error(weights[:, None], self.errors)
        return self.reach(errors, weights[:, None] * bound, TAILS)

    def weight(self, bound: float) -> float:
        return float(_WEIGHTS[self.half_widths(_WEIGHTS, bound).sum(axis=1).argmin()])

    def within(self, bound: float) -> Floats:
        """The estimate and its 95% limits."""
        weight = self.weight(bound)
        lower, upper = self.half_widths(np.array([weight]), bound)[0]
        return self.values @ [1 - weight, weight] + np.array([0.0, -lower, upper])

    @cached_property
    def largest_bound(self) -> float:
        """Up to which the interval excludes zero on one side: NaN if it does not without any bias,
        and infinite if it always does."""
        side = np.sign(self.within(0.0)[0])

        def holds(bound: float) -> bool:
            return bool((side * self.within(bound)[1:] > 0).all())

        if not holds(0.0):
            return np.nan
        tried = np.append(0.0, self.errors[0].mean() * np.geomspace(0.05, 500, 24))
        if (first := next((at for at, bound in enumerate(tried) if not holds(bound)), 0)) == 0:
            return np.inf
        low, high = tried[first - 1 : first + 1]
        for _ in range(12):
            low, high = (
                ((low + high) / 2, high) if holds((low + high) / 2) else (low, (low + high) / 2)
            )
        return float(low)


def implied_errors(first: Interval, second: Interval, chances: Floats) -> Floats:
    return np.array([(i.quantile(chances) - i.estimate) / ndtri(chances) for i in (first, second)])


class Bounded(Interval):
    """The weight is the best at 95%. Its `quantile`s are the ends of two-sided intervals."""

    def __init__(self, first: Interval, second: Interval, pair: Estimate, bound: float) -> None:
        self._intervals, self._both = (first, second), TwoEstimates.of(first, second, pair)
        self._weight, self._bound = self._both.weight(bound), bound
        self.estimate = float(pair.value @ [1 - self._weight, self._weight])
        halves = self._both.half_widths(np.array([self._weight]), bound)
        self.standard_error = float(halves.mean() / NORMAL_95)  # what its width implies

    def quantile(self, chances: Floats) -> Floats:
        side, tails = np.sign(chances - 0.5), np.minimum(chances, 1 - chances)
        # Near the estimate, a limit's distance is too small to show an error.
        shown = np.where(tails < 0.4, chances, 0.5 + np.where(side < 0, -0.1, 0.1))
        errors = self._both.error(self._weight, implied_errors(*self._intervals, shown))
        bias = np.array(self._weight * self._bound)
        return self.estimate + side * self._both.reach(errors, bias, chances)
