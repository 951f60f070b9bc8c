"""Chances that a design does not state: of being seen, of an arm, or of belonging to a table."""

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.inference.ridge import LEVEL_SCALE, fit_ridge
from trialfuse.inference.working_model import MOST_FITTED_ROWS, MOST_SLOPES
from trialfuse.models.likelihood import predictors
from trialfuse.models.rows import Block
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.categorical import Multinomial

_MOST_BENT = 8  # columns whose squares and products are tried
_FARTHEST = 3.0  # standard deviations, past which a bend goes no further


def _bends(columns: Floats) -> Floats:
    near = np.clip(columns[:_MOST_BENT], -_FARTHEST, _FARTHEST)
    first, second = np.triu_indices(len(near))
    return (near[first] * near[second] - (first == second)[:, None]) / np.sqrt(2.0)


def fitted_chances(classes: Ints, columns: Floats, weights: Floats) -> Floats:
    """(classes, rows): a logistic regression of each row's class on standardized `columns`, the
    most promising first, and on their squares and products as far as the evidence asks."""
    count = int(classes.max()) + 1
    family = Logistic(2) if count == 2 else Multinomial(count)
    columns = columns[: MOST_SLOPES // family.predictors]
    bent = len(_bends(columns[:, :1])[: MOST_SLOPES // family.predictors])

    def matrix(rows: Ints | slice) -> Floats:
        straight = columns[:, rows]
        ones = np.ones(straight.shape[1])
        return np.vstack([ones, straight, _bends(straight)[:bent], 0 * ones])

    # Each class is thinned alike however rare it is, and weighted back.
    steps = 1 + np.bincount(classes) * count // MOST_FITTED_ROWS
    rows = np.concatenate([np.flatnonzero(classes == c)[::step] for c, step in enumerate(steps)])
    block = Block(
        matrix(rows), 1.0 * classes[rows], weights[rows] * steps[classes[rows]] / steps.min()
    )
    prior = np.zeros((1, family.predictors)), np.array([LEVEL_SCALE])
    mode = fit_ridge(family, block, *prior, [(len(columns), 0.0), (bent, 0.0)]).mode
    parts = (matrix(slice(first, first + 8192))[:-1] for first in range(0, len(classes), 8192))
    return np.hstack([family.response(*predictors(family, mode, part))[0] for part in parts])
