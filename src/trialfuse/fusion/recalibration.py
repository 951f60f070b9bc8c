"""Where the trial shows that an ordinal model misses some level's share, the trial sets it.

Proportional odds cannot express a treatment that raises both the best and the worst level. No
hypothesis of bias can mend that, since all share the model's form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.fusion.effects import mean_responses
from trialfuse.fusion.predictive import DRAWS, Predictive
from trialfuse.inference.scores import Scores
from trialfuse.tables.table import Table

_CLEAR_MISS = 3.5  # standard errors


@dataclass(frozen=True)
class Recalibrated:
    """A posterior whose chances are multiplied by arm and level, and then normalized."""

    posterior: Predictive
    factors: Floats  # (arms, draws, levels), in antithetic pairs

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        chances = self.posterior.responses(table, arms)
        chances = chances * self.factors[list(arms), : chances.shape[1], :, None]
        return chances / chances.sum(axis=2, keepdims=True)

    def thinned(self, draws: int) -> "Recalibrated":
        return Recalibrated(self.posterior.thinned(draws), self.factors)


def recalibrated(
    posterior: Predictive, modelled: Floats, scores: Scores, seed: int
) -> Recalibrated | None:
    """None if the `modelled` shares (arms, levels) are within noise of the trial's."""
    means, weights = scores.arm_means(), scores.people.weights
    shares = means.estimate.value
    variances = np.diag(means.estimate.covariance).reshape(shares.shape)
    binomial = modelled * (1 - modelled) / means.sizes[:, None]
    deviations = np.sqrt(np.maximum(variances, binomial))
    if np.all(np.abs(shares - modelled) - 1 / means.sizes[:, None] < _CLEAR_MISS * deviations):
        return None
    chances = mean_responses(posterior, scores.trial, len(shares))
    shares, factors = np.maximum(shares, 0.5 / means.sizes[:, None]), np.ones(shares.shape)
    for _ in range(50):  # iterative proportional fitting
        moved = chances * factors[:, :, None]
        factors *= shares / np.average(moved / moved.sum(1, keepdims=True), axis=2, weights=weights)
    noise = np.random.default_rng(seed).standard_normal((DRAWS // 2, 1, *shares.shape))
    noise = (noise * np.array([1.0, -1.0])[:, None, None]).reshape(DRAWS, *shares.shape)
    draws = factors * np.exp(noise * np.minimum(deviations / shares, 1.5))
    return Recalibrated(posterior, np.ascontiguousarray(draws.transpose(1, 0, 2)))
