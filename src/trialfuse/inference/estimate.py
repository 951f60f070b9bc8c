"""An estimate with its influence values. Contrasts, ratios and the rest are arithmetic on these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Units:
    """The independent parts of one sample: people, clusters or pairs."""

    copies: Floats  # (units,): how many like units each stands for
    group: Ints  # (units,): those whose spread is estimated together, such as an arm's
    are_people: bool


@dataclass(frozen=True)
class Influence:
    """Each unit's part of an estimate's error. Its variance is the sum of their squares."""

    units: Units
    values: Floats  # (*the estimate's shape, units)
    freedom: Floats  # (groups,): the degrees of freedom of each group's sum of squares

    def by_group(self, power: int) -> Floats:
        """(groups,): the sums of a power of one number's influence values."""
        terms = self.units.copies * self.values * self.values
        for _ in range(power - 2):  # far quicker than NumPy's general power
            terms = terms * self.values
        return np.bincount(self.units.group, terms, len(self.freedom)).astype(float)


def _merged(influences: Iterable[Influence]) -> tuple[Influence, ...]:
    """Influences of one sample add up; those of different samples are independent."""
    found: dict[Units, Influence] = {}
    for each in influences:
        if known := found.get(each.units):
            freedom = np.minimum(known.freedom, each.freedom)
            each = Influence(each.units, known.values + each.values, freedom)
        found[each.units] = each
    return tuple(found.values())


@dataclass(frozen=True)
class Estimate:
    """A number or an array of them, with the influence of each sample that it comes from."""

    value: Floats
    influences: tuple[Influence, ...]

    @staticmethod
    def of_errors(errors: Floats) -> "Estimate":
        """Zero, with these independent errors."""
        errors = np.append(errors, -errors)  # so that they have no skew
        units = Units(np.full(len(errors), 0.5), np.zeros(len(errors), np.intp), are_people=False)
        return Estimate(np.zeros(()), (Influence(units, errors, np.array([np.inf])),))

    @staticmethod
    def stack(estimates: "list[Estimate]") -> "Estimate":
        """Several of one shape, along a new first axis."""
        places = np.eye(len(estimates))
        parts = [
            each.linear(partial(np.multiply.outer, place))
            for place, each in zip(places, estimates, strict=True)
        ]
        return sum(parts[1:], parts[0])

    def linear(self, function: Callable[[Floats], Floats]) -> "Estimate":
        """A linear `function` of the leading axes. It also meets a last axis of units."""
        influences = (replace(each, values=function(each.values)) for each in self.influences)
        return Estimate(function(self.value[..., None])[..., 0], tuple(influences))

    def __getitem__(self, index: Any) -> "Estimate":
        return self.linear(lambda values: values[index])

    def dot(self, weights: Floats) -> "Estimate":
        """The weighted sum of all elements."""
        return self.linear(lambda values: np.tensordot(weights, values, weights.ndim))

    def __mul__(self, factor: float) -> "Estimate":
        return self.linear(lambda values: factor * values)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, _merged((*self.influences, *other.influences)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1.0

    def through(self, function: Callable[[Floats], Floats]) -> "Estimate":
        """The delta method: f(value), with influence ∇f · influence. `function` takes a batch."""
        step = 1e-6 * (float(np.abs(self.value).max()) or 1.0)
        moves = step * np.eye(self.value.size + 1, self.value.size, -1)
        with np.errstate(invalid="ignore"):
            values = function(self.value + moves.reshape(-1, *self.value.shape))
            gradient = ((values[1:] - values[0]) / step).reshape(self.value.shape)
            return replace(self.dot(gradient), value=np.asarray(values[0]))

    @property
    def covariance(self) -> Floats:
        """(elements, elements)."""
        flat = ((each.values.reshape(self.value.size, -1), each.units) for each in self.influences)
        return np.sum([(values * units.copies) @ values.T for values, units in flat], axis=0)

    @property
    def variance(self) -> float:
        """Of one number."""
        return float(self.covariance[0, 0])

    @property
    def skewness(self) -> float:
        """Of one number."""
        cubes = sum(float(each.by_group(3).sum()) for each in self.influences)
        return cubes / max(self.variance**1.5, 1e-300)
