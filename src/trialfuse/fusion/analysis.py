"""From a backend's posteriors and the trial's rows to effects, a verdict and predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.fusion.averages import average_draws
from trialfuse.fusion.backend import Backend, Fusion, HypothesisPosterior
from trialfuse.fusion.effects import Estimators, Means
from trialfuse.fusion.fitted import point_model
from trialfuse.fusion.fused import FusedMeans
from trialfuse.fusion.hypotheses import fuses_by_posterior, prior_weights
from trialfuse.fusion.implied import Implied
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.predictive import Predictive
from trialfuse.fusion.sides import Sides
from trialfuse.fusion.source import Source, Weighting
from trialfuse.fusion.verdict import Verdict, judge
from trialfuse.inference.adjustable import adjustable
from trialfuse.inference.anchored import Anchoring
from trialfuse.inference.arm_means import ArmDraws, ArmMeans
from trialfuse.inference.scores import Scores
from trialfuse.inference.transport import Transport
from trialfuse.options import Options
from trialfuse.tables.table import Dataset, Table

# The sides over a group of other people: from their anchored means, the group's rows in the trial
# and among those people, and the covariates that set it apart.
Carried = Callable[[Transport, ArmMeans, Mask, Mask, Sequence[int]], Sides]


@dataclass(frozen=True)
class Analysis:
    dataset: Dataset
    options: Options
    backend: Backend
    ranking: Ints  # the covariates, the most promising first

    @cached_property
    def fusion(self) -> Fusion:
        if self.dataset.alone:  # the table that was searched is the trial
            own, subsets = self.backend.observational, np.empty((0, len(self.ranking)), dtype=bool)
            return Fusion(
                own, self.backend.inclusive(), HypothesisPosterior(subsets, [], np.empty(0))
            )
        found = self.backend.fuse()
        # A table whose average effect is wrong says nothing of whom the treatment suits.
        if found.guard is not None and self.verdict.label == "conflict":
            return replace(found, fused=found.guard)
        return found

    @property
    def rejected(self) -> bool:
        """Whether the verdict keeps the observational table's effects out of the predictions."""
        return self.fusion.fused is self.fusion.guard

    def prognosis(self, people: Table | None = None) -> Floats | None:
        """Of all who were randomized, or of other `people`. None if nothing is to be borrowed."""
        if self.dataset.alone or not prior_weights(self.options)[:-1].any():
            return None
        return self.backend.prognosis(
            adjustable(self.dataset.schema, self.dataset.randomized, people)
        )

    @cached_property
    def anchoring(self) -> Anchoring:
        prognosis = self.prognosis()
        learned = self.dataset.alone or prognosis is not None
        return Anchoring(self.dataset, prognosis, self.ranking, self.backend.frailties * learned)

    @cached_property
    def scores(self) -> Scores:
        return self.anchoring.scores

    def _average(self, posterior: Predictive, people: Table) -> Floats:
        schema = self.dataset.schema
        return average_draws(posterior, people, schema.arm_count, bool(schema.outcome.levels))

    @cached_property
    def predictor(self) -> Predictor:
        guard = None if self.rejected else self.fusion.guard
        outputs = self.dataset.schema.outcome.outputs
        return Predictor(self.fusion.fused, guard, outputs, by_moments=True)

    @cached_property
    def source(self) -> Source:
        model = point_model(self.backend.observational)
        return Source(self.dataset, model, self.ranking, self.backend.gap_doubt)

    @cached_property
    def weighting(self) -> Weighting:
        """The observational rows, weighted to the trial's people."""
        return Weighting(self.source, self.scores.trial)

    @cached_property
    def _implied(self) -> Implied:
        return Implied(self.source, self.scores)

    @cached_property
    def sides(self) -> Sides:
        return Sides.of(self._implied, self.weighting.correction())

    def sides_among(self, among: Mask, by: Sequence[int] = ()) -> Sides:
        """Over some of the rows of `scores`, which the covariates `by` set apart."""
        if among.all():
            return self.sides
        correction = self.weighting.correction(self.source.like(self.scores.trial.take(among), by))
        return Sides.of(self._implied, correction, among)

    def carried_to(self, people: Table) -> Carried:
        source, weighting = self.source, Weighting(self.source, people)

        def sides(
            found: Transport, anchored: ArmMeans, among: Mask, inside: Mask, by: Sequence[int]
        ) -> Sides:
            correction = weighting.correction(source.like(people.take(inside), by))
            others = anchored, found.target, inside
            return Sides.of(Implied(source, found.scores), correction, found.odds * among, others)

        return sides

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.dataset.schema, self.scores, self.sides, self.options.margin)

    def fused(self, sides: Sides, max_bias: float | None = None) -> FusedMeans:
        return FusedMeans(sides, prior_weights(self.options), max_bias, self.dataset.schema.control)

    def estimators_of(
        self, sides: Sides, trial: ArmMeans, people: Table, max_bias: float | None = None
    ) -> Estimators:
        """For some `people`, whose unadjusted means are `trial`."""
        fused: Means = self.fused(sides, max_bias)
        if fuses_by_posterior(self.options):
            fused = ArmDraws(self._average(self.predictor.fused, people))
        means = {"anchored": sides.anchored, "fused": fused, "trial": trial}
        return Estimators(self.dataset.schema, means | {"observational": sides.observational})

    def estimators_among(self, among: Mask, by: Sequence[int] = ()) -> Estimators:
        trial = self.scores.unadjusted().arm_means(among)
        if self.dataset.alone:
            means: dict[str, Means] = {"anchored": self.scores.arm_means(among), "trial": trial}
            return Estimators(self.dataset.schema, means)
        # The user vouches for the bias over all the trial's people, and over no others.
        bound = self.options.max_bias if among.all() else None
        people = self.scores.people.take(among)
        return self.estimators_of(self.sides_among(among, by), trial, people, bound)

    @cached_property
    def estimators(self) -> Estimators:
        return self.estimators_among(np.ones(len(self.scores.trial), dtype=bool))
