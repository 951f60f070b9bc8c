"""A rule's value by the trial: the mean of the score of the arm that it picks,

    value(d) = mean over people of Σₐ dᵢ(a) · score(i, a),

where dᵢ(a) is the chance that it gives person i the arm a. Each term of the sum is an arm's mean of
the outcome dᵢ(a) · yᵢ, so its error is found under the design as the headline's is.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.column import Column
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Interval
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.binary import Binary
from trialfuse.outcomes.continuous import Continuous
from trialfuse.outcomes.measures import mean_difference, risk_difference
from trialfuse.outcomes.outcome import Outcome

_NUMBER, _ONE = Continuous(Column("value")), np.ones(1)


def limits_of(interval: Interval) -> Floats:
    return np.array([interval.estimate, *interval.limits()])


@dataclass(frozen=True)
class Valuer:
    scores: Scores
    among: Mask  # the people for whom there is a rule

    @cached_property
    def _outcome(self) -> Outcome:
        """The followed number as an outcome of its own, whose range picks the kind of interval."""
        outcome = self.scores.outcome
        if not outcome.levels:
            return outcome
        return Binary(Column("value")) if outcome.in_percent else _NUMBER

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """m as (arms, rows), and (rows,) each: y, and y - m."""
        scores, weights = self.scores, self.scores.outcome.scores
        assert weights is not None and scores.predicted is not None
        return weights @ scores.predicted, weights @ scores.observed, weights @ scores.residuals

    @cached_property
    def weights(self) -> Floats:
        """(rows,): each one's share of the people."""
        weights = self.scores.design.weights * self.scores.trial.weights * self.among
        return weights / weights.sum()

    @cached_property
    def _shares(self) -> Floats:
        return self.scores.shares(self.among)

    def _own(self, by_arm: Floats) -> Floats:
        return np.take_along_axis(by_arm, self.scores.trial.arm[None], axis=0)[0]

    def _total(self, chances: Floats, offsets: Floats) -> Estimate:
        """(1,): the value, with each arm's offset added to its outcomes."""
        predicted, _, residuals = self._parts
        predicted = chances * (predicted + offsets[:, None])
        observed = self._own(predicted) + self._own(chances) * residuals
        known = observed[None], self.scores.seen, predicted[:, None]
        means = Scores(_NUMBER, self.scores.design, *known).arm_means(self.among)
        return means.estimate.linear(lambda values: values.sum(axis=0))

    def _mean(self, chances: Floats, offsets: Floats) -> tuple[Estimate, float]:
        """Over those to whom `chances` give any arm, and the effective number who got it. The
        offsets, which are costs, count in the error alone."""
        by_arm, design = chances @ self.weights, self.scores.design
        found = self._total(chances / by_arm.sum(), offsets)
        value = found.value - offsets @ by_arm / by_arm.sum()
        shares, (low, high) = self._own(chances) * self._shares, self._outcome.range
        # Where under two units got what the rule gives, no spread is seen: that part of the value
        # is the model's, and takes the error of one person.
        totals = np.bincount(self.scores.trial.arm, shares * self.scores.trial.weights, len(by_arm))
        sizes = design.effective_sizes(shares / np.maximum(totals, 1e-300)[self.scores.trial.arm])
        spread = np.average(self._parts[2] ** 2, weights=self._shares * self.scores.trial.weights)
        found += Estimate.of_errors((sizes < 2 - 1e-6) * by_arm / by_arm.sum() * spread**0.5)[None]
        if not (total := shares @ self.scores.trial.weights):
            return replace(found, value=np.clip(value, low, high)), 0.0
        # As for an arm's mean, outcomes that all lie at one end of the range put it there.
        seen = self._parts[1][shares > 0]
        low, high = (high if seen.min() >= high else low), (low if seen.max() <= low else high)
        size = 1 / (design.by_unit(shares / total) ** 2 @ design.copies)
        return replace(found, value=np.clip(value, low, high)), float(size)

    def _means(self, offsets: Floats, *rules: Floats) -> ArmMeans:
        estimates, sizes = zip(*(self._mean(rule, offsets) for rule in rules), strict=True)
        return ArmMeans(self._outcome, Estimate.stack(list(estimates)), np.array(sizes))

    def value(self, chances: Floats) -> Floats:
        """The mean outcome under (arms, rows) chances, and its limits."""
        return limits_of(self._means(np.zeros(len(chances)), chances).level(0, _ONE))

    def gain(self, change: Floats, sign: float, costs: Floats) -> tuple[Floats, float]:
        """Of one rule over another, after costs, where their chances differ by `change`: the
        estimate with its limits, and the p-value of no difference.

        Only people whom they treat differently count, so the two are compared among those, as two
        arms are. A risk then gets its score interval.
        """
        change = np.where(np.abs(change) > 1e-12, change, 0.0)
        given, taken = np.maximum(change, 0.0), np.maximum(-change, 0.0)
        if not (differing := float(given.sum(axis=0) @ self.weights)):
            return np.zeros(3), np.nan
        measure = risk_difference(0) if self._outcome.in_percent else mean_difference(_ONE)
        found = self._means(-sign * costs, taken, given).compare(measure, 1, 0)
        spent = float(costs @ change @ self.weights)
        estimate, *limits = sign * differing * limits_of(found) - spent
        if np.isnan(estimate):  # nobody in the trial got what one of them gives
            return np.full(3, np.nan), np.nan
        return np.array([estimate, *sorted(limits)]), found.p_value(sign * spent / differing)

    def plain_gain(self, change: Floats, sign: float, costs: Floats) -> float:
        """The same estimate, where no interval is wanted."""
        predicted, _, residuals = self._parts
        modelled = ((sign * predicted - costs[:, None]) * change).sum(axis=0) @ self.weights
        missed = (self._own(change) * residuals * self._shares) @ self.scores.trial.weights
        return float(modelled + sign * missed)
