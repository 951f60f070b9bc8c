"""The typed tables that every later layer works on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial
from operator import add
from typing import Any, Protocol, TypeVar

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, systematic_sample
from trialfuse.column import Column, Label
from trialfuse.outcomes.ordinal import ProportionalOdds
from trialfuse.outcomes.outcome import Outcome
from trialfuse.outcomes.registry import FURTHER_ROLES
from trialfuse.tables.findings import Finding
from trialfuse.tables.margins import (
    Margins,
    Moments,
    margins,
    marked_rows,
    moments,
    sample_marks,
    sample_size,
)
from trialfuse.tables.roles import Roles

GIGABYTE = 10**9
Sum = TypeVar("Sum")


@dataclass(frozen=True)
class Schema:
    """Names, types and level codes, fixed once for both tables and for prediction.

    The arms' order never depends on which is the control, so neither does any prediction.
    """

    roles: Roles
    outcome: Outcome
    treatment: Column | None
    control: int
    covariates: tuple[Column, ...]
    always: tuple[int, ...] = ()
    allocating: tuple[int, ...] = ()  # places of covariates on which the chance of an arm depended

    @property
    def has_cuts(self) -> bool:
        """Whether the model assumes proportional odds."""
        return self.outcome.likelihood is ProportionalOdds and not self.roles.tabulated

    @property
    def arm_labels(self) -> tuple[Label, ...]:
        assert self.treatment is not None
        return self.treatment.levels

    @property
    def treated_arms(self) -> list[int]:
        """The places of all arms but the control."""
        return [arm for arm in range(self.arm_count) if arm != self.control]

    @property
    def arm_count(self) -> int:
        return len(self.treatment.levels) if self.treatment else 1


@dataclass(frozen=True)
class Table:
    """Rows as arrays."""

    outcome: Floats  # (rows,): the value, or the level's code
    arm: Ints  # (rows,): zeros without a treatment
    values: Floats  # (covariates, rows): the value or the level's code; NaN in a gap
    weights: Floats  # (rows,): positive frequencies
    # (rows,) each, by role: the design's "stratum" and "cluster" (codes from zero), "probability",
    # "sampling_weight" and "received" (an arm's code); the row's "share" of a person who has
    # several; and the outcome's further columns.
    extras: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def outcome_columns(self) -> Floats:
        """What a likelihood reads: the outcome or, if it has further columns, (columns, rows)."""
        further: list[Floats | Ints] = [
            self.extras[role] for role in FURTHER_ROLES if role in self.extras
        ]
        further += [self.arm] * ("event" in self.extras)  # each arm has its own baseline hazard
        return np.vstack([self.outcome, *further]) if further else self.outcome

    @property
    def person_shares(self) -> Floats:
        """(rows,): less than one where a person has several rows."""
        return self.extras.get("share", np.ones(len(self)))

    @property
    def headcounts(self) -> Floats:
        """(rows,): the weights, but with all of one person's rows adding up to one."""
        return self.weights * self.person_shares

    @property
    def sampling_weights(self) -> Floats:
        """(rows,): whom each of a row's people represents."""
        return self.extras.get("sampling_weight", np.ones(len(self)))

    @property
    def represented(self) -> Floats:
        """(rows,): whom each row represents."""
        return self.weights * self.sampling_weights

    @property
    def exposure_shares(self) -> Floats:
        """(rows,): how much each row's own rate counts, against the average person's."""
        exposures = self.extras.get("exposure", np.ones(len(self)))
        return exposures / np.average(exposures, weights=self.weights)

    def take(self, rows: Ints | Mask | slice) -> "Table":
        extras = {role: values[rows] for role, values in self.extras.items()}
        return Table(
            self.outcome[rows], self.arm[rows], self.values[:, rows], self.weights[rows], extras
        )

    def stack(self, *others: "Table") -> "Table":
        """One table after another, with the extras that they all have."""
        tables = (self, *others)
        roles = [role for role in self.extras if all(role in other.extras for other in others)]
        return Table(
            np.concatenate([table.outcome for table in tables]),
            np.concatenate([table.arm for table in tables]),
            np.concatenate([table.values for table in tables], axis=1),
            np.concatenate([table.weights for table in tables]),
            {role: np.concatenate([table.extras[role] for table in tables]) for role in roles},
        )

    def rows_with_gaps(self, measured: Sequence[bool]) -> int:
        partly = np.isnan(self.values.sum(axis=1)) & np.array(measured, dtype=bool)
        return int(np.isnan(self.values[partly]).any(axis=0).sum())

    def margins(self, schema: Schema) -> Margins:
        sizes = [len(column.levels) for column in schema.covariates]
        return margins(self.values, self.arm, self.weights, sizes, schema.arm_count)

    def outcome_moments(self) -> Moments:
        return moments(np.atleast_2d(self.outcome_columns), self.weights)

    def weighted(self, worth: float) -> "Table":
        return replace(self, weights=worth * self.weights)

    def as_sample(self, people: float) -> "Table":
        """Rows that were drawn from `people` by their weights, as one person each."""
        return replace(self, weights=np.full(len(self), min(1.0, people / len(self))))

    def sampled(self, size: int) -> "Table":
        """Itself or, if it has more rows, `size` people: the same ones as when it is streamed."""
        if len(self) <= size:
            return self
        people = float(self.weights.sum())
        return self.take(marked_rows(self.weights, sample_marks(people, size))).as_sample(people)

    def evenly(self, order: Ints, count: int) -> "Table":
        """`count` people, a row each, at even steps along the rows in `order`."""
        rows = order[systematic_sample(self.weights[order], count)]
        return replace(self.take(rows), weights=np.ones(count))

    def shuffled_order(self, seed: int) -> Ints:
        """For `evenly`, whose regular step could fall in with the order of a file."""
        return np.random.default_rng(seed).permutation(len(self))


class Parts(Protocol):
    """A table that is visited in parts."""

    def fold(
        self, function: Callable[[Table], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        """The results of `function` on the parts, combined in a fixed order. Both functions may
        be sent to other processes."""


def _of_changed(
    function: Callable[[Table], Sum], change: Callable[[Table], Table], part: Table
) -> Sum:
    return function(change(part))


@dataclass(frozen=True)
class _ChangedParts:
    parts: Parts
    change: Callable[[Table], Table]

    def fold(
        self, function: Callable[[Table], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        return self.parts.fold(partial(_of_changed, function, self.change), combine, task)


@dataclass(frozen=True)
class Stream:
    """An observational table that is not held in memory, and its sums over all rows."""

    parts: Parts
    margins: Margins
    outcome: Moments


@dataclass(frozen=True)
class RowCount:
    """What became of a table's rows."""

    read: int
    used: int
    used_by_arm: tuple[int, ...]
    without_outcome_by_arm: tuple[int, ...]
    without_treatment: int = 0
    repeated_from_trial: int = 0
    with_gaps: int = 0
    without_weight: int = 0
    in_arms_not_in_trial: int = 0
    people: int = 0  # where an `id` repeats: how many have the rows that are kept, with drop-outs

    def __add__(self, other: "RowCount") -> "RowCount":
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [
            tuple(map(add, a, b)) if isinstance(a, tuple) else a + b for a, b in pairs
        ]
        return RowCount(*sums)


@dataclass(frozen=True)
class Dataset:
    """One or both tables under one schema. A lone table is held as the observational one.

    With a `stream`, `observational` is only its `sample`. Likelihoods must read the stream.
    """

    schema: Schema
    observational: Table
    trial: Table | None
    counts: dict[str, RowCount]  # by "observational" and "trial"
    findings: tuple[Finding, ...] = ()
    stream: Stream | None = None
    dropouts: Table | None = None  # the trial's people who were randomized but have no outcome

    @property
    def alone(self) -> bool:
        """Whether a trial is all there is. It then is `observational` too, to be searched."""
        return "observational" not in self.counts

    @cached_property
    def randomized(self) -> Table:
        """The trial's rows, then its drop-outs, whose outcome is NaN."""
        assert self.trial is not None
        return self.trial if self.dropouts is None else self.trial.stack(self.dropouts)

    def with_randomized(self, people: Table) -> "Dataset":
        """With another trial, whose drop-outs have an outcome of NaN."""
        if not (lost := np.isnan(people.outcome)).any():
            return replace(self, trial=people, dropouts=None)
        return replace(self, trial=people.take(~lost), dropouts=people.take(lost))

    def weighted(self, worth: float) -> "Dataset":
        """With each observational row counting for `worth` of what it did."""
        if (stream := self.stream) is None:
            return replace(self, observational=self.observational.weighted(worth))
        sums = stream.margins.weighted(worth), stream.outcome.weighted(worth)
        # A sample's rows stay one person each, while there are that many people.
        share = min(1.0, float(sums[1].totals[0] / self.observational.weights.sum()))
        return replace(
            self,
            observational=self.observational.weighted(share),
            stream=Stream(_ChangedParts(stream.parts, partial(Table.weighted, worth=worth)), *sums),
        )

    def changed(self, change: Callable[[Table], Table]) -> "Dataset":
        """With a `change` of the observational rows that their margins do not depend on."""
        stream = self.stream and replace(
            self.stream, parts=_ChangedParts(self.stream.parts, change)
        )
        return replace(self, observational=change(self.observational), stream=stream)

    @cached_property
    def margins(self) -> Margins:
        """Of all observational rows."""
        return self.stream.margins if self.stream else self.observational.margins(self.schema)

    @property
    def outcome_moments(self) -> Moments:
        return self.stream.outcome if self.stream else self.observational.outcome_moments()

    @cached_property
    def rows_with_gaps(self) -> int:
        """Observational rows that lack a covariate which their table has."""
        if self.stream:
            return self.counts["observational"].with_gaps
        return self.observational.rows_with_gaps(
            [column.in_observational for column in self.schema.covariates]
        )

    @cached_property
    def sample(self) -> Table:
        """The observational table or, of a large one, the same people whether or not it is
        streamed."""
        return self.observational.sampled(sample_size(len(self.schema.covariates)))
