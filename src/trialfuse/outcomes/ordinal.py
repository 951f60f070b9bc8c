"""Proportional odds: logit P(Y <= j) = cut_j - eta.

The cuts are held centred, as the logs of their gaps, and the intercept carries their mean. So a
shift of all cuts is a shift of the intercept, as in every other family. A row's probability
factors into sigmoid(upper - eta) * sigmoid(eta - lower) * (1 - exp(-gap)), which has no
cancellation in either tail.
"""

import math
from collections.abc import Sequence

import numpy as np

from trialfuse.arrays import LOG_TWO_PI, Floats, logit, sigmoid
from trialfuse.outcomes.family import Derivatives, Family, logistic_loss, logistic_loss_derivatives
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.outcome import Ranked

# Equally likely spreads of the cuts: an everyday one, and one for a nearly determined outcome.
_CUT_SCALES = (2.5, 10.0)


def _gaps(own: Floats) -> Floats:
    return np.exp(np.clip(own, -200.0, 200.0))


def _with_ends(inner: Floats, first: float = 0.0, last: float = 0.0) -> Floats:
    padded = np.empty((*inner.shape[:-1], inner.shape[-1] + 2))
    padded[..., 0], padded[..., 1:-1], padded[..., -1] = first, inner, last
    return padded


class ProportionalOdds(Family):
    @property
    def own_count(self) -> int:
        return self.level_count - 2

    @property
    def cut_scales(self) -> Floats:
        return np.array([self.normal_scale] if self.normal_scale else _CUT_SCALES, dtype=float)

    @property
    def intercept_scale(self) -> float:
        return float(self.cut_scales[-1]) / math.sqrt(self.level_count - 1)

    @property
    def spacing(self) -> Floats:
        """(gaps, cuts): the centred cuts are `gaps @ spacing`."""
        above = np.arange(self.level_count - 1) > np.arange(self.own_count)[:, None]
        return above - above.mean(axis=1, keepdims=True)

    def _margins(self, outcome: Floats, eta: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats]:
        level = outcome.astype(np.intp)
        edges = _with_ends(gaps @ self.spacing, -np.inf, np.inf)
        width = _with_ends(np.log(-np.expm1(-gaps)))
        return (
            eta[:, 0] - edges[:, 1:].take(level, axis=1),
            edges.take(level, axis=1) - eta[:, 0],
            width.take(level, axis=1),
        )

    def log_likelihood(self, outcome: Floats, eta: Floats, own: Floats) -> Floats:
        over, under, width = self._margins(outcome, eta, _gaps(own))
        return width - logistic_loss(over)[0] - logistic_loss(under)[0]

    def derivatives(self, outcome: Floats, eta: Floats, own: Floats) -> Derivatives:
        gaps = _gaps(own)
        over, under, width = self._margins(outcome, eta, gaps)
        over_loss, over_slope, over_bend = logistic_loss_derivatives(over)
        under_loss, under_slope, under_bend = logistic_loss_derivatives(under)

        # (batch, own, levels): how each level's upper cut, lower cut and width move.
        moves = _with_ends(gaps[:, :, None] * self.spacing)
        upper, lower = moves[..., 1:], moves[..., :-1]
        ratio = gaps / -np.expm1(-gaps)
        own_level = _with_ends(np.eye(self.own_count))
        width_slope = (ratio * np.exp(-gaps))[:, :, None] * own_level
        member = self.observed(outcome)

        def by_row(*pairs: tuple[Floats, Floats]) -> Floats:
            tables = np.concatenate([table for table, _ in pairs], axis=2)
            return tables @ np.concatenate([member * row[:, None] for _, row in pairs], axis=1)

        def own_curvature(weights: Floats) -> Floats:
            def total(values: Floats) -> Floats:
                return (values @ member.T)[..., None, :]

            return (
                (upper * total(weights * over_bend)) @ upper.mT
                + (lower * total(weights * under_bend)) @ lower.mT
                + (width_slope * ratio[:, :, None] * total(weights)) @ own_level.T
            )

        return Derivatives(
            value=width - over_loss - under_loss,
            score=(under_slope - over_slope)[:, None],
            curvature=(over_bend + under_bend)[:, None, None],
            own_score=by_row((upper, over_slope), (-lower, under_slope)) + width_slope @ member,
            cross_curvature=by_row((-upper, over_bend), (-lower, under_bend))[:, :, None],
            own_curvature=own_curvature,
        )

    def response(self, eta: Floats, own: Floats) -> Floats:
        # One exp serves all cuts. Levels lie outermost in memory, so each step is contiguous.
        cuts = np.exp(-np.clip(_gaps(own) @ self.spacing, -300.0, 300.0))
        odds = np.exp(np.clip(eta[:, 0], -300.0, 300.0))
        probability, before = np.empty((self.level_count, *odds.shape)), np.zeros(1)
        for cut, level in zip(cuts.T, probability, strict=False):
            above = odds * cut[:, None]
            below = np.reciprocal(above + 1.0)
            np.subtract(below, before, out=level)
            before = below
        np.multiply(above, before, out=probability[-1])
        return probability.transpose(1, 0, 2)

    def start(self, outcome: Floats, weights: Floats) -> Floats:
        below = np.cumsum(self.level_shares(outcome, weights))[:-1]
        cuts = np.log(below / (1.0 - below))
        return np.append(np.log(np.diff(cuts)), -cuts.mean())

    def own_prior(self, own: Floats, jacobian: bool = True) -> tuple[Floats, Floats, Floats]:
        """Sorted independent normal cuts, less their mean, which is the intercept's prior."""
        gaps, scales, count = _gaps(own), self.cut_scales, self.own_count
        spacing = self.spacing
        cuts = gaps @ spacing
        by_scale = -0.5 * (cuts**2).sum(axis=1)[:, None] / scales**2 - count * np.log(scales)
        mixed = np.logaddexp.reduce(by_scale, axis=1)
        precision = np.exp(by_scale - mixed[:, None]) @ scales[:, None] ** -2.0
        constant = math.lgamma(count + 2) - 0.5 * (math.log(count + 1) + count * LOG_TWO_PI)
        value = constant + mixed - math.log(len(scales)) + jacobian * own.sum(axis=1)
        gradient = jacobian - precision * gaps * (cuts @ spacing.T)
        # The identity is what the curvature of exp adds, over likelihood and prior, at the mode.
        curvature = (precision * gaps)[:, :, None] * gaps[:, None] * (spacing @ spacing.T)
        return value, gradient, curvature + np.eye(count)

    def coefficients(
        self, terms: Sequence[str], levels: Sequence[str], linear: Floats, own: Floats
    ) -> dict[str, Floats]:
        cuts = _gaps(own) @ self.spacing - linear[:, 0]
        named = super().coefficients(terms[1:], levels, linear[:, 1:], own)
        return named | {
            f"cut {levels[j]}|{levels[j + 1]}": cuts[:, j] for j in range(self.level_count - 1)
        }


def _net_higher(means: Floats) -> Floats:
    """P(higher) - P(lower), for a treated person against an independent control."""
    order = np.arange(means.shape[-1])
    return np.vecdot(means[..., 1, :] @ np.sign(order[:, None] - order), means[..., 0, :])


def _solve_tridiagonal(diagonal: Floats, beside: Floats, sides: Floats) -> Floats:
    """Thomas's algorithm along the last axis, for symmetric positive definite matrices."""
    pivots, found = diagonal.copy(), sides.copy()
    for row in range(1, diagonal.shape[-1]):
        ratio = beside[..., row - 1] / pivots[..., row - 1]
        pivots[..., row] -= ratio * beside[..., row - 1]
        found[..., row] -= ratio * found[..., row - 1]
    found /= pivots
    for row in range(diagonal.shape[-1] - 2, -1, -1):
        found[..., row] -= beside[..., row] / pivots[..., row] * found[..., row + 1]
    return found


def _common_log_odds(means: Floats) -> Floats:
    """The proportional-odds fit to the two arms' distributions, by Fisher scoring. A cut bears
    only on the two levels beside it, so the cuts' information is tridiagonal."""
    occurring = means.reshape(-1, means.shape[-1]).max(axis=0) > 1e-5
    if occurring.sum() < 2:
        return np.full(means.shape[:-2], np.nan)
    shares = np.maximum(means[..., occurring], 0.0) + 1e-7
    shares /= shares.sum(axis=-1, keepdims=True)
    cuts, sign = (
        logit(np.cumsum(shares.mean(axis=-2), axis=-1)[..., :-1]),
        np.array([[0.5], [-0.5]]),
    )
    effect = np.zeros((*cuts.shape[:-1], 1))
    for _ in range(25):
        below = sigmoid(cuts[..., None, :] + sign * effect[..., None])
        fitted = np.maximum(np.diff(below, prepend=0.0, append=1.0), 1e-12)
        density = below * (1 - below)
        score = -density * np.diff(shares / fitted)
        diagonal = density**2 * (1 / fitted[..., :-1] + 1 / fitted[..., 1:]) + 1e-12
        beside = -density[..., :-1] * density[..., 1:] / fitted[..., 1:-1]
        padded = _with_ends(beside)
        coupling = sign * (diagonal + padded[..., :-1] + padded[..., 1:])
        sides = np.stack([score, coupling]).sum(axis=-2)
        alone, pull = _solve_tridiagonal(diagonal.sum(axis=-2), beside.sum(axis=-2), sides)
        slope = (sign * score).sum(axis=(-1, -2)) - np.vecdot(sides[1], alone)
        step = (slope / ((sign * coupling).sum(axis=(-1, -2)) - np.vecdot(sides[1], pull)))[
            ..., None
        ]
        moves = alone - pull * step
        longest = np.maximum(
            np.abs(moves).max(axis=-1, keepdims=True), np.maximum(np.abs(step), 1.0)
        )
        cuts, effect = cuts + moves / longest, effect + step / longest
        if np.abs(step).max() < 1e-3:
            break
    return effect[..., 0]


class Ordinal(Ranked):
    kind, likelihood = "ordinal", ProportionalOdds
    model_name, formula = "proportional-odds regression", "logit P(Y <= j) = cut_j - x·b"
    in_percent = False

    @property
    def scores(self) -> Floats:
        """Levels count as their own numbers if those rise, and as 1, 2, 3, ... otherwise."""
        values = self.column.values
        numeric = all(isinstance(value, int | float) for value in values)
        if numeric and np.all(np.diff(np.array(values, dtype=float)) > 0):
            return np.array(values, dtype=float)
        return np.arange(1.0, len(self.levels) + 1)

    def measures(self, better: str | None = None) -> list[Measure]:
        sign = -1.0 if better == "lower" else 1.0
        net = "better_minus_worse" if better else "higher_minus_lower"
        return [
            Measure("common_odds_ratio", _common_log_odds, True),
            Measure(net, lambda means: sign * _net_higher(means), bound=1.0),
            self.difference(),
            *self.by_level(),
        ]

    @property
    def _renumbered(self) -> bool:
        """Whether the levels are numbers out of their own order, so that "higher" misleads."""
        numeric = not any(isinstance(level, str) for level in self.levels)
        return numeric and list(self.levels) != sorted(self.levels)

    @property
    def description(self) -> str:
        return f"ordinal, {' < '.join(map(str, self.levels))}"

    def quantity(self, level: object = None) -> str:
        return f"the mean {'rank ' * self._renumbered}of {self.name}"

    @property
    def ratio_subject(self) -> str:
        nearer = f"{self.name} nearer to {self.levels[-1]}"
        counts_up = not (self._renumbered or isinstance(self.levels[-1], str))
        return f"the odds of {f'a higher {self.name}' if counts_up else nearer}"

    @property
    def unit(self) -> str:
        return f" on the scale of {self.name}"

    @property
    def scale_note(self) -> str:
        pairs = ((str(level), f"{s:g}") for level, s in zip(self.levels, self.scores, strict=True))
        counted = (score if score == level else f"{score} ({level})" for level, score in pairs)
        return f"In means, the levels count as {', '.join(counted)}."

    @property
    def chances_name(self) -> str:
        return f"chance that {self.name} lies above each cut"
