"""A continuous outcome on the probability scale."""

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.outcomes.family import Family


def residual_deviations(family: Family, own: Floats) -> Floats:
    """(draws, 1, 1), in the outcome's units."""
    unit = family.unit(own)[:, None, None]
    return family.response(unit, own) - family.response(np.zeros(unit.shape), own)


def chances_below(family: Family, means: Floats, own: Floats, edges: Floats) -> Floats:
    """(draws, edges, rows), from `means` (draws, 1, rows)."""
    from scipy.special import ndtr

    return ndtr((edges[:, None] - means) / np.maximum(residual_deviations(family, own), 1e-300))
