"""The model's own error: what its terms and remainder still miss at each person.

Where the search found products, about as many lie just under what it can detect. Where trees had
much to add, they also left much. Both constants were set on the flexibility study's tuning half.
"""

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.models.products import Product
from trialfuse.models.remainder import Remainder

_UNSEEN_CHI_SQUARED = 8.0  # for each product found, that of one which stayed unseen
LEFT_SHARE = 0.35  # of a surface's size, overall and at the person
_FREQUENCY = 1000.0  # per standard deviation: people who differ at all get unrelated errors


def misfit_variances(
    products: list[Product], remainder: Remainder | None, information: Floats
) -> dict[int, float]:
    """By the intercept or an arm's code, whose slopes have this `information`. A term of
    chi-squared c has a variance of c over that."""
    counts = [
        sum(each.by_arm == (code > 0) for each in products) for code in range(len(information))
    ]
    variances = _UNSEEN_CHI_SQUARED * np.array(counts) / np.maximum(information, 1.0)
    for surface in remainder.surfaces if remainder else ():
        variances[surface.code] += (LEFT_SHARE * surface.spread) ** 2
    return {code: variance for code, variance in enumerate(variances.tolist()) if variance > 0}


def error_columns(variances: Floats, codes: Floats, main: Floats) -> Floats:
    """(2 * codes, rows), from `variances` and `codes` (codes, rows) and some `main` columns.

    Under standard normal slopes, s·cos θ and s·sin θ add a normal error of deviation s to each
    person. θ turns quickly with the covariates, so that the errors cancel in an average.
    """
    turn, sizes = _FREQUENCY * np.linalg.norm(main, axis=0), codes * np.sqrt(variances)
    return np.vstack([sizes * np.cos(turn), sizes * np.sin(turn)])
