"""The distribution of a continuous outcome's standardized noise, as a mixture of normals."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats

_NARROWEST = 0.2  # or a part would shrink onto a heap, and a few completions could not find it


@dataclass(frozen=True)
class NoiseLaw:
    shares: Floats  # (parts,)
    means: Floats
    deviations: Floats

    @staticmethod
    def normal() -> "NoiseLaw":
        return NoiseLaw(np.ones(1), np.zeros(1), np.ones(1))

    @staticmethod
    def guess(skewness: float) -> "NoiseLaw":
        """A body, a shoulder and a tail."""
        means = np.tanh(skewness) * np.array([-0.35, 0.3, 2.0])
        return NoiseLaw(np.array([0.65, 0.3, 0.05]), means, np.array([0.55, 1.0, 2.2]))

    @staticmethod
    def of(sums: Floats) -> "NoiseLaw":
        """From each part's weighted sums (3, parts) of 1, z and z²."""
        means, squares = sums[1:] / (sums[0] + 1e-100)
        deviations = np.sqrt(np.maximum(squares - means**2, _NARROWEST**2))
        return NoiseLaw(sums[0] / sums[0].sum() + 1e-100, means, deviations)

    def log_parts(self, noise: Floats) -> Floats:
        """(parts, rows): each one's share of the density, less the normal's constant."""
        distances = (noise - self.means[:, None]) / self.deviations[:, None]
        return np.log(self.shares / self.deviations)[:, None] - distances**2 / 2
