"""What the fusion of two tables gives, whichever family of models does it."""

from dataclasses import dataclass
from typing import Protocol

from trialfuse.arrays import Floats, Mask
from trialfuse.fusion.fitted import GapDoubt
from trialfuse.fusion.predictive import Predictive
from trialfuse.tables.table import Table

IDENTIFIABLE, NOT_IDENTIFIABLE = "identifiable", "not identifiable"


@dataclass(frozen=True)
class HypothesisPosterior:
    """The posterior over pairs of a subset and a hypothesis. A pair may stand more than once."""

    covariates: Mask  # (pairs, covariates)
    hypotheses: list[str]
    probabilities: Floats


@dataclass(frozen=True)
class Fusion:
    fused: Predictive
    # Takes nothing about the treatment from the observational table, where `fused` may or may not.
    # For a trial alone, it takes no doubtful term's slope for zero.
    guard: Predictive | None
    over_hypotheses: HypothesisPosterior


@dataclass(frozen=True)
class AdjustmentTest:
    """The CFS test: log P(De | Do, the set adjusts) - log P(De | it does not), by subset."""

    covariates: Mask  # (subsets, covariates)
    log_bayes_factors: Floats
    approximate: Mask | None = None  # close calls left at Laplace's value, for want of time


class Backend(Protocol):
    @property
    def observational(self) -> Predictive:
        """The posterior from the observational table alone."""

    def inclusive(self) -> Predictive | None:
        """That table's fit of all the terms that it cannot rule out, if any is in doubt. An average
        over subsets draws such a slope towards zero, by more than its limits allow for."""

    @property
    def gap_doubt(self) -> GapDoubt | None:
        """None if there are no gaps, or no regression."""

    def prognosis(self, people: Table) -> Floats:
        """(arms, predictors, rows): that posterior's linear predictors."""

    @property
    def frailties(self) -> tuple[float, ...]:
        """How its hazard ratios fade, if they do."""

    def fuse(self) -> Fusion:
        """The posterior that the options' `borrowing` asks for."""

    def adjustment_test(self, boundary_only: bool = False) -> AdjustmentTest: ...

    def findimb(self) -> HypothesisPosterior: ...
