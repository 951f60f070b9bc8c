"""What the terms miss, as columns: learned surfaces over the covariates and the fitted means.

A surface enters the regression like any covariate, alone or times an arm's code. Observational
rows take it from the fold's model that never saw them, so its slope is what it earns out of fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from trialfuse.arrays import Floats, Ints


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

    def values(self, features: Floats) -> Iterator[tuple[Surface, Floats]]:
        for surface in self.surfaces:
            yield surface, surface.models.predict(features).mean(axis=0) - surface.centre
