"""The distribution of an outcome's noise in each arm, as a mixture of normals."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints

_NARROWEST = 0.2  # or a part would shrink onto a heap, and a few completions could not find it
_NOT_NORMAL = 20.0  # a chi-squared of two degrees of freedom


@dataclass(frozen=True)
class NoiseLaw:
    shares: Floats  # (parts, arms)
    means: Floats
    deviations: Floats

    @staticmethod
    def guess(sums: Floats) -> "NoiseLaw":
        """A body, a shoulder and a tail, from the sums (5, arms) of the noise's powers."""
        mean, deviation, skewness, _ = _shape(sums)
        means = mean + deviation * np.tanh(skewness) * np.c_[[-0.35, 0.3, 2.0]]
        shares = np.ones(len(mean)) * np.c_[[0.65, 0.3, 0.05]]
        return NoiseLaw(shares, means, deviation * np.c_[[0.55, 1.0, 2.2]])

    def refitted(self, sums: Floats) -> "NoiseLaw":
        """To the sums (3, parts, arms) of the noise's powers."""
        people = sums[0] + 1e-100
        shares, (means, squares) = people / people.sum(axis=0), sums[1:] / people
        least = _NARROWEST**2 * (self.shares * self.deviations**2).sum(axis=0)
        return NoiseLaw(shares, means, np.sqrt(np.maximum(squares - means**2, least)))

    def log_parts(self, noise: Floats, arm: Ints) -> Floats:
        """(parts, rows): each one's share of the density, less the normal's constant."""
        distances = (noise - self.means[:, arm]) / self.deviations[:, arm]
        return np.log(self.shares / self.deviations)[:, arm] - distances**2 / 2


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
