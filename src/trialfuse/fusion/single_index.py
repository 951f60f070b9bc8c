"""Predictions from the posterior's mean and covariance, without a pass over its draws.

Where a response rises or falls with one linear predictor, a person's uncertainty is that of one
index for each arm, u = x'b + s'(c - E c). Here c are the family's own parameters, such as an
ordinal outcome's cuts, and s = (dg/dc) / (dg/du) turns them into the shift of the predictor that
moves the response g as much. The indices are taken as normal.

A person with gaps is a mixture of completions, and one who may not comply a mixture of treatments.
To first order their indices move together, by the mean of their shifts, each weighted by how much
it sways the mixture's response.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np
from scipy.special import ndtr

from trialfuse.arrays import Floats
from trialfuse.fusion.predictive import Draws
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.models.take_up import Taken, treatments_of
from trialfuse.outcomes.bent import BentOdds
from trialfuse.outcomes.drift import DriftingHazards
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

    def mean(self, values: Floats) -> Floats:
        """(..., completions * people) to (..., people)."""
        if self.shares is None:
            return values
        by_completion = values.reshape(*values.shape[:-1], *self.shares.shape)
        return np.einsum("...cp,cp->...p", by_completion, self.shares)

    def each(self, values: Floats) -> Floats:
        """(..., people) to (..., completions * people)."""
        return values if self.shares is None else np.tile(values, len(self.shares))


@dataclass(frozen=True)
class _Index:
    """That of complete rows under one treatment."""

    centre: Floats  # (rows,)
    loadings: Floats  # (shocks, rows)
    response: Callable[[Floats], Floats]  # g, of indices (points, rows)
    mean: Floats  # (rows,): of g

    @cached_property
    def nearby(self) -> Floats:
        """(2, rows): g at the centre, and a step on."""
        return self.response(self.centre + np.array([[0.0], [_STEP]]))

    @cached_property
    def sway(self) -> Floats:
        return np.abs(self.nearby[1] - self.nearby[0]) / _STEP + 1e-100


@dataclass(frozen=True)
class _Arm:
    """People who are assigned one arm, as mixtures of indices."""

    people: Completed
    taken: Taken
    indices: list[_Index]  # for each of its treatments

    @property
    def is_mixed(self) -> bool:
        return self.people.shares is not None or self.taken.treatments != [self.taken.arm]

    def mean(self, of: Callable[[_Index], Floats], keenness: Floats | None = None) -> Floats:
        return self.people.mean(self.taken.mean(list(map(of, self.indices)), keenness))

    @cached_property
    def swayed(self) -> Floats:
        """(shocks, people): the response's loadings."""
        return self.mean(lambda index: index.sway * index.loadings)

    @cached_property
    def loadings(self) -> Floats:
        """(shocks, people): of the shift that a person's indices share."""
        if not self.is_mixed:
            return self.indices[0].loadings
        return self.swayed / self.mean(lambda index: index.sway)

    @property
    def if_keener(self) -> Floats:
        """(people,): what a standard error more of take-up adds to the response."""
        more, less = (self.mean(lambda i: i.nearby[0], np.array(by)) for by in (0.5, -0.5))
        return more - less

    def shifted(self, shifts: Floats, keenness: Floats | None = None) -> Floats:
        """(..., points, people): the response."""
        each = self.people.each
        keenness = None if keenness is None else each(keenness)
        return self.mean(lambda index: index.response(index.centre + each(shifts)), keenness)


def _radii(arms: Sequence[_Arm]) -> tuple[Floats | float, Floats | None]:
    """How far the indices go at the limits, and take-up (2, 1, people) either way. The two share
    1.96 deviations in proportion to what each does to the answer, which takes it farthest."""
    if not any(arm.taken.model for arm in arms):
        return NORMAL_95, None
    signed = list(zip((1.0, -1.0), arms, strict=False))
    of_indices = _length(np.sum([sign * arm.swayed for sign, arm in signed], axis=0))
    angle = np.arctan2(sum(sign * arm.if_keener for sign, arm in signed), of_indices)
    either = np.array([1.0, -1.0])[:, None, None]
    return NORMAL_95 * np.cos(angle), NORMAL_95 * np.sin(angle) * either


@dataclass(frozen=True)
class SingleIndex:
    posterior: Draws

    @cached_property
    def _moments(self) -> Floats:
        """The mean, then the rows of an R with R'R the covariance."""
        points = self.posterior.points
        mean = points.mean(axis=0)
        return np.vstack([mean, np.linalg.qr((points - mean) / np.sqrt(len(points)), mode="r")])

    @property
    def _bends_response(self) -> bool:
        return isinstance(self.posterior.family, BentOdds | DriftingHazards)

    def _normal(self, found: Floats, values: Floats, taken: list[Taken]) -> tuple[Floats, Floats]:
        """From the linear predictors at the `_moments`: their means (treatments, rows), and their
        loadings (treatments, shocks, rows) on independent standard normal shocks."""
        centres, loadings = found[:, 0, 0], found[:, 1:, 0]
        for centre, offset in zip(centres, chain(*(each.offsets() for each in taken)), strict=True):
            centre += offset[0]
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
        (taken,) = self.posterior.taken(values, [arm])
        found = self.posterior.predictors_at(self._moments, values, taken.treatments)
        families = [self._family(values, treatment) for treatment in taken.treatments]
        means = map(self._mean, families, *self._normal(found, values, [taken]))
        return people.mean(taken.mean(list(means)))

    def _own_loadings(self, family: Family, centre: Floats, weights: Floats) -> Floats:
        """(shocks, rows): those of s'(c - E c)."""
        count = self.posterior.family.own_count
        steps = _STEP * np.eye(count + 2, k=-1)  # no move, then the index's, then each of c's
        moved = self._weighed(family, centre + steps[:, :1], weights, steps[:, 1:-1])
        slopes = moved[1:] - moved[0]
        # Where the response is flat to rounding, no shift of the index can be told.
        steep = np.abs(slopes[0]) > 1e-10 * np.abs(moved[0])
        return self._moments[1:, :count] @ (slopes[1:] / np.where(steep, slopes[0], np.inf))

    def _index(
        self, weights: Floats, family: Family, centre: Floats, loadings: Floats, errors: Floats
    ) -> _Index:
        mean = weights @ self._mean(family, centre, loadings)
        if family.own_count:
            loadings[: len(self._moments) - 1] += self._own_loadings(family, centre, weights)
        loadings = np.concatenate([loadings, errors[:, 0]]) if len(errors) else loadings
        return _Index(centre, loadings, partial(self._weighed, family, weights=weights), mean)

    def _arms(self, people: Completed, arms: Sequence[int], weights: Floats) -> list[_Arm]:
        values, taken = people.values, self.posterior.taken(people.values, arms)
        found, errors = self.posterior.with_errors(self._moments, values, taken)
        families = [self._family(values, treatment) for treatment in treatments_of(taken)]
        normals = self._normal(found, values, taken)
        indices = map(partial(self._index, weights), families, *normals, errors)
        return [_Arm(people, each, list(islice(indices, len(each.treatments)))) for each in taken]

    def summary(self, people: Completed, arms: Sequence[int], weights: Floats) -> Floats:
        """(4, people), as `Predictor.summaries`. The weighted outputs must be monotone in u.

        The limits are the extremes of g(u1), or of g(u1) - g(u0), over the indices within 1.96
        deviations of their mean. They are exact quantiles for one arm and for a linear g, and they
        exclude zero just when the interval of u1 - u0 does.
        """
        first, *others = found = self._arms(people, arms, weights)
        estimate, (radius, keenness) = first.mean(lambda index: index.mean), _radii(found)
        if not others:
            reach = radius * _length(first.loadings) * np.array([[1.0], [-1.0]])
            ends = first.shifted(reach, keenness)
        else:
            (second,) = others
            estimate = estimate - second.mean(lambda index: index.mean)
            change = first.loadings - second.loadings
            deviation = np.maximum(_length(change), np.finfo(float).tiny)
            along = np.einsum("sr,sr->r", change, second.loadings) / deviation
            across = np.sqrt(np.maximum(_length(second.loadings) ** 2 - along**2, 0.0))
            apart, together = radius * np.cos(_ANGLES), radius * np.sin(_ANGLES)
            shift = apart * along + together * across
            ends = first.shifted(shift + apart * deviation, keenness)
            ends = ends - second.shifted(shift, keenness)
        ends = ends.reshape(-1, len(estimate))
        lower, upper = ends.min(axis=0), ends.max(axis=0)
        if not others:  # exact for a linear g, the only one that can cross zero
            positive = ndtr(NORMAL_95 * (upper + lower) / np.maximum(upper - lower, 1e-100))
        elif first.is_mixed or second.is_mixed or self._bends_response:
            # The arms have different g, so equal indices are no tie: the limits give the scale.
            middle = np.subtract(*(arm.mean(lambda index: index.nearby[0]) for arm in found))
            towards_zero = np.where(middle > 0, middle - lower, upper - middle)
            positive = ndtr(NORMAL_95 * middle / np.maximum(towards_zero, 1e-100))
        else:
            ours, theirs = first.indices[0], second.indices[0]
            low, high = ours.response(np.array([[-1.0], [1.0]]))[:, 0]
            ahead = (
                ours.centre - theirs.centre + self.posterior.family.offset(self._moments[:1], *arms)
            )
            positive = ndtr(np.sign(high - low) * ahead / deviation)
        limits = np.minimum(lower, estimate), np.maximum(upper, estimate)
        return np.stack([estimate, *limits, positive])


def _length(loadings: Floats) -> Floats:
    return np.sqrt(np.einsum("sr,sr->r", loadings, loadings))
