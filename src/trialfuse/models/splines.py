"""The curved part of a natural cubic spline, for many covariates at once."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.disclosure import shared_quantiles

_KNOT_QUANTILES = np.array([0.05, 0.275, 0.5, 0.725, 0.95])
_GRID = 200
_FEWEST_VALUES = 8
# Wigglier components get less prior variance.
_AMPLITUDES = np.array([1.0, 0.5, 0.25])
WIDTH = len(_AMPLITUDES)


@dataclass(frozen=True)
class Splines:
    """Each curve has WIDTH columns, uncorrelated with a line, and straight past the outer knots."""

    knots: Floats  # (curves, knots)
    mixing: Floats  # (curves, WIDTH, 2 + knots), over 1, x and the truncated cubes

    def columns(self, standardized: Floats) -> Floats:
        """(curves, rows) to (curves * WIDTH, rows)."""
        curves, rows = standardized.shape
        result = np.empty((curves, WIDTH, rows))
        step = max(1, 8192 // max(rows, 1))  # keeps the cubes in the cache
        for first in range(0, curves, step):
            part = slice(first, first + step)
            powers = _powers(standardized[part], self.knots[part])
            np.matmul(self.mixing[part], powers, out=result[part])
        return result.reshape(-1, rows)


def _powers(values: Floats, knots: Floats) -> Floats:
    powers = np.empty((len(values), 2 + knots.shape[1], values.shape[1]))
    values = np.clip(values, -1e4, 1e4)  # farther out the cubes would not cancel
    powers[:, 0], powers[:, 1] = 1.0, values
    past = np.maximum(values[:, None] - knots[:, :, None], 0.0)
    np.multiply(past * past, past, out=powers[:, 2:])
    return powers


def quantile_grid(values: Floats, weights: Floats | None) -> Floats | None:
    """Evenly spaced quantiles of one covariate, or None if it has too few values to curve."""
    grid = shared_quantiles(values, (np.arange(_GRID) + 0.5) / _GRID, weights)
    return grid if np.count_nonzero(np.diff(grid)) + 1 >= _FEWEST_VALUES else None


def _knots(grid: Floats) -> Floats:
    knots = grid[(_KNOT_QUANTILES * _GRID).astype(int)]
    return knots if np.all(np.diff(knots) > 0) else np.quantile(np.unique(grid), _KNOT_QUANTILES)


def fit_splines(quantiles: list[Floats]) -> Splines:
    """Bases for standardized covariates, from the `quantile_grid` of each."""
    grids = np.array(quantiles).reshape(-1, _GRID)
    knots = np.array([_knots(grid) for grid in grids]).reshape(-1, len(_KNOT_QUANTILES))
    # The last two cubes cancel the square and the cube of each earlier one in the right tail.
    early, before_last, last = knots[:, :WIDTH], knots[:, -2:-1], knots[:, -1:]
    mixing = np.zeros((len(knots), WIDTH, 2 + knots.shape[1]))
    mixing[:, :, 2 : 2 + WIDTH] = np.eye(WIDTH)
    mixing[:, :, -2] = -(last - early) / (last - before_last)
    mixing[:, :, -1] = (before_last - early) / (last - before_last)

    powers = _powers(grids, knots)
    line = powers[:, :2]
    mixing[:, :, :2] = -np.linalg.solve(line @ line.mT, line @ (mixing @ powers).mT).mT
    directions, sizes, _ = np.linalg.svd(mixing @ powers, full_matrices=False)
    sizes = np.maximum(sizes, 1e-8 * sizes[:, :1])
    directions = directions * np.where(directions[:, :1] < 0, -1.0, 1.0)
    whitening = (directions * (_AMPLITUDES * np.sqrt(_GRID) / sizes)[:, None]).mT
    return Splines(knots, whitening @ mixing)
