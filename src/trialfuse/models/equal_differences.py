"""A treatment that adds the same amount δ for everyone. On a log link that is log(1 + δ / mean),
which modifiers can only approach, so each person's benefit would vary when it does not."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Mask, sigmoid
from trialfuse.models.basis import MODIFYING_REMAINDER, Basis
from trialfuse.models.boosting import features_of
from trialfuse.models.remainder import Remainder, Surface
from trialfuse.models.residuals import Residuals
from trialfuse.models.search.screen import Screen
from trialfuse.outcomes.binary import Logistic

_LEAST_RATIO = 0.05  # of a mean that a difference would take below zero
_LEVEL = 0.01


def _log_ratios(differences: Floats, means: Floats) -> Floats:
    return np.log(np.maximum(1 + differences[:, None] / np.maximum(means, 1e-13), _LEAST_RATIO))


@dataclass(frozen=True)
class EqualDifferences:
    """A surface's model: a weighted sum of the arms' linear predictors, less one arm's."""

    feature: int  # that arm's linear predictor
    differences: Floats  # (arms,)
    weights: Floats  # (arms,)
    of_chances: bool = False  # the link is the logit, and not the log

    def predict(self, features: Floats) -> Floats:
        means = (sigmoid if self.of_chances else np.exp)(features[self.feature].clip(max=30.0))
        changes = _log_ratios(self.differences, means)
        if self.of_chances:
            changes -= _log_ratios(-self.differences, 1 - means)
        return self.weights[None] @ changes

    def without(self, fold: int) -> "EqualDifferences":
        return self


def equal_differences(found: Residuals, everything: bool) -> Remainder | None:
    """A surface for the intercept and for each of the arms' codes, if an outcome with one such
    link seems to have modifiers. A later learner may read `everything`."""
    basis, family, table = found.basis, found.family, found.table
    if not ((of_chances := isinstance(family, Logistic)) or family.mean_link == "log"):
        return None
    read, arms = features_of(found, everything), np.arange(basis.base_width)
    if len(read.arms) < 2:
        return None
    logs = np.array(
        [read.slopes[0] @ basis.matrix(table.values, 0 * table.arm + a)[read.columns] for a in arms]
    )
    lower = int(np.average(logs[read.arms], axis=1, weights=table.weights).argmin())
    means = sigmoid(logs) if of_chances else np.exp(logs)
    # Weighted as the likelihood weighs them: the low means say most about a difference.
    noise = (means * (1 - means) if of_chances else means**2).max(axis=0) + 1e-13
    differences = np.average(means - means[read.arms[lower]], 1, table.weights / noise)
    codes, surfaces = np.vstack([np.ones(len(arms)), basis.arm_codes]), []
    for code, weights in enumerate(np.linalg.inv(codes.T)):
        model = EqualDifferences(lower - len(read.arms), differences, weights, of_chances)
        values = model.predict(logs[read.arms])[0]
        centre = float(np.average(values, weights=table.weights))
        spread = float(np.sqrt(np.average((values - centre) ** 2, weights=table.weights)))
        surfaces.append(Surface(model, code, centre, spread or 1.0))
    return Remainder(read, tuple(surfaces))


def are_equal(basis: Basis, screen: Screen, state: Mask) -> bool:
    """Whether the arms' surfaces have the slopes that equal differences give them. With others,
    they only stand in for a real modifier that predicts the outcome too."""
    from scipy.special import chdtri

    assert basis.remainder is not None
    fit = screen.fit(screen.space.columns(state[None]))
    places = screen.model.coefficients_of(np.flatnonzero(basis.kinds == MODIFYING_REMAINDER))
    at = np.isin(fit.coordinates[0], places)
    gaps = fit.means[0, at] - [each.spread for each in basis.remainder.surfaces if each.code]
    covariance = np.linalg.inv(fit.precisions[0])[np.ix_(at, at)]
    return bool(gaps @ np.linalg.solve(covariance, gaps) < chdtri(len(gaps), _LEVEL))
