"""The trial's arm means and one source's, over the same people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.column import Label
from trialfuse.fusion.fitted import expected
from trialfuse.fusion.implied import Implied, mixed
from trialfuse.fusion.source import Correction
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Difference
from trialfuse.inference.skewed import Skewed

_LEAST_SHARE = 1e-3  # of the model's mean, which a correction could take below zero


@dataclass(frozen=True)
class Sides:
    anchored: ArmMeans
    modelled: Estimate  # (arms, outputs): the mean of m, whose error is who the people are
    correction: Correction

    @staticmethod
    def of(
        implied: Implied,
        correction: Correction,
        among: Floats | Mask | float = 1.0,
        others: tuple[ArmMeans, Design, Mask] | None = None,
    ) -> "Sides":
        """Over the trial's people `among` its rows, or over the `others` to whom those weights
        lead: their anchored means, their table and its rows that count. A source records what was
        taken, so its means are turned into those of what was assigned."""
        scores, take_up = implied.scores, implied.take_up(implied.scores.shares(among))
        if others is None:
            anchored = scores.arm_means(among)
            exposures = scores.relative_exposures
            modelled = scores.design.mean(mixed(take_up, implied.means), among * exposures)
        else:
            anchored, target, inside = others
            means = expected(implied.source.model, target.table, range(len(take_up)))
            modelled = target.mean(mixed(take_up, means), inside)
        added, correction = implied.adjusted(correction, among)
        modelled = modelled if added is None else modelled + added
        return Sides(anchored, modelled, correction)

    @property
    def by_source(self) -> Sequence["Sides"]:
        return (self,)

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
            return Difference(Skewed.of(seen), self._trial.level(arm, weights))
        seen -= source[against].dot(weights)
        tried = self._trial.compare(outcome.difference(level), arm, against)
        return Difference(Skewed.of(seen, compared=[against, arm]), tried)


def _averaged(means: list[ArmMeans], counted: Mask) -> ArmMeans:
    """Over the sources and arms that are `counted`. Each source has one weight, the precision of
    its contrasts: were it by arm, a difference in baselines would pass for an effect."""
    inverses = counted / np.maximum([each.sizes for each in means], 1e-300)
    weights = counted / np.maximum(inverses.sum(axis=1, keepdims=True), 1e-300)
    weights /= np.maximum(weights.sum(axis=0), 1e-300)
    weights[0, ~counted.any(axis=0)] = 1.0  # an arm of no size, which is never read
    parts = [
        each.estimate.linear(partial(np.multiply, own[:, None, None]))
        for each, own in zip(means, weights, strict=True)
    ]
    sizes = counted.any(axis=0) / np.maximum((weights**2 * inverses).sum(axis=0), 1e-300)
    return ArmMeans(means[0].outcome, sum(parts[1:], parts[0]), sizes)


@dataclass(frozen=True)
class SeveralSides(Sides):
    """The trial's arm means and several sources'. The other fields are the first source's."""

    parts: Sequence[Sides]
    standing: Mask  # the sources that make up the observational estimate
    vouched: Mask  # those that a bound on the bias is taken to cover
    overlaps: Floats  # (sources, sources): the correlations that shared people give them

    @staticmethod
    def joining(
        parts: Sequence[Sides], standing: Mask, vouched: Mask, overlaps: Floats
    ) -> "SeveralSides":
        first = parts[0].anchored, parts[0].modelled, parts[0].correction
        return SeveralSides(*first, parts, standing, vouched, overlaps)

    def _independent(self, among: Mask) -> list[Sides]:
        """With each shared person counted once: a correlation matrix is at most the diagonal of
        its rows' sums, so each source's variance is multiplied by that."""
        found = list(self.parts)
        for place, factor in enumerate(self.overlaps @ among):
            if factor > 1:
                own = found[place].correction
                wider = replace(own.estimate * factor**0.5, value=own.estimate.value)
                found[place] = replace(
                    found[place], correction=Correction(wider, own.sizes / factor)
                )
        return found

    @cached_property
    def by_source(self) -> Sequence[Sides]:
        return self._independent(np.ones(len(self.parts), dtype=bool))

    @property
    def arms(self) -> list[int]:
        return sorted({arm for part in self.parts for arm in part.arms})

    @cached_property
    def observational(self) -> ArmMeans:
        """From the sources that have every arm that any has or, failing those, from all."""
        means = [part.observational for part in self._independent(self.standing)]
        has = np.array([each.sizes > 0 for each in means]) & self.standing[:, None]
        whole = (has == has.any(axis=0)).all(axis=1, keepdims=True)
        return _averaged(means, has & whole if whole.any() else has)

    @cached_property
    def trusting(self) -> ArmMeans:
        """A mean with positive weights, whose bias is no larger than the largest of theirs."""
        means = [part.trusting for part in self._independent(self.vouched)]
        return _averaged(
            means, np.array([each.sizes > 0 for each in means]) & self.vouched[:, None]
        )
