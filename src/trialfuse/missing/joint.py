"""The joint distribution of covariates, arm and outcome, learned from one table with gaps.

Arm and outcome are part of the fit, so gaps may depend on them as well as on the covariates seen.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.missing.coding import Coding, fit_coding, indicators
from trialfuse.missing.normal import Normal, NormalFit, NormalFitter
from trialfuse.tables.table import Schema, Table

_MARGIN_ROUNDS = 4
_MARGIN_TOLERANCE = 0.015


@dataclass(frozen=True)
class Guide:
    """A linear model of the outcome's score. It places completions, and their weights undo it."""

    outcomes: Floats  # ascending
    scores: Floats  # of `outcomes`, less the intercept
    slopes: Floats  # (features,)
    variance: float  # of the noise, as a share of the score's

    @property
    def is_sharp(self) -> bool:
        """Whether the outcome can narrow a missing covariate down."""
        return self.variance < 0.5

    def wider(self, factor: float) -> "Guide":
        return replace(self, variance=factor * self.variance)

    def centred_scores(self, outcome: Floats) -> Floats:
        return np.interp(outcome, self.outcomes, self.scores)


@dataclass(frozen=True)
class Joint:
    """Its features are those of the covariates, and then the indicators of the arms."""

    coding: Coding
    normal: Normal
    guide: Guide
    raw_guide: Guide | None = None  # between the numbers themselves, not their scores

    @property
    def arm_count(self) -> int:
        return len(self.normal.mean) - len(self.coding.owners) + 1


class JointFitter:
    """Fits the `used` covariates of a table. The others' features stay constant."""

    def __init__(self, table: Table, schema: Schema, coding: Coding, used: Mask) -> None:
        self.table, self.coding, self.used = table, coding, used
        self.outcome_coding = fit_coding(
            [len(schema.outcome.levels)], [(table.outcome, table.weights)]
        )
        self.arms = indicators(table.arm, schema.arm_count)
        others = np.repeat([-1, -2], [len(self.arms), len(self.outcome_coding.owners)])
        self.gaps = np.isnan(table.values) & used[:, None]
        missing = np.vstack([self.gaps[coding.owners], np.zeros((len(others), len(table)), bool)])
        self.em = NormalFitter(missing, table.weights, np.concatenate([coding.owners, others]))

    def joint(self, own_margins: Mask) -> Joint:
        """`own_margins` marks the covariates whose own distributions this table may correct."""
        coding = self.coding
        fit = self.em.fit(self._features(coding, scored=True))
        open_margins = own_margins & (coding.sizes == 0) & self.gaps.any(axis=1)
        open_margins &= coding.quantiles[:, 0] < coding.quantiles[:, -1]
        for _ in range(_MARGIN_ROUNDS if self.em.is_cheap else 0):
            # Scores are standard normal once a margin holds for seen and missing values together.
            deviations = np.sqrt(np.diag(fit.normal.covariance))
            errors = np.hypot(fit.normal.mean, deviations - 1)[: len(coding.owners)]
            biased = np.flatnonzero(open_margins[coding.owners] & (errors > _MARGIN_TOLERANCE))
            if not len(biased):
                break
            coding = self._with_unseen_values(coding, fit, biased)
            fit = self.em.fit(self._features(coding, scored=True), fit.normal)
        kept = slice(len(coding.owners) + len(self.arms))
        normal = Normal(fit.normal.mean[kept], fit.normal.covariance[kept, kept])
        return Joint(coding, normal, self._guide(fit.normal, scored=True))

    def with_raw_guide(self, joint: Joint) -> Joint:
        normal = self.em.fit(self._features(joint.coding, scored=False)).normal
        return replace(joint, raw_guide=self._guide(normal, scored=False))

    def _features(self, coding: Coding, scored: bool) -> Floats:
        covariates = coding.encode(self.table.values, scored)
        covariates[~self.used[coding.owners]] = 0.0
        outcome = self.outcome_coding.encode(self.table.outcome[None], scored)
        return np.vstack([covariates, self.arms, outcome])

    def _with_unseen_values(self, coding: Coding, fit: NormalFit, biased: Ints) -> Coding:
        quantiles = coding.quantiles.copy()
        for feature in biased:
            column = coding.owners[feature]
            gaps = self.gaps[column]
            quantiles[column] = coding.pooled_quantiles(
                column,
                self.table.values[column],
                self.table.weights,
                fit.filled[feature, gaps],
                np.sqrt(fit.left_out[feature, feature] / (gaps @ self.em.shares)),
            )
        return replace(coding, quantiles=quantiles)

    def _guide(self, normal: Normal, scored: bool) -> Guide:
        """Levels get the scores that are best predicted: the first canonical variate."""
        coding, features = self.outcome_coding, np.arange(len(normal.mean))
        count = len(features) - len(coding.owners)
        slopes, residual = normal.regression(features[count:], features[:count])
        whiten = np.linalg.inv(np.linalg.cholesky(normal.covariance[count:, count:]))
        unexplained, axes = np.linalg.eigh(whiten @ residual @ whiten.T)
        variate = axes[:, 0] @ whiten
        intercept = (normal.mean[count:] - normal.mean[:count] @ slopes) @ variate
        levels = np.arange(len(coding.owners) + 1.0)
        outcomes = levels if coding.factor[0] else coding.quantiles[0]
        scores = variate @ coding.encode(outcomes[None], scored) - intercept
        return Guide(outcomes, scores, slopes @ variate, max(float(unexplained[0]), 1e-6))


def with_trial_covariates(joint: Joint, in_trial: Joint, own: Mask, shared: Mask) -> Joint:
    """Add the trial's `own` covariates, by their regression on the `shared` ones."""
    added, given = (np.flatnonzero(part[joint.coding.owners]) for part in (own, shared))
    slopes, residual = in_trial.normal.regression(added, given)
    mean, covariance = joint.normal.mean.copy(), joint.normal.covariance.copy()
    mean[added] = in_trial.normal.mean[added] + (mean - in_trial.normal.mean)[given] @ slopes
    covariance[added] = slopes.T @ covariance[given]
    covariance[:, added] = covariance[:, given] @ slopes
    covariance[np.ix_(added, added)] += residual
    effects = joint.guide.slopes.copy()
    effects[added] = in_trial.guide.slopes[added]
    guide = replace(joint.guide, slopes=effects)
    return Joint(in_trial.coding, Normal(mean, covariance), guide, joint.raw_guide)
