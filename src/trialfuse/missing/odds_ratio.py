"""One covariate given the others, by a semiparametric odds ratio model (Chen, Xie and Qian 2011).

    P(cell c | others) ∝ baseline[c] · exp(features[c] @ slopes @ others)

The cells are the covariate's heaps and short stretches of its range. Their baseline is free, so no
shape is assumed, and a tail that the gaps hide is learned from the rows that are drawn into it.
"""

import numpy as np
from scipy.special import ndtri

from trialfuse.arrays import Floats, Ints
from trialfuse.disclosure import tally

_HEAP = 0.05  # the share of people from which one value has a cell of its own
_MOST_HEAPS = 12  # a column with no more values than this is all heaps
_STRETCHES = 12  # over the values seen
_BEYOND = np.array([0.1, 0.25, 0.5, 0.8, 1.2, 2.0, 3.0, 5.0])  # in distances from median to end
_PRIOR_PEOPLE = 0.3  # in each cell, so that an empty one can be entered
LEAST_LOGIT = -50.0  # below the largest; a chance that underflows is slow, and cannot recover


def normal_scores(values: Floats, among: Floats) -> Floats:
    """Of mid-ranks `among` some sorted values."""
    ranks = np.searchsorted(among, values, "left") + np.searchsorted(among, values, "right")
    return ndtri((ranks + 1) / (2 * len(among) + 2))


def _edges(seen: Floats, spread: Floats) -> Floats:
    """Of stretches over the values that are `spread` between the heaps, and past them. No tail
    crosses zero, or goes on past a heap at the end."""
    # Equal counts alone would leave a long tail to one stretch.
    places = np.linspace(0, 1, len(spread)) + 2 * (spread - spread[0]) / np.ptp(spread)
    inner = np.interp(np.linspace(0, 3, _STRETCHES + 1), places, spread)
    low, middle, high = spread[[0, len(spread) // 2, -1]]
    below, above = low - (middle - low) * _BEYOND, high + (high - middle) * _BEYOND
    floor = seen[0] if seen[0] < low else 0.0 if low >= 0 else -np.inf
    ceiling = seen[-1] if seen[-1] > high else 0.0 if high <= 0 else np.inf
    return np.unique(np.clip(np.concatenate([below, inner, above]), floor, ceiling))


class OddsRatioModel:
    """A Gibbs sampler's state: `update` draws the parameters, given everyone's cell."""

    def __init__(self, values: Floats) -> None:
        seen, (distinct, people) = np.sort(values[~np.isnan(values)]), tally(values)
        heaped = people >= _HEAP * len(seen)
        heaped |= len(distinct) <= _MOST_HEAPS or (~heaped).sum() < 2
        self.heaps = distinct[heaped]
        self.edges = np.zeros(0) if heaped.all() else _edges(seen, seen[~np.isin(seen, self.heaps)])
        self.starts = np.append(self.heaps, self.edges[:-1])
        self.widths = np.append(0 * self.heaps, np.diff(self.edges))
        middles = self.starts + self.widths / 2
        # Other covariates tend to follow a number's rank, and a choice of treatment its size.
        features = [normal_scores(middles, seen), (middles - seen.mean()) / seen.std()]
        if 0 < heaped.sum() < len(heaped):  # whether it is zero, say, may have causes of its own
            features.append((self.widths == 0) - people[heaped].sum() / len(seen))
        self.features = np.array(features)
        self.log_baseline = np.log(self._counts(self.cells(seen)))
        self.slopes = np.zeros((0, 0))

    def cells(self, values: Floats) -> Ints:
        """The heap that each value is on, or else the nearest stretch."""
        heap = np.searchsorted((self.heaps[1:] + self.heaps[:-1]) / 2, values)
        if not len(self.edges):
            return heap
        stretch = len(self.heaps) + np.searchsorted(self.edges[1:-1], values)
        return np.where(np.isin(values, self.heaps), heap, stretch)

    def _counts(self, cells: Ints) -> Floats:
        return np.bincount(cells, minlength=len(self.starts)) + _PRIOR_PEOPLE

    def logits(self, others: Floats) -> Floats:
        """(cells, rows), from `others` (terms, rows), which are centred and of order one."""
        by_cell = np.vstack([self.log_baseline, self.features], dtype=np.float32)  # for speed
        by_row = np.vstack([np.ones(others.shape[1]), self.slopes @ others], dtype=np.float32)
        return by_cell.T @ by_row

    def _chances(self, cells: Ints, others: Floats) -> tuple[Floats, float]:
        """(cells, rows), and the log posterior of the slopes under a standard normal prior."""
        logits = self.logits(others)
        logits -= logits.max(axis=0)
        own = logits[cells, np.arange(len(cells))].sum(dtype=float)
        np.maximum(logits, LEAST_LOGIT, out=logits)
        totals = np.exp(logits, out=logits).sum(axis=0)
        logits /= totals
        return logits, own - np.log(totals).sum(dtype=float) - 0.5 * np.sum(self.slopes**2)

    def update(self, cells: Ints, others: Floats, rng: np.random.Generator) -> None:
        if not self.slopes.size:
            self.slopes = np.zeros((len(self.features), len(others)))
        chances, before = self._chances(cells, others)
        # The slopes, from the normal approximation at one Newton step.
        features, size = self.features.astype(chances.dtype), self.slopes.size
        means = features @ chances
        products = (features[:, None] * features).reshape(-1, len(chances)) @ chances
        squares = products.reshape(len(means), *means.shape) - means[:, None] * means
        blocks = (squares[:, :, None] * others) @ others.T
        root = np.linalg.cholesky(blocks.transpose(0, 2, 1, 3).reshape(size, size) + np.eye(size))
        gradient = ((features[:, cells] - means) @ others.T - self.slopes).ravel()
        step = np.linalg.solve(root.T, np.linalg.solve(root, gradient) + rng.standard_normal(size))
        start = self.slopes
        for share in 0.5 ** np.arange(20):
            self.slopes = start + share * step.reshape(start.shape)
            chances, after = self._chances(cells, others)
            if after > before - size - 10:  # a draw falls by about size / 2; more is an overshoot
                break
        # Given an exponential for each row's normalizer, the baseline is gamma (Baker 1994).
        expected = chances @ rng.standard_exponential(len(cells), dtype=np.float32)
        people = np.maximum(rng.gamma(self._counts(cells)), np.exp(LEAST_LOGIT / 2))
        self.log_baseline += np.log(people / expected)
