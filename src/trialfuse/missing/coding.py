"""Covariates as features of a joint normal model, and the way back to plausible values.

A factor or a two-valued number becomes indicators of all levels but the first. Any other number
becomes its normal score (a Gaussian copula), so skew, bounds and heaps survive the way back.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.disclosure import shared_quantiles

KNOTS = np.linspace(-5.0, 5.0, 101)
_STEP = KNOTS[1] - KNOTS[0]
_KNOT_SHARES = np.exp(-0.5 * KNOTS**2) / np.exp(-0.5 * KNOTS**2).sum()
_SHARES_BELOW = np.array([0, *(math.erfc(-knot / math.sqrt(2)) / 2 for knot in KNOTS[1:-1]), 1])
_TAIL_ROWS = 5
_BETWEEN_STEPS = 0.01  # the share of people that counts as next to nobody
_MOST_POOLED = 2**14
_FASTEST_WIDENING = 1.2  # that of a log-normal with this deviation
_FINE_SCORES = np.linspace(KNOTS[0], KNOTS[-1], 501)


@dataclass(frozen=True)
class Coding:
    """Each covariate's own distribution."""

    sizes: Ints  # (covariates,): the number of levels; 0 for a number that is given a score
    factor: Mask  # (covariates,)
    whole: Mask  # (covariates,): all values are whole numbers
    quantiles: Floats  # (covariates, knots): the value at each normal score in KNOTS
    stepped: Mask  # (covariates,): next to nobody has a value between those quantiles

    @cached_property
    def owners(self) -> Ints:
        """Each feature's covariate. Those with most levels come first, and scores last."""
        order = np.argsort(-self.sizes, kind="stable")
        return np.repeat(order, np.maximum(self.sizes[order] - 1, 1))

    def encode(self, values: Floats, scored: bool = True) -> Floats:
        """The (features, rows) of `values`. What stands in a gap is finite but arbitrary.

        Unless `scored`, numbers are only centred and scaled.
        """
        features = np.empty((len(self.owners), values.shape[1]))
        scores = self._scores / self.fidelities[:, None]
        centres, scales = self.spreads()
        for column, start in zip(*np.unique(self.owners, return_index=True), strict=True):
            size, knots, cells = self.sizes[column], self.quantiles[column], values[column]
            if size and self.factor[column]:
                features[start : start + size - 1] = indicators(cells, size)
            elif size:
                features[start] = cells > (knots[0] + knots[-1]) / 2
            elif scored:
                features[start] = np.interp(np.fmax(cells, knots[0]), knots, scores[column])
            else:
                features[start] = np.nan_to_num(cells - centres[column]) / scales[column]
        return features

    def of(self, columns: Ints) -> "Coding":
        return Coding(**{part.name: getattr(self, part.name)[columns] for part in fields(self)})

    def heaps(self, column: int, share: float) -> Floats:
        """The ends of a number's range that hold at least this share of the people."""
        ends = self.quantiles[column, [0, -1]]
        return ends[(self.quantiles[column] == ends[:, None]) @ _KNOT_SHARES >= share]

    def spreads(self) -> tuple[Floats, Floats]:
        """Each number's mean and standard deviation (1 for a constant)."""
        centres = self.quantiles @ _KNOT_SHARES
        scales = np.sqrt((self.quantiles - centres[:, None]) ** 2 @ _KNOT_SHARES)
        return centres, np.where(self.quantiles[:, 0] < self.quantiles[:, -1], scales, 1.0)

    def level_values(self, columns: Ints, levels: Ints) -> Floats:
        ends = self.quantiles[columns, np.where(levels > 0, -1, 0)]
        return np.where(self.factor[columns], levels, ends)

    def score_values(self, columns: Ints, scores: Floats) -> Floats:
        places = np.clip((scores - KNOTS[0]) / _STEP, 0, len(KNOTS) - 1 - 1e-9)
        below = places.astype(np.intp)
        places -= below
        below += columns * len(KNOTS)
        if self.stepped.any():  # or a search would tell the gaps by their values
            places = np.where(self._jumps.take(below), np.rint(places), places)
        low = self.quantiles.take(below)
        values = low + places * (self.quantiles.take(below + 1) - low)
        return np.where(self.whole[columns], np.rint(values), values)

    @cached_property
    def _jumps(self) -> Mask:
        """(covariates, knots): where a step lies before the next knot. In a thin tail the knots
        pass over values, and none repeats."""
        flat = np.pad(np.diff(self.quantiles) == 0, ((0, 0), (1, 2)))
        return self.stepped[:, None] & (flat[:, :-2] | flat[:, 2:])

    def pooled_quantiles(
        self, column: int, values: Floats, weights: Floats, means: Floats, deviation: float
    ) -> Floats:
        """Quantiles of a number's seen and missing values together.

        The seen ones alone are a biased sample unless gaps fall completely at random. The missing
        ones' scores are normal around `means`.
        """
        heights = np.bincount(
            np.searchsorted(KNOTS[1:] - _STEP / 2, means), weights[np.isnan(values)], len(KNOTS)
        )
        distances = (_FINE_SCORES[:, None] - KNOTS) / max(deviation, _STEP)
        density = np.exp(-0.5 * distances**2) @ heights
        seen = weights[~np.isnan(values)].sum()
        count = int(np.clip(round(seen), 1, _MOST_POOLED))
        # Only the seen values are someone's. The missing ones keep the tails that were carried on.
        shared = shared_quantiles(values, (np.arange(count) + 0.5) / count, weights)
        people = np.full(count, seen / count), density * heights.sum() / density.sum()
        pooled = np.append(shared, self.score_values(np.array(column), _FINE_SCORES))
        return np.quantile(
            pooled, _SHARES_BELOW, weights=np.concatenate(people), method="inverted_cdf"
        )

    @property
    def normality(self) -> Floats:
        """Each number's correlation with its latent normal; one for a constant."""
        varies = self.quantiles[:, 0] < self.quantiles[:, -1]
        return np.where(varies, self.quantiles @ (KNOTS * _KNOT_SHARES) / self.spreads()[1], 1.0)

    @cached_property
    def fidelities(self) -> Floats:
        """Each number's correlation between score and latent normal, which ties lower."""
        return np.sqrt(np.clip(self._scores**2 @ _KNOT_SHARES, 0.01, 1.0))

    @cached_property
    def _scores(self) -> Floats:
        """The score at each knot: tied values share their mean."""
        runs = np.cumsum(np.diff(self.quantiles, prepend=np.nan) != 0) - 1
        shares = np.tile(_KNOT_SHARES, len(self.sizes))
        means = np.bincount(runs, shares * np.tile(KNOTS, len(self.sizes))) / np.bincount(
            runs, shares
        )
        return means[runs].reshape(self.quantiles.shape)


def indicators(codes: Floats | Ints, count: int) -> Floats:
    return (codes == np.arange(1, count)[:, None]).astype(float)


def fit_coding(levels: list[int], sources: list[tuple[Floats, Floats]]) -> Coding:
    """For each covariate: its number of levels (0 for a number), and its values and weights."""
    level_counts = np.array(levels, np.intp)
    quantiles = np.zeros((len(level_counts), len(KNOTS)))
    whole, stepped = np.ones(len(level_counts), bool), np.zeros(len(level_counts), bool)
    for column in np.flatnonzero(level_counts == 0):
        values, weights = sources[column]
        quantiles[column] = shared_quantiles(values, _SHARES_BELOW, weights)
        whole[column] = not (values % 1 > 0).any()
        seen = ~np.isnan(values)
        between = weights[seen] @ ~np.isin(values[seen], quantiles[column])
        stepped[column] = between < _BETWEEN_STEPS * weights[seen].sum()
    two_valued = np.count_nonzero(np.diff(quantiles), axis=1) == 1
    sizes = np.where(level_counts > 1, level_counts, 2 * two_valued)
    for column in np.flatnonzero(sizes == 0):
        quantiles[column] = _with_tails(quantiles[column], *sources[column])
    return Coding(sizes, level_counts > 0, whole, quantiles, stepped)


def _with_tails(quantiles: Floats, values: Floats, weights: Floats) -> Floats:
    """Carry a number's tails on past the values seen, at the rate at which they widen or narrow.

    A continuous outcome can betray a missing value larger than any seen. A tail that narrows to a
    bound or ends in a heap stays as it is, and none crosses zero.
    """
    seen = values == values
    values, weights = values[seen], weights[seen]
    if weights.sum() < 10 * _TAIL_ROWS:
        return quantiles
    middle = len(KNOTS) // 2
    span = (np.searchsorted(_SHARES_BELOW, 1 - _TAIL_ROWS / weights.sum()) - middle) // 2
    for _ in ("upper", "lower"):
        anchors = quantiles[middle + span * np.arange(3)]
        inner, outer = np.diff(anchors)
        if outer > inner / 2 > 0 and weights[values == values.max()].sum() < 3:
            growth = min((outer / inner) ** (1 / span), np.exp(_FASTEST_WIDENING * _STEP))
            steps = growth ** np.arange(-span, middle - 2 * span)
            tail = anchors[2] + outer * np.cumsum(steps[span:]) / steps[:span].sum()
            tail = np.minimum(tail, 0.0 if values.max() <= 0 else np.inf)
            start = middle + 2 * span + 1
            quantiles = np.append(quantiles[:start], np.maximum(quantiles[start:], tail))
        quantiles, values = -quantiles[::-1], -values
    return quantiles
