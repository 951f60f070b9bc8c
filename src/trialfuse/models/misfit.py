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
from trialfuse.models.products import Product

_UNSEEN_CHI_SQUARED = 30.0  # for each term found, that of those too faint to be found
_IN_THE_EFFECT = 0.5  # of the size of what is unseen in the baseline


@dataclass(frozen=True)
class Misfit:
    variances: Floats  # (codes, predictors): in the slope of the intercept, and of each arm's code
    # Of a learned surface's size, overall and at the person. Saved, so that a model's limits stay.
    left_share: float = 0.6

    def deviations(self, basis: Basis, matrix: Floats, noise: Floats) -> Floats:
        """(codes, predictors, rows): the rows' loadings on independent standard normal errors.
        `noise` is each row's, over the typical."""
        codes = matrix[: basis.base_width, None]
        variances = self.variances[..., None] * codes**2
        surfaces = basis.remainder.surfaces if basis.remainder else ()
        for surface, column in zip(surfaces, matrix[:-1][basis.kinds >= REMAINDER], strict=True):
            size = self.left_share * surface.spread
            variances[surface.code] += size**2 * (codes[surface.code] ** 2 + column**2)
        variances *= np.maximum(noise, 1.0) ** 2  # more stays unseen under more noise
        return np.copysign(np.sqrt(variances), codes)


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
