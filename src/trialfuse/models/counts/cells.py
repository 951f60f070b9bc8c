"""Counting people into the cells of a subset's table. Only the cells that occur are stored."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, softmax, sums_by
from trialfuse.errors import InputError
from trialfuse.missing.model import GapModel, fit_gap_model
from trialfuse.models.counts.dirichlet import log_evidence, prior_count
from trialfuse.models.rows import Purpose
from trialfuse.options import ModelOptions
from trialfuse.prior_choice import NormalPrior
from trialfuse.tables.table import Dataset, Table

MOST_COVARIATES = 200
MOST_OCCURRING_CELLS = 500_000
MOST_POSSIBLE_CELLS = 10**15  # of one subset's table, so that a cell's number fits an integer
_MOST_SHARING_STEPS = 60

Subset = tuple[int, ...]  # places of covariates, in rising order


@dataclass(frozen=True)
class Cells:
    """The occupied cells of one table."""

    keys: Ints  # (cells,), rising: see `cell_keys`
    counts: Floats  # (cells, levels)
    doubtful: Floats  # (cells,): how much of each count a gap may have put in the wrong cell

    def at(self, keys: Ints) -> "Cells":
        """Any cells, with zeros for those that did not occur."""
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = self.keys[places] == keys
        return Cells(keys, self.counts[places] * found[:, None], self.doubtful[places] * found)

    def times(self, factors: Floats) -> "Cells":
        return Cells(self.keys, self.counts * factors[:, None], self.doubtful * factors)

    def plus(self, other: "Cells") -> "Cells":
        keys = np.union1d(self.keys, other.keys)
        mine, theirs = self.at(keys), other.at(keys)
        return Cells(keys, mine.counts + theirs.counts, mine.doubtful + theirs.doubtful)


def cell_keys(arm: Ints, codes: Ints, sizes: Ints, subset: Subset) -> Ints:
    """Each row's cell as one number, whose remainder by the number of arms is the arm.

    `sizes` holds each covariate's number of levels, and last the number of arms.
    """
    keys = np.zeros(len(arm), dtype=np.int64)
    for covariate in subset:
        keys *= sizes[covariate]
        keys += codes[covariate]
    return keys * sizes[-1] + arm


def _numbered(keys: Ints, possible: int) -> tuple[Ints, Ints]:
    """The distinct keys, and each one's place among them."""
    if possible > 8 * len(keys) + 1024:
        return np.unique(keys, return_inverse=True)
    occupied = np.bincount(keys, minlength=possible) > 0
    return np.flatnonzero(occupied), (np.cumsum(occupied) - 1)[keys]


def merge_equal_rows(table: Table, sizes: Ints, levels: int) -> Table:
    """Equal rows as one, with their weights summed, in an order that the input's does not move."""
    keys, possible = table.arm * levels + table.outcome.astype(np.int64), int(sizes[-1]) * levels
    for values, size in zip(table.values, sizes.tolist(), strict=False):
        if possible > MOST_POSSIBLE_CELLS:
            distinct, keys = _numbered(keys, possible)
            possible = len(distinct)
        keys = keys * (size + 1) + np.fmin(values, size).astype(np.int64)
        possible *= size + 1
    distinct, places = _numbered(keys, possible)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[places] = np.arange(len(table))
    return replace(table.take(examples), weights=sums_by(places, table.weights, len(distinct)))


@dataclass(frozen=True)
class _Entries:
    """The complete rows, then each completion of each row with gaps."""

    codes: Ints  # (covariates, entries)
    arm: Ints
    outcome: Ints
    weights: Floats  # (entries,): a row's weight, shared among its completions
    shares: Floats  # (incomplete rows, completions): their chances, before the outcome is seen
    gappy: Mask  # (covariates,)


def _share_out(entries: _Entries, slots: Ints, prior: Floats) -> tuple[Floats, float]:
    """The entries' weights once each row with gaps is shared among its cells in the light of its
    outcome (EM), and the term that makes their evidence Cheeseman and Stutz's (1996)."""
    shares, first = entries.shares, len(slots) - entries.shares.size
    people = entries.weights[first:].reshape(shares.shape).sum(axis=1, keepdims=True)
    settled = prior.ravel() + sums_by(slots[:first], entries.weights[:first], prior.size)
    moving, given = slots[first:], shares
    for _ in range(_MOST_SHARING_STEPS):
        totals = settled + sums_by(moving, (people * given).ravel(), prior.size)
        totals = totals.reshape(prior.shape)
        joint = (totals / totals.sum(axis=1, keepdims=True)).take(moving).reshape(shares.shape)
        ratios = joint / (shares * joint).sum(axis=1, keepdims=True)
        before, given = given, shares * ratios
        if np.sum(people * (given - before) ** 2) < 1e-5:
            break
    weights = people * given
    return np.append(entries.weights[:first], weights), -float(np.sum(weights * np.log(ratios)))


@dataclass(frozen=True)
class Tally:
    """One table, ready to be counted by any subset."""

    problem: "TableProblem"
    table: Table  # its distinct rows
    purpose: Purpose
    measured: Mask  # (covariates,): those that the table has

    @cached_property
    def _entries(self) -> _Entries:
        table, gaps = self.table, np.isnan(self.table.values)
        if self.purpose == "observational":
            gaps &= self.measured[:, None]
        shares: Floats = np.empty((0, 1))
        if gaps.any():
            filled = self.problem.gaps.complete(table, self.purpose)
            shares = softmax(filled.log_weights)
            copies = table.take(filled.rows.repeat(shares.shape[1]))
            values = filled.values.reshape(len(gaps), -1)
            completed = replace(copies, values=values, weights=copies.weights * shares.ravel())
            table = table.take(np.delete(np.arange(len(table)), filled.rows)).stack(completed)
        codes = np.nan_to_num(table.values).astype(np.int16, order="C")
        outcome = table.outcome.astype(np.intp)
        return _Entries(codes, table.arm, outcome, table.weights, shares, gaps.sum(axis=1) > 0)

    def count(
        self, subset: Subset, known: Cells | None = None, with_doubt: bool = False
    ) -> tuple[Cells, float]:
        """The table's cells, and its log evidence when the `known` counts join the prior."""
        problem, entries = self.problem, self._entries
        keys = cell_keys(entries.arm, entries.codes, problem.sizes, subset)
        keys, places = _numbered(keys, problem.possible_cells(subset))
        shape = len(keys), problem.levels
        prior: Floats = np.full((1, problem.levels), problem.prior_count(subset))
        if known is not None:
            prior = prior + known.at(keys).counts
        slots = places * problem.levels + entries.outcome
        weights, correction = entries.weights, 0.0
        doubtful: Floats = np.zeros(len(keys))
        if entries.gappy[list(subset)].any():
            weights, correction = _share_out(entries, slots, np.broadcast_to(prior, shape))
            if with_doubt:
                shares = entries.shares
                cells = places[-shares.size :].reshape(shares.shape)
                elsewhere = ((cells[:, :, None] != cells[:, None]) * shares[:, None]).sum(axis=2)
                doubt = weights[-shares.size :] * elsewhere.ravel()
                doubtful = sums_by(cells.ravel(), doubt, len(keys))
        counts = sums_by(slots, weights, math.prod(shape)).reshape(shape)
        return Cells(keys, counts, doubtful), log_evidence(counts, prior) + correction

    def within(self, subset: Subset) -> Subset:
        """A subset less the covariates that this table lacks."""
        return tuple(covariate for covariate in subset if self.measured[covariate])


@dataclass(frozen=True)
class TableProblem:
    """What is fixed before any subset's table is counted."""

    dataset: Dataset  # with equal rows merged
    options: ModelOptions
    sizes: Ints  # see `cell_keys`

    @property
    def levels(self) -> int:
        return len(self.dataset.schema.outcome.levels)

    def possible_cells(self, subset: Subset) -> int:
        return math.prod(self.sizes[[*subset, -1]].tolist())

    def prior_count(self, subset: Subset) -> float:
        return prior_count(self.possible_cells(subset), self.levels, self.options.prior.scale)

    @cached_property
    def gaps(self) -> GapModel:
        return fit_gap_model(self.dataset, self.options.seed)

    @cached_property
    def observational(self) -> Tally:
        measured = [column.in_observational for column in self.dataset.schema.covariates]
        return Tally(self, self.dataset.observational, "observational", np.array(measured, bool))

    @cached_property
    def trial(self) -> Tally:
        assert self.dataset.trial is not None
        measured = [column.in_trial for column in self.dataset.schema.covariates]
        return Tally(self, self.dataset.trial, "trial", np.array(measured, bool))


def _refuse_unfit(problem: TableProblem) -> None:
    schema, options = problem.dataset.schema, problem.options
    if isinstance(options.prior, NormalPrior) or options.engine != "auto":
        raise InputError(
            "A table of counts has a Dirichlet prior and a closed form. Leave out `engine` and the"
            " normal `prior`, or choose another `family`."
        )
    if len(schema.covariates) > MOST_COVARIATES:
        raise InputError(
            f"There are {len(schema.covariates):,} covariates; the table family's limit is"
            f" {MOST_COVARIATES}. Name fewer, or choose another `family`."
        )
    if (cells := problem.possible_cells(schema.always)) > MOST_POSSIBLE_CELLS:
        raise InputError(
            f"The covariates in `always` make a table of {cells:,} cells; the limit is"
            f" {MOST_POSSIBLE_CELLS:,}. Name fewer, or group their levels with `recode`."
        )
    for column in (schema.covariates[place] for place in schema.always):
        if not column.in_observational:
            raise InputError(
                f"The observational table lacks {column.name!r}, so its counts cannot be split by"
                " it. Take it out of `always`: the trial will still use it."
            )


def _merged(sizes: Ints, levels: int, table: Table) -> Table:
    table = merge_equal_rows(table, sizes, levels)
    if len(table) > MOST_OCCURRING_CELLS:
        raise InputError(
            f"{len(table):,} or more combinations of covariates, arm and outcome occur; the"
            f" table family's limit is {MOST_OCCURRING_CELLS:,} cells. Name fewer covariates,"
            " group their levels with `recode`, or choose another `family`."
        )
    return table


def _merged_pair(merged: Callable[[Table], Table], first: Table, second: Table) -> Table:
    return merged(first.stack(second))


def build_table_problem(dataset: Dataset, options: ModelOptions) -> TableProblem:
    schema = dataset.schema
    sizes = np.array([*(len(column.levels) for column in schema.covariates), schema.arm_count])
    problem = TableProblem(dataset, options, sizes)
    _refuse_unfit(problem)

    merged = partial(_merged, sizes, problem.levels)
    if dataset.stream:
        both = partial(_merged_pair, merged)
        observational = dataset.stream.parts.fold(merged, both, "Counting cells")
    else:
        observational = merged(dataset.observational)
    trial = None if dataset.trial is None else merged(dataset.trial)
    dataset = replace(dataset, observational=observational, trial=trial, stream=None)
    return replace(problem, dataset=dataset)
