"""Randomness that belongs to a row's values, so that its position and batch change nothing."""

import numpy as np

from trialfuse.arrays import Floats, Ints

_POOL, _KEY_STEP = 2**13, 2731  # an odd step visits all of the pool
_MOST_SHARED = 2**-14  # of a table's people, who may have the same completions


def row_keys(cells: Floats) -> Ints:
    """A hash of each row of `cells` (columns, rows); the mixing is SplitMix64's."""
    bits = (cells + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    odd = (2 * np.arange(len(cells), dtype=np.uint64) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    keys = np.einsum("c,cr->r", (odd ^ (odd >> np.uint64(29))) | np.uint64(1), bits)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return (keys >> np.uint64(33)).astype(np.intp)


def alike(cells: Floats) -> tuple[Ints, Ints]:
    """The first of each set of equal rows of `cells` (columns, rows), and each row's set."""
    first, same = np.unique(row_keys(cells), return_index=True, return_inverse=True)[1:]
    equal, first = np.ones(len(same), dtype=bool), first[same]
    for column in cells:  # keys can collide
        equal &= (column == (other := column[first])) | (np.isnan(column) & np.isnan(other))
    return np.unique(np.where(equal, first, np.arange(len(same))), return_inverse=True)


def most_sharing(weights: Floats) -> float:
    """The people who may have the same completions. A few nodes that very many shared would be
    heaps, and the search would tell those people's outcome by them."""
    return max(_MOST_SHARED * float(weights.sum()), 1.0)


def set_apart(keys: Ints, weights: Floats, most: float) -> Ints:
    """Among rows of equal keys, each `most` people get another."""
    order = np.lexsort((weights, keys))
    before = np.cumsum(weights[order]) - weights[order]
    firsts = np.diff(keys[order], prepend=-1) != 0
    ranks = (before - np.maximum.accumulate(before * firsts)) / most
    found = keys.copy()
    found[order] += _KEY_STEP * (ranks + 1e-9).astype(np.intp)
    return found


class Noise:
    """Random numbers that depend only on the seed and on each row's key."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.uniforms = random.permutation(np.arange(0.5, _POOL) / _POOL)
        self.normals = random.standard_normal(_POOL)

    def uniform(self, keys: Ints, use: Ints | int) -> Floats:
        return self.uniforms[(keys + use) % _POOL]

    def normal(self, keys: Ints, shape: tuple[int, int]) -> Floats:
        uses = np.arange(shape[0] * shape[1]).reshape(shape)
        return self.normals[(keys[:, None, None] + uses) & (_POOL - 1)]


def systematic_counts(weights: Floats, offsets: Floats, total: int) -> Ints:
    """For each row of `weights`, counts that sum to `total` and are proportional on average."""
    cumulative = np.cumsum(weights, axis=1)
    reached = (cumulative / cumulative[:, -1:] * total + offsets[:, None]).astype(np.intp)
    return np.diff(reached, prepend=0)


def repeated(counts: Ints) -> Ints:
    """For each row of `counts`, each place as often as its count."""
    places = np.tile(np.arange(counts.shape[1]), len(counts))
    return np.repeat(places, counts.ravel()).reshape(len(counts), -1)
