"""What the terms miss, as columns: learned surfaces over the covariates and the fitted means.

A surface enters the regression like any covariate, alone or times an arm's code. Observational
rows take it from the fold's model that never saw them, so its slope is what it earns out of fold.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from trialfuse.arrays import Floats, Ints

# A surface's error at a person is the spread of its folds' values, and a share of its own size:
# where trees had much to add, they also left much. Set on the flexibility study's tuning half.
_ERROR_SHARE = 0.5
_FREQUENCY = 1000.0  # per standard deviation: people who differ at all get unrelated errors


class FoldModels(Protocol):
    """For each fold, a model that was fitted without it."""

    def predict(self, features: Floats) -> Floats:
        """(features, rows) to (folds, rows)."""

    def without(self, fold: int) -> "FoldModels":
        """Only the model that never saw this fold."""


@dataclass(frozen=True)
class Surface:
    models: FoldModels
    code: int  # the column that it multiplies: the intercept, or one of the arms' codes
    centre: float
    spread: float


@dataclass(frozen=True)
class Features:
    """What the surfaces read: some covariates, then some linear predictors of the terms."""

    covariates: Ints
    ranks: dict[int, Floats]  # by factor: each level's place, in the order of its mean prediction
    columns: Ints  # of the basis: the fitted terms
    slopes: Floats  # (linear predictors, columns)
    arms: Ints  # (linear predictors,): the arm that each is under


@dataclass(frozen=True)
class Remainder:
    features: Features
    surfaces: tuple[Surface, ...]

    def without(self, fold: int) -> "Remainder":
        surfaces = (replace(each, models=each.models.without(fold)) for each in self.surfaces)
        return replace(self, surfaces=tuple(surfaces))

    def columns(self, features: Floats, base: Floats) -> Floats:
        """(3 * surfaces, rows): each surface, standardized, and then two columns of its error.

        Under standard normal slopes, s·cos θ and s·sin θ add a normal error of deviation s to each
        person. θ turns quickly with the features, so that the errors cancel in an average.
        """
        result = np.empty((3, len(self.surfaces), features.shape[1]))
        turn = _FREQUENCY * np.sqrt(np.arange(len(features)) + 2) @ features
        circle = np.cos(turn), np.sin(turn)
        for surface, (value, *errors) in zip(self.surfaces, result.swapaxes(0, 1), strict=True):
            by_fold, code = surface.models.predict(features) - surface.centre, base[surface.code]
            mean = by_fold.mean(axis=0)
            value[:] = code * mean / surface.spread
            variance = by_fold.var(axis=0) + _ERROR_SHARE**2 * (mean**2 + surface.spread**2) / 2
            for error, side in zip(errors, circle, strict=True):
                error[:] = code * np.sqrt(variance) * side
        return result.reshape(-1, features.shape[1])
