"""Boosted trees, grown by scikit-learn and kept as plain arrays.

A row's leaf is found without walking the tree (Lucchese and others 2015, QuickScorer): each split
that sends the row right rules out the leaves on its left, and the first of the rest is the one.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.disclosure import FEWEST_PEOPLE, shared_quantiles

FOLDS = 3
_LEAVES = 8  # so that a set of leaves is one byte
_ALL_LEAVES = 2**_LEAVES - 1
_FIRST_LEAF = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(2**_LEAVES)])
FEWEST_ROWS = 30  # in a leaf, and on average between two thresholds: neither points to a person
_MOST_BINS = 255
# Long steps and little patience: the terms have already taken what is smooth.
_LEARNING_RATE, _PATIENCE, _MOST_TREES = 0.25, 10, 300
_CELLS_AT_ONCE = 2**16  # rows times trees, which then stay in the cache


@dataclass(frozen=True)
class Forests:
    """For each fold, the trees that were grown without it."""

    thresholds: tuple[Floats, ...]  # by feature, rising
    splits: Ints  # (splits, 4): tree, feature, threshold's place, and a bit for each left leaf
    leaves: Floats  # (trees, _LEAVES), from left to right
    folds: Ints  # (trees,)

    @cached_property
    def _reachable(self) -> list[tuple[int, Ints]]:
        """For each feature in use (bins, trees): the leaves that a row in that bin can reach."""
        tables = []
        for feature in np.unique(self.splits[:, 1]).tolist():
            tree, _, place, left = self.splits[self.splits[:, 1] == feature].T
            shape = len(self.thresholds[feature]) + 1, len(self.leaves)
            table = np.full(shape, _ALL_LEAVES, dtype=np.uint8)
            np.bitwise_and.at(table, (place + 1, tree), (_ALL_LEAVES - left).astype(np.uint8))
            tables.append((feature, np.bitwise_and.accumulate(table)))
        return tables

    @cached_property
    def _values(self) -> Floats:
        return self.leaves[:, _FIRST_LEAF].ravel()

    def predict(self, features: Floats) -> Floats:
        trees, rows = len(self.leaves), features.shape[1]
        members = 1.0 * (self.folds == np.unique(self.folds)[:, None])
        binned = [(np.searchsorted(self.thresholds[f], features[f]), t) for f, t in self._reachable]
        result, starts = np.empty((len(members), rows)), np.arange(trees) * 2**_LEAVES
        step = _CELLS_AT_ONCE // trees
        for first in range(0, rows, step):
            part = slice(first, first + step)
            left = np.full((min(step, rows - first), trees), _ALL_LEAVES, dtype=np.uint8)
            for bins, table in binned:
                left &= table.take(bins[part], axis=0)
            result[:, part] = members @ self._values.take(left + starts).T
        return result

    def without(self, fold: int) -> "Forests":
        kept = self.folds == fold
        splits = self.splits[kept[self.splits[:, 0]]]
        splits[:, 0] -= kept.argmax()
        return replace(self, splits=splits, leaves=self.leaves[kept], folds=self.folds[kept])


def _flattened(nodes: Any) -> tuple[list[tuple[int, int, int]], Floats]:
    """One of scikit-learn's trees as its splits (feature, place, left leaves) and its leaves."""
    splits: list[tuple[int, int, int]] = []
    leaves: list[float] = []
    fields = nodes[["is_leaf", "value", "feature_idx", "num_threshold", "left", "right"]].tolist()

    def visit(node: int) -> None:
        is_leaf, value, feature, threshold, left, right = fields[node]
        if is_leaf:
            leaves.append(value)
            return
        first = len(leaves)
        visit(left)
        splits.append((feature, int(threshold), 2 ** len(leaves) - 2**first))
        visit(right)

    visit(0)
    return splits, np.array(leaves + [0.0] * (_LEAVES - len(leaves)))


def grow_forests(
    people: Floats, features: Floats, target: Floats, weights: Floats, folds: Ints
) -> Forests:
    """Weighted least squares on `features` (features, rows). Each fold's own rows stop the trees
    that the other folds grow. `people` is each row's share of a person."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    count = min(_MOST_BINS, len(target) // FEWEST_ROWS)
    shares = np.arange(1, count) / count
    thresholds = tuple(np.unique(shared_quantiles(values, shares, people)) for values in features)
    # However many rows a person has, any so many rows are those of enough people.
    enough = np.searchsorted(np.cumsum(np.sort(people)), FEWEST_PEOPLE - 1 + 1e-6) + 1
    bins = np.column_stack(list(map(np.searchsorted, thresholds, features))).astype(float)
    leaves: list[Floats] = []
    splits, owners = [], []
    for fold in range(FOLDS):
        held = folds == fold
        booster = HistGradientBoostingRegressor(
            learning_rate=_LEARNING_RATE,
            max_iter=_MOST_TREES,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=max(FEWEST_ROWS, int(enough)),
            l2_regularization=FEWEST_ROWS * float(weights.mean()),
            early_stopping=True,
            n_iter_no_change=_PATIENCE,
            tol=0.0,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):
            booster.fit(
                bins[~held],
                target[~held],
                weights[~held],
                X_val=bins[held],
                y_val=target[held],
                sample_weight_val=weights[held],
            )
        # The starting constant is left out: the model has an intercept.
        for (tree,) in booster._predictors[: max(booster.validation_score_.argmax(), 1)]:
            found, values = _flattened(tree.nodes)
            splits += [(len(leaves), *split) for split in found]
            leaves.append(values)
            owners.append(fold)
    table = np.array(splits, dtype=np.intp).reshape(-1, 4)
    return Forests(thresholds, table, np.array(leaves), np.array(owners))
