"""What a source's model m implies for the trial's arms, where the source cannot speak for them.

**Unseen time.** A source shows each treatment's hazards only within a span of time. Outside it,
what happened to the trial's people stands in: m becomes M(0) + ∫ dM(t) / G(t) over those times.

**Take-up.** A source has the effect of a treatment t for all people with some covariates, but those
who take t when assigned a may be sicker than the rest. The treatments are taken to differ by the
same amount in the linear predictors, whoever takes them. To first order, arm a then has the mean of

    m(t, x) + (J(t, x) - J(a, x)) · (u - L(t)),    u = J(t, x)⁺ (y - m(t, x)),

where J holds the slopes of m in those predictors. So what sets apart those who did not comply is
made up by those who did. L is the source's bias, which assignment identifies as an instrument:
u - L(t) averages zero in each arm. This is a structural mean model (Robins 1994), exact for a
linear or a log link, and needs no model of who complies. On another link the second order depends
on how each group's risks are spread, which nothing shows. So it counts as an error: the curvature
times the square of the group's mean u - L(t).
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, ratio_or_zero, sums_by
from trialfuse.fusion.fitted import completed_parts, expected, responses_at, transformed
from trialfuse.fusion.predictive import Draws
from trialfuse.fusion.source import Correction, Source, of_shocks
from trialfuse.inference.censored_scores import CensoredScores
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.product_limit import ALWAYS

_STEP, _NUDGE = 1e-3, 0.02  # of the predictors: for J, and for what an error of m does
_NEWTON_STEPS = 3


def mixed(take_up: Floats, by_treatment: Floats) -> Floats:
    return np.tensordot(take_up, by_treatment, 1)


class _Linear(NamedTuple):
    """The model about some point, with each person's residual in its predictors."""

    means: Floats  # (rows, outputs): m, at the treatment taken
    slopes: Floats  # (rows, outputs, predictors): J, likewise
    assigned: Floats  # the same, at the arm assigned
    residuals: Floats  # (rows, predictors): u


@dataclass(frozen=True)
class Implied:
    source: Source
    scores: Scores

    @cached_property
    def means(self) -> Floats:
        """(treatments, outputs, rows): m."""
        return expected(self.source.model, self.scores.trial, range(self.scores.design.arms))

    @cached_property
    def _taken(self) -> Ints:
        """Only a drop-out, who has no share, may have a gap."""
        trial = self.scores.trial
        return np.nan_to_num(trial.extras.get("received", trial.arm)).astype(np.intp)

    def _at_taken(self, values: Floats) -> Floats:
        """(treatments, ..., rows) to (rows, ...)."""
        return values[self._taken, ..., np.arange(len(self._taken))]

    def take_up(self, shares: Floats) -> Floats:
        """(assigned, taken): the share of each arm that took each treatment."""
        arms = self.scores.design.arms
        found = self._by_arm(shares, np.eye(arms)[self._taken])
        return ratio_or_zero(found, found.sum(axis=1, keepdims=True)) + np.diag(~found.any(axis=1))

    def _by_arm(self, shares: Floats, values: Floats) -> Floats:
        """(rows, ...) to (arms, ...)."""
        trial = self.scores.trial
        terms = values.reshape(len(trial), -1).T * shares * trial.weights
        return sums_by(trial.arm, terms, self.scores.design.arms).T.reshape(-1, *values.shape[1:])

    @cached_property
    def _with_unseen(self) -> Floats:
        """(rows, outputs): m at the treatment taken, and what the unseen time added to it."""
        source, scores, found = self.source, self.scores, self._at_taken(self.means)
        if not source.spans:
            return found
        assert isinstance(scores, CensoredScores)
        partly = np.array([span != ALWAYS for span in source.spans])
        people, trial = np.flatnonzero(scores.seen * partly[self._taken]), scores.follow_up
        table = replace(scores.trial, arm=self._taken).take(people)
        found[people] = 0.0
        for model, rows, shares, part in completed_parts(source.model, table, "trial"):
            rows, arm = people[rows], part.arm[0]
            given = trial.by_horizon, trial.columns[:, rows], scores.trial.arm[rows], model, part
            unseen = transformed(*given) - transformed(*given, source.spans[arm])
            np.add.at(found, rows, ((expected(model, part, [arm])[0] + unseen) * shares).T)
        return found

    @property
    def _regression(self) -> Draws:
        assert isinstance(self.source.model, Draws)
        return self.source.model

    @property
    def _unit(self) -> float:
        model = self._regression
        return float(model.family.unit(model.points[:, : model.family.own_count])[0])

    def _alive(self, shares: Floats) -> Floats:
        """(treatments,): the share without an event when the source begins to show them. Its
        residuals are of those people."""
        found, scores = np.ones(len(self.means)), self.scores
        for arm, (start, _) in enumerate(self.source.spans):
            if start and (own := (self._taken == arm) & (shares > 0)).any():
                assert isinstance(scores, CensoredScores)
                curve = scores.follow_up.rows.product_limit(shares * scores.trial.weights, own)
                found[arm] = curve.survival[curve.after(start)]
        return found

    def _shifted(self, treatment: int, shift: Floats) -> Floats:
        """(2, outputs, 1 + predictors, rows): what a `shift` of the predictors adds to m, and J
        there. Then the same a nudge further."""
        model, spans, seen = self._regression, self.source.spans, 1.0
        own, width = model.family.own_count, model.family.predictors
        moves = _STEP * np.eye(1 + width, width, -1) + np.array([0.0, _NUDGE])[:, None, None]
        points = model.points.repeat(2 + 2 * width, axis=0)
        points[:, own : own + width] += shift + self._unit * moves.reshape(-1, width)
        found = responses_at(replace(model, points=points), self.scores.trial, [treatment])[0]
        found = found.reshape(2, 1 + width, *found.shape[1:])
        found[:, 1:] = (found[:, 1:] - found[:, :1]) / (self._unit * _STEP)
        found[:, 0] -= self.means[treatment]
        if spans and isinstance(model.family, Hazards):  # the rest is each person's own outcome
            seen = model.family.shares_within(np.array(spans), model.points[:, :own])[treatment, 0]
        return seen * found.swapaxes(1, 2)

    def _linear(self, shifted: Floats) -> _Linear:
        """From each treatment's first or second part of `_shifted`. The ridge keeps a person's
        weight under √n (Ionides 2008), where one treatment's outcome is all but certain."""
        own, trial, slopes = self._at_taken(shifted), self.scores.trial, shifted[:, :, 1:]
        means, taken = self._with_unseen + own[..., 0], own[..., 1:]
        ridge = (slopes**2).sum(axis=(0, 1)).T / trial.weights.sum() + 1e-100
        squares = taken.mT @ taken + ridge[..., None] * np.eye(ridge.shape[1])
        residuals = np.linalg.solve(squares, taken.mT @ (self.scores.observed.T - means)[..., None])
        assigned = slopes[trial.arm, ..., np.arange(len(trial))]
        return _Linear(means, taken, assigned, residuals[..., 0])

    def _bias(self, shares: Floats, linear: _Linear, weights: Floats) -> tuple[Floats, Floats]:
        """(treatments, predictors): L. Then the matrix that makes it of the arms' means of u."""
        shares = shares * weights
        inverse = np.linalg.pinv(self._by_arm(shares, np.eye(len(self.means))[self._taken]))
        return inverse @ self._by_arm(shares, linear.residuals), inverse

    @cached_property
    def _expansions(self) -> tuple[Floats, Floats, list[_Linear]]:
        """(rows,): weights that keep u's noise in bounds. (treatments, outputs, rows): what a
        nudge adds to m. Then the model as it is, and with each treatment nudged in turn. One that
        the source lacks is first moved to where the trial has it."""
        treatments, shares = np.arange(len(self.means)), self.scores.shares()
        shifts = np.zeros((len(treatments), self._regression.family.predictors))
        found = np.stack([self._shifted(at, shifts[at]) for at in treatments.tolist()], axis=1)
        sizes = np.sqrt((found[0, :, :, 1:] ** 2).sum(axis=(1, 2)))
        weights = sizes[sizes.any(axis=1)].min(axis=0, initial=sizes.max())
        lacking = np.setdiff1d(self._taken, self.source.treatment.arms).tolist()
        for _ in range(_NEWTON_STEPS if lacking else 0):
            shifts += self._bias(shares, self._linear(found[0]), weights)[0].clip(-1.0, 1.0)
            found[:, lacking] = np.stack([self._shifted(at, shifts[at]) for at in lacking], axis=1)
        nudged = (found[1 * (treatments == at), treatments] for at in [-1, *treatments])
        return weights, found[1, :, :, 0] - found[0, :, :, 0], list(map(self._linear, nudged))

    def _selected(self, shares: Floats, known: Mask, linear: _Linear) -> tuple[Floats, ...]:
        """(rows, outputs): each person's term, which for a treatment that the source lacks starts
        from their own outcome. Then (rows, predictors) u - L, and (arms, outputs, arms, predictors)
        what its weighted means in the arms do through L."""
        weights, arm, taken = self._expansions[0], self.scores.trial.arm, self._taken
        bias, inverse = self._bias(shares, linear, weights)
        apart = linear.residuals - bias[taken]
        slopes = known[taken, None, None] * linear.slopes - known[arm, None, None] * linear.assigned
        terms = np.where(known[taken, None], linear.means, self.scores.observed.T)
        terms += (slopes @ apart[..., None])[..., 0]
        by_cell = np.stack(
            [self._by_arm(shares * (taken == at), slopes) for at in range(len(bias))]
        )
        return terms, apart, -np.einsum("taop,tb->aobp", by_cell, inverse)

    def _arm_means(self, shares: Floats, values: Floats) -> Estimate:
        """Of (rows, ...)."""
        value, trial = self._by_arm(shares, values), self.scores.trial
        centred, none = (values - value[trial.arm]).T, np.zeros((1, 1, len(trial)))
        return Estimate(value, (self.scores.design.influence(shares, centred, none),))

    def adjusted(
        self, correction: Correction, among: Floats | Mask | float
    ) -> tuple[Estimate | None, Correction]:
        """What each arm's mean gains, if anything, over m at the arm's shares of the treatments.
        Then what the source's `correction` of its treatments adds to the arms."""
        scores, complied = self.scores, "received" not in self.scores.trial.extras
        if complied and not self.source.spans:
            return None, correction
        take_up, shares = self.take_up(scores.shares(among)), scores.rate_shares(among)
        plain = mixed(take_up, self.means)[scores.trial.arm, :, range(len(shares))]
        estimate = correction.estimate.linear(partial(mixed, np.diag(self._alive(shares))))
        if complied:
            added = self._arm_means(shares, self._with_unseen - plain)
            return added, replace(correction, estimate=estimate)

        known, (weights, nudges, (linear, *nudged)) = correction.sizes > 0, self._expansions
        terms, apart, through = self._selected(shares, known, linear)
        of_bias = self._arm_means(shares, weights[:, None] * apart)
        of_bias = of_bias.linear(lambda values: np.tensordot(through, values, 2))
        added = self._arm_means(shares, terms - plain) + replace(of_bias, value=0 * of_bias.value)

        # An error of m counts for more if the sickest take that treatment.
        moves = np.stack([self._selected(shares, known, each)[0] - terms for each in nudged])
        sizes = np.average(nudges, axis=2, weights=shares * scores.trial.weights + 1e-300)
        extra = moves - take_up.T[:, scores.trial.arm, None] * nudges.mT
        extra = np.einsum("ato,to->at", self._by_arm(shares, extra.swapaxes(0, 1)), sizes)
        sway = take_up + ratio_or_zero(extra, (sizes**2).sum(axis=1)) * known

        bends = (moves.sum(axis=0) - known[self._taken, None] * self._at_taken(nudges)) / _NUDGE
        groups = np.eye(len(known))[self._taken] * weights[:, None]
        totals = self._by_arm(shares, groups * apart.mean(axis=1, keepdims=True))
        shifts = ratio_or_zero(totals, self._by_arm(shares, groups))[scores.trial.arm, self._taken]
        second = of_shocks(self._by_arm(shares * shifts / (2 * self._unit), bends)[..., None])
        return added, replace(correction, estimate=estimate.linear(partial(mixed, sway)) + second)
