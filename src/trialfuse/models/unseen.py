"""The model's error over times that the observational table hardly shows.

The baseline hazard is free there, but the covariates keep the slopes that they have at other times.
Deaths from an operation may follow other covariates than later deaths do, or none. So each
treatment's log hazard there is doubted by a share of what the covariates do, overall and at the
person. That widens a person's limits, and moves no estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.hazards import Hazards

# Of the most who are ever at risk. Before that, events are too few to have a say in the slopes.
MOSTLY_ENTERED = 0.5


@dataclass(frozen=True)
class Unseen:
    spans: Floats  # (treatments, 2): when each is seen
    centres: Floats  # (treatments, causes): of typical people's linear predictors
    spreads: Floats  # the same
    doubted_share: float = 0.6  # as of a learned surface. Saved, so that a model's limits stay

    def deviations(self, family: Family, own: Floats, eta: Floats, arms: Sequence[int]) -> Floats:
        """(arms, treatments, causes, rows): `eta`'s loadings on each treatment's standard normal
        error, which acts on its unseen part of the cumulative hazard."""
        assert isinstance(family, Hazards)
        at, unseen = list(arms), 1 - family.shares_within(self.spans, own)
        sizes = np.hypot(eta - self.centres[at, :, None], self.spreads[at, :, None])
        sizes *= self.doubted_share * unseen[at, :, None]
        return np.eye(len(self.spans))[at, :, None, None] * sizes[:, None]
