"""How an outcome follows from its predictors.

These are written apart from the likelihoods in `outcomes`, so that a simulation tests them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from trialfuse.arrays import Floats, Ints, sigmoid, softmax
from trialfuse.column import Label
from trialfuse.outcomes.kinds import Kind

Noise = Literal["normal", "heavy-tailed", "skewed"]
_SKEW = 0.75  # the log-normal's sigma; its skewness is 3.3


def draw_levels(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """One level code for each row of (rows, levels) probabilities."""
    uniform = rng.random(len(probabilities))
    return (uniform[:, None] > probabilities[:, :-1].cumsum(axis=1)).sum(axis=1)


@dataclass(frozen=True)
class Law(ABC):
    """An outcome's distribution, given a `location` and a `shape`. A higher location means a
    higher outcome."""

    further: ClassVar[tuple[str, ...]] = ()  # columns beside the outcome, named as their options
    options: ClassVar[tuple[tuple[str, float], ...]] = ()  # what else an analysis must be told

    kind: Kind
    levels: tuple[Label, ...] = ()

    @property
    def scores(self) -> Floats:
        """What each level counts for in a mean: by default, only the last counts."""
        return np.eye(max(len(self.levels), 1))[-1]

    @abstractmethod
    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        """The levels' probabilities along a new last axis; a mean has one entry."""

    @abstractmethod
    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats: ...

    def followed_up(
        self, location: Floats, shape: Floats | float, arms: Floats, rng: np.random.Generator
    ) -> list[Floats]:
        """The outcome, then its `further` columns."""
        return [self.draw(location, shape, rng)]


@dataclass(frozen=True)
class Ordered(Law):
    """A logistic variable between cuts. The shape is the log of a stretch of the cuts."""

    cuts: tuple[float, ...] = (0.0,)

    @staticmethod
    def at(cuts: tuple[float, ...]) -> "Ordered":
        return Ordered("ordinal" if len(cuts) > 1 else "binary", tuple(range(len(cuts) + 1)), cuts)

    @property
    def scores(self) -> Floats:
        return np.arange(len(self.levels), dtype=float)

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        below = sigmoid(np.multiply.outer(np.exp(shape), self.cuts) - location[..., None])
        return np.diff(below, prepend=0.0, append=1.0)

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        latent = (location + rng.logistic(size=len(location))) / np.exp(shape)
        return np.searchsorted(self.cuts, latent).astype(float)


class Unordered(Law):
    """The shape is a second predictor, which favours every other level."""

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        level = np.arange(len(self.levels))
        second = np.multiply.outer(shape, level % 2)
        return softmax(location[..., None] * level / level[-1] + second)

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        return draw_levels(self.expected(location, shape), rng).astype(float)


@dataclass(frozen=True)
class Noisy(Law):
    """The location plus noise. The shape is the log of the noise's spread."""

    noise: Noise = "normal"

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        return location[..., None]

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        return location + np.exp(shape) * self._unit_noise(len(location), rng)

    def _unit_noise(self, rows: int, rng: np.random.Generator) -> Floats:
        if self.noise == "heavy-tailed":
            return rng.standard_t(3, rows) / np.sqrt(3)
        normal = rng.standard_normal(rows)
        if self.noise == "skewed":
            return np.expm1(_SKEW * normal - _SKEW**2 / 2) / np.sqrt(np.expm1(_SKEW**2))
        return normal


def _factors(noise: Noise, rows: int, rng: np.random.Generator) -> Floats:
    """Positive, with mean one. None is the gamma that the models of counts and amounts hold."""
    if noise == "heavy-tailed":  # Pareto's tail with index 2.5: a variance, but no skewness
        return 1.5 * rng.pareto(2.5, rows)
    if noise == "skewed":  # one person in ten has ten times as much
        return np.where(rng.random(rows) < 0.1, 10.0, 1.0) * rng.uniform(0, 2 / 1.9, rows)
    return rng.lognormal(-0.5, 1.0, rows)


@dataclass(frozen=True)
class Counted(Law):
    """Poisson events at a rate of e^location times each person's own factor."""

    further = ("exposure",)

    noise: Noise = "normal"

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        return np.exp(location)[..., None]

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        means = np.exp(location) * _factors(self.noise, len(location), rng)
        return 1.0 * rng.poisson(np.minimum(means, 1e15))

    def followed_up(
        self, location: Floats, shape: Floats | float, arms: Floats, rng: np.random.Generator
    ) -> list[Floats]:
        """The treated are followed for a shorter time."""
        exposure = rng.uniform(0.5, 3.5, len(location)) * np.where(arms > 0, 0.7, 1.0)
        return [self.draw(location + np.log(exposure), shape, rng), exposure]


@dataclass(frozen=True)
class Spent(Law):
    """Nothing or, with log odds of 1 + location, e^location times each person's own factor."""

    noise: Noise = "normal"

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        return (sigmoid(1 + location) * np.exp(location))[..., None]

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        any_at_all = rng.random(len(location)) < sigmoid(1 + location)
        return any_at_all * np.exp(location) * _factors(self.noise, len(location), rng)


class Timed(Law):
    """Weibull times of shape 1.5, whose hazard is e^location times a baseline that gives half of
    people the event by the horizon. The shape is the log of a factor on the Weibull's, so hazards
    cross. What is expected is the risk by the horizon."""

    further = ("event",)
    options = (("horizon", 3.0),)

    def expected(self, location: Floats, shape: Floats | float = 0.0) -> Floats:
        return (1 - 0.5 ** np.exp(location))[..., None]

    def draw(self, location: Floats, shape: Floats | float, rng: np.random.Generator) -> Floats:
        hazards = rng.standard_exponential(len(location)) / (np.log(2) * np.exp(location))
        return dict(self.options)["horizon"] * hazards ** (1 / (1.5 * np.exp(shape)))

    def followed_up(
        self, location: Floats, shape: Floats | float, arms: Floats, rng: np.random.Generator
    ) -> list[Floats]:
        """The study closes after 3.5 to 6 units of time, and the treated leave it more often."""
        times, rows = self.draw(location, shape, rng), len(location)
        left = np.minimum(rng.uniform(3.5, 6.0, rows), rng.exponential(np.where(arms > 0, 8, 15)))
        return [np.minimum(times, left), 1.0 * (times <= left)]


def standard_laws(levels: int = 3, noise: Noise = "normal") -> dict[str, Law]:
    """By family, the law whose levels are equally likely at location zero."""
    steps = np.arange(1, levels)
    laws = [
        Ordered.at((0.0,)),
        Ordered.at(tuple(np.log(steps / steps[::-1]))),
        Unordered("categorical", tuple("abcdefghijklmnopqrstuvwxyz"[:levels])),
        Noisy("continuous", noise=noise),
        Counted("count", noise=noise),
        Spent("amount", noise=noise),
        Timed("survival"),
    ]
    return {law.kind: law for law in laws}
