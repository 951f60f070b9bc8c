"""Chances that a design does not state: of being seen, of an arm, or of belonging to a table."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models.likelihood import predictors
from trialfuse.models.ridge import LEVEL_SCALE, MOST_FITTED_ROWS, MOST_SLOPES, fit_ridge
from trialfuse.models.rows import Block
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.categorical import Multinomial
from trialfuse.outcomes.family import Family

_MOST_BENT = 8  # columns whose squares and products are tried
_FARTHEST = 3.0  # standard deviations, past which a bend goes no further


def _bends(columns: Floats) -> Floats:
    near = np.clip(columns[:_MOST_BENT], -_FARTHEST, _FARTHEST)
    first, second = np.triu_indices(len(near))
    return (near[first] * near[second] - (first == second)[:, None]) / np.sqrt(2.0)


def _matrix(columns: Floats, bent: int) -> Floats:
    ones = np.ones(columns.shape[1])
    return np.vstack([ones, columns, _bends(columns)[:bent], 0 * ones])


@dataclass(frozen=True)
class ChanceModel:
    """A logistic regression of a row's class on standardized columns, the most promising first,
    and on their squares and products as far as the evidence asks."""

    family: Family
    straight: int
    bent: int
    mode: Floats
    information: Floats

    @staticmethod
    def fit(classes: Ints, columns: Floats, weights: Floats) -> "ChanceModel":
        count = int(classes.max()) + 1
        family = Logistic(2) if count == 2 else Multinomial(count)
        columns = columns[: MOST_SLOPES // family.predictors]
        bent = len(_bends(columns[:, :1])[: MOST_SLOPES // family.predictors])
        block = Block(_matrix(columns, bent), 1.0 * classes, weights)
        prior = np.zeros((1, family.predictors)), np.array([LEVEL_SCALE])
        ridge = fit_ridge(family, block, *prior, [(len(columns), 0.0), (bent, 0.0)])
        return ChanceModel(
            family, len(columns), bent, ridge.mode, ridge.log_posterior.information[0]
        )

    def _at(self, points: Floats, columns: Floats) -> Floats:
        """(points, classes, rows)."""
        parts = np.split(columns[: self.straight], range(8192, columns.shape[1], 8192), axis=1)
        linear = (predictors(self.family, points, _matrix(p, self.bent)[:-1]) for p in parts)
        return np.concatenate([self.family.response(*each) for each in linear], axis=2)

    def __call__(self, columns: Floats) -> Floats:
        """(classes, rows)."""
        return self._at(self.mode, columns)[0]

    def log_odds_errors(self, columns: Floats) -> Floats:
        """(classes, rows): the posterior deviation of each one's log odds, by the delta method."""
        steps = np.linalg.inv(np.linalg.cholesky(self.information))
        chances = self._at(np.vstack([self.mode, self.mode + steps]), columns).clip(
            1e-12, 1 - 1e-12
        )
        logs = np.log(chances / (1 - chances))
        return np.linalg.norm(logs[1:] - logs[0], axis=0)


def fitted_chances(classes: Ints, columns: Floats, weights: Floats) -> Floats:
    """(classes, rows), by a `ChanceModel`."""
    # Each class is thinned alike however rare it is, and weighted back.
    steps = 1 + np.bincount(classes) * (classes.max() + 1) // MOST_FITTED_ROWS
    rows = np.concatenate([np.flatnonzero(classes == c)[::step] for c, step in enumerate(steps)])
    weights = weights[rows] * steps[classes[rows]] / steps.min()
    return ChanceModel.fit(classes[rows], columns[:, rows], weights)(columns)
