"""A density in the coordinates where its normal approximation is standard. Engines work there."""

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.engines.density import Density, Gaussian


class Exhausted(Exception):
    """The evaluations that were allowed are spent."""


class Whitened:
    """Has the same integral as the density it wraps, and counts the evaluations spent on it."""

    def __init__(self, density: Density, start: Gaussian) -> None:
        self.size = len(start.mean)
        self.evaluations = 0
        self.most_evaluations = np.inf
        self._density = density
        self._centre = start.mean
        self._root = np.linalg.cholesky(start.covariance)
        self._log_volume = float(np.log(self._root.diagonal()).sum())

    def restore(self, points: Floats) -> Floats:
        """Whitened points (..., k) in the density's own coordinates."""
        return self._centre + points @ self._root.T

    def log_density(self, points: Floats) -> Floats:
        if self.evaluations + len(points) > self.most_evaluations:
            raise Exhausted
        # Heavy-tailed proposals reach places where a likelihood overflows; they hold no mass.
        with np.errstate(all="ignore"):
            values = self._density.log_density(self.restore(points))
        finite = np.isfinite(values)
        if not self.evaluations and not finite.any():
            raise FloatingPointError("The density is zero all around its normal approximation.")
        self.evaluations += len(points)
        return np.where(finite, values + self._log_volume, -np.inf)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        self.evaluations += 1
        with np.errstate(all="ignore"):
            value, gradient = self._density.value_and_gradient(self.restore(point))
            if not np.isfinite(value + gradient.sum()):
                return -np.inf, np.zeros(self.size)
        return value + self._log_volume, gradient @ self._root
