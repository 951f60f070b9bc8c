"""Whom an effect is averaged over: the trial's people, other people, or the compliers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import pandas as pd

from trialfuse.arrays import Mask
from trialfuse.errors import InputError, warn
from trialfuse.fusion.analysis import Analysis, Carried
from trialfuse.fusion.effects import Estimators, effect_row, effects_frame
from trialfuse.inference.arm_means import UNKNOWN, ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Interval
from trialfuse.inference.skewed import Quotient
from trialfuse.inference.transport import UNREACHED, Transport, transport
from trialfuse.outcomes.measures import Measure
from trialfuse.tables.table import Table

_MOST_PEOPLE = 20_000  # of another population; the error of sampling them is in the interval


@dataclass(frozen=True)
class Question:
    measures: list[Measure]
    against: int
    confidence: float
    by: tuple[int, ...] = ()  # the places of the covariates that set a subgroup apart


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
        found = self.analysis.estimators_among(among, question.by)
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
        outcome, scores, taken = schema.outcome, self.analysis.scores, self.analysis.anchoring.taken
        differences = [outcome.difference(level) for level, _ in outcome.quantities]
        wanted = {measure.name for measure in question.measures}
        if not (measures := [measure for measure in differences if measure.name in wanted]):
            raise InputError(
                f"The compliers' effect is a difference: pass measure={differences[0].name!r}."
            )
        take_up, plain_take_up = (
            shares[arm, arm] - shares[base, arm]
            for shares in (each.arm_means(among).estimate for each in (taken, taken.unadjusted()))
        )

        def of(measure: Measure, means: ArmMeans, share: Estimate = take_up) -> Interval:
            known = share.value > 0 and means.sizes.min() > 1
            effect = means.effect(measure, arm, base)
            return Quotient(effect, share, [base, arm]) if known else UNKNOWN

        estimators: dict[str, Callable[[Measure], Interval]] = {
            "anchored": partial(of, means=scores.arm_means(among)),
            "trial": partial(of, means=scores.unadjusted().arm_means(among), share=plain_take_up),
        }
        if not self.analysis.dataset.alone:
            sides = self.analysis.sides_among(among, question.by)

            def fused(measure: Measure) -> Interval:
                def ratio(means: ArmMeans) -> Estimate:
                    parts = Estimate.stack([means.effect(measure, arm, base), take_up])
                    return parts.through(lambda values: values[..., 0] / values[..., 1])

                anchored = of(measure, sides.anchored)
                return self.analysis.fused(sides).steer(anchored, [arm, base], ratio)

            estimators = {"anchored": estimators["anchored"], "fused": fused} | estimators
            estimators["observational"] = partial(of, means=sides.observational)
        label = schema.arm_labels[arm]
        rows: list[tuple[object, ...]] = [
            (name, label, m.name, m.level, *effect_row(m, interval(m), question.confidence))
            for name, interval in estimators.items()
            for m in measures
        ]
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
        order = self.everyone.shuffled_order(self.analysis.options.seed)
        return self.everyone.evenly(order, _MOST_PEOPLE).as_sample(self.size)

    @cached_property
    def rows(self) -> Table:
        trial, share = self.analysis.scores.trial, self.size / self.people.weights.sum()
        theirs = replace(self.people, weights=self.people.weights * share)
        return replace(trial, weights=np.zeros(len(trial))).stack(theirs)

    @cached_property
    def _transport(self) -> Transport:
        found = transport(self.analysis.anchoring, self.people, self.analysis.prognosis)
        if (share := np.average(found.unreached, weights=self.people.represented)) > UNREACHED:
            warn(
                f"The trial has nobody like {share:.0%} of this population. Their part of the"
                " effect comes from a model, and the interval does not allow for its error.",
                stacklevel=7,
            )
        return found

    @cached_property
    def _sides(self) -> Carried:
        return self.analysis.carried_to(self.people)

    def effects(self, question: Question, among: Mask) -> pd.DataFrame:
        in_trial, inside = np.split(among, [len(self.analysis.scores.trial)])
        people = replace(self.people, weights=self.people.represented).take(inside)
        analysis, found = self.analysis, self._transport
        anchored, trial = found.arm_means(in_trial, inside)
        if analysis.dataset.alone:
            estimators = Estimators(analysis.dataset.schema, {"anchored": anchored, "trial": trial})
        else:
            sides = self._sides(found, anchored, in_trial, inside, question.by)
            estimators = analysis.estimators_of(sides, trial, people)
        frame = estimators.effects(question.measures, question.against, question.confidence)
        return frame.assign(
            unreached=np.average(self._transport.unreached[inside], weights=people.weights)
        )
