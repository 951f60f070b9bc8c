"""Whom an effect is averaged over: the trial's people, other people, or the compliers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Mask, systematic_sample
from trialfuse.errors import InputError, warn
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.effects import effect_row, effects_frame
from trialfuse.inference.arm_means import UNKNOWN
from trialfuse.inference.intervals import Quotient
from trialfuse.inference.transport import Transport, transport
from trialfuse.outcomes.measures import Measure
from trialfuse.tables.table import Table

_MOST_PEOPLE = 20_000  # of another population; the error of sampling them is in the interval
_UNREACHED = 0.05  # a share past which the user is warned; a few lie beyond any sample by chance


@dataclass(frozen=True)
class Question:
    measures: list[Measure]
    against: int
    confidence: float


class Population(Protocol):
    @property
    def rows(self) -> Table:
        """All that a subgroup must sort, weighted by the people that each adds to its size."""

    def effects(self, question: Question, among: Mask) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Randomized:
    analysis: Analysis

    @property
    def rows(self) -> Table:
        return self.analysis.scores.trial

    def effects(self, question: Question, among: Mask) -> pd.DataFrame:
        found = self.analysis.estimators if among.all() else self.analysis.estimators_among(among)
        return found.effects(question.measures, question.against, question.confidence)


@dataclass(frozen=True)
class Compliers(Randomized):
    """Those who take the arm that they are given, whichever it is. It assumes that assignment
    acts only through the treatment taken, and that it makes nobody do the opposite."""

    def __post_init__(self) -> None:
        if "received" not in self.rows.extras:
            raise InputError("Name the treatment taken with `received`, to know who complied.")
        if self.analysis.dataset.schema.arm_count != 2:
            raise InputError("The compliers' effect needs two arms. Declare the rest in `missing`.")

    def effects(self, question: Question, among: Mask) -> pd.DataFrame:
        schema, base, arm = self.analysis.dataset.schema, question.against, 1 - question.against
        assert schema.treatment is not None
        outcome, scores, taken = schema.outcome, self.analysis.scores, self.analysis.anchoring.taken
        differences = [outcome.difference(level) for level, _ in outcome.quantities]
        wanted = {measure.name for measure in question.measures}
        if not (measures := [measure for measure in differences if measure.name in wanted]):
            raise InputError(
                f"The compliers' effect is a difference: pass measure={differences[0].name!r}."
            )
        pairs = {"anchored": (scores, taken), "trial": (scores.unadjusted(), taken.unadjusted())}
        rows: list[tuple[object, ...]] = []
        for name, pair in pairs.items():
            means, shares = (each.arm_means(among) for each in pair)
            take_up = shares.estimate[arm, arm] - shares.estimate[base, arm]
            for measure in measures:
                known = take_up.value > 0 and means.sizes.min() > 1
                found = Quotient(means.effect(measure, arm, base), take_up) if known else UNKNOWN
                key = name, schema.treatment.levels[arm], measure.name, measure.level
                numbers = effect_row(measure, found, question.confidence)
                rows.append((*key, *numbers))
        return effects_frame(rows)


@dataclass(frozen=True)
class Others:
    """It assumes that the covariates hold whatever changes the effect between the two tables."""

    analysis: Analysis
    everyone: Table
    size: float  # the people whom `everyone` stands for

    @cached_property
    def people(self) -> Table:
        if len(self.everyone) <= _MOST_PEOPLE:
            return self.everyone
        # Shuffled, since a regular step could fall in with the order of a file.
        order = np.random.default_rng(self.analysis.options.seed).permutation(len(self.everyone))
        rows = order[systematic_sample(self.everyone.weights[order], _MOST_PEOPLE)]
        return self.everyone.take(rows).as_sample(self.size)

    @cached_property
    def _represented(self) -> Floats:
        return self.people.weights * self.people.extras.get("sampling_weight", 1.0)

    @cached_property
    def rows(self) -> Table:
        trial, share = self.analysis.scores.trial, self.size / self.people.weights.sum()
        theirs = replace(self.people, weights=self.people.weights * share)
        return replace(trial, weights=np.zeros(len(trial))).stack(theirs)

    @cached_property
    def _transport(self) -> Transport:
        found = transport(self.analysis.anchoring, self.people, self.analysis.prognosis)
        if (share := np.average(found.unreached, weights=self._represented)) > _UNREACHED:
            warn(
                f"The trial has nobody like {share:.0%} of this population. Their part of the"
                " effect comes from a model, and the interval does not allow for its error.",
                stacklevel=7,
            )
        return found

    def effects(self, question: Question, among: Mask) -> pd.DataFrame:
        in_trial, inside = np.split(among, [len(self.analysis.scores.trial)])
        people = replace(self.people, weights=self._represented).take(inside)
        estimators = self.analysis.estimators_of(
            *self._transport.arm_means(in_trial, inside), people
        )
        frame = estimators.effects(question.measures, question.against, question.confidence)
        return frame.assign(
            unreached=np.average(self._transport.unreached[inside], weights=people.weights)
        )
