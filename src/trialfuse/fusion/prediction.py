"""Each person's prediction and benefit, with intervals that allow for hidden confounding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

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


def _responses(posterior: Predictive, table: Table, arms: Sequence[int]) -> Floats:
    """(1 or 2, arms, draws, outputs, rows): the last hold the model's own error, if it has any."""
    if isinstance(posterior, Draws) and posterior.has_errors:
        return posterior.responses_and_errors(table, arms)
    return posterior.responses(table, arms)[None]


class Question(NamedTuple):
    """A weighted sum of the outputs under one arm, or its change from a second arm to the first."""

    arms: Sequence[int]
    weights: Floats

    @property
    def is_monotone(self) -> bool:
        steps = np.diff(self.weights)
        return bool((steps >= 0).all() or (steps <= 0).all())

    def of(self, responses: Floats, arms: list[int]) -> Floats:
        """Its summary, from the `_responses` under these `arms`."""
        used = np.flatnonzero(self.weights)

        def weighed(arm: int) -> Floats:
            own = responses[:, arms.index(arm)]
            if len(used) == 1 and self.weights[used[0]] == 1:
                return own[:, :, used[0]]
            return np.einsum("o,edor->edr", self.weights, own)

        first, *others = map(weighed, self.arms)
        draws = np.ascontiguousarray((first - others[0] if others else first).mT)
        return summary_of(draws[-1], draws[0].mean(axis=1))


@dataclass(frozen=True)
class Predictor:
    """Estimates come from `fused`. Intervals span its own and the `guard`'s, which takes the
    treatment's effect from the trial alone, so they hold under a bias that the trial cannot see.
    For a trial alone, the guard is the fit of every term that is in doubt."""

    fused: Predictive
    guard: Predictive | None
    outputs: int
    by_moments: bool = False  # wherever a `SingleIndex` serves; otherwise always by draws
    # (draws, arms, outputs): the mean responses, if the effect's ratio varies but its difference
    # may be the same for all. Modifiers only approach that, so a benefit's limits span theirs too.
    averages: Floats | None = None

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
        return replace(self, fused=moved(self.fused), guard=guard, outputs=1, averages=None)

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

    def _by_moments(
        self, table: Table, shape: tuple[int, ...], of: Callable[[Completed], Floats]
    ) -> Floats:
        found, done = np.empty((*shape, len(table))), 0
        for rows, people in self._completed(table):
            found[..., rows] = of(people)
            progress.advance("Predicting", done := done + len(rows), len(table))
        return np.moveaxis(found, -1, 0)

    def _by_draws(
        self,
        table: Table,
        shape: tuple[int, ...],
        of: Callable[[Table], Floats],
        size: int = _BY_DRAWS,
    ) -> Floats:
        """People who are alike are predicted once."""
        firsts, same = alike(table.values[self._read])
        found = np.empty((*shape, len(firsts)))
        for some in _batches(np.arange(len(firsts)), size):
            found[..., some] = of(table.take(firsts[some]))
            progress.advance("Predicting", int(some[-1]) + 1, len(firsts))
        return np.moveaxis(found, -1, 0)[same]

    def means(self, table: Table, arm: int) -> Floats:
        """(rows, outputs)."""
        shape = (self.outputs,)
        if self._indices:
            return self._by_moments(table, shape, partial(self._indices[0].means, arm=arm))
        return self._by_draws(
            table, shape, lambda part: self._thinned[0].responses(part, [arm])[0].mean(0)
        )

    def summaries(self, table: Table, arms: Sequence[int], weights: Floats) -> Floats:
        """(rows, 4): the estimate, 95% limits and the chance of being positive, of a `Question`."""
        return self.answers(table, [Question(arms, weights)])[:, 0]

    def answers(self, table: Table, questions: Sequence[Question]) -> Floats:
        """(rows, questions, 4): several `summaries`, which share their completions or draws."""
        found = self._answers(table, questions)
        for place, (arms, weights) in enumerate(questions):
            if self.averages is not None and len(arms) == 2:
                draws = (self.averages[:, arms[0]] - self.averages[:, arms[1]]) @ weights
                _, lower, upper, _ = summary_of(draws[None], draws.mean(keepdims=True))
                found[:, place, 1] = np.minimum(found[:, place, 1], lower)
                found[:, place, 2] = np.maximum(found[:, place, 2], upper)
        return found

    def _answers(self, table: Table, questions: Sequence[Question]) -> Floats:
        arms, shape = sorted({arm for each in questions for arm in each.arms}), (len(questions), 4)

        def by_moments(people: Completed) -> Floats:
            found = [
                [index.summary(people, *each) for index in self._indices] for each in questions
            ]
            return np.stack(list(map(spanned, found)))

        def by_draws(part: Table) -> Floats:
            drawn = [_responses(each, part, arms) for each in self._thinned]
            found = [[each.of(responses, arms) for responses in drawn] for each in questions]
            return np.stack(list(map(spanned, found)))

        if self._indices and all(each.is_monotone for each in questions):
            return self._by_moments(table, shape, by_moments)
        found = self._by_draws(table, shape, by_draws, -(-2 * _BY_DRAWS // max(len(arms), 2)))
        if self._indices:  # a middle level, whose estimate must still be that of `means`
            means = {arm: self.means(table, arm) for arm in arms}
            for place, ((first, *others), weights) in enumerate(questions):
                found[:, place, 0] = (means[first] - sum(means[arm] for arm in others)) @ weights
        return found
