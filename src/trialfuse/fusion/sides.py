"""The trial's arm means and one source's, over the same people."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.column import Label
from trialfuse.fusion.fitted import Model, expected
from trialfuse.fusion.source import Correction
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.design import Design, sums_by
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Difference, Student
from trialfuse.inference.scores import Scores

_LEAST_SHARE = 1e-3  # of the model's mean, which a correction could take below zero


def _mixed(take_up: Floats, by_treatment: Floats) -> Floats:
    return np.tensordot(take_up, by_treatment, 1)


def _take_up(scores: Scores, shares: Floats) -> Floats:
    """(assigned, taken): the share of each arm that took each treatment."""
    trial, arms = scores.trial, scores.design.arms
    if "received" not in trial.extras:
        return np.eye(arms)
    taken = trial.extras["received"] == np.arange(arms)[:, None]
    found = sums_by(trial.arm, taken * shares * trial.weights, arms).T
    return np.where(found.any(axis=1)[:, None], found, np.eye(arms))


def _of_compliance(scores: Scores, shares: Floats, means: Floats, known: Mask) -> Estimate:
    """What each arm's mean gains if m is taken at the treatment that each person received, and not
    at the arm's shares of them. That weights the source's effect by who complies. Those who took
    a treatment that the source lacks keep their own outcomes."""
    trial, design = scores.trial, scores.design
    taken, rows = trial.extras["received"].astype(np.intp), np.arange(len(trial))
    own = np.where(known[taken], means[taken, :, rows].T, scores.observed)
    gaps = own - _mixed(_take_up(scores, shares), means)[trial.arm, :, rows].T
    value = sums_by(trial.arm, gaps * shares * trial.weights, design.arms)
    influence = design.influence(shares, gaps - value[:, trial.arm], np.zeros((1, 1, len(trial))))
    return Estimate(value.T, (influence,))


@dataclass(frozen=True)
class Sides:
    anchored: ArmMeans
    modelled: Estimate  # (arms, outputs): the mean of m, whose error is who the people are
    correction: Correction

    @staticmethod
    def of(
        scores: Scores,
        model: Model,
        correction: Correction,
        among: Floats | Mask | float = 1.0,
        others: tuple[ArmMeans, Design, Mask] | None = None,
    ) -> "Sides":
        """Over the trial's people `among` its rows, or over the `others` to whom those weights
        lead: their anchored means, their table and its rows that count. A source records what was
        taken, so its means are turned into those of what was assigned."""
        arms, shares = range(scores.design.arms), scores.shares(among)
        take_up, means = _take_up(scores, shares), expected(model, scores.trial, arms)
        if others is None:
            anchored = scores.arm_means(among)
            exposures = scores.people.weights / (scores.trial.weights * scores.design.weights)
            modelled = scores.design.mean(_mixed(take_up, means), among * exposures)
        else:
            anchored, target, inside = others
            modelled = target.mean(_mixed(take_up, expected(model, target.table, arms)), inside)
        if "received" in scores.trial.extras:
            modelled += _of_compliance(scores, shares, means, correction.sizes > 0)
            mixed = correction.estimate.linear(lambda values: _mixed(take_up, values))
            correction = replace(correction, estimate=mixed)
        return Sides(anchored, modelled, correction)

    @property
    def arms(self) -> list[int]:
        """Those that both tables have."""
        return np.flatnonzero(self.correction.sizes).tolist()

    def only(self, arms: list[int]) -> "Sides":
        """As if the source had no other arms."""
        sizes = self.correction.sizes * np.isin(np.arange(len(self.correction.sizes)), arms)
        return replace(self, correction=replace(self.correction, sizes=sizes))

    @cached_property
    def observational(self) -> ArmMeans:
        outcome, estimate = self.anchored.outcome, self.modelled + self.correction.estimate
        if outcome.range[0] == 0:
            value = np.maximum(estimate.value, _LEAST_SHARE * np.abs(self.modelled.value))
            totals = value.sum(axis=1, keepdims=True) if outcome.levels else 1.0
            estimate = replace(estimate, value=value / totals)
        return ArmMeans(outcome, estimate, self.correction.sizes)

    @cached_property
    def trusting(self) -> ArmMeans:
        """The source's means where it has the arm, and otherwise the trial's."""
        theirs, ours = self.observational, self.anchored
        if (has := theirs.sizes > 0).all():
            return theirs
        estimate = theirs.estimate.linear(lambda values: has[:, None, None] * values)
        estimate += ours.estimate.linear(lambda values: ~has[:, None, None] * values)
        return replace(ours, estimate=estimate, sizes=np.where(has, theirs.sizes, ours.sizes))

    @cached_property
    def _trial(self) -> ArmMeans:
        own = replace(self.anchored.estimate - self.modelled, value=self.anchored.estimate.value)
        return replace(self.anchored, estimate=own)

    def bias(self, arm: int, against: int | None, level: Label | None) -> Difference:
        """Of an effect or, `against` no other arm, of one arm's mean. Who the people are is an
        error of both sides alike, and adds none to their difference."""
        outcome = self.anchored.outcome
        weights = dict(outcome.quantities)[level]
        source = replace(self.correction.estimate, value=self.observational.estimate.value)
        seen = source[arm].dot(weights)
        if against is None:
            return Difference(Student.of(seen), self._trial.level(arm, weights))
        seen -= source[against].dot(weights)
        tried = self._trial.compare(outcome.difference(level), arm, against)
        return Difference(Student.of(seen), tried)
