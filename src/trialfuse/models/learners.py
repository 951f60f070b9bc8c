"""A user's own estimator, in place of the boosted trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.errors import InputError
from trialfuse.models.forests import FOLDS


@dataclass(frozen=True)
class Learners:
    """For each fold, a copy that was fitted without it."""

    copies: tuple[Any, ...]

    def predict(self, features: Floats) -> Floats:
        return np.array([np.ravel(copy.predict(features.T)) for copy in self.copies], dtype=float)

    def without(self, fold: int) -> "Learners":
        return Learners(self.copies[fold : fold + 1])


def fit_learners(
    learner: Any, features: Floats, target: Floats, weights: Floats, folds: Ints
) -> Learners:
    """A learner that takes no weights gets the rows resampled by them."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    copies = []
    for fold in range(FOLDS):
        rows, copy = np.flatnonzero(folds != fold), clone(learner)
        weighting = {"sample_weight": weights[rows] / weights[rows].mean()}
        if not has_fit_parameter(copy, "sample_weight"):
            rows, weighting = rows[systematic_sample(weights[rows], len(rows))], {}
        try:
            copies.append(copy.fit(features.T[rows], target[rows], **weighting))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"`learner` could not be fitted to the residuals: {error} Give a regressor that"
                " takes an array of numbers, whatever the outcome's family."
            ) from error
    return Learners(tuple(copies))
