"""Each person's prediction and benefit, with intervals that allow for hidden confounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats
from trialfuse.fusion.predictive import Predictive
from trialfuse.tables.table import Table

_PEOPLE_AT_ONCE = 128
_DRAWS = 500


def _in_parts(table: Table) -> Iterator[Table]:
    for first in range(0, len(table), _PEOPLE_AT_ONCE):
        yield table.take(slice(first, first + _PEOPLE_AT_ONCE))
        progress.advance("Predicting", first + _PEOPLE_AT_ONCE, len(table))


@dataclass(frozen=True)
class Predictor:
    """Estimates come from `fused`. Intervals span its own and the `guard`'s, which takes the
    treatment's effect from the trial alone, so they hold under a bias that the trial cannot see."""

    fused: Predictive
    guard: Predictive | None
    outputs: int

    def means(self, table: Table, arm: int) -> Floats:
        """(rows, outputs)."""
        fused = self.fused.thinned(_DRAWS)
        parts = [fused.responses(part, [arm])[0].mean(axis=0).T for part in _in_parts(table)]
        return np.vstack([np.empty((0, self.outputs)), *parts])

    def summaries(self, table: Table, arms: Sequence[int], weights: Floats) -> Floats:
        """(rows, 4): the estimate, 95% limits and the chance of being positive, of a weighted sum
        of the outputs under one arm, or of its change from a second arm to the first."""
        parts = [np.empty((0, 4))]
        posteriors = [p.thinned(_DRAWS) for p in (self.fused, self.guard) if p is not None]
        for part in _in_parts(table):
            found = [self._summary(posterior, part, arms, weights) for posterior in posteriors]
            estimate, lower, upper, positive = np.stack(found, axis=1)
            limits = lower.min(axis=0), upper.max(axis=0)
            parts.append(np.column_stack([estimate[0], *limits, positive.mean(axis=0)]))
        return np.vstack(parts)

    @staticmethod
    def _summary(
        posterior: Predictive, table: Table, arms: Sequence[int], weights: Floats
    ) -> Floats:
        responses, used = posterior.responses(table, arms), np.flatnonzero(weights)
        if len(used) == 1 and weights[used[0]] == 1:
            values = responses[:, :, used[0]]
        else:
            values = np.einsum("o,ador->adr", weights, responses)
        draws = np.ascontiguousarray((values[0] - values[1] if len(arms) > 1 else values[0]).T)
        estimate = draws.mean(axis=1)
        draws.sort(axis=1)
        tail = int(0.025 * (draws.shape[1] + 1)) - 1
        lower, upper = (
            np.minimum(draws[:, tail], estimate),
            np.maximum(draws[:, -1 - tail], estimate),
        )
        return np.stack([estimate, lower, upper, (draws > 0).mean(axis=1)])
