"""From a backend's posteriors and the trial's rows to effects, a verdict and what was borrowed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.fusion.backend import Backend, Fusion, HypothesisPosterior
from trialfuse.fusion.effects import Estimators, average_draws, mean_responses
from trialfuse.fusion.hypotheses import prior_weights
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.predictive import DRAWS, Predictive
from trialfuse.fusion.recalibration import Recalibrated, recalibrated
from trialfuse.fusion.verdict import Sides, Verdict, judge
from trialfuse.inference.adjustable import adjustable
from trialfuse.inference.anchored import Anchoring
from trialfuse.inference.arm_means import ArmDraws, ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.scores import Scores
from trialfuse.options import Options
from trialfuse.tables.table import Dataset, Table

_MOST_RESIDUALS = 4000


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
            return Fusion(own, own, False, HypothesisPosterior(subsets, [], np.empty(0)))
        return self.backend.fuse()

    def prognosis(self, people: Table | None = None) -> Floats | None:
        """Of all who were randomized, or of other `people`. None if nothing is to be borrowed."""
        if self.dataset.alone or not prior_weights(self.options)[:-1].any():
            return None
        return self.backend.prognosis(
            adjustable(self.dataset.schema, self.dataset.randomized, people)
        )

    @cached_property
    def anchoring(self) -> Anchoring:
        return Anchoring(self.dataset, self.prognosis(), self.ranking)

    @property
    def scores(self) -> Scores:
        return self.anchoring.scores

    def _average(self, posterior: Predictive, people: Table) -> Floats:
        schema = self.dataset.schema
        return average_draws(posterior, people, schema.arm_count, bool(schema.outcome.levels))

    @cached_property
    def _without_borrowed_effect(self) -> Floats:
        return self._average(self.fusion.anchored.thinned(DRAWS // 2), self.scores.people)

    @cached_property
    def recalibration(self) -> Recalibrated | None:
        ordinal = self.dataset.schema.kind == "ordinal" and self.options.family != "table"
        if not (ordinal and self.fusion.guarded):
            return None
        modelled = self._without_borrowed_effect.mean(axis=0)
        return recalibrated(self.fusion.anchored, modelled, self.scores, self.options.seed)

    @cached_property
    def predictor(self) -> Predictor:
        fusion, outputs = self.fusion, max(len(self.dataset.schema.outcome.levels), 1)
        if self.recalibration:
            return Predictor(self.recalibration, None, outputs)
        return Predictor(
            fusion.fused, fusion.anchored if fusion.guarded else None, outputs, by_moments=True
        )

    @cached_property
    def _arm_noise(self) -> Floats:
        """(arms,): each arm's residual deviation in the observational table over the common one,
        which a model with one variance assumes for all; never less than one."""
        schema, sample = self.dataset.schema, self.dataset.sample
        if schema.kind != "continuous":
            return np.ones(schema.arm_count)
        few, squares = self.backend.observational.thinned(32), np.zeros(schema.arm_count)
        for arm in np.unique(sample.arm).tolist():
            rows = np.flatnonzero(sample.arm == arm)
            part = sample.take(rows[:: 1 + len(rows) // _MOST_RESIDUALS])
            residuals = part.outcome - few.responses(part, [arm])[0, :, 0].mean(axis=0)
            squares[arm] = np.average(residuals**2, weights=part.weights)
        shares = np.bincount(sample.arm, sample.weights, schema.arm_count) / sample.weights.sum()
        return np.sqrt(np.maximum(squares / max(shares @ squares, 1e-300), 1.0))

    def _observational_draws(self, people: Table) -> Floats:
        draws = self._average(self.backend.observational.thinned(DRAWS // 2), people)
        draws = draws + (draws - draws.mean(axis=0)) * (self._arm_noise[:, None] - 1)
        draws[:, np.array(self.dataset.counts["observational"].used_by_arm) == 0] = np.nan
        return draws

    def estimators_of(self, anchored: ArmMeans, trial: ArmMeans, people: Table) -> Estimators:
        """Beside the trial's two estimates for some `people`, those that borrow."""
        if self.dataset.alone:
            return Estimators(self.dataset.schema, {"anchored": anchored, "trial": trial})
        return Estimators(
            self.dataset.schema,
            {
                "anchored": anchored,
                "fused": ArmDraws(self._average(self.predictor.fused, people)),
                "trial": trial,
                "observational": ArmDraws(self._observational_draws(people)),
            },
        )

    def estimators_among(self, among: Mask) -> Estimators:
        """Over some of the rows of `scores`."""
        anchored, trial = self.scores.arm_means(among), self.scores.unadjusted().arm_means(among)
        return self.estimators_of(anchored, trial, self.scores.people.take(among))

    @cached_property
    def estimators(self) -> Estimators:
        return self.estimators_among(np.ones(len(self.scores.trial), dtype=bool))

    def _draws(self, estimator: str) -> Floats:
        means = self.estimators.means[estimator]
        assert isinstance(means, ArmDraws)
        return means.draws

    @cached_property
    def sides(self) -> Sides:
        arms, draws = self.dataset.schema.arm_count, self._draws("observational")
        expected = mean_responses(self.backend.observational, self.scores.trial, arms)
        return Sides.of(self.scores, Estimate.of_draws(draws), expected)

    def verdict(self) -> Verdict:
        return judge(self.dataset.schema, self.scores, self.sides, self.options.margin)

    def borrowed(self) -> float:
        """The extra trial patients that would narrow the effect as much as the fusion did."""
        if self.recalibration or self.dataset.alone:
            return 0.0
        scores, trial = self.dataset.schema.outcome.scores, self.scores.people

        def spread(draws: Floats) -> float:
            effects = draws - draws.mean(axis=1, keepdims=True)
            return float((effects if scores is None else effects @ scores).var(axis=0).sum())

        ratio = spread(self._without_borrowed_effect) / spread(self._draws("fused"))
        most = self.dataset.outcome_moments.totals[0]
        return float(np.clip(trial.weights.sum() * (ratio - 1), 0.0, most))
