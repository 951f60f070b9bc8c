"""The distribution of an outcome's noise in each arm, as a mixture of three parts.

The noise is a continuous outcome's residual in its deviations, or the log of an amount over its
mean; a part is then normal. A count's noise multiplies its mean, and a part is negative binomial.
"""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.outcomes.amount import TwoPart
from trialfuse.outcomes.continuous import Linear
from trialfuse.outcomes.count import NegativeBinomial, log_coefficients
from trialfuse.outcomes.family import Family, logistic_loss

_NARROWEST = 0.2  # or a part would shrink onto a heap, and a few completions could not find it
_NOT_NORMAL = 20.0  # a chi-squared of two degrees of freedom
_LONGEST_STEP = 2.0


@dataclass(frozen=True)
class NoiseLaw:
    shares: Floats  # (parts, arms)
    means: Floats
    deviations: Floats

    @staticmethod
    def guess(powers: Floats) -> "NoiseLaw":
        """A body, a shoulder and a tail, from the sums (5, arms) of the noise's powers."""
        mean, deviation, skewness, _ = _shape(powers)
        means = mean + deviation * np.tanh(skewness) * np.c_[[-0.35, 0.3, 2.0]]
        shares = np.ones(len(mean)) * np.c_[[0.65, 0.3, 0.05]]
        return NoiseLaw(shares, means, deviation * np.c_[[0.55, 1.0, 2.2]])

    def refitted(self, sums: Floats) -> "NoiseLaw":
        """A step of EM, by Fisher's scoring in each part. `sums` are of `Noise.moments`."""
        people, for_mean, of_mean, for_variance, of_variance = sums + 1e-100
        steps = np.clip(for_mean / of_mean, -_LONGEST_STEP, _LONGEST_STEP)
        least = _NARROWEST**2 * (self.shares * self.deviations**2).sum(axis=0)
        deviations = np.sqrt(np.maximum(for_variance / of_variance, least))
        return NoiseLaw(people / people.sum(axis=0), self.means + steps, deviations)


@dataclass(frozen=True)
class Noise:
    """Of some rows, at one fit."""

    values: Floats
    told: Mask  # an amount of zero has none
    log_rest: Floats | float  # the outcome's log density, less the noise's
    arm: Ints

    def _log_densities(self, law: NoiseLaw) -> Floats:
        distances = (self.values - law.means[:, self.arm]) / law.deviations[:, self.arm]
        return -np.log(law.deviations)[:, self.arm] - distances**2 / 2

    def log_parts(self, law: NoiseLaw) -> Floats:
        """(parts, rows): each one's share of the outcome's density, less a constant."""
        densities = self._log_densities(law) * self.told + self.log_rest
        return densities + np.log(law.shares)[:, self.arm]

    def moments(self, law: NoiseLaw) -> list[Floats]:
        """(parts, rows) each: the score in a part's mean and its information, then the two sides
        of the equation for its variance."""
        residuals, precisions = self.values - law.means[:, self.arm], law.deviations**-2.0
        information = precisions[:, self.arm]
        return [residuals * information, information, residuals**2, np.ones(len(self.arm))]

    def sums(self, people: Floats, terms: list[Floats], arms: int) -> Floats:
        """(1 + terms, parts, arms): of the `people` (parts, rows), and of their terms."""
        people, in_arm = people * self.told, 1.0 * (self.arm[:, None] == np.arange(arms))
        return np.stack([people @ in_arm, *((people * term) @ in_arm for term in terms)])


@dataclass(frozen=True)
class _CountNoise(Noise):
    """A part's mean is the log of its factor, and its variance the α of `NegativeBinomial`. The
    `values` serve only for a first guess."""

    counts: Floats
    expected: Floats

    def _log_densities(self, law: NoiseLaw) -> Floats:
        sizes = law.deviations**-2.0
        odds = np.log(self.expected) + (law.means - np.log(sizes))[:, self.arm]
        by_arm = log_coefficients(self.counts, sizes.reshape(-1, 1)).reshape(*sizes.shape, -1)
        coefficients = by_arm[:, self.arm, np.arange(len(self.arm))]
        losses = (self.counts + sizes[:, self.arm]) * logistic_loss(odds)[0]
        return coefficients + self.counts * odds - losses

    def moments(self, law: NoiseLaw) -> list[Floats]:
        means = self.expected * np.exp(law.means)[:, self.arm]
        residuals, weights = self.counts - means, 1 / (1 + (law.deviations**2)[:, self.arm] * means)
        excess = (residuals**2 - self.counts) * weights**2
        return [residuals * weights, means * weights, excess, (means * weights) ** 2]


def has_noise(family: Family) -> bool:
    return isinstance(family.straight, Linear | TwoPart | NegativeBinomial)


def noise_of(family: Family, outcome: Floats, eta: Floats, own: Floats, arm: Ints) -> Noise:
    if isinstance(family, TwoPart):
        told, any_at_all = outcome > 0, family.chance_of_any(eta)[0]
        rest = np.log(np.where(told, any_at_all, 1 - any_at_all) + 1e-100)
        return Noise(np.log(np.where(told, outcome, 1.0)) - eta[0, 0], told, rest, arm)
    means, variances = (each[0] for each in family.moments(outcome, eta, own))
    told = np.ones(len(arm), bool)
    if isinstance(family, NegativeBinomial):
        counts, means = np.atleast_2d(outcome)[0], np.clip(means, 1e-100, 1e100)
        return _CountNoise(np.log((counts + 0.5) / (means + 0.5)), told, 0.0, arm, counts, means)
    return Noise((outcome - means) / np.sqrt(variances), told, -np.log(variances) / 2, arm)


def _shape(sums: Floats) -> tuple[Floats, ...]:
    """The mean, deviation, skewness and excess kurtosis."""
    mean, second, third, fourth = sums[1:] / (sums[0] + 1e-100)
    variance = np.maximum(second - mean**2, 1e-6)
    fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    third = third - 3 * mean * second + 2 * mean**3
    return mean, np.sqrt(variance), third / variance**1.5, fourth / variance**2 - 3


def is_normal(sums: Floats) -> bool:
    """In every arm, by Jarque and Bera's (1980) test on the sums (5, arms) of its powers."""
    _, _, skewness, excess = _shape(sums)
    return bool((sums[0] * (skewness**2 + excess**2 / 4) / 6 < _NOT_NORMAL).all())
