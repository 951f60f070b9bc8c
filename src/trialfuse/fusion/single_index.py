"""Predictions from the posterior's mean and covariance, without a pass over its draws.

Where a response rises or falls with one linear predictor, a person's uncertainty is that of one
index for each arm, u = x'b + s'(c - E c). Here c are the family's own parameters, such as an
ordinal outcome's cuts, and s = (dg/dc) / (dg/du) turns them into the shift of the predictor that
moves the response g as much. The indices are taken as normal.

A person with gaps is a mixture of completions. To first order their indices move together, by the
mean of their shifts, each weighted by how much it sways the mixture's response.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from trialfuse.arrays import Floats
from trialfuse.fusion.predictive import Draws
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.outcomes.bent import BentOdds
from trialfuse.outcomes.family import Family

# Gauss-Hermite: with 9 nodes a mean chance is within 0.0005 up to a deviation of 2 logits.
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(9)
# With 24 directions, the farthest of them is within 0.9% of the way to the ellipse's extreme.
_ANGLES = np.linspace(0.0, 2 * np.pi, 24, endpoint=False)[:, None]
_STEP = 1e-3  # of the differences that give s


@dataclass(frozen=True)
class Completed:
    """People, each as a mixture of complete rows."""

    values: Floats  # (covariates, completions * people)
    shares: Floats | None = None  # (completions, people); None where no one has a gap

    def mean(self, values: Floats, shares: Floats | None = None) -> Floats:
        """(..., completions * people) to (..., people)."""
        if (shares := self.shares if shares is None else shares) is None:
            return values
        return np.einsum(
            "...cp,cp->...p", values.reshape(*values.shape[:-1], *shares.shape), shares
        )

    def each(self, values: Floats) -> Floats:
        """(..., people) to (..., completions * people)."""
        return values if self.shares is None else np.tile(values, len(self.shares))


@dataclass(frozen=True)
class SingleIndex:
    posterior: Draws

    @cached_property
    def _moments(self) -> Floats:
        """The mean, then the rows of an R with R'R the covariance."""
        points = self.posterior.points
        mean = points.mean(axis=0)
        return np.vstack([mean, np.linalg.qr((points - mean) / np.sqrt(len(points)), mode="r")])

    def _normal(self, found: Floats, values: Floats) -> tuple[Floats, Floats]:
        """From the linear predictors at the `_moments`: their means (arms, rows), and their
        loadings (arms, shocks, rows) on independent standard normal shocks."""
        centres, loadings = found[:, 0, 0], found[:, 1:, 0]
        if len(shared := self.posterior.level_deviations(values)):
            shared = np.broadcast_to(shared, (len(found), *shared.shape))
            loadings = np.concatenate([loadings, shared], axis=1)
        return centres, loadings

    def _family(self, values: Floats, arm: int) -> Family:
        return self.posterior.family_at(values, [arm]).under(arm)

    def _response(self, family: Family, indices: Floats, moves: Floats | float = 0.0) -> Floats:
        """(points, outputs, rows), with the own parameters at their mean plus `moves`."""
        own = np.tile(self._moments[0, : family.own_count], (len(indices), 1))
        return family.response(indices[:, None], own + moves)

    def _weighed(
        self, family: Family, indices: Floats, weights: Floats, moves: Floats | float = 0.0
    ) -> Floats:
        response, used = self._response(family, indices, moves), np.flatnonzero(weights)
        return sum((weights[at] * response[:, at] for at in used), np.zeros(indices.shape))

    def _mean(self, family: Family, centre: Floats, loadings: Floats) -> Floats:
        nodes = centre + _NODES[:, None] * _length(loadings)
        return np.einsum("n,nor->or", _MASSES / _MASSES.sum(), self._response(family, nodes))

    def means(self, people: Completed, arm: int) -> Floats:
        """(outputs, people)."""
        values = people.values
        found = self.posterior.predictors_at(self._moments, values, [arm])
        centres, loadings = self._normal(found, values)
        return people.mean(self._mean(self._family(values, arm), centres[0], loadings[0]))

    def _own_loadings(self, family: Family, centre: Floats, weights: Floats) -> Floats:
        """(shocks, rows): those of s'(c - E c)."""
        count = self.posterior.family.own_count
        steps = _STEP * np.eye(count + 2, k=-1)  # no move, then the index's, then each of c's
        moved = self._weighed(family, centre + steps[:, :1], weights, steps[:, 1:-1])
        slopes = moved[1:] - moved[0]
        # Where the response is flat to rounding, no shift of the index can be told.
        steep = np.abs(slopes[0]) > 1e-10 * np.abs(moved[0])
        return self._moments[1:, :count] @ (slopes[1:] / np.where(steep, slopes[0], np.inf))

    def _pooled(
        self, people: Completed, family: Family, centre: Floats, loadings: Floats, weights: Floats
    ) -> Floats:
        """(shocks, people): the loadings of the shift that a person's completions share."""
        if people.shares is None:
            return loadings
        low, high = self._weighed(family, centre + np.array([[0.0], [_STEP]]), weights)
        sways = people.shares * (np.abs(high - low).reshape(people.shares.shape) + 1e-100)
        return people.mean(loadings, sways / sways.sum(axis=0))

    def summary(self, people: Completed, arms: Sequence[int], weights: Floats) -> Floats:
        """(4, people), as `Predictor.summaries`. The weighted outputs must be monotone in u.

        The limits are the extremes of g(u1), or of g(u1) - g(u0), over the indices within 1.96
        deviations of their mean. They are exact quantiles for one arm and for a linear g, and they
        exclude zero just when the interval of u1 - u0 does.
        """
        found, errors = self.posterior.with_errors(self._moments, people.values, arms)
        centres, by_row = self._normal(found, people.values)
        families, means, loadings = [self._family(people.values, arm) for arm in arms], [], []
        for family, centre, own, error in zip(families, centres, by_row, errors, strict=True):
            means.append(people.mean(weights @ self._mean(family, centre, own)))
            if family.own_count:
                own[: len(self._moments) - 1] += self._own_loadings(family, centre, weights)
            own = np.concatenate([own, error[:, 0]]) if len(error) else own
            loadings.append(self._pooled(people, family, centre, own, weights))

        def shifted(place: int, shifts: Floats) -> Floats:
            indices = centres[place] + people.each(shifts)
            return people.mean(self._weighed(families[place], indices, weights))

        if len(arms) == 1:
            reach = NORMAL_95 * _length(loadings[0]) * np.array([[1.0], [-1.0]])
            estimate, ends = means[0], shifted(0, reach)
        else:
            estimate, change = means[0] - means[1], loadings[0] - loadings[1]
            deviation = np.maximum(_length(change), np.finfo(float).tiny)
            along = np.einsum("sr,sr->r", change, loadings[1]) / deviation
            across = np.sqrt(np.maximum(_length(loadings[1]) ** 2 - along**2, 0.0))
            first, second = NORMAL_95 * np.cos(_ANGLES), NORMAL_95 * np.sin(_ANGLES)
            shift = first * along + second * across
            ends = shifted(0, shift + first * deviation) - shifted(1, shift)
        lower, upper = ends.min(axis=0), ends.max(axis=0)
        if len(arms) == 1:  # exact for a linear g, the only one that can cross zero
            positive = ndtr(NORMAL_95 * (upper + lower) / np.maximum(upper - lower, 1e-100))
        elif people.shares is not None or isinstance(self.posterior.family, BentOdds):
            # The arms have different g, so equal indices are no tie: the limits give the scale.
            still = np.zeros((1, len(estimate)))
            middle = (shifted(0, still) - shifted(1, still))[0]
            towards_zero = np.where(middle > 0, middle - lower, upper - middle)
            positive = ndtr(NORMAL_95 * middle / np.maximum(towards_zero, 1e-100))
        else:
            low, high = self._weighed(families[0], np.array([[-1.0], [1.0]]), weights)[:, 0]
            offset = self.posterior.family.offset(self._moments[:1], *arms)
            positive = ndtr(np.sign(high - low) * (centres[0] - centres[1] + offset) / deviation)
        limits = np.minimum(lower, estimate), np.maximum(upper, estimate)
        return np.stack([estimate, *limits, positive])


def _length(loadings: Floats) -> Floats:
    return np.sqrt(np.einsum("sr,sr->r", loadings, loadings))
