"""What every kind of outcome can be asked. Other code asks, and never tests its `kind`.

An outcome's *response* has one or more *outputs*: each level's probability, or the mean.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.measures import Measure, mean_difference, risk_difference

_LEAST_CHANCE = 1e-12  # keeps one confident miss from making a log loss infinite


@dataclass(frozen=True)
class Outcome(ABC):
    """The defaults are those of one number for each person."""

    kind: ClassVar[str]  # the value of the `family` option that asks for it
    likelihood: ClassVar[type[Family]]
    range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of each output
    loss_name: ClassVar[str] = "squared error"

    column: Column

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def levels(self) -> tuple[Label, ...]:
        return self.column.levels

    @property
    def outputs(self) -> int:
        return len(self.levels) or 1

    @property
    def scores(self) -> Floats | None:
        """(outputs,): weights that turn a response into the outcome's mean, if it has one."""
        return np.ones(1)

    @property
    def quantities(self) -> list[tuple[Label | None, Floats]]:
        """What predictions are of, as weights on the outputs: the mean, or else each level."""
        if (scores := self.scores) is not None:
            return [(None, scores)]
        return list(zip(self.levels, np.eye(self.outputs), strict=True))

    def family(
        self, centre: float = 0.0, spread: float = 1.0, normal_scale: float | None = None
    ) -> Family:
        """The likelihood, for a table in which the outcome has this centre and spread."""
        return self.likelihood(len(self.levels), centre, spread, normal_scale)

    @abstractmethod
    def measures(self, better: str | None = None) -> list[Measure]:
        """The measures of effect, the headline first."""

    def difference(self, level: Label | None = None) -> Measure:
        """The effect on one of the `quantities`."""
        return mean_difference(dict(self.quantities)[level])

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        """(rows,), from two arrays of (outputs, rows)."""
        return ((observed - predicted) ** 2).sum(axis=0)


class Levelled(Outcome):
    """An outcome that is one of a few levels. Its outputs are their probabilities."""

    range = (0.0, 1.0)
    loss_name = "log loss"

    def by_level(self) -> list[Measure]:
        return [risk_difference(place, level) for place, level in enumerate(self.levels)]

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        return -(observed * np.log(np.maximum(predicted, _LEAST_CHANCE))).sum(axis=0)
