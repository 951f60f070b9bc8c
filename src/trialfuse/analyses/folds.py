"""The trial in folds, and the analysis made again from some of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse import progress
from trialfuse.analyses.search import analyse
from trialfuse.arrays import Floats, Ints
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.blend import predictor_of
from trialfuse.fusion.predictive import Predictive
from trialfuse.fusion.retrial import with_trial
from trialfuse.inference.design import Design
from trialfuse.inference.scores import Scores
from trialfuse.missing.noise import alike
from trialfuse.models.search.posterior import UNREPORTED_TOLERANCE
from trialfuse.tables.table import Schema, Table

FOLDS, MOST_FOLDS = 5, 50
_MOST_PEOPLE = 10**9  # that NumPy can deal
_DRAWS = 256  # their Monte Carlo error is then a sixteenth of a prediction's own


def _blocks(design: Design) -> tuple[Ints, Ints, Floats]:
    """What stays in one fold: a cluster, a pair or other thin stratum, or else a row. Gives each
    row's block, each block's first row, and the people to deal one by one that it stands for."""
    table, thin = design.table, design.thin[design.stratum]
    units = np.arange(len(table)) if design.cluster is None else design.cluster
    keys = np.where(thin, -1 - design.stratum, units)
    first, block = np.unique(keys, return_index=True, return_inverse=True)[1:]
    counted = design.cluster is None and not (table.weights % 1).any()
    return block, first, np.where(counted & ~thin, table.weights, 1.0)[first]


def deal(trial: Table, folds: int, seed: int) -> Floats:
    """(folds, rows): each row's weight in each fold, blind to outcomes. The blocks of each arm go
    round the folds stratum by stratum, so every fold has its share of both.

    The people of a counted row are dealt at random. Equal parts would make each fold a copy of
    the rest, and every model would then be scored on what it had seen.
    """
    if trial.weights.sum() >= _MOST_PEOPLE:
        raise InputError(f"Cross-validation takes a table of under {_MOST_PEOPLE:,} people.")
    design, rng = Design(trial, int(trial.arm.max()) + 1), np.random.default_rng(seed)
    block, first, copies = _blocks(design)
    thin, left = design.thin[design.stratum[first]], copies.astype(np.int64)
    arm, stratum = np.where(thin, -1, trial.arm[first]), design.stratum[first] * ~thin
    sizes = np.bincount(arm + 1, left, design.arms + 1).astype(np.int64)
    if (fewest := sizes[0] + sizes[1 + np.unique(trial.arm)].min()) < 2:
        units = "people" if design.cluster is None else "clusters"
        raise InputError(f"Cross-validation needs at least two {units} in each arm of the trial.")
    folds, order = min(folds, fewest), np.lexsort((rng.random(len(first)), stratum, arm))
    # A thin stratum holds every arm, so each arm's round starts where theirs has ended.
    starts = np.cumsum(left[order]) - left[order]
    starts += np.where(thin, 0, sizes[0] - np.cumsum(sizes)[arm])[order]
    dealt = np.zeros((folds, len(first)))
    if left.max() == 1:
        dealt[starts % folds, order] = 1
        return dealt[:, block] * trial.weights
    cells = np.flatnonzero(np.diff(arm[order]) | np.diff(stratum[order])) + 1
    for cell, start in zip(np.split(order, cells), starts[np.append(0, cells)], strict=True):
        quotas = (left[cell].sum() + (start - 1 - np.arange(folds)) % folds) // folds
        for fold, quota in enumerate(quotas):
            dealt[fold, cell] = taken = rng.multivariate_hypergeometric(left[cell], quota)
            left[cell] -= taken
    return dealt[:, block] * (trial.weights / copies[block])


def part_of(table: Table, weights: Floats) -> Table:
    return replace(table, weights=weights).take(weights > 0)


def mean_predictor(posterior: Predictive, schema: Schema) -> Callable[[Table, int], Floats]:
    """From people and an arm to (outputs, rows). People who are alike are predicted once."""
    predictor = predictor_of(posterior.thinned(_DRAWS), schema.outcome.outputs, by_moments=True)

    def means(people: Table, arm: int) -> Floats:
        firsts, same = alike(people.values)
        with progress.listening(None):
            return predictor.means(people.take(firsts), arm).T[:, same]

    return means


@dataclass(frozen=True)
class Folds:
    analysis: Analysis
    dealt: Floats  # (folds, all who were randomized)

    @staticmethod
    def of(analysis: Analysis, count: int) -> "Folds":
        return Folds(analysis, deal(analysis.dataset.randomized, count, analysis.options.seed))

    def __len__(self) -> int:
        return len(self.dealt)

    @cached_property
    def fold(self) -> Ints:
        """Of each row of `scores`."""
        return np.nonzero(self.dealt)[0]

    @cached_property
    def scores(self) -> Scores:
        """The headline's, fold after fold. A row that counts several people can be in several."""
        whole, (folds, rows) = self.analysis.scores, np.nonzero(self.dealt)
        assert whole.predicted is not None
        at = self.analysis.anchoring.places[rows]
        people = replace(whole.trial.take(at), weights=self.dealt[folds, rows])
        known = whole.observed[:, at], whole.seen[at], whole.predicted[..., at]
        return Scores(whole.outcome, Design(people, whole.design.arms), *known)

    def learned_from(self, folds: list[int]) -> Analysis:
        """From the observational table and these folds, with nothing of the others' outcomes."""
        analysis, dataset = self.analysis, self.analysis.dataset
        people = part_of(dataset.randomized, self.dealt[folds].sum(axis=0))
        if len(np.unique(people.arm[~np.isnan(people.outcome)])) < dataset.schema.arm_count:
            raise InputError("An arm of the trial has too few outcomes to be split into folds.")
        if not dataset.alone:
            return with_trial(analysis, people)
        dataset = dataset.with_randomized(people)  # the search saw every outcome, so it is redone
        assert dataset.trial is not None
        return analyse(
            replace(dataset, observational=dataset.trial), analysis.options, UNREPORTED_TOLERANCE
        )[0]
