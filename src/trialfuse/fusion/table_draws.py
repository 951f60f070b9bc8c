"""Posterior draws from a mixture of Dirichlet tables. They are made when they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.fusion.predictive import DRAWS, over_gaps
from trialfuse.missing.model import GapModel
from trialfuse.models.counts.cells import Cells, Subset, TableProblem, cell_keys
from trialfuse.tables.table import Table

_FEWEST_RECENTRED = 32


@dataclass(frozen=True)
class DirichletTable:
    subset: Subset
    cells: Cells
    prior_count: float  # all that a cell which never occurred has
    draws: int

    def concentrations(self, keys: Ints) -> Floats:
        """(cells, levels). People whose cell is in doubt move its mean but add no certainty."""
        cells = self.cells.at(keys)
        counts = cells.counts + self.prior_count
        return counts * (1 - cells.doubtful / counts.sum(axis=1))[:, None]


@lru_cache(maxsize=4096)
def _cell_draws(seed: tuple[int, ...], concentration: tuple[float, ...], count: int) -> Floats:
    """(draws, levels). Each cell has a seed of its own, so no row depends on its batch."""
    draws = np.maximum(np.random.default_rng(seed).dirichlet(concentration, count), 1e-100)
    for _ in range(4 if count >= _FEWEST_RECENTRED else 0):  # towards the exact mean
        draws *= concentration / draws.sum(axis=0)
        draws /= draws.sum(axis=1, keepdims=True)
    return draws


@dataclass(frozen=True)
class TableDraws:
    tables: tuple[DirichletTable, ...]
    sizes: Ints  # see `cell_keys`
    gaps: GapModel
    seed: int

    @property
    def covariates(self) -> Ints:
        """Those that a prediction depends on."""
        return np.array(sorted({c for table in self.tables for c in table.subset}), dtype=np.intp)

    def _over_cells(
        self, people: Table, arms: Sequence[int], of_cells: Callable[[int, Ints], Floats]
    ) -> Floats:
        """(arms, draws, levels, rows), from each table's (draws, levels, cells)."""

        def complete(values: Floats) -> Floats:
            codes, parts = values.astype(np.intp), []
            for place, table in enumerate(self.tables):
                keys = cell_keys(np.zeros(values.shape[1], int), codes, self.sizes, table.subset)
                distinct, rows = np.unique(keys, return_inverse=True)
                by_arm = np.stack([of_cells(place, distinct + arm) for arm in arms])
                parts.append(by_arm.take(rows, axis=3))
            return np.concatenate(parts, axis=1)

        return over_gaps(people, self.covariates, self.gaps, complete)

    def responses(self, table: Table, arms: Sequence[int]) -> Floats:
        def draws(place: int, keys: Ints) -> Floats:
            one = self.tables[place]
            cells = zip(keys.tolist(), one.concentrations(keys).tolist(), strict=True)
            found = [_cell_draws((self.seed, place, k), tuple(c), one.draws) for k, c in cells]
            return np.array(found).transpose(1, 2, 0)

        return self._over_cells(table, arms, draws)

    def means(self, table: Table, arms: Sequence[int]) -> Floats:
        """(arms, levels, rows): the posterior mean, in closed form."""
        total = sum(one.draws for one in self.tables)

        def share(place: int, keys: Ints) -> Floats:
            counts = self.tables[place].concentrations(keys).T
            return (counts / counts.sum(axis=0) * self.tables[place].draws / total)[None]

        return self._over_cells(table, arms, share).sum(axis=1)

    def thinned(self, draws: int) -> "TableDraws":
        counts = _allotted(np.array([table.draws for table in self.tables], float), draws)
        kept = (replace(self.tables[place], draws=count) for place, count in counts.items())
        return replace(self, tables=tuple(kept))


def _allotted(weights: Floats, draws: int) -> dict[int, int]:
    places, counts = np.unique(systematic_sample(weights, draws), return_counts=True)
    return dict(zip(places.tolist(), counts.tolist(), strict=True))


def draw_tables(
    problem: TableProblem, weights: Floats, table_of: Callable[[int], tuple[Subset, Cells]]
) -> TableDraws:
    """A mixture. Only the components that get a draw are counted, by `table_of` their place."""
    order, tables = np.argsort(-weights, kind="stable"), []
    for rank, count in _allotted(weights[order], DRAWS).items():
        subset, cells = table_of(int(order[rank]))
        tables.append(DirichletTable(subset, cells, problem.prior_count(subset), count))
    return TableDraws(tuple(tables), problem.sizes, problem.gaps, problem.options.seed)
