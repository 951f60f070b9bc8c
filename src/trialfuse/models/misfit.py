"""The model's own error: what its form may still miss of each person's linear predictors.

The rows cannot measure it, since whatever they could show has become a term. So it is inferred from
what they did show, by rules whose constants were set on the flexibility study's usual and rough
designs. It widens a person's limits, and moves no estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.models.basis import REMAINDER, Basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.products import Product
from trialfuse.outcomes.family import Family

_UNSEEN_CHI_SQUARED = 30.0  # for each term found, that of those too faint to be found
_IN_THE_EFFECT = 0.5  # of the size of what is unseen in the baseline
_STEP = 0.01


@dataclass(frozen=True)
class Misfit:
    variances: Floats  # (codes, predictors): in the slope of the intercept, and of each arm's code
    # (2, predictors): the range in which a link to chances is trusted. It is measured from the
    # intercept, so that the same people are ordinary when the trial's baseline is another.
    ordinary: Floats | None
    # The shares are fields, so that a saved model keeps the limits that it was saved with.
    left_share: float = 0.6  # of a learned surface's size, overall and at the person
    # Of the distance past the ordinary range. Links that agree there, as the logit and the probit
    # do, part by about so much in the tails, where few events tell them apart.
    tail_share: float = 0.4

    def deviations(self, basis: Basis, matrix: Floats, eta: Floats, noise: Floats) -> Floats:
        """(codes, predictors, rows): the rows' loadings on independent standard normal errors.
        `eta` is as for `ordinary`, and `noise` is each row's, over the typical."""
        codes = matrix[: basis.base_width, None]
        variances = self.variances[..., None] * codes**2
        surfaces = basis.remainder.surfaces if basis.remainder else ()
        for surface, column in zip(surfaces, matrix[:-1][basis.kinds >= REMAINDER], strict=True):
            size = self.left_share * surface.spread
            variances[surface.code] += size**2 * (codes[surface.code] ** 2 + column**2)
        variances *= np.maximum(noise, 1.0) ** 2  # more stays unseen under more noise
        if self.ordinary is not None:
            variances[0] += (self.tail_share * (eta - eta.clip(*self.ordinary[..., None]))) ** 2
        return np.copysign(np.sqrt(variances), codes)


def from_intercept(family: Family, point: Floats, matrix: Floats) -> Floats:
    """(predictors, rows): the linear predictors at one `point`, without the first column's part."""
    eta = predictors(family, point, matrix)[0][0]
    return eta - point[0, family.own_count :][: family.predictors, None]


def ordinary_range(family: Family, point: Floats, matrix: Floats, weights: Floats) -> Floats | None:
    """(2, predictors): one deviation about the mean of the rows' linear predictors, with each row
    weighted by how fast its chances move there."""
    if not family.gives_chances:
        return None
    eta, own = predictors(family, point, matrix)
    steps = _STEP * np.eye(family.predictors + 1, family.predictors, -1)[..., None]
    chances = family.response(eta + steps, own.repeat(len(steps), axis=0))
    sways = weights * np.abs(chances[1:] - chances[0]).sum(axis=1) + 1e-300
    eta = from_intercept(family, point, matrix)
    centres = np.average(eta, axis=1, weights=sways)
    spreads = np.sqrt(np.average((eta - centres[:, None]) ** 2, axis=1, weights=sways))
    return np.stack([centres - spreads, centres + spreads])


def unseen_variances(products: Sequence[Product], curves: int, information: Floats) -> Floats:
    """Of a form that is not additive. A term of chi-squared c has a variance of c over its slope's
    `information` (codes, predictors). Unseen terms are as large as those seen, also for an arm or
    a level that the table hardly has, so the arms' codes and the predictors share their mean."""
    shared = np.full(information.shape, information[0].mean())
    shared[1:] = information[1:].sum() / max(information[1:].size, 1)
    modifying = sum(each.by_arm for each in products)
    counts = np.where(np.arange(len(information)), modifying, len(products) - modifying + curves)
    variances = _UNSEEN_CHI_SQUARED * counts[:, None] / np.maximum(shared, 1.0)
    variances[1:] += _IN_THE_EFFECT**2 * variances[0]
    return variances
