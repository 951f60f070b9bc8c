"""A trial's arm means for other people (Dahabreh and others 2020): the working model's mean over
them, plus the trial's residuals weighted by the odds of belonging to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.inference.anchored import Anchoring, predictive_columns
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.design import Design
from trialfuse.inference.scores import Scores
from trialfuse.inference.working_model import Regressors
from trialfuse.models.chances import fitted_chances
from trialfuse.tables.table import Table

UNREACHED = 0.05  # a share past which the user is warned; a few lie beyond any sample by chance


@dataclass(frozen=True)
class Transport:
    scores: Scores
    odds: Floats  # (the trial's rows,)
    target: Design
    predicted: Floats  # (arms, outputs, the target's rows)
    unreached: Mask  # the target's rows with higher odds than anyone in the trial

    def arm_means(self, in_trial: Mask, inside: Mask) -> tuple[ArmMeans, ArmMeans]:
        """For a group of the people: with the working model, and by the odds alone."""
        odds, modelled = self.odds * in_trial, self.target.mean(self.predicted, inside)
        return self.scores.arm_means(odds, modelled), self.scores.unadjusted().arm_means(odds)


def transport(
    anchoring: Anchoring, people: Table, prognosis: Callable[[Table], Floats | None]
) -> Transport:
    trial, target = anchoring.scores.people, Design.of_sample(people)
    # What the other people lack cannot carry the effect to them, so the trial does without it too.
    lacking = np.isnan(people.values).all(axis=1, keepdims=True)
    shared = replace(trial, values=np.where(lacking, np.nan, trial.values), extras={})
    ours, theirs = (anchoring.regressors(t, prognosis(t)) for t in (shared, target.table))
    scores, model = anchoring.fitted_on(ours)

    both = Regressors(
        np.hstack([ours.covariates, theirs.covariates]),
        np.concatenate([ours.prognosis, theirs.prognosis], axis=2),
    )
    weights = [
        each.table.weights * each.weights / each.weights.mean() for each in (scores.design, target)
    ]
    belongs = np.repeat([0, 1], [len(ours), len(theirs)])
    chances = fitted_chances(belongs, predictive_columns(both), np.concatenate(weights))
    odds, their_odds = np.split(chances[1] / np.maximum(chances[0], 1e-12), [len(ours)])
    return Transport(
        scores, odds, target, model.predict(theirs), their_odds > odds.max() * (1 + 1e-9)
    )
