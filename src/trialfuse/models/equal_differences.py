"""A treatment that adds the same amount δ for everyone. On a log link that is log(1 + δ / mean),
which modifiers can only approach, and then every prognostic covariate passes for one."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.models.boosting import features_of
from trialfuse.models.remainder import Remainder, Surface
from trialfuse.models.residuals import Residuals
from trialfuse.outcomes.amount import TwoPart

_LEAST_RATIO = 0.05  # of a mean that a difference would take below zero


@dataclass(frozen=True)
class EqualDifferences:
    """A surface's model: a weighted sum of the arms' log ratios to one arm's mean."""

    feature: int  # the log of that mean
    differences: Floats  # (arms,)
    weights: Floats  # (arms,)

    def predict(self, features: Floats) -> Floats:
        ratios = 1 + self.differences[:, None] * np.exp(-features[self.feature].clip(-30.0))
        return self.weights[None] @ np.log(np.maximum(ratios, _LEAST_RATIO))

    def without(self, fold: int) -> "EqualDifferences":
        return self


def equal_differences(found: Residuals, everything: bool) -> Remainder | None:
    """A surface for the intercept and for each of the arms' codes, if an amount that is never zero
    seems to have modifiers. A later learner may read `everything`."""
    basis, family, table = found.basis, found.family, found.table
    if not (isinstance(family, TwoPart) and not family.has_zeros):
        return None
    read, arms = features_of(found, everything), np.arange(basis.base_width)
    if len(read.arms) < 2:
        return None
    logs = np.array(
        [read.slopes[0] @ basis.matrix(table.values, 0 * table.arm + a)[read.columns] for a in arms]
    )
    lower = int(np.average(logs[read.arms], axis=1, weights=table.weights).argmin())
    base, means = logs[read.arms[lower]], np.exp(logs)
    # Weighted as the likelihood weighs them: the low means say most about a difference.
    differences = np.average(means - np.exp(base), 1, table.weights / means.max(axis=0) ** 2)
    codes, surfaces = np.vstack([np.ones(len(arms)), basis.arm_codes]), []
    for code, weights in enumerate(np.linalg.inv(codes.T)):
        model = EqualDifferences(lower - len(read.arms), differences, weights)
        values = model.predict(logs[read.arms])[0]
        centre = float(np.average(values, weights=table.weights))
        spread = float(np.sqrt(np.average((values - centre) ** 2, weights=table.weights)))
        surfaces.append(Surface(model, code, centre, spread or 1.0))
    return Remainder(read, tuple(surfaces))
