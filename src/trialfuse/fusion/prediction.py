"""Each person's prediction and benefit, with intervals that allow for hidden confounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.fusion.single_index import SingleIndex
from trialfuse.inference.intervals import TAILS
from trialfuse.outcomes.hazards import Hazards
from trialfuse.tables.table import Table

# People at once, so that the work stays in the processor's cache.
_BY_MOMENTS, _BY_DRAWS = 2048, 128
_DRAWS = 500


@dataclass(frozen=True)
class Predictor:
    """Estimates come from `fused`. Intervals span its own and the `guard`'s, which takes the
    treatment's effect from the trial alone, so they hold under a bias that the trial cannot see."""

    fused: Predictive
    guard: Predictive | None
    outputs: int
    by_moments: bool = False  # wherever a `SingleIndex` serves; otherwise always by draws

    @cached_property
    def _posteriors(self) -> list[Predictive]:
        return [each for each in (self.fused, self.guard) if each is not None]

    @cached_property
    def _thinned(self) -> list[Predictive]:
        return [posterior.thinned(_DRAWS) for posterior in self._posteriors]

    @cached_property
    def _indices(self) -> list[SingleIndex]:
        """One for each posterior, or none."""
        single = [p for p in self._posteriors if isinstance(p, Draws) and p.family.predictors == 1]
        serves = self.by_moments and len(single) == len(self._posteriors)
        return list(map(SingleIndex, single)) if serves else []

    def by(self, time: float) -> "Predictor":
        """Of a time to an event: the one whose only output is the risk by that `time`."""

        def moved(posterior: Predictive) -> Draws:
            assert isinstance(posterior, Draws) and isinstance(posterior.family, Hazards)
            return replace(posterior, family=replace(posterior.family, time=time))

        guard = self.guard and moved(self.guard)
        return replace(self, fused=moved(self.fused), guard=guard, outputs=1)

    def _parts(self, table: Table) -> Iterator[tuple[Ints, Table, bool]]:
        """Some rows' places, those rows, and whether moments serve them. Averaging over a gap
        takes draws. The choice is each row's own, so that no result depends on its batch."""
        complete = np.full(len(table), bool(self._indices))
        for place in {at for index in self._indices for at in index.posterior.covariates.tolist()}:
            complete &= ~np.isnan(table.values[place])
        done = 0
        for by_moments, size in ((True, _BY_MOMENTS), (False, _BY_DRAWS)):
            places = np.flatnonzero(complete == by_moments)
            for first in range(0, len(places), size):
                part = table.take(rows := places[first : first + size])
                if by_moments:
                    np.copyto(part.values, 0.0, where=np.isnan(part.values))  # never read
                yield rows, part, by_moments
                progress.advance("Predicting", done := done + len(rows), len(table))

    def means(self, table: Table, arm: int) -> Floats:
        """(rows, outputs)."""
        found = np.empty((self.outputs, len(table)))
        for rows, part, by_moments in self._parts(table):
            if by_moments:
                found[:, rows] = self._indices[0].means(part.values, arm)
            else:
                found[:, rows] = self._thinned[0].responses(part, [arm])[0].mean(axis=0)
        return found.T

    def summaries(self, table: Table, arms: Sequence[int], weights: Floats) -> Floats:
        """(rows, 4): the estimate, 95% limits and the chance of being positive, of a weighted sum
        of the outputs under one arm, or of its change from a second arm to the first."""
        found, steps = np.empty((4, len(table))), np.diff(weights)
        monotone = (steps >= 0).all() or (steps <= 0).all()
        for rows, part, by_moments in self._parts(table):
            if by_moments and monotone:
                each = [index.summary(part.values, arms, weights) for index in self._indices]
            else:
                each = [self._summary(p, part, arms, weights) for p in self._thinned]
                if by_moments:  # a middle level, whose estimate must still be that of `means`
                    means = [weights @ self._indices[0].means(part.values, arm) for arm in arms]
                    each[0][0] = means[0] - sum(means[1:])
            estimate, lower, upper, positive = np.stack(each, axis=1)
            found[:, rows] = (
                estimate[0],
                lower.min(axis=0),
                upper.max(axis=0),
                positive.mean(axis=0),
            )
        return found.T

    @staticmethod
    def _summary(
        posterior: Predictive, table: Table, arms: Sequence[int], weights: Floats
    ) -> Floats:
        used = np.flatnonzero(weights)

        def weighed(responses: Floats) -> Floats:
            if len(used) == 1 and weights[used[0]] == 1:
                values = responses[:, :, used[0]]
            else:
                values = np.einsum("o,ador->adr", weights, responses)
            return np.ascontiguousarray((values[0] - values[1] if len(arms) > 1 else values[0]).T)

        if isinstance(posterior, Draws) and posterior.misfit:
            plain, draws = map(weighed, posterior.responses_and_errors(table, arms))
        else:
            plain = draws = weighed(posterior.responses(table, arms))
        estimate = plain.mean(axis=1)
        draws.sort(axis=1)
        tail = int(TAILS[0] * (draws.shape[1] + 1)) - 1
        lower, upper = (
            np.minimum(draws[:, tail], estimate),
            np.maximum(draws[:, -1 - tail], estimate),
        )
        return np.stack([estimate, lower, upper, (draws > 0).mean(axis=1)])
