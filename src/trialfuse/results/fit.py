"""Everything that an analysis of two tables found. It holds no one's row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from trialfuse import __version__
from trialfuse.checks.populations import Populations
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.verdict import Verdict
from trialfuse.options import Options
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description

NEEDS_BOTH = "This compares a trial with an observational table. Fit again with one beside it."


@dataclass(frozen=True)
class FindImb:
    """What the published FindIMB concludes."""

    covariates: tuple[str, ...]  # the most probable interventional boundary, without the treatment
    probability: float  # that it is the interventional boundary
    probability_causal: float  # that it is that and also a causal boundary
    probability_identifiable: float  # that the observational boundary is a causal one
    hypotheses: pd.DataFrame


@dataclass(frozen=True)
class Leader:
    """Of several arms, the one with the highest anchored mean, or with the lowest."""

    arm: Label
    highest: bool
    rivals: tuple[Label, ...]  # those that may in truth take its place, at 95% confidence
    lead: float  # over the next


@dataclass(frozen=True)
class FitRecord:
    description: Description
    options: Options
    boundary: BoundaryRecord
    effects: pd.DataFrame
    arm_means: pd.DataFrame
    population: str
    populations: Populations
    judged: Verdict | None  # None for a trial alone; of several sources, the least favourable
    hypotheses: pd.DataFrame
    borrowed: float
    predictor: Predictor
    version: str = __version__  # of the release that made it
    medians: pd.DataFrame | None = None  # of a time to an event
    source_name: str = "observational"  # of a lone source
    sources: Mapping[str, "SourceRecord"] = field(default_factory=dict)  # if there are several
    leaders: tuple[Leader, ...] = ()
    compliers: pd.DataFrame | None = None  # like `effects`, if the treatment taken is known

    @property
    def by_source(self) -> dict[str, "FitRecord"]:
        """Each source's own record."""
        lone = {} if self.description.alone else {self.source_name: self}
        return {name: each.fit for name, each in self.sources.items()} or lone

    @property
    def verdict(self) -> Verdict:
        """For whatever compares the two tables."""
        if self.judged is None:
            raise InputError(NEEDS_BOTH)
        return self.judged


@dataclass(frozen=True)
class SourceRecord:
    """One of several sources."""

    fit: FitRecord  # of this source beside the trial, with the common anchored estimate
    share: float  # in the predictions
