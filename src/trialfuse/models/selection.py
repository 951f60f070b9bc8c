"""How those who comply differ from those who do not, in ways that no covariate shows.

Someone complies if a hidden logistic variable is high enough, and the linear predictors lean on
that variable (Heckman 1979; Dubin and McFadden 1984). With a chance p of complying and its entropy
H, the variable's mean is H/p among those who do and -H/(1 - p) among the others. On a curved link
that matters: a treatment which halves a risk does more if the sickest take it.

The lean is learned among people who took the same treatment under different assignments, so it
holds nothing of any treatment's effect.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.models.likelihood import predictors
from trialfuse.models.ridge import LEVEL_SCALE, MOST_SLOPES, fit_ridge
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

_SUREST = 0.01  # the chance past which the hidden mean grows no further: few people show it there
_STEP = 0.05
_LEAN_SCALE = 0.35  # a priori: where half comply, they differ from the others by about one logit


def _hidden_means(chances: Floats, complied: Mask) -> Floats:
    p = chances.clip(_SUREST, 1 - _SUREST)
    entropy = -p * np.log(p) - (1 - p) * np.log1p(-p)
    return entropy * (complied - chances) / (p * (1 - p))


@dataclass(frozen=True)
class Selection:
    leans: Floats  # (arms, predictors)
    errors: Floats  # (arms, predictors): their posterior deviations
    convexities: Floats  # (predictors,): g''/g' of the responses g, among the trial's people

    def offsets(self, arm: int, treatments: list[int], chances: Floats, more: float) -> Floats:
        """(treatments, predictors, rows): added to the predictors of those who take each, by these
        `chances`, if the leans are `more` errors higher. Less Jensen's gap, so that assignment does
        nothing if the treatments are alike."""
        own, leans = np.equal(treatments, arm)[:, None], self.leans[arm] + more * self.errors[arm]
        found = leans[:, None] * _hidden_means((own * chances).sum(axis=0), own)[:, None]
        bends = np.copysign(np.maximum(np.abs(self.convexities), 1e-6), self.convexities)[:, None]
        return found - np.log((chances[:, None] * np.exp(bends * found)).sum(axis=0)) / bends


def _convexities(family: Family, eta: Floats, own: Floats) -> Floats:
    """By least squares over the rows and outputs."""
    steps = _STEP * np.eye(family.predictors)[..., None]
    low, middle, high = (
        family.response(eta + side * steps, own.repeat(len(steps), axis=0)) for side in (-1, 0, 1)
    )
    slopes, bends = (high - low) / (2 * _STEP), (high - 2 * middle + low) / _STEP**2
    return (slopes * bends).sum(axis=(1, 2)) / ((slopes**2).sum(axis=(1, 2)) + 1e-100)


def fit_selection(
    family: Family, trial: Table, columns: Floats, complying: dict[int, Floats], arms: int
) -> Selection | None:
    """`columns` are standardized covariates, and `complying` has everyone's chance of that in each
    arm where it is in doubt. None if no treatment was taken in two arms."""
    received = trial.extras["received"].astype(np.intp)
    crossed = np.unique(received[received != trial.arm])
    if not (complying and (rows := np.isin(received, crossed)).any()):
        return None
    hidden = [
        (trial.arm == arm) * _hidden_means(chances, received == arm)
        for arm, chances in complying.items()
    ]
    # Unshrunk, the chances keep what the covariates say of take-up from passing for selection.
    free = [np.ones(len(trial)), *(received == crossed[1:, None]), *complying.values()]
    columns = columns[: MOST_SLOPES // family.predictors]
    matrix = np.vstack([*free, *hidden, columns, np.zeros(len(trial))])[:, rows]
    people = replace(trial, arm=received).take(rows)
    block = Block(matrix, people.outcome_columns, people.weights)
    scales = np.repeat([LEVEL_SCALE, _LEAN_SCALE], [len(free), len(hidden)])
    means = np.zeros((len(scales), family.predictors))
    found = fit_ridge(family, block, means, scales, [(len(columns), 0.0)])
    deviations = np.sqrt(np.diag(np.linalg.inv(found.log_posterior.information[0])))
    slopes = np.stack([found.mode[0], deviations])[:, family.own_count :]
    by_arm = np.zeros((2, arms, family.predictors))
    by_arm[:, list(complying)] = slopes.reshape(2, -1, family.predictors)[
        :, len(free) : len(scales)
    ]
    at = predictors(family, found.mode, matrix[:-1])
    return Selection(by_arm[0], by_arm[1], _convexities(family.under(int(crossed[0])), *at))
