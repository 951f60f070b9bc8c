"""What a regression family supplies: its likelihood as a function of its linear predictors.

Shapes, throughout: `eta` is (batch, predictors, rows) and `own` (batch, own_count). `outcome` is
(rows,) or, where the table has further columns of the outcome, (1 + further columns, rows).
A batch holds several subsets or several draws. Own parameters are unconstrained.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from trialfuse.arrays import LOG_TWO_PI, Floats, logsumexp

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class LevelCovariance:
    """A multinomial's curvature: the covariance of its levels' codes. Spelled out, it would take
    a square matrix for each row."""

    coding: Floats  # (levels, predictors)
    chances: Floats  # (batch, levels, rows)

    def diagonal(self) -> Floats:
        return self.coding.T**2 @ self.chances - (self.coding.T @ self.chances) ** 2

    def information(self, matrix: Floats, weights: Floats) -> Floats:
        """Σ w (x x') ⊗ (E[c c'] - E[c] E[c]') over rows x of `matrix` (batch, columns, rows)."""
        (batch, columns, rows), (levels, width) = matrix.shape, self.coding.shape
        rooted = matrix * np.sqrt(weights)[..., None, :]
        by_level = np.zeros((batch, columns * levels, columns))
        of_means = np.zeros((batch, columns * width, columns * width))
        for first in range(0, rows, _ROWS_AT_ONCE):
            part, chances = (a[..., first : first + _ROWS_AT_ONCE] for a in (rooted, self.chances))
            weighted, means = (
                (part[:, :, None] * each[:, None]).reshape(batch, -1, part.shape[2])
                for each in (chances, self.coding.T @ chances)
            )
            by_level += weighted @ part.mT
            of_means += means @ means.mT
        by_pair = by_level.reshape(batch, columns, levels, columns).swapaxes(2, 3)
        second = (by_pair[..., None, :] * self.coding.T) @ self.coding
        return second.swapaxes(2, 3).reshape(of_means.shape) - of_means


@dataclass(frozen=True)
class Derivatives:
    """Each row's log likelihood, its gradient (score) and its negated Hessian (curvature).

    Curvatures may leave out terms whose sum vanishes at the mode, to stay positive elsewhere.
    """

    value: Floats  # (batch, rows)
    score: Floats  # (batch, predictors, rows)
    curvature: Floats | LevelCovariance  # (batch, predictors, predictors, rows)
    own_score: Floats | None = None  # (batch, own, rows)
    cross_curvature: Floats | None = None  # (batch, own, predictors, rows)
    own_curvature: Callable[[Floats], Floats] | None = None  # row weights to (batch, own, own)

    def curvature_diagonal(self) -> Floats:
        """(batch, predictors, rows)."""
        if isinstance(self.curvature, LevelCovariance):
            return self.curvature.diagonal()
        return np.einsum("bppr->bpr", self.curvature)


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood for one kind of outcome.

    Under the adaptive prior a family treats its levels symmetrically and works on a standardized
    outcome. With `normal_scale` set, its parameters are the textbook ones, in the outcome's units.
    """

    # Whether the own parameters leave the slopes alone, so that however little the rows say of
    # them, Laplace's error in them is common to all subsets.
    own_are_nuisance: ClassVar[bool] = False

    level_count: int = 0  # zero for an outcome without levels
    centre: float = 0.0
    spread: float = 1.0
    normal_scale: float | None = None

    @classmethod
    def fitting(cls, centres: Floats, spreads: Floats, **fields: Any) -> Self:
        """For a table in which the outcome's columns have these means and deviations."""
        return cls(centre=float(centres[0]), spread=float(spreads[0]) or 1.0, **fields)

    @classmethod
    def like(cls, other: "Family", **more: Any) -> Self:
        """With the fields that it shares with the `other`."""
        shared = (field.name for field in dataclasses.fields(cls) if hasattr(other, field.name))
        return cls(**{name: getattr(other, name) for name in shared} | more)

    @property
    def predictors(self) -> int:
        return 1

    @property
    def own_count(self) -> int:
        return 0

    @property
    def worth(self) -> float:
        """What multiplies each row's log likelihood, after its gaps are summed over."""
        return 1.0

    @property
    def mean_link(self) -> str | None:
        """The link, "identity" or "log", if one predictor gives the mean of any distribution."""
        return None

    @property
    def gives_chances(self) -> bool:
        """Whether its responses are probabilities."""
        return self.level_count > 0

    @property
    def intercept_scale(self) -> float:
        """The prior standard deviation of the intercept."""
        return self.normal_scale or 5.0

    @abstractmethod
    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        """(batch, rows)."""

    @abstractmethod
    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives: ...

    @abstractmethod
    def response(self, eta: Floats, own: Floats) -> Floats:
        """(batch, outputs, rows): each level's probability, or the mean as the only output."""

    def under(self, arm: int) -> Self:
        """Whose responses are that arm's, where arms differ in more than their predictors."""
        return self

    def at(self, matrix: Floats) -> Self:
        """For the rows of a basis's `matrix`, where people differ in their own parameters."""
        return self

    def take(self, rows: slice) -> Self:
        """For some of those rows."""
        return self

    @property
    def straight(self) -> "Family":
        """The textbook family, in which they do not."""
        return self

    def offset(self, point: Floats, arm: int, against: int) -> float:
        """What that is worth in the first predictor of `arm`, at one point (1, coordinates)."""
        return 0.0

    def responses(self, eta: Floats, own: Floats, arms: Sequence[int]) -> Floats:
        """(arms, batch, outputs, rows), from each arm's `eta`."""
        found = [self.under(arm).response(each, own) for arm, each in zip(arms, eta, strict=True)]
        return found[0][None] if len(found) == 1 else np.stack(found)

    @abstractmethod
    def start(self, outcome: Floats, weights: Floats) -> Floats:
        """Own parameters and intercepts that fit the outcome without any covariate."""

    def observed(self, outcome: Floats) -> Floats:
        """(outputs, rows): the quantity whose expectation is the `response`."""
        return (outcome == np.arange(self.level_count)[:, None]).astype(float)

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        """(batch, edges, rows): the chance that an outcome without levels is at most each edge.
        Only the further columns of `outcome` are read."""
        raise NotImplementedError

    def moments(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        """(batch, rows) each: the mean and the variance of that distribution."""
        raise NotImplementedError

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        """The own parameters' normalized log prior, its gradient and its curvature.

        Without the Jacobian it is a density of the parameters as `coefficients` reports them.
        """
        return np.zeros(len(own)), own, np.zeros((len(own), 0, 0))

    def unit(self, own: Floats) -> Floats:
        """(batch,): the step in a linear predictor that a bias is measured in."""
        return np.ones(len(own))

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        """Named parameters in textbook form. `linear` is (batch, terms, predictors), with the
        intercept first."""
        return {term: linear[:, index, 0] for index, term in enumerate(terms)}

    def level_shares(self, outcome: Floats, weights: Floats) -> Floats:
        """Each level's share of the rows, kept away from zero."""
        counts = np.bincount(outcome.astype(np.intp), weights, self.level_count) + 0.5
        return counts / counts.sum()


@dataclass(frozen=True)
class LogLinked(Family):
    """A family of one number that is never negative. Its first predictor is the log of a mean."""

    own_are_nuisance = True

    worth: float = 1.0

    @property
    def straight(self) -> "LogLinked":
        return dataclasses.replace(self, worth=1.0) if self.worth < 1 else self

    @property
    def origin(self) -> float:
        """The log of that mean where the predictor is zero."""
        return 0.0 if self.normal_scale or self.centre <= 0 else math.log(self.centre)

    def pooled(self, eta: Floats, log_chances: Floats) -> tuple[Floats, Floats]:
        """From `eta` (batch, predictors, treatments, rows), the predictors that give
        a mixture's mean. Then their slopes (batch, predictors, *eta's other axes)."""
        pooled = logsumexp(eta + log_chances, axis=2)
        return pooled, np.exp(eta + log_chances - pooled[:, :, None])[:, None]

    def exp_predictor(self, eta: Floats) -> Floats:
        """(batch, rows). The bounds keep the square of a wild draw finite, and its inverse's."""
        return np.exp(np.clip(eta[:, 0] + self.origin, -300.0, 300.0))

    def natural(self, linear: Floats) -> Floats:
        """Coefficients (batch, terms, predictors) with the origin in the intercept."""
        linear = linear.copy()
        linear[:, 0, 0] += self.origin
        return linear


def normal_prior(
    own: Floats, centres: Sequence[float], scales: Sequence[float]
) -> tuple[Floats, Floats, Floats]:
    """An `own_prior` of independent normals."""
    distances, precisions = (own - centres) / scales, np.power(scales, -2.0)
    value = -0.5 * (distances**2 + LOG_TWO_PI - np.log(precisions)).sum(axis=1)
    return value, -distances / scales, np.tile(np.diag(precisions), (len(own), 1, 1))


def logistic_loss(margin: Floats) -> tuple[Floats, Floats, Floats]:
    """log(1 + e^x), with e^x and 1 + e^x, from which its derivatives follow without a new exp."""
    odds = np.minimum(margin, 300.0)
    np.exp(odds, out=odds)
    total = odds + 1.0
    loss = np.log(total)
    return np.maximum(loss, margin, out=loss), odds, total


def logistic_loss_derivatives(margin: Floats) -> tuple[Floats, Floats, Floats]:
    """log(1 + e^x) and its first two derivatives."""
    loss, odds, total = logistic_loss(margin)
    slope = np.divide(odds, total, out=odds)
    return loss, slope, np.divide(slope, total, out=total)
