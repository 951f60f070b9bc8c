"""A family with its prior, and the integrals that are exact once a likelihood is quadratic."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.engines.newton import Quadratic, plus_diagonal, solve, whitened
from trialfuse.models.priors import ScaleMixture
from trialfuse.outcomes.family import Family

_MOST_VALUES = 1 << 17
_LARGE_SUBSET = 140  # coefficients, from which a factorization outweighs the steps of a walk
_SCALE_WINDOW = 12.0  # in log evidence


def live_scales(by_scale: Floats, window: float) -> slice:
    """The prior scales within `window` of the best for some subset, and their neighbours."""
    ruled_out = by_scale < by_scale.max(axis=1, keepdims=True) - window
    live = np.flatnonzero(~ruled_out.all(axis=0))
    return slice(max(int(live[0]) - 1, 0), int(live[-1]) + 2)


def _near_peak(log_priors: Floats, information: Floats, linear: Floats, ridges: Floats) -> Floats:
    """(scales,): one large subset's log evidences. So many coefficients leave few scales likely,
    so it walks out from a guess until the evidence has fallen away, and rules out the rest."""
    found = np.full(len(ridges), -np.inf)
    pivots = np.abs(np.diagonal(information)) + ridges + 1e-300
    guess = int(np.argmax(log_priors + 0.5 * (linear**2 / pivots - np.log(pivots)).sum(axis=1)))
    for side in (range(guess, len(found)), range(guess - 1, -1, -1)):
        for scale in side:
            gain, cost = whitened(information, linear, ridges[scale])
            found[scale] = log_priors[scale] + gain - cost
            if found[scale] < found.max() - _SCALE_WINDOW:
                break
    return found


@dataclass(frozen=True)
class Fits:
    """Normal approximations to the posteriors of a batch of subsets."""

    coordinates: Ints  # (subsets, k)
    log_evidence: Floats  # (subsets,)
    means: Floats  # (subsets, k)
    precisions: Floats  # (subsets, k, k)
    likelihood: Quadratic

    def only(self, index: int) -> "Fits":
        return Fits(*(values[index : index + 1] for values in vars(self).values()))


@dataclass(frozen=True)
class Model:
    family: Family
    prior: ScaleMixture

    @property
    def size(self) -> int:
        """The number of coordinates, the padding column's included."""
        return self.prior.precisions.shape[1]

    @property
    def width(self) -> int:
        """The number of columns, which is also the index of the padding column."""
        return (self.size - self.family.own_count) // self.family.predictors - 1

    def coefficients_of(self, columns: Ints) -> Ints:
        """(..., columns) to the coordinates of their coefficients."""
        own, width = self.family.own_count, self.family.predictors
        return (own + columns[..., None] * width + np.arange(width)).reshape(
            *columns.shape[:-1], -1
        )

    def coordinates(self, columns: Ints) -> Ints:
        """(..., columns) to the own parameters' coordinates, then the coefficients'."""
        count = self.family.own_count
        own = np.broadcast_to(np.arange(count), (*columns.shape[:-1], count))
        return np.concatenate([own, self.coefficients_of(columns)], axis=-1)

    def own_prior(self, points: Floats, jacobian: bool = True) -> Quadratic:
        result, count = Quadratic.zeros(*points.shape), self.family.own_count
        own = points[:, :count]
        found = Quadratic.around(own, *self.family.own_prior(own, jacobian))
        result.constant[:], result.linear[:, :count] = found.constant, found.linear
        result.information[:, :count, :count] = found.information
        return result

    def evidence_by_scale(
        self, likelihood: Quadratic, coordinates: Ints, scales: slice = slice(None)
    ) -> Floats:
        """(subsets, scales): the log of each scale's prior weight times its evidence. The
        likelihood may have a first axis for the scales."""
        precisions, (count, size) = self.prior.precisions[scales], coordinates.shape
        result = 0.5 * self.prior.log_precisions[scales][:, coordinates].sum(axis=2)
        result += self.prior.log_weights[scales, None] + likelihood.constant
        if size >= _LARGE_SUBSET and len(precisions) > 5 and likelihood.constant.size == count:
            information = likelihood.information.reshape(count, size, size)
            for index, linear in enumerate(likelihood.linear.reshape(count, size)):
                ridges = precisions[:, coordinates[index]]
                result[:, index] = _near_peak(result[:, index], information[index], linear, ridges)
            return result.T
        step = max(1, _MOST_VALUES // (len(precisions) * size**2))
        for first in range(0, count, step):
            part = slice(first, first + step)
            gain, cost = whitened(
                likelihood.information[..., part, :, :],
                likelihood.linear[..., part, :],
                precisions[:, coordinates[part]],
            )
            result[:, part] += gain - cost
        return result.T

    def scales_for(self, likelihood: Quadratic, coordinates: Ints) -> slice:
        """All scales or, for many wide subsets, those that the narrowest and the widest allow."""
        if len(coordinates) < 8 or coordinates.shape[1] < 30:
            return slice(None)
        widths = (coordinates < self.size - self.family.predictors).sum(axis=1)
        ends = np.array([widths.argmin(), widths.argmax()])
        return live_scales(
            self.evidence_by_scale(likelihood[ends], coordinates[ends]), _SCALE_WINDOW
        )

    def typical_precision(
        self, by_scale: Floats, coordinates: Ints, scales: slice = slice(None)
    ) -> Floats:
        """(subsets, k): the prior's precision at the posterior mean of the log scale."""
        logs = self.prior.log_precisions[scales][:, coordinates]
        typical = np.exp(np.einsum("sg,gsk->sk", softmax(by_scale), logs))
        typical[:, : self.family.own_count] = 0.0
        return typical

    def posterior(
        self, likelihood: Quadratic, coordinates: Ints, scales: slice = slice(None)
    ) -> Fits:
        by_scale = self.evidence_by_scale(likelihood, coordinates, scales)
        precisions = plus_diagonal(
            likelihood.information * (1 + 1e-13 * np.eye(coordinates.shape[1])),
            self.typical_precision(by_scale, coordinates, scales),
        )
        means = solve(precisions, likelihood.linear)
        return Fits(coordinates, logsumexp(by_scale), means, precisions, likelihood)
