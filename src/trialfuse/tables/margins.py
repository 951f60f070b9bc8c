"""What a basis needs to know of each column, as sums that can be gathered part by part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, sums_by

_MOST_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS = 2**18, 2**14
_SAMPLED_CELLS = 2**24


def sample_size(covariates: int) -> int:
    """Knots and the model of gaps come from this many people, however the table is held."""
    return min(_MOST_SAMPLED_ROWS, max(_SAMPLED_CELLS // max(covariates, 1), _FEWEST_SAMPLED_ROWS))


def sample_marks(people: float, size: int) -> Floats:
    """Points along the running sum of the weights: one at random in each of `size` stretches."""
    edges = np.linspace(0.0, people, size + 1)
    if people >= size:  # so that no row of one person is taken twice
        edges = np.floor(edges)
    return edges[:-1] + np.diff(edges) * np.random.default_rng(0).random(size)


def marked_rows(weights: Floats, marks: Floats) -> Ints:
    return np.searchsorted(np.cumsum(weights)[:-1], marks, side="right")


@dataclass(frozen=True)
class Moments:
    """Weighted sums by column, over the cells that are not gaps."""

    totals: Floats
    centres: Floats  # zero where all are gaps
    squares: Floats  # about the centres

    @property
    def spreads(self) -> Floats:
        return np.sqrt(self.squares / np.where(self.totals > 0, self.totals, 1.0))

    def __add__(self, other: "Moments") -> "Moments":
        totals, shift = self.totals + other.totals, other.centres - self.centres
        share = other.totals / np.where(totals > 0, totals, 1.0)
        squares = self.squares + other.squares + shift**2 * self.totals * share
        return Moments(totals, self.centres + shift * share, squares)

    def weighted(self, worth: float) -> "Moments":
        return Moments(worth * self.totals, self.centres, worth * self.squares)


def moments(values: Floats, weights: Floats) -> Moments:
    """Of `values` (columns, rows)."""
    totals, sums = np.full(len(values), weights.sum()), values @ weights
    gappy = np.flatnonzero(np.isnan(sums))
    totals[gappy] = ~np.isnan(values[gappy]) @ weights
    sums[gappy] = np.nan_to_num(values[gappy]) @ weights
    centres, squares = sums / np.where(totals > 0, totals, 1.0), np.zeros(len(values))
    step = max(1, 65536 // max(len(values), 1))
    for first in range(0, len(weights), step):
        part = slice(first, first + step)
        deviation = values[:, part] - centres[:, None]
        deviation[gappy] = np.nan_to_num(deviation[gappy])
        squares += np.square(deviation, out=deviation) @ weights[part]
    return Moments(totals, centres, squares)


@dataclass(frozen=True)
class Margins:
    covariates: Moments
    pairs: Mapping[int, Floats]  # the values of each covariate that has at most two
    levels: Mapping[int, Floats]  # by factor, the people at each level
    arms: Floats  # the people in each

    def __add__(self, other: "Margins") -> "Margins":
        both = [place for place in self.pairs if place in other.pairs]
        joined = {place: np.union1d(self.pairs[place], other.pairs[place]) for place in both}
        return Margins(
            self.covariates + other.covariates,
            {place: values for place, values in joined.items() if len(values) <= 2},
            {place: people + other.levels[place] for place, people in self.levels.items()},
            self.arms + other.arms,
        )

    def weighted(self, worth: float) -> "Margins":
        levels = {place: worth * people for place, people in self.levels.items()}
        return Margins(self.covariates.weighted(worth), self.pairs, levels, worth * self.arms)


def margins(values: Floats, arm: Ints, weights: Floats, sizes: Sequence[int], arms: int) -> Margins:
    """`sizes` holds each covariate's number of levels, or zero."""
    pairs, levels = {}, {}
    head = np.sort(values[:, :32], axis=1)
    for place in np.flatnonzero((np.diff(head, axis=1) > 0).sum(axis=1) < 2).tolist():
        known = values[place][~np.isnan(values[place])]
        ends = np.unique([known.min(), known.max()]) if len(known) else known
        if not len(known) or np.all((known == ends[0]) | (known == ends[-1])):
            pairs[place] = ends
    for place in np.flatnonzero(sizes).tolist():
        filled = ~np.isnan(values[place])
        codes = values[place][filled].astype(np.intp)
        levels[place] = sums_by(codes, weights[filled], sizes[place])
    return Margins(moments(values, weights), pairs, levels, sums_by(arm, weights, arms))
