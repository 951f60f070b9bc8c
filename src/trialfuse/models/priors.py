"""The prior on regression coefficients: a finite mixture of independent normals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, logsumexp
from trialfuse.outcomes.family import Family
from trialfuse.prior_choice import AdaptivePrior, NormalPrior

# The slopes' shared scale runs from 0.09 to 64: real registries have standardized slopes near
# 0.2 and textbook simulations near 11. Its weights follow a half-Cauchy density.
SLOPE_SCALES = 2.0 ** (np.arange(-7, 13) / 2)
_MEDIAN_SCALE = 1.0
_TREATMENT_SCALE = 2.5
_RELATIVE_SCALES = {
    "main": 1.0,
    "spline": 0.5,
    "interaction": 0.7,
    "product": 0.5,
    "modifying product": 0.5,
    "remainder": 1.0,
    "modifying remainder": 0.7,
}


@dataclass(frozen=True)
class ScaleMixture:
    """Coordinates are the family's own parameters (precision zero here: the family gives their
    prior), then each column's coefficients, then those of the padding column."""

    precisions: Floats  # (scales, coordinates)
    log_weights: Floats  # (scales,)

    @cached_property
    def log_precisions(self) -> Floats:
        """Own parameters get 2π, which cancels their share of a normal density's constant."""
        return np.log(np.where(self.precisions > 0, self.precisions, 2 * np.pi))


def scale_mixture(
    prior: AdaptivePrior | NormalPrior, family: Family, column_kinds: Sequence[str]
) -> ScaleMixture:
    if isinstance(prior, NormalPrior):
        deviations, log_weights = np.full((1, len(column_kinds)), float(prior.scale)), np.zeros(1)
    else:
        relative = np.array([_RELATIVE_SCALES.get(kind, 0.0) for kind in column_kinds])
        deviations = np.where(
            relative > 0, prior.scale * SLOPE_SCALES[:, None] * relative, _TREATMENT_SCALE
        )
        log_weights = -np.log(np.cosh(np.log(SLOPE_SCALES / _MEDIAN_SCALE)))
    deviations[:, 0] = family.intercept_scale
    scales, width = len(deviations), family.predictors
    precisions = np.hstack(
        [
            np.zeros((scales, family.own_count)),
            np.repeat(deviations**-2.0, width, axis=1),
            np.ones((scales, width)),
        ]
    )
    return ScaleMixture(precisions, log_weights - logsumexp(log_weights))
