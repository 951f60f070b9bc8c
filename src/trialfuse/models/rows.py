"""A table's model matrix in blocks of rows. Every likelihood is a sum over these blocks."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, cast

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats
from trialfuse.missing.model import GapModel, with_heavy_rows_split
from trialfuse.models.anchor import Anchor
from trialfuse.models.basis import Basis
from trialfuse.tables.table import Parts, Sum, Table

Purpose = Literal["observational", "trial"]

# Gives a table's rows the columns of wide factors that owe nothing to their own outcomes.
LeftOut = Callable[[Basis, Table], tuple[Basis, Table]]

_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Block:
    """Complete rows, or mixtures: over the completions of gaps, or over the treatments that may
    have been taken. Such a row stands once for each, and its likelihood is their weighted sum."""

    matrix: Floats  # (columns + 1, completions * rows)
    outcome: Floats  # (..., completions * rows): see `Table.outcome_columns`
    weights: Floats  # (rows,)
    log_shares: Floats | None = None  # (completions, rows); None for complete rows
    offset: Floats | None = None  # (predictors, completions * rows)
    # (treatments, completions * rows). The matrix and offset then stand once for each treatment,
    # and a row's predictors are those of the mixture's mean: see `LogLinked.pooled`.
    log_chances: Floats | None = None
    anchor: Anchor | None = None  # if another model weights the completions


# Makes blocks of completed rows. They stand once for each of their log shares, if they have any.
Blocking = Callable[[Basis, Table, Floats | None], Iterator[Block]]


def block_of(
    basis: Basis, rows: Table, log_shares: Floats | None, observational: bool = False
) -> Block:
    """Of people who took their arm's treatment."""
    weights = rows.weights if log_shares is None else rows.weights[: log_shares.shape[1]].copy()
    matrix = basis.matrix(rows.values, rows.arm, observational)
    return Block(matrix, rows.outcome_columns, weights, log_shares)


class Rows(Protocol):
    @property
    def count(self) -> float:
        """The number of people: the sum of the weights."""

    @property
    def mixed(self) -> float:
        """The people who are mixtures, each counted once for each of their parts."""

    def total(self, function: Callable[[Block], Sum]) -> Sum:
        """The sum of `function` over all blocks."""


@dataclass(frozen=True)
class MemoryRows:
    blocks: tuple[Block, ...]

    @staticmethod
    def of_matrix(matrix: Floats, table: Table) -> "MemoryRows":
        """Complete rows whose matrix is at hand."""
        outcome, parts = table.outcome_columns, _even_slices(len(table), _block_rows(table))
        return MemoryRows(
            tuple(Block(matrix[:, p], outcome[..., p], table.weights[p]) for p in parts)
        )

    @functools.cached_property
    def count(self) -> float:
        return float(sum(block.weights.sum() for block in self.blocks))

    @functools.cached_property
    def mixed(self) -> float:
        parts = ((b.weights.sum(), b.matrix.shape[1] / len(b.weights)) for b in self.blocks)
        return float(sum(people * each for people, each in parts if each > 1))

    def total(self, function: Callable[[Block], Sum]) -> Sum:
        return functools.reduce(operator.add, map(function, self.blocks))


@dataclass(frozen=True)
class StackedRows:
    first: Rows
    second: Rows

    @property
    def count(self) -> float:
        return self.first.count + self.second.count

    @property
    def mixed(self) -> float:
        return self.first.mixed + self.second.mixed

    def total(self, function: Callable[[Block], Sum]) -> Sum:
        return operator.add(self.first.total(function), self.second.total(function))


def _collapsed(table: Table) -> Table:
    """Equal rows as one, with their weights summed, where a sample shows that it pays."""

    def stacked(part: Table) -> Floats:
        return np.nan_to_num(np.vstack([part.outcome_columns, part.arm, part.values]), nan=np.inf)

    if len(table) < 4096:
        return table
    sample = table.take(slice(None, None, len(table) // 1024))
    if len(np.unique(sample.values[:4].sum(axis=0))) > 0.8 * len(sample):
        return table
    if np.unique(stacked(sample), axis=1).shape[1] > 0.8 * len(sample):
        return table
    cells = stacked(table)
    order = np.lexsort(cells)
    cells = cells[:, order]
    firsts = np.flatnonzero(np.append(True, (cells[:, 1:] != cells[:, :-1]).any(axis=0)))
    kept = table.take(order[firsts])
    return replace(kept, weights=np.add.reduceat(table.weights[order], firsts))


def _even_slices(count: int, most: int) -> Iterator[slice]:
    parts = -(-count // most)
    return (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts))


def _block_rows(table: Table) -> int:
    """A baseline hazard doubles the arrays of a pass, which would then outgrow the cache."""
    return _BLOCK_ROWS // (1 + ("event" in table.extras))


def in_slices(table: Table, most: int = _BLOCK_ROWS) -> Iterator[Table]:
    return map(table.take, _even_slices(len(table), most))


def encode(
    table: Table,
    basis: Basis,
    gaps: Callable[[], GapModel],
    purpose: Purpose,
    left_out: LeftOut | None = None,
    blocking: Blocking | None = None,
) -> Iterator[Block]:
    """The blocks of a table. `gaps` is only called if there are any."""
    table, observational = _collapsed(table), purpose == "observational"
    for own, rows in basis.held_out(table.values) if observational else [(basis, slice(None))]:
        own, fold = left_out(own, table.take(rows)) if left_out else (own, table.take(rows))
        for part, log_shares in completed(own, fold, gaps, purpose):
            if blocking:
                yield from blocking(own, part, log_shares)
            else:
                yield block_of(own, part, log_shares, observational)


def completed(
    basis: Basis, table: Table, gaps: Callable[[], GapModel], purpose: Purpose
) -> Iterator[tuple[Table, Floats | None]]:
    lacking = np.isnan(table.values.sum(axis=1))
    lacking[basis.trial_only] &= purpose == "trial"
    if lacking.any():
        table = with_heavy_rows_split(table) if purpose == "observational" else table
        filled = gaps().complete(table, purpose)
        blank = replace(table, values=table.values[:0])
        for part in _even_slices(len(filled.rows), max(1, _BLOCK_ROWS // filled.values.shape[2])):
            copies = blank.take(np.tile(filled.rows[part], filled.values.shape[2]))
            values = filled.values[:, part].mT.reshape(len(table.values), -1)
            yield replace(copies, values=values), np.ascontiguousarray(filled.log_weights[part].T)
        table = table.take(np.delete(np.arange(len(table)), filled.rows))
    if len(basis.trial_only):
        table = replace(table, values=np.nan_to_num(table.values))
    for rows in in_slices(table, _block_rows(table)):
        yield rows, None


@dataclass(frozen=True)
class SlicedTable:
    """A table in memory, as `Parts`."""

    table: Table

    def fold(
        self, function: Callable[[Table], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        def results() -> Iterator[Sum]:
            for part in _even_slices(len(self.table), 8 * _BLOCK_ROWS):
                yield function(self.table.take(part))
                progress.advance(task, part.stop, len(self.table))

        return functools.reduce(combine, results())


@dataclass(frozen=True)
class StreamedRows:
    """Observational rows whose blocks are built anew in each pass, and never held."""

    parts: Parts
    basis: Basis
    gaps: GapModel | None  # None if no row has any
    count: float
    mixed: float
    left_out: LeftOut | None = None
    blocking: Blocking | None = None

    def total(self, function: Callable[[Block], Sum]) -> Sum:
        encoding = self.left_out, self.blocking
        on_part = functools.partial(
            _total_of_part, self.basis, self.gaps, encoding, np.geterr(), function
        )
        return self.parts.fold(on_part, operator.add, "Passing over the rows")


def _total_of_part(
    basis: Basis,
    gaps: GapModel | None,
    encoding: tuple[LeftOut | None, Blocking | None],
    errors: Any,
    function: Callable[[Block], Sum],
    part: Table,
) -> Sum:
    with np.errstate(**errors):  # the caller's settings do not reach another thread
        blocks = encode(part, basis, lambda: cast(GapModel, gaps), "observational", *encoding)
        return functools.reduce(operator.add, map(function, blocks))
