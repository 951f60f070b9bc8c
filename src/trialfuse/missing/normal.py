"""A multivariate normal with missing entries: its conditionals, and its moments by EM."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask

_BATCH_CELLS = 2**20
_CELLS_OF_A_COMMON_PATTERN = 2**15
_JITTER = 1e-6  # keeps constants and unseen levels invertible; features are of order one
_ITERATIONS = 50
_OPERATIONS = 2e10  # EM stops early on very wide tables, where shrinkage outweighs its last steps


@dataclass(frozen=True)
class Batch:
    """Rows that lack equally many features."""

    rows: Ints  # (rows,)
    patterns: Ints  # (patterns, missing): the features that are missing, ascending
    pattern: Ints  # (rows,), or (1,) if all rows share one, so that matrices broadcast

    @property
    def slots(self) -> Ints:
        return self.patterns[self.pattern]

    def blocks(self, matrix: Floats) -> Floats:
        return matrix[self.patterns[:, :, None], self.patterns[:, None, :]]


def batches(missing: Mask, kinds: Ints, copies: int = 0) -> Iterator[Batch]:
    """Split the rows of `missing` (features, rows) that have gaps into batches of bounded size.

    The rows of a batch lack equally many features of each of `kinds` (features,). The caller
    holds `copies` versions of each row at once.
    """
    rows = np.flatnonzero(missing.any(axis=0))
    if not len(rows):
        return
    packed = np.ascontiguousarray(np.packbits(missing[:, rows], axis=0).T)
    _, first, pattern, counts = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    patterns = missing[:, rows[first]].T
    shapes = np.stack([patterns[:, kinds == kind].sum(axis=1) for kind in set(kinds.tolist())])
    widths = shapes.sum(axis=0)
    common = counts * widths**2 > _CELLS_OF_A_COMMON_PATTERN
    labels = np.vstack([shapes, np.where(common, np.arange(len(counts)), -1)])
    order = np.lexsort(labels)
    groups = np.empty_like(order)
    groups[order] = np.cumsum(np.diff(labels[:, order], prepend=-2).any(axis=0)) - 1
    by_group = np.lexsort((pattern, groups[pattern]))
    for members in np.split(by_group, np.cumsum(np.bincount(groups[pattern]))[:-1]):
        leader = pattern[members[0]]
        cells = len(missing) + widths[leader] * (copies + (0 if common[leader] else widths[leader]))
        step = max(_BATCH_CELLS // cells, 1 + common[leader] * widths[leader] // 4)
        for start in range(0, len(members), step):
            part = members[start : start + step]
            used, local = np.unique(pattern[part], return_inverse=True)
            slots = np.nonzero(patterns[used])[1].reshape(len(used), -1)
            yield Batch(rows[part], slots, local[:1] if len(used) == 1 else local)


@dataclass(frozen=True)
class Conditional:
    """The missing features given the others: mean + root @ shocks, with a lower triangular root."""

    mean: Floats  # (rows, missing)
    root: Floats  # (rows or 1, missing, missing)
    inverse_root: Floats  # (rows or 1, missing, missing)


def condition(batch: Batch, deviations: Floats, mean: Floats, precision: Floats) -> Conditional:
    """`deviations` (rows, features) are the batch's features less `mean`, and zero in gaps."""
    reversed_root = np.linalg.cholesky(batch.blocks(precision)[:, ::-1, ::-1])
    inverse_root = reversed_root.mT[:, ::-1, ::-1]
    root = np.linalg.inv(inverse_root)[batch.pattern]
    pull = np.take_along_axis(deviations @ precision, batch.slots, axis=1)
    shift = (root @ (root.mT @ pull[:, :, None]))[:, :, 0]
    return Conditional(mean[batch.slots] - shift, root, inverse_root[batch.pattern])


@dataclass(frozen=True)
class Normal:
    mean: Floats  # (features,)
    covariance: Floats  # (features, features)

    def regression(self, responses: Ints, predictors: Ints) -> tuple[Floats, Floats]:
        """Slopes (predictors, responses), and the residuals' covariance."""
        cross = self.covariance[np.ix_(predictors, responses)]
        slopes = np.linalg.solve(self.covariance[np.ix_(predictors, predictors)], cross)
        return slopes, self.covariance[np.ix_(responses, responses)] - cross.T @ slopes


@dataclass(frozen=True)
class NormalFit:
    normal: Normal
    filled: Floats  # (features, rows): with each gap's expected value
    left_out: Floats  # (features, features): the covariance that `filled` lacks


class NormalFitter:
    """EM for one table's gaps (Dempster, Laird and Rubin 1977), for any coding of its values.

    Covariances between `owners` (features,) shrink as features approach rows in number.
    """

    def __init__(self, missing: Mask, weights: Floats, owners: Ints) -> None:
        self.missing, self.total = missing, max(float(weights.sum()), 1e-300)
        self.shares = weights / self.total
        self.batches = list(batches(missing, np.zeros_like(owners)))
        crowding = (2 * len(owners) / max(self.total, 1.0)) ** 2 + 1e-5
        self.kept = np.where(owners[:, None] == owners, 1.0, 1 / (1 + crowding))
        operations = missing.size * len(owners) + sum(
            30 * len(batch.patterns) * batch.patterns.shape[1] ** 3 for batch in self.batches
        )
        self.iterations = int(np.clip(_OPERATIONS / (operations + 1), 1, _ITERATIONS))

    @property
    def is_cheap(self) -> bool:
        return self.iterations > _ITERATIONS // 5

    def fit(self, features: Floats, start: Normal | None = None) -> NormalFit:
        """The gaps of `features` (features, rows) are overwritten."""
        normal = start or self._start(features)
        left_out = np.zeros_like(normal.covariance)
        for _ in range(self.iterations if self.batches else 0):
            left_out = self._expect(features, normal)
            before, normal = normal, self._moments(features, left_out)
            if np.abs(normal.covariance - before.covariance).max() < 0.05 / np.sqrt(self.total):
                break
        return NormalFit(normal, features, left_out)

    def _start(self, features: Floats) -> Normal:
        if not self.batches:
            return self._moments(features, 0.0)
        seen = np.where(self.missing, 0.0, self.shares)
        share = np.maximum(seen.sum(axis=1), 1e-12)
        mean = np.einsum("fr,fr->f", features, seen) / share
        variance = np.einsum("fr,fr,fr->f", features, features, seen) / share - mean**2
        np.copyto(features, mean[:, None], where=self.missing)
        return self._moments(features, np.diag(variance * (1 - share)))

    def _expect(self, features: Floats, normal: Normal) -> Floats:
        """Fill the gaps with their means, and return the covariance that this leaves out."""
        count = len(features)
        precision = np.linalg.inv(normal.covariance)
        pull = precision @ np.where(self.missing, 0.0, features - normal.mean[:, None])
        left_out = np.zeros(count * count)
        for batch in self.batches:
            covariances = np.linalg.inv(batch.blocks(precision))
            cells = batch.slots, batch.rows[:, None]
            shift = np.einsum("...ij,...j->...i", covariances[batch.pattern], pull[cells])
            features[cells] = normal.mean[batch.slots] - shift
            shares = np.bincount(
                np.broadcast_to(batch.pattern, batch.rows.shape), self.shares[batch.rows]
            )
            places = batch.patterns[:, :, None] * count + batch.patterns[:, None, :]
            np.add.at(left_out, places.ravel(), (covariances * shares[:, None, None]).ravel())
        return left_out.reshape(count, count)

    def _moments(self, features: Floats, left_out: Floats | float) -> Normal:
        mean = features @ self.shares
        weighted = features * np.sqrt(self.shares)
        covariance = weighted @ weighted.T - np.outer(mean, mean) + left_out
        return Normal(
            mean, (covariance + covariance.T) / 2 * self.kept + _JITTER * np.eye(len(mean))
        )
