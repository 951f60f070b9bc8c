"""Each person's prediction and benefit, with intervals that allow for hidden confounding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.fusion.single_index import Completed, SingleIndex
from trialfuse.inference.intervals import TAILS
from trialfuse.missing.noise import alike
from trialfuse.outcomes.hazards import Hazards
from trialfuse.tables.table import Table

# People at once, so that the work stays in the processor's cache.
_BY_MOMENTS, _BY_DRAWS = 2048, 128
_GAPPY_CELLS = 2**17  # completed at once, since each pattern of gaps has its own work to do
_DRAWS = 500


def _batches(places: Ints, size: int) -> Iterator[Ints]:
    return (places[first : first + size] for first in range(0, len(places), size))


def summary_of(draws: Floats, estimate: Floats) -> Floats:
    """(4, rows), as `Predictor.summaries`, from (rows, draws)."""
    ordered, tail = np.sort(draws, axis=1), int(TAILS[0] * (draws.shape[1] + 1)) - 1
    limits = np.minimum(ordered[:, tail], estimate), np.maximum(ordered[:, -1 - tail], estimate)
    return np.stack([estimate, *limits, (draws > 0).mean(axis=1)])


def spanned(summaries: list[Floats]) -> Floats:
    """The first's estimate, within the limits of all."""
    estimate, lower, upper, positive = np.stack(summaries, axis=1)
    return np.stack([estimate[0], lower.min(axis=0), upper.max(axis=0), positive.mean(axis=0)])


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

    @cached_property
    def _read(self) -> Ints:
        """The covariates that any posterior depends on."""
        return np.unique(np.concatenate([each.covariates for each in self._posteriors]))

    def _completed(self, table: Table) -> Iterator[tuple[Ints, Completed]]:
        """Some rows' places, and those people. No one's completions depend on their batch."""
        gappy = np.zeros(len(table), dtype=bool)
        for place in self._read.tolist():
            gappy |= np.isnan(table.values[place])
        for rows in _batches(np.flatnonzero(~gappy), _BY_MOMENTS):
            values = table.take(rows).values
            np.copyto(values, 0.0, where=np.isnan(values))  # never read
            yield rows, Completed(values)
        gaps, read = self._indices[0].posterior.gaps, self._read.tolist()
        for rows in _batches(np.flatnonzero(gappy), _GAPPY_CELLS // max(len(table.values), 1) + 1):
            filled = gaps.complete(table.take(rows), "prediction", read)
            for some in _batches(np.arange(len(rows)), _BY_MOMENTS // filled.values.shape[2]):
                values = filled.values[:, some].mT.reshape(len(table.values), -1)
                yield rows[some], Completed(values, np.exp(filled.log_weights[some].T))

    def _by_moments(self, table: Table, size: int, of: Callable[[Completed], Floats]) -> Floats:
        found, done = np.empty((size, len(table))), 0
        for rows, people in self._completed(table):
            found[:, rows] = of(people)
            progress.advance("Predicting", done := done + len(rows), len(table))
        return found.T

    def _by_draws(self, table: Table, size: int, of: Callable[[Table], Floats]) -> Floats:
        """People who are alike are predicted once."""
        firsts, same = alike(table.values[self._read])
        found = np.empty((size, len(firsts)))
        for some in _batches(np.arange(len(firsts)), _BY_DRAWS):
            found[:, some] = of(table.take(firsts[some]))
            progress.advance("Predicting", int(some[-1]) + 1, len(firsts))
        return found.T[same]

    def means(self, table: Table, arm: int) -> Floats:
        """(rows, outputs)."""
        if self._indices:
            return self._by_moments(table, self.outputs, partial(self._indices[0].means, arm=arm))
        return self._by_draws(
            table, self.outputs, lambda part: self._thinned[0].responses(part, [arm])[0].mean(0)
        )

    def summaries(self, table: Table, arms: Sequence[int], weights: Floats) -> Floats:
        """(rows, 4): the estimate, 95% limits and the chance of being positive, of a weighted sum
        of the outputs under one arm, or of its change from a second arm to the first."""
        steps = np.diff(weights)

        def by_moments(people: Completed) -> Floats:
            return spanned([index.summary(people, arms, weights) for index in self._indices])

        def by_draws(part: Table) -> Floats:
            return spanned([self._summary(each, part, arms, weights) for each in self._thinned])

        if self._indices and ((steps >= 0).all() or (steps <= 0).all()):
            return self._by_moments(table, 4, by_moments)
        found = self._by_draws(table, 4, by_draws)
        if self._indices:  # a middle level, whose estimate must still be that of `means`
            means = [self.means(table, arm) @ weights for arm in arms]
            found[:, 0] = means[0] - sum(means[1:])
        return found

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

        if isinstance(posterior, Draws) and (posterior.misfit or posterior.basis.take_up):
            plain, draws = map(weighed, posterior.responses_and_errors(table, arms))
        else:
            plain = draws = weighed(posterior.responses(table, arms))
        return summary_of(draws, plain.mean(axis=1))
