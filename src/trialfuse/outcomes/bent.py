"""Families whose own parameters differ between people: own(x) = own + shapes · Γ · z(x).

z holds a few standardized columns. For a continuous outcome that is a log-linear model of the
residual deviation (Harvey 1976). For an ordinal one it is a log-linear model of each gap between
cuts, so a slope may differ from cut to cut and yet the cuts never cross. Γ follows the straight
family's own parameters in a point, by column and then by shape.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from trialfuse.arrays import Floats, Mask, sigmoid
from trialfuse.outcomes.continuous import Linear
from trialfuse.outcomes.family import Derivatives, Family, logistic_loss_derivatives, normal_prior
from trialfuse.outcomes.ordinal import ProportionalOdds

ARMS = -1  # in place of a covariate
_FARTHEST = 4.0  # standard deviations: the exponential of a wild value would take all the weight
_MOST_SHAPES = 5  # all that a scale of seven levels has; on longer ones the gaps move smoothly
# Prior deviations of a log: doubled noise between arms, or over three deviations of a covariate.
_ARM_SCALE, _COVARIATE_SCALE = 0.7, 0.25
_CAPPED = 3.0  # mean absolute residuals, which 2% of normal ones exceed
_HUBER_STEPS, _SETTLED = 20, 0.02  # as a share of the cap, a shift whose square is negligible
# A line, a bowl, a step, a parabola and a notch: about standardized for a standard normal x.
CURVES: tuple[Callable[[Floats], Floats], ...] = (
    lambda x: x,
    lambda x: (np.log1p(x * x) - 0.53) / 0.55,
    lambda x: np.tanh(2 * x) / 0.8,
    lambda x: (x * x - 1) / 1.4,
    lambda x: (np.exp(-4 * x * x) - 0.33) / 0.36,
)


@dataclass(frozen=True)
class Bend:
    """The arms, or one covariate, as what the own parameters depend on."""

    name: str
    covariate: int
    columns: tuple[int, ...]  # of the basis: the arms' codes, or main effects
    curve: int = 0  # a place in CURVES
    probability: float = 0.0

    @property
    def scale(self) -> float:
        return _ARM_SCALE if self.covariate == ARMS else _COVARIATE_SCALE

    def of(self, matrix: Floats) -> Floats:
        """(columns, rows): its part of z."""
        values = np.clip(matrix[self.columns[0] : self.columns[-1] + 1], -_FARTHEST, _FARTHEST)
        return CURVES[self.curve](values)

    @property
    def labels(self) -> list[str]:
        if len(self.columns) > 1:
            return [f"{self.name} (standardized {n + 1})" for n in range(len(self.columns))]
        return [f"{self.name} ({f'curve {self.curve}' if self.curve else 'standardized'})"]


class ByRow(NamedTuple):
    """Derivatives in each row's linear predictor, and in that row's own parameters."""

    value: Floats  # (batch, rows)
    score: Floats  # (batch, rows)
    curvature: Floats  # (batch, rows)
    own_score: Floats  # (batch, own, rows)
    cross_curvature: Floats | None  # (batch, own, rows)
    roots: list[Floats]  # (batch, own, rows) each: the own curvature is the sum of their squares


@dataclass(frozen=True, kw_only=True)
class Varying(Family):
    """Its likelihood needs the z of the rows that it is asked about, which `at` gives it."""

    bends: tuple[Bend, ...]
    features: Floats = field(default_factory=lambda: np.empty((0, 0)), compare=False)

    def at(self, matrix: Floats) -> Self:
        return replace(self, features=np.vstack([matrix[:0], *(b.of(matrix) for b in self.bends)]))

    def take(self, rows: slice) -> Self:
        return replace(self, features=self.features[:, rows])

    def responses(self, eta: Floats, own: Floats, arms: Sequence[int]) -> Floats:
        """Its z is that of all rows under one arm, and then under the next."""
        each = zip(np.split(self.features, len(arms), axis=1), arms, eta, strict=True)
        return np.stack([replace(self, features=z).under(a).response(e, own) for z, a, e in each])


@dataclass(frozen=True, kw_only=True)
class Bent(Varying):
    base: Family

    @abstractmethod
    def by_row(self, outcome: Floats, eta: Floats, own: Floats) -> ByRow: ...

    def for_tests(self, rows: ByRow, fitted: Floats, weights: Floats) -> ByRow:
        """Of one point, with own scores that hold without the family's further assumptions."""
        return rows

    @property
    def straight(self) -> Family:
        return self.base

    @cached_property
    def shapes(self) -> Floats:
        """(base's own, shapes): all together, and then cosines of ever shorter waves."""
        count = self.base.own_count
        waves = np.arange(min(count, _MOST_SHAPES))
        return np.cos(np.pi * np.outer(np.arange(count) + 0.5, waves) / count)

    def repeated(self, values: Sequence[float]) -> Floats:
        """A value for each bend, as one for each element of Γ."""
        return np.repeat(values, [len(b.columns) * self.shapes.shape[1] for b in self.bends])

    @property
    def of_arms(self) -> Mask:
        """(own,): the parameters that are effects of the treatment."""
        arms = self.repeated([bend.covariate == ARMS for bend in self.bends])
        return np.append(np.zeros(self.base.own_count), arms) > 0

    @cached_property
    def own_count(self) -> int:
        return self.base.own_count + sum(len(b.columns) for b in self.bends) * self.shapes.shape[1]

    @property
    def intercept_scale(self) -> float:
        return self.base.intercept_scale

    def _shared(self, own: Floats) -> Floats:
        return own[:, : self.base.own_count]

    def _logs(self, own: Floats) -> Floats:
        """(batch, base's own, rows): own(x), short of what would overflow."""
        slopes = own[:, self.base.own_count :].reshape(len(own), -1, self.shapes.shape[1])
        logs = (self.shapes @ slopes.mT) @ self.features + self._shared(own)[:, :, None]
        return np.clip(logs, -100.0, 100.0, out=logs)

    def _chained(self, values: Floats) -> Floats:
        """Derivatives in own(x), as derivatives in all own parameters."""
        moved = self.features[:, None] * (self.shapes.T @ values)[:, None]
        return np.concatenate([values, moved.reshape(len(values), -1, values.shape[2])], axis=1)

    def assembled(self, rows: ByRow) -> Derivatives:
        def own_curvature(weights: Floats) -> Floats:
            roots = (self._chained(root * np.sqrt(weights)[..., None, :]) for root in rows.roots)
            return np.sum([root @ root.mT for root in roots], axis=0)

        cross = rows.cross_curvature
        return Derivatives(
            rows.value,
            rows.score[:, None],
            rows.curvature[:, None, None],
            self._chained(rows.own_score),
            None if cross is None else self._chained(cross)[:, :, None],
            own_curvature,
        )

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        return self.assembled(self.by_row(outcome, eta, own))

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        return self.by_row(outcome, eta, own).value

    def observed(self, outcome: Floats) -> Floats:
        return self.base.observed(outcome)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        return carried(self.base.start(outcome, weights), self.base, self)

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        count, scales = self.base.own_count, self.repeated([bend.scale for bend in self.bends])
        shared = self.base.own_prior(self._shared(own), jacobian)
        slopes = normal_prior(own[:, count:], [0.0] * len(scales), scales.tolist())
        curvature = np.zeros((len(own), self.own_count, self.own_count))
        curvature[:, :count, :count], curvature[:, count:, count:] = shared[2], slopes[2]
        return shared[0] + slopes[0], np.hstack([shared[1], slopes[1]]), curvature

    def unit(self, own: Floats) -> Floats:
        return self.base.unit(self._shared(own))

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        named = self.base.coefficients(terms, levels, linear, self._shared(own))
        logs = [f"log gap of {level}" for level in levels[1:-1]] or ["log residual sd"]
        columns = [label for bend in self.bends for label in bend.labels]
        slopes = own[:, self.base.own_count :].reshape(len(own), len(columns), -1) @ self.shapes.T
        return named | {
            f"{log}: {column}": slopes[:, place, which]
            for place, column in enumerate(columns)
            for which, log in enumerate(logs)
        }


def _capped(residual: Floats, fitted: Floats, shares: Floats) -> tuple[Floats, float]:
    """The residuals of Huber's (1964) regression on the `fitted` columns, and their cap. Under
    least squares one outlier moves the mean of a small group, whose people then all seem noisy."""
    sizes = np.sqrt(fitted**2 @ shares)
    for _ in range(_HUBER_STEPS):
        cap = _CAPPED * float(shares @ np.abs(residual))
        capped = np.clip(residual, -cap, cap)
        pull = fitted @ (shares * capped)
        if np.all(np.abs(pull) <= _SETTLED * cap * sizes):
            break
        residual = residual - np.linalg.lstsq((fitted * shares) @ fitted.T, pull)[0] @ fitted
    return capped, cap


@dataclass(frozen=True, kw_only=True)
class BentLinear(Bent):
    own_are_nuisance = True

    base: Linear

    def by_row(self, outcome: Floats, eta: Floats, own: Floats) -> ByRow:
        logs = self._logs(own)
        residual, square = self.base.residuals(outcome, eta, logs[:, 0])
        precision = np.exp(-logs[:, 0])
        value = self.base.log_normalizer(0 * self._shared(own))[:, None] - logs[:, 0] - 0.5 * square
        # Halfway between the observed curvature and the expected, no Newton step exceeds one.
        roots = [np.sqrt(square + 1.0)[:, None]]
        return ByRow(value, residual * precision, precision**2, square[:, None] - 1.0, None, roots)

    def for_tests(self, rows: ByRow, fitted: Floats, weights: Floats) -> ByRow:
        """A quasi-score from capped squares, with its variance measured (Koenker 1981), so that it
        holds under heavy tails. Less its slope in the mean, it holds under skew too."""
        precision, shares = np.sqrt(rows.curvature[0]), weights / weights.sum()
        residual = rows.score[0] / precision
        capped, cap = _capped(residual, fitted * precision, shares)
        inside = capped * (np.abs(capped) < cap)
        score = capped**2 - 2 * (shares @ inside) * capped
        score -= shares @ score
        # What an exact fit leaves is below the rounding that the family adds, and is no noise.
        noisy = shares @ residual**2 > 0.5 * shares @ (rows.own_score[0, 0] + 1.0)
        slope = 2 * (shares @ inside**2) * noisy
        root = slope / max(np.sqrt(shares @ score**2), 1e-3 * slope, 1e-300)
        score *= root**2 / max(slope, 1e-300)
        return rows._replace(own_score=score[None, None], roots=[np.full((1, 1, len(score)), root)])

    def response(self, eta: Floats, own: Floats) -> Floats:
        return self.base.response(eta, own)

    def relative_deviations(self, own: Floats) -> Floats:
        """(batch, rows): over the `unit`, which is about their geometric mean."""
        return np.exp(self._logs(own)[:, 0]) / self.unit(own)[:, None]

    def moments(self, outcome: Floats, eta: Floats, own: Floats) -> tuple[Floats, Floats]:
        return self.response(eta, own)[:, 0], (
            self.base.spread * np.exp(self._logs(own)[:, 0])
        ) ** 2

    def chances_below(self, edges: Floats, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        from scipy.special import ndtr

        means, variances = (moment[:, None] for moment in self.moments(outcome, eta, own))
        return ndtr((edges[:, None] - means) / np.sqrt(variances))


@dataclass(frozen=True, kw_only=True)
class BentOdds(Bent):
    """As `ProportionalOdds`, with a row's own gaps."""

    base: ProportionalOdds

    def by_row(self, outcome: Floats, eta: Floats, own: Floats) -> ByRow:
        level, gaps = outcome.astype(np.intp), np.exp(self._logs(own))
        spacing, member = np.pad(self.base.spacing, ((0, 0), (1, 1))), self.observed(outcome)
        upper, lower = gaps * spacing[:, level + 1], gaps * spacing[:, level]
        over = np.where(member[-1], -np.inf, eta[:, 0] - upper.sum(axis=1))
        under = np.where(member[0], -np.inf, lower.sum(axis=1) - eta[:, 0])
        over_loss, over_slope, over_bend = logistic_loss_derivatives(over[:, None])
        under_loss, under_slope, under_bend = logistic_loss_derivatives(under[:, None])
        # The outer levels have no width: 100 stands for its infinity.
        gap = (gaps * member[1:-1]).sum(axis=1, keepdims=True) + 100.0 * (member[0] + member[-1])
        width, half = -np.expm1(-gap), np.exp(-gap / 2)
        root = gap / width * half
        return ByRow(
            (np.log(width) - over_loss - under_loss)[:, 0],
            (under_slope - over_slope)[:, 0],
            (over_bend + under_bend)[:, 0],
            upper * over_slope - lower * under_slope + member[1:-1] * (root * half),
            -upper * over_bend - lower * under_bend,
            [upper * np.sqrt(over_bend), lower * np.sqrt(under_bend), member[1:-1] * root],
        )

    def response(self, eta: Floats, own: Floats) -> Floats:
        below = sigmoid(self.base.spacing.T @ np.exp(self._logs(own)) - eta)
        return np.maximum(np.diff(below, axis=1, prepend=0.0, append=1.0), 0.0)


def bent(family: Family, more: Sequence[Bend] = ()) -> Bent | None:
    """The family with `more` bends than it has. None if it cannot bend."""
    if isinstance(family, Bent):
        return replace(family, bends=(*family.bends, *more))
    if family.normal_scale or not family.own_count:  # the textbook prior has the textbook model
        return None
    if isinstance(family, Linear):
        return BentLinear(base=family, bends=tuple(more))
    if isinstance(family, ProportionalOdds):
        return BentOdds(family.level_count, base=family, bends=tuple(more))
    return None


def carried(points: Floats, old: Family, new: Family) -> Floats:
    """Points of one family, for the same one with more bends or fewer. Those added are flat."""
    kept = min(old.own_count, new.own_count)
    added = np.zeros((*points.shape[:-1], new.own_count - kept))
    return np.concatenate([points[..., :kept], added, points[..., old.own_count :]], axis=-1)


def bends_of(family: Family) -> tuple[Bend, ...]:
    return family.bends if isinstance(family, Varying) else ()
