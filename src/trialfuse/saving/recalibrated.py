"""How format 1 held an ordinal model whose levels' shares were set by the trial."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.predictive import Predictive
from trialfuse.tables.table import Table


@dataclass(frozen=True)
class Recalibrated:
    """A posterior whose chances are multiplied by arm and level, and then normalized."""

    posterior: Predictive
    factors: Floats  # (arms, draws, levels), in antithetic pairs

    @property
    def covariates(self) -> Ints:
        return self.posterior.covariates

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        chances = self.posterior.responses(table, arms)
        chances = chances * self.factors[list(arms), : chances.shape[1], :, None]
        return chances / chances.sum(axis=2, keepdims=True)

    def thinned(self, draws: int) -> "Recalibrated":
        return Recalibrated(self.posterior.thinned(draws), self.factors)
