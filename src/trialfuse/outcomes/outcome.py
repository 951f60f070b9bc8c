"""What every kind of outcome can be asked. Other code asks, and never tests its `kind`.

An outcome's *response* has one or more *outputs*: each level's probability, the mean, or a risk
and what goes with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from trialfuse.arrays import Floats, Mask, sigmoid, softmax
from trialfuse.column import Column, Label
from trialfuse.errors import InputError
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.kinds import Kind
from trialfuse.outcomes.measures import Measure, mean_difference, risk_difference

_ONE = np.ones(1)
_LEAST_CHANCE = 1e-12  # keeps one confident miss from making a log loss infinite
_LEAST_LINKED = 1e-9  # keeps the link of a response at the edge of its range finite


class Fault(NamedTuple):
    """Rows that no outcome of some kind can have."""

    role: str  # of the column at fault: "outcome", or one of the further `roles`
    rows: Mask
    need: str  # what follows "but", with the mend


@dataclass(frozen=True)
class Outcome(ABC):
    """The defaults are those of one number for each person."""

    kind: ClassVar[Kind]  # the value of the `family` option that asks for it
    likelihood: ClassVar[type[Family]]
    range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of each output
    roles: ClassVar[tuple[str, ...]] = ()  # options that name further columns; the first implies it
    loss_name: ClassVar[str] = "squared error"
    model_name: ClassVar[str]
    average_name: ClassVar[str] = "mean"
    formula: ClassVar[str] = ""  # how to read the coefficients, where conventions differ
    link_effect: ClassVar[str] = "effect"  # what the model holds equal, without a modifier
    link_note: ClassVar[str] = ""  # why effects differ between people even without a modifier
    in_percent: ClassVar[bool] = False  # its `quantities` are chances
    shown_by_level: ClassVar[bool] = False  # no one number sums an arm up
    counts_events: ClassVar[bool] = False  # its values add up to a number of events
    is_censored: ClassVar[bool] = False  # a row may show only that its outcome is still to come

    column: Column
    further: Mapping[str, Column] = field(default_factory=dict)  # by role, those that were named

    def faults(self, columns: Mapping[str, Floats]) -> Iterator[Fault]:
        """Of some rows' columns, by role. Gaps are NaN, and no fault."""
        yield from ()

    def learned_from(self, values: Floats) -> Self:
        """With whatever its model must know of its values in all tables."""
        return self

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
    def is_ordered(self) -> bool:
        """Whether more of it can be better or worse."""
        return self.scores is not None

    @property
    def quantities(self) -> list[tuple[Label | None, Floats]]:
        """What predictions are of, as weights on the outputs: the mean, or else each level."""
        if (scores := self.scores) is not None:
            return [(None, scores)]
        return list(zip(self.levels, np.eye(self.outputs), strict=True))

    def range_of(self, weights: Floats) -> tuple[float, float]:
        """Of a weighted sum of the outputs."""
        return (float(weights.min()), float(weights.max())) if self.levels else self.range

    @property
    def widest_change(self) -> float:
        """The largest difference that there can be in one of the `quantities`."""
        low, high = self.range_of(self.quantities[0][1])
        return high - low

    def check_change(self, option: str, size: float | None) -> None:
        """Refuses an option's value that no difference could reach."""
        if size is not None and size >= self.widest_change:
            raise InputError(
                f"`{option}` of {size:g} is more than {self.name!r} can change. Give it in the"
                " outcome's own units: five percentage points are 0.05."
            )

    def risk_time(self, time: float | None = None) -> float | None:
        """The time by which a risk is predicted, by default the horizon. None if time plays no
        part."""
        if time is not None:
            raise InputError(f"`time` is for a time to an event, and {self.name!r} is not one.")
        return None

    def with_arms(self, count: int) -> Self:
        """For a table with another number of arms."""
        return self

    def family(
        self, centres: Floats = _ONE, spreads: Floats = _ONE, normal_scale: float | None = None
    ) -> Family:
        """The likelihood, for a table in which its columns have these means and deviations."""
        levels = len(self.levels)
        return self.likelihood.fitting(
            centres, spreads, level_count=levels, normal_scale=normal_scale
        )

    @abstractmethod
    def measures(self, better: str | None = None) -> list[Measure]:
        """The measures of effect, the headline first."""

    def optional_measures(self) -> list[Measure]:
        """Those that are given only when asked for by name."""
        return []

    @property
    def headline(self) -> Measure:
        return self.measures()[0]

    def difference(self, level: Label | None = None) -> Measure:
        """The effect on one of the `quantities`."""
        return mean_difference(dict(self.quantities)[level])

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        """(rows,), from two arrays of (outputs, rows)."""
        return ((observed - predicted) ** 2).sum(axis=0)

    def link(self, responses: Floats) -> Floats:
        """(..., outputs, rows), on the scale where its regression is linear."""
        return responses

    def inverse_link(self, links: Floats) -> Floats:
        return links

    @property
    def description(self) -> str:
        """What follows "The outcome is"."""
        return self.kind

    @property
    def title(self) -> str:
        """What a sentence calls it."""
        return self.name

    def quantity(self, level: object = None) -> str:
        """One of the `quantities`, in words."""
        return f"the {self.average_name} of {self.name}"

    @property
    def ratio_subject(self) -> str:
        """What the headline multiplies, if it is a ratio."""
        return self.quantity()

    @property
    def unit(self) -> str:
        """What follows a difference in a quantity."""
        return " percentage points" if self.in_percent else f" {self.column.unit}".rstrip()

    @property
    def scale_note(self) -> str:
        """What a reader must know to read a quantity."""
        return ""


class NonNegative(Outcome):
    """A number that is never negative, whose mean is modelled on a log scale."""

    range = (0.0, np.inf)
    link_effect = "ratio between the arms"
    link_note = "The same ratio changes a large value more than a small one"
    is_whole: ClassVar[bool] = False

    def faults(self, columns: Mapping[str, Floats]) -> Iterator[Fault]:
        yield Fault(
            "outcome",
            columns["outcome"] < 0,
            f"the {self.kind} family is never negative. Declare a code for a gap in `missing`, or"
            ' pass family="continuous"',
        )

    def link(self, responses: Floats) -> Floats:
        return np.log(np.maximum(responses, 1e-300))

    def inverse_link(self, links: Floats) -> Floats:
        return np.exp(links)


class Levelled(Outcome):
    """An outcome that is one of a few levels. Its outputs are their probabilities."""

    range = (0.0, 1.0)
    loss_name = "log loss"
    link_effect = "odds ratio"
    link_note = "The same odds ratio changes a middling risk more than a very low or high one"
    in_percent = shown_by_level = True

    def by_level(self) -> list[Measure]:
        return [risk_difference(place, level) for place, level in enumerate(self.levels)]

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        return -(observed * np.log(np.maximum(predicted, _LEAST_CHANCE))).sum(axis=0)

    def chances(self, responses: Floats) -> Floats:
        """The chances that its regression is about, from (..., outputs, rows)."""
        return responses

    def link(self, responses: Floats) -> Floats:
        return np.log(np.maximum(responses, _LEAST_LINKED))

    def inverse_link(self, links: Floats) -> Floats:
        return softmax(links, axis=-2)

    @property
    def description(self) -> str:
        *first, last = map(str, self.levels)
        return f"unordered categories, {', '.join(first)} and {last}"

    def quantity(self, level: object = None) -> str:
        return f"the chance of {self.column.having(self.levels[-1] if level is None else level)}"

    @property
    def chances_name(self) -> str:
        return f"chance of each level of {self.name}"


class Ranked(Levelled):
    """Levels from low to high. Its regression is about the chance of lying above each cut."""

    def chances(self, responses: Floats) -> Floats:
        return np.flip(np.flip(responses, -2).cumsum(axis=-2), -2)[..., 1:, :]

    def link(self, responses: Floats) -> Floats:
        responses = np.maximum(responses, _LEAST_LINKED)
        return np.log(self.chances(responses) / responses.cumsum(axis=-2)[..., :-1, :])

    def inverse_link(self, links: Floats) -> Floats:
        return np.maximum(-np.diff(sigmoid(links), axis=-2, prepend=1.0, append=0.0), 0.0)
