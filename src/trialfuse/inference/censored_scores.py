"""The scores of a time to an event. Adjusted, y is the censoring transform; unadjusted, it is the
pseudo-value of the product-limit estimate. The hazard ratio is no function of the arms' means, and
comes from the covariate-adjusted log-rank score (Ye, Shao and Yi 2024)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, ratio_or_zero
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.censoring import Censoring
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Interval, Student
from trialfuse.inference.log_rank import LogRank, ScoreInterval
from trialfuse.inference.risks import OneRisk, TwoRisks
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.continuous import Continuous
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.outcomes.survival import HAZARD_RATIO

_FLAT = 0.05  # predicted risks that vary by less than this share of their mean adjust nothing


@dataclass(frozen=True)
class TrialFollowUp:
    """A trial's times, and how they were censored. Rows without an outcome have no weight."""

    family: Hazards
    rows: FollowUp
    weights: Floats
    columns: Floats  # what censoring may depend on
    eta: Floats  # (causes, rows): the working model's, under each row's own arm
    own: Floats  # its baselines

    def censoring(self, start: float, end: float) -> Censoring:
        seen = self.weights > 0
        given = self.rows.take(seen), self.weights[seen], self.columns[:, seen]
        return Censoring.fit(*given, self.family.arms, (start, end))

    @cached_property
    def by_horizon(self) -> Censoring:
        return self.censoring(0.0, self.family.horizon)

    @cached_property
    def throughout(self) -> tuple[Floats, Floats, Floats]:
        """Over all follow-up: the edges of cells of time, and (cells, rows) each: the weights that
        make censoring unrelated to the covariates, and -log G of the row's arm. A study's close
        censors other people than drop-out does, so the time after the horizon has its own model."""
        early, horizon, arms = self.by_horizon, self.family.horizon, self.rows.arms
        edges, weights, lost = early.edges, early.stabilized(self.columns, arms), early.marginal.T
        if (last := self.rows.times[self.rows.endings == 1].max(initial=0.0)) > horizon:
            late = self.censoring(horizon, last)
            later = np.minimum(weights[-1] * late.stabilized(self.columns, arms), late.caps[arms])
            edges, weights = np.append(edges, late.edges[1:]), np.vstack([weights, later])
            lost = np.vstack([lost, lost[-1] + late.marginal.T])
        finer = self.family.cut_at(edges)
        cells = np.searchsorted(edges[1:], finer[1:])
        return finer, weights[cells], lost[cells][:, arms]

    def augmentation(self, among: Ints, gains: Floats, costs: Floats) -> Floats:
        """What makes some people's weighted parts of the log-rank score doubly robust (Luo and Xu
        2022): Q(0) + ∫ dQ / G while they are observed, where Q(t) is what the model of hazards
        expects of the rest of a part, without any censoring but its arm's. Q is kept over that
        arm's G, like the weights."""
        rows, (edges, weights, lost) = self.rows.take(among), self.throughout
        hazards = self.family.between(edges, rows.arms, self.eta[:, among], self.own)
        total, widths = np.maximum(hazards.sum(axis=0), 1e-300), np.diff(edges)[:, None]
        horizon, kept = self.family.horizon, np.exp(-np.diff(lost[:, among], axis=0, prepend=0.0))
        rates = gains * hazards[0] - ratio_or_zero(costs, widths / horizon)

        def step(spans: Floats) -> tuple[Floats, Floats]:
            """The chance of no event in each cell's last `spans`, and what they add to Q."""
            change = np.expm1(total * spans / -horizon)
            return 1 + change, rates * -change / total

        (spared, added), path = step(widths), np.zeros((len(edges), len(among)))
        for cell in reversed(range(len(widths))):
            path[cell] = kept[cell] * (added[cell] + spared[cell] * path[cell + 1])
        entering = added + spared * path[1:]
        spared, added = step(np.clip(edges[1:, None] - rows.times, 0.0, widths))
        spared_so_far = (rows.endings == 0) | (edges[1:, None] < rows.times)
        leaving = (added + spared * path[1:]) * spared_so_far
        observed = edges[:-1, None] < rows.times
        return path[0] + (weights[:, among] * observed * (leaving - entering)).sum(axis=0)


@dataclass(frozen=True, kw_only=True)
class CensoredMeans(ArmMeans):
    own: Estimate  # the trial's, where `estimate` has since taken some arms from another table
    hazard_ratio: Callable[[int, int], tuple[Estimate, Interval]]
    jackknife: (
        Floats  # (arms,): takes Bessel's correction out of the errors, as Greenwood's lack it
    )

    def effect(self, measure: Measure, arm: int, against: int) -> Estimate:
        if measure.name != HAZARD_RATIO.name:
            return super().effect(measure, arm, against)
        found = self.hazard_ratio(arm, against)[0]
        if self.estimate is self.own or not np.isfinite(found.value):
            return found
        before = self.own[[against, arm]].through(measure.compute)
        if not np.isfinite(before.value):  # no event by the horizon ties the two ratios together
            return found
        return found + (super().effect(measure, arm, against) - before)

    def _with_error(self, interval: Interval, of: Callable[[Estimate], Estimate]) -> Interval:
        if isinstance(interval, Student | TwoRisks | OneRisk) and interval.standard_error < np.inf:
            factors = self.jackknife[:, None, None]
            plain = replace(self.estimate.linear(lambda v: factors * v), value=self.estimate.value)
            return replace(interval, standard_error=of(plain).variance ** 0.5)
        return interval

    def compare(self, measure: Measure, arm: int, against: int) -> Interval:
        if measure.name == HAZARD_RATIO.name and self.sizes[[arm, against]].min() > 0:
            return self.hazard_ratio(arm, against)[1]
        found = super().compare(measure, arm, against)
        return self._with_error(found, lambda means: means[[against, arm]].through(measure.compute))

    def level(self, arm: int, weights: Floats) -> Interval:
        return self._with_error(super().level(arm, weights), lambda means: means[arm].dot(weights))


@dataclass(frozen=True)
class CensoredScores(Scores):
    follow_up: TrialFollowUp = field(kw_only=True)

    def arm_means(
        self, among: Floats | Mask | float = 1.0, modelled: Estimate | None = None
    ) -> ArmMeans:
        rows, family, scores = self.follow_up.rows, self.follow_up.family, self
        shares, jackknife = self.shares(among), np.ones(self.design.arms)
        if self.predicted is None:
            found = rows.pseudo_values(shares * self.trial.weights, family.horizon)
            scores = replace(self, observed=found[: family.outputs])
        means = Scores.arm_means(scores, among, modelled)
        if self.predicted is None and self._is_simple(among):
            jackknife = np.sqrt(1 - 1 / np.maximum(means.sizes, 1.0))
        value = np.minimum(means.estimate.value, 1.0)
        struck = (rows.endings == 1) & (rows.times <= family.horizon)
        some, spared = (self._by_arm(shares * side) > 0 for side in (struck, ~struck))
        value[:, 0] = np.where(spared, value[:, 0], 1.0) * some  # as the score intervals need
        estimate = replace(means.estimate, value=value)
        return CensoredMeans(
            **vars(replace(means, estimate=estimate)),
            own=estimate,
            hazard_ratio=cache(partial(self._hazard_ratio, among)),
            jackknife=jackknife,
        )

    def _is_simple(self, among: Floats | Mask | float) -> bool:
        """Whether the textbook errors hold: one coin for each person, and all count alike."""
        weights = (self.design.weights * among / self.design.chances)[
            np.ones(len(self.seen)) * among > 0
        ]
        declared = self.trial.extras.keys() & {"cluster", "stratum", "probability"}
        return not declared and len(np.unique(weights)) <= self.design.arms

    def _expected_parts(self, parts: Floats, weights: Floats, arms: list[int]) -> Floats | None:
        """(arms, 1, rows): each arm's regression of the `parts` on the predicted risk."""
        if self.predicted is None:
            return None
        found = np.zeros((self.design.arms, 1, len(parts)))
        for arm in arms:
            risks, own = self.predicted[arm, 0], weights * (self.trial.arm == arm)
            mean = risks @ own
            spread = (risks - mean) ** 2 @ own + (_FLAT * mean) ** 2 + 1e-300
            found[arm, 0] = max((risks - mean) * parts @ own, 0.0) / spread * (risks - mean)
        return found

    def _hazard_ratio(
        self, among: Floats | Mask | float, arm: int, against: int
    ) -> tuple[Estimate, Interval]:
        """U is a difference between the arms' means of their people's parts of it, so the design
        and the covariates adjust it as they do any other."""
        rows, trial, shares = self.follow_up.rows, self.trial, self.shares(among)
        people = self._by_arm(1.0 * (shares > 0))[trial.arm]
        pair = np.flatnonzero(np.isin(trial.arm, (arm, against)) & (shares > 0))
        unweighted = np.array([0.0, np.inf]), np.ones((1, len(trial)))
        edges, weights = unweighted if self.predicted is None else self.follow_up.throughout[:2]
        treated = trial.arm[pair] == arm
        copies = trial.weights[pair]
        test = LogRank(
            rows.times[pair],
            rows.endings[pair] == 1,
            treated,
            copies,
            weights[:, pair] * (shares * people)[pair],
            edges[1:],
        )
        parts, plain = np.zeros(len(trial)), test.root()
        if np.isfinite(plain):
            parts[pair] = test.residuals(plain) / shares[pair]
            if self.predicted is not None:
                stakes = test.stakes(plain, edges)
                parts[pair] += people[pair] * self.follow_up.augmentation(pair, *stakes)
            parts[pair] *= np.where(treated, 1, -1)
        predicted = self._expected_parts(parts, shares * trial.weights, [arm, against])
        outcome = Continuous(self.outcome.column)
        means = Scores(outcome, self.design, parts[None], self.seen, predicted).arm_means(among)
        score = means.estimate[arm, 0] - means.estimate[against, 0]
        root = test.root(-float(score.value))
        if not (np.isfinite(root) and np.isfinite(plain) and score.variance > 0):
            return replace(score, value=np.asarray(plain)), ScoreInterval(test)
        information = test.score(root)[1]
        factor = 1 / information
        if self.predicted is None and self._is_simple(among):  # Cox's own error
            factor = (information * score.variance) ** -0.5
        estimate = replace(score * factor, value=np.asarray(root))
        if means.sizes[[arm, against]].min() < 1 + 1e-6:  # one unit shows no spread
            return estimate, Student(root, np.inf)
        return estimate, Student.of(estimate)
