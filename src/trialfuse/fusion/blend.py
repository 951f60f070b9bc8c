"""Predictions from several sources: a weighted mean of those that each makes with the trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.prediction import Predictor, Question
from trialfuse.fusion.predictive import Predictive
from trialfuse.tables.table import Table
from trialfuse.tables.view import View


@dataclass(frozen=True)
class Blended:
    """A weighted mean of posteriors, draw by draw. Each reads people through its own view."""

    parts: tuple[Predictive, ...]
    views: tuple[View, ...]
    shares: tuple[float, ...]

    @property
    def covariates(self) -> Ints:
        pairs = zip(self.parts, self.views, strict=True)
        places = np.concatenate([view.places[part.covariates] for part, view in pairs])
        return np.unique(places[places >= 0])

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        found = [
            share * part.responses(view(table), arms)
            for part, view, share in zip(self.parts, self.views, self.shares, strict=True)
        ]
        draws = min(each.shape[1] for each in found)
        return np.sum([each[:, :draws] for each in found], axis=0)

    def thinned(self, draws: int) -> "Blended":
        return replace(self, parts=tuple(part.thinned(draws) for part in self.parts))


@dataclass(frozen=True, kw_only=True)
class Blend(Predictor):
    """The limits are averaged as the estimates are. That takes the sources' errors to be wholly
    shared, as their largest part, the trial's, is."""

    fused: Blended
    parts: tuple[Predictor, ...]

    @staticmethod
    def of(parts: Sequence[Predictor], views: Sequence[View], shares: Floats) -> "Blend":
        used = np.flatnonzero(shares).tolist()
        kept, seen = tuple(parts[at] for at in used), tuple(views[at] for at in used)
        fused = Blended(tuple(part.fused for part in kept), seen, tuple(shares[used].tolist()))
        guards = replace(fused, parts=tuple(part.guard or part.fused for part in kept))
        guard = guards if any(part.guard for part in kept) else None
        return Blend(fused=fused, guard=guard, outputs=kept[0].outputs, parts=kept)

    def _members(self, table: Table) -> list[tuple[Predictor, Table, float]]:
        seen = [view(table) for view in self.fused.views]
        return list(zip(self.parts, seen, self.fused.shares, strict=True))

    def by(self, time: float) -> "Blend":
        parts = [part.by(time) for part in self.parts]
        return Blend.of(parts, self.fused.views, np.array(self.fused.shares))

    def means(self, table: Table, arm: int) -> Floats:
        found = [share * part.means(rows, arm) for part, rows, share in self._members(table)]
        return np.sum(found, axis=0)

    def answers(self, table: Table, questions: Sequence[Question]) -> Floats:
        found = [
            share * part.answers(rows, questions) for part, rows, share in self._members(table)
        ]
        return np.sum(found, axis=0)


def predictor_of(posterior: Predictive, outputs: int, by_moments: bool = False) -> Predictor:
    """Without a guard."""
    if not isinstance(posterior, Blended):
        return Predictor(posterior, None, outputs, by_moments)
    parts = [Predictor(part, None, outputs, by_moments) for part in posterior.parts]
    return Blend.of(parts, posterior.views, np.array(posterior.shares))
