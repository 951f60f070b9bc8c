"""How an outcome follows from its predictors.

These are written apart from the likelihoods in `families`, so that a simulation tests them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from trialfuse.arrays import Floats, Ints, sigmoid, softmax
from trialfuse.column import Label
from trialfuse.tables.table import OutcomeKind

Noise = Literal["normal", "heavy-tailed", "skewed"]
_SKEW = 0.75  # the log-normal's sigma; its skewness is 3.3


def draw_levels(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """One level code for each row of (rows, levels) probabilities."""
    uniform = rng.random(len(probabilities))
    return (uniform[:, None] > probabilities[:, :-1].cumsum(axis=1)).sum(axis=1)


@dataclass(frozen=True)
class Law:
    """An outcome's distribution, given a `location` and a `shape`.

    A higher location means a higher outcome. The shape is the log of the noise's spread
    (continuous), the log of a stretch of the cuts (ordinal), or a second predictor that favours
    every other level (categorical). A binary outcome is an ordinal one with a single cut.
    """

    kind: OutcomeKind
    levels: tuple[Label, ...] = ()
    cuts: tuple[float, ...] = ()
    noise: Noise = "normal"

    @classmethod
    def standard(cls, kind: OutcomeKind, levels: int, noise: Noise = "normal") -> "Law":
        """The law whose levels are equally likely at location zero."""
        if kind == "continuous":
            return cls(kind, noise=noise)
        if kind == "categorical":
            return cls(kind, tuple("abcdefghijklmnopqrstuvwxyz"[:levels]))
        steps = np.arange(1, 2 if kind == "binary" else levels)
        return cls(kind, tuple(range(len(steps) + 1)), tuple(np.log(steps / steps[::-1])))

    @property
    def scores(self) -> Floats:
        """What each level counts for in a mean: its rank, or 1 for the last unordered level."""
        size = max(len(self.levels), 1)
        return np.arange(size, dtype=float) if self.cuts else np.eye(size)[-1]

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        """The levels' probabilities along a new last axis; a continuous mean has one entry."""
        location, second = location[..., None], np.asarray(shape)[..., None]
        if self.kind == "continuous":
            return location
        if self.kind == "categorical":
            level = np.arange(len(self.levels))
            return softmax(location * level / level[-1] + second * (level % 2))
        below = sigmoid(np.array(self.cuts) * np.exp(second) - location)
        return np.diff(below, prepend=0.0, append=1.0)

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        if self.kind == "categorical":
            return draw_levels(self.expected(location, shape), rng).astype(float)
        if self.kind == "continuous":
            return location + np.exp(shape) * self._unit_noise(len(location), rng)
        latent = (location + rng.logistic(size=len(location))) / np.exp(shape)
        return np.searchsorted(self.cuts, latent).astype(float)

    def _unit_noise(self, rows: int, rng: np.random.Generator) -> Floats:
        if self.noise == "heavy-tailed":
            return rng.standard_t(3, rows) / np.sqrt(3)
        normal = rng.standard_normal(rows)
        if self.noise == "skewed":
            return np.expm1(_SKEW * normal - _SKEW**2 / 2) / np.sqrt(np.expm1(_SKEW**2))
        return normal
