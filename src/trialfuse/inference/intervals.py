"""Confidence intervals that hold in small trials."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from trialfuse.arrays import Floats, Ints


def t_quantile(probability: float, freedom: float) -> float:
    """Student's quantile by its expansion in 1/freedom (Abramowitz and Stegun 26.7.5). SciPy,
    slow to import, is called only where that is not accurate."""
    if freedom < 5:
        from scipy.special import stdtrit

        return float(stdtrit(freedom, probability))
    z = NormalDist().inv_cdf(probability)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def _shared_skewness(parts: Floats, cubes: Floats, sizes: Floats) -> float:
    """A difference's skewness if the outcome has one shape in its two arms.

    A small arm's interval fails when it has missed the long tail, and then shows no skew itself;
    the larger arm still does. Samples understate skewness, so one standard error is added.
    """
    two = np.argsort(-parts)[: min(2, np.count_nonzero(parts > 1e-12))]
    leverage = parts[two] ** 1.5 / np.sqrt(sizes[two])
    shape = np.average(np.abs(cubes[two]) / leverage, weights=sizes[two])
    imbalance = abs(leverage[0] - leverage[1:].sum())
    return float((shape + np.sqrt(6 / sizes[two].sum())) * imbalance)


@dataclass(frozen=True)
class SamplingError:
    variance: float
    freedom: float
    skewness: float  # of the estimate, without its sign

    @staticmethod
    def of(shares: Floats, arm: Ints, weights: Floats) -> "SamplingError":
        """From each person's share of the error, with Welch's degrees of freedom."""
        parts, sizes = np.bincount(arm, weights * shares**2), np.bincount(arm, weights)
        variance = float(parts.sum())
        if variance <= 0:
            return SamplingError(0.0, np.inf, 0.0)
        freedom = 1 / np.sum((parts / variance) ** 2 / np.maximum(sizes - 1, 1.0))
        cubes = np.bincount(arm, weights * (shares / np.sqrt(variance)) ** 3).astype(float)
        skewness = max(abs(cubes.sum()), _shared_skewness(parts / variance, cubes, 1.0 * sizes))
        return SamplingError(variance, float(freedom), float(skewness))

    def plus(self, variance: float) -> "SamplingError":
        """The error with an independent normal one added, whose variance is known."""
        if self.variance <= 0:
            return SamplingError(variance, np.inf, 0.0)
        share = self.variance / (self.variance + variance)
        return SamplingError(
            self.variance + variance, self.freedom / share**2, self.skewness * share**1.5
        )

    def half_width(self, coverage: float = 0.95) -> float:
        """Student's interval, widened by the skewness term of its Edgeworth expansion."""
        probability = (1 + coverage) / 2
        z = NormalDist().inv_cdf(probability)
        widening = self.skewness**2 * z * (z**4 + 2 * z**2 - 3) / 18
        return float((t_quantile(probability, self.freedom) + widening) * np.sqrt(self.variance))


def _constrained(risks: Floats, pull: Floats, measure: str) -> Floats:
    """The likeliest risks when a constraint on the measure pulls each by its Lagrange multiplier
    per person."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if measure == "odds_ratio":
            moved = risks - pull
        elif measure == "risk_ratio":
            moved = np.where(pull < 1, (risks - pull) / (1 - pull), 0.0)
        else:
            root = np.sqrt(np.maximum((1 + pull) ** 2 - 4 * pull * risks, 0.0))
            moved = np.where(
                pull > 0, 2 * risks / (1 + pull + root), (1 + pull - root) / (2 * pull)
            )
    return np.clip(moved, 0.0, 1.0)


def score_limits(risks: Floats, sizes: Floats, measure: str, coverage: float = 0.95) -> Floats:
    """(2 limits, 2 arms): the risks at the ends of Miettinen and Nurminen's (1985) score interval
    for the second arm against the first. It holds with few events, or none."""
    bound = NormalDist().inv_cdf((1 + coverage) / 2) ** 2 * sizes.sum() / max(sizes.sum() - 1, 0.5)
    direction = np.array([[-1.0, 1.0], [1.0, -1.0]])[:, None] / sizes
    low, width = np.full((2, 1), -18.0), 36.0  # a bracket on the multiplier's log
    for _ in range(4):
        tried = low + width * np.arange(1, 65) / 64
        moved = _constrained(risks, np.exp(tried)[:, :, None] * direction, measure)
        statistic = (sizes * (risks - moved) ** 2 / np.maximum(moved * (1 - moved), 1e-300)).sum(2)
        inside = np.minimum((statistic <= bound).sum(axis=1, keepdims=True), 63)
        low, width = low + width * inside / 64, width / 64
    return _constrained(risks, np.exp(low) * direction[:, 0], measure)
