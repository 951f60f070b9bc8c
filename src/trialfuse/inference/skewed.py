"""Score intervals for means. They hold under a long tail, where Student's fails on one side: an arm
that missed its tail has a low mean, and a low spread too.

An arm's variance is therefore taken at the tried mean, d from its own, as v + j·d. The *jump* j is
its third cumulant over its second: one event for a Poisson count, where this is the usual score
interval, and for an amount the size of the large values that make up its spread. The arms'
distances to their limits then add in squares (Zou and Donner 2008).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trialfuse.arrays import Floats, ratio_or_zero
from trialfuse.inference.estimate import Estimate, Influence
from trialfuse.inference.intervals import Interval, Student

_SIGNS = np.array([-1.0, 1.0])


def _moments(
    influence: Influence, compared: list[int], granted: Floats | float, scales: Floats | float
) -> Floats:
    """(3, groups): the variances, the third cumulants and the jumps. Two compared arms share one
    jump for each person, in units of their `scales`, since the arm that missed its tail cannot
    show it."""
    squares, cubes = influence.by_group(2), influence.by_group(3)
    jumps = ratio_or_zero(cubes, squares)
    if compared and max(compared) < len(jumps) and influence.freedom[compared].all():
        cubes[compared] -= _SIGNS * granted * squares[compared]
        sizes = _SIGNS * (influence.freedom[compared] + 1) / scales
        shared = sizes**3 @ cubes[compared] / max(sizes**2 @ squares[compared], 1e-300)
        jumps[compared] = shared / sizes
    return np.array([squares, cubes, jumps])


def _score_limit(variance: Floats | float, pull: Floats) -> Floats:
    """d / t, where d² = t² (v + j·d) and the `pull` is t·j / 2."""
    return pull + np.sqrt(variance + pull**2)


@dataclass(frozen=True)
class Skewed(Student):
    """The arms' tails may differ, so no limit is nearer than that of the estimate's `own` jump. Nor
    is it nearer than Student's, since a symmetric tail gives a sample a jump too."""

    shares: Floats = field(kw_only=True)  # (groups,): of the variance
    jumps: Floats = field(kw_only=True)  # (groups,): in standard errors
    own: float = field(kw_only=True)

    @staticmethod
    def of(
        estimate: Estimate,
        range: tuple[float, float] = (-np.inf, np.inf),
        compared: Sequence[int] = (),
        granted: Floats | float = 0.0,
        scales: Floats | float = 1.0,
    ) -> Student:
        """Of a mean, or of the second of two `compared` arms against the first. `granted` is the
        part of their jumps that the estimate's scale allows for already."""
        plain, influences = Student.of(estimate, range), estimate.influences
        if not 0 < (error := plain.standard_error) < np.inf:
            return plain
        moments = np.hstack(
            [_moments(each, list(compared), granted, scales) for each in influences]
        )
        shares, cubes, jumps = moments / error ** np.array([[2], [3], [1]])
        return Skewed(**vars(plain), shares=shares, jumps=jumps, own=float(cubes.sum()))

    @property
    def skewness(self) -> float:
        return float(self.shares @ self.jumps)

    def _distances(self, t: Floats) -> Floats:
        by_group = _score_limit(self.shares, t[..., None] * self.jumps / 2)
        whole = _score_limit(1.0, np.maximum(t * self.own / 2, 0.0))
        return t * np.maximum(np.linalg.norm(by_group, axis=-1), whole)

    def _t(self, distance: float) -> float:
        if np.isinf(distance):
            return distance
        tried = np.sinh(np.linspace(0.0, np.arcsinh(distance), 257))
        return float(np.interp(abs(distance), np.abs(self._distances(tried)), tried))


class Quotient(Interval):
    """Anderson and Rubin's (1949) interval for one estimate over a positive other: all q at which
    numerator - q · denominator may be zero. It is unbounded if the denominator may be."""

    def __init__(self, numerator: Estimate, denominator: Estimate, compared: Sequence[int]) -> None:
        self._parts = Estimate.stack([numerator, denominator])
        self.estimate = float(numerator.value / denominator.value)
        residual = Skewed.of(numerator - denominator * self.estimate, compared=compared)
        self.standard_error = residual.standard_error / abs(float(denominator.value))
        self._pivot = replace(residual, estimate=0.0, standard_error=1.0)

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
    """Fieller's interval for the second of two positive means over the first, where the outcome
    can be negative, so that either mean may be zero."""

    def __init__(self, means: Estimate, compared: Sequence[int]) -> None:
        self._ratio = Quotient(means[1], means[0], compared)
        self._inverse = Quotient(means[0], means[1], compared[::-1])
        self.estimate = float(np.log(self._ratio.estimate))
        self.standard_error = self._ratio.standard_error / self._ratio.estimate

    def quantile(self, chances: Floats) -> Floats:
        """A lower limit is one over the inverse's upper one. It is then above zero whenever the
        second mean clearly is, although the first may be so near zero that there is no upper."""
        tops = np.maximum(chances, 1 - chances)
        upper, inverse = (each.quantile(tops) for each in (self._ratio, self._inverse))
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(np.where(chances < 0.5, 1 / inverse, upper), 0.0))

    def below(self, value: float) -> float:
        return self._ratio.below(float(np.exp(np.clip(value, -100, 100))))
