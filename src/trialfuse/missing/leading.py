"""Nodes for a missing number whose effect is far from straight in its normal score.

Its posterior is far from normal: where the outcome allows a heap of zeros, that takes in half the
line. Nodes about the mode would miss the same side in every row, and bias the regression. So the
posterior is tabulated, and each node moves to the quantile that it has in a normal (a transport
map; Marzouk and others 2016).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.missing.coding import Coding

_GRID = np.linspace(-1.0, 1.0, 33)
_REACH = 7.0  # prior deviations from the mode, towards which the grid widens
_LEAST_MASS = 1e-12  # of a cell, so that the map rises throughout


@dataclass(frozen=True)
class Effects:
    """What some rows' missing numbers add to the outcome, if it is straight in their values."""

    coding: Coding
    columns: Ints  # (rows or 1, 1, numbers)
    slopes: Floats  # (rows or 1, 1, numbers): of one unit
    centres: Floats  # (rows or 1, 1, numbers)

    def __call__(self, scores: Floats) -> Floats:
        return self.slopes * (self.coding.score_values(self.columns, scores) - self.centres)

    def at(self, places: Ints) -> "Effects":
        """Of one number in each row."""
        own = np.arange(len(places))[:, None, None], 0, places[:, None, None]
        return Effects(self.coding, self.columns[own], self.slopes[own], self.centres[own])


@dataclass(frozen=True)
class Lead:
    """That number, in each of some rows."""

    own: Mask  # (rows or 1, 1, numbers): its place among the missing ones
    effect: Effects
    centre: Floats  # (rows, particles): about the posterior mean of its standardized latent value
    spread: Floats  # (rows, particles): about its deviation

    def table(self, log_likelihood: Callable[[Floats], Floats]) -> Floats:
        """(rows, particles, 2, points): standardized values, then their posterior normal scores."""
        from scipy.special import ndtri

        spread = self.spread[..., None]
        grid = self.centre[..., None] + spread * np.sinh(_GRID * np.arcsinh(_REACH / spread))
        logs = log_likelihood(grid) - grid**2 / 2
        roots = np.exp((logs - logs.max(axis=2, keepdims=True)) / 2)
        # Simpson's rule, with the log density straight within a cell.
        low, high = roots[..., :-1], roots[..., 1:]
        masses = np.diff(grid) * (low**2 + 4 * low * high + high**2)
        masses += _LEAST_MASS * masses.sum(axis=2, keepdims=True)
        below = np.cumsum(np.concatenate([0 * spread, masses], axis=2), axis=2)
        shares = (below / below[..., -1:]).clip(_LEAST_MASS / 2, 1 - _LEAST_MASS / 2)
        return np.stack([grid, ndtri(shares)], axis=2)


def transported(nodes: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Where normal `nodes` (rows, completions) go by their `Lead.table`, and the map's slope."""
    cells = (table[:, :, 1, 1:-1] < nodes[..., None]).sum(axis=2)[..., None, None]
    low, high = (np.take_along_axis(table, cells + end, axis=3)[..., 0] for end in (0, 1))
    slopes = (high - low)[..., 0] / (high - low)[..., 1]
    return low[..., 0] + slopes * (nodes - low[..., 1]), slopes
