"""Weighted choices of levels for the missing factors of one batch of rows.

They are enumerated while they fit, and then thinned by the optimal resampling of Fearnhead and
Clifford (2003), which keeps the likely ones for certain and is unbiased.
"""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.missing.noise import repeated, systematic_counts
from trialfuse.missing.normal import Conditional

_LEAST_SHARE = 0.02  # of a level's overall probability: a linear probability can be negative


@dataclass(frozen=True)
class Pull:
    """The working model outcome = expected + direction @ shocks + noise. It only places nodes."""

    direction: Floats  # (rows, missing)
    residual: Floats  # (rows, particles): the outcome less what is expected so far
    variance: float  # of the noise; infinite if the outcome must not be used


@dataclass(frozen=True)
class Particles:
    """Choices of levels for the features done so far."""

    levels: Ints  # (rows, particles, columns done)
    features: Floats  # (rows, particles, features done)
    log_weights: Floats  # (rows, particles)

    def take(self, chosen: Ints) -> "Particles":
        cells = np.arange(len(chosen))[:, None], chosen
        return Particles(self.levels[cells], self.features[cells], self.log_weights[cells])

    def shocks(self, given: Conditional) -> Floats:
        done = self.features.shape[2]
        return (self.features - given.mean[:, None, :done]) @ given.inverse_root[:, :done, :done].mT


@dataclass(frozen=True)
class _Next:
    """The next column under one conditional: level k's shocks are corners[k] - centre."""

    earlier: Floats  # (rows, particles, features done): the shocks so far
    expected: Floats  # (rows, particles, levels - 1): the indicators' means
    centre: Floats  # (rows, particles, levels - 1)
    corners: Floats  # (rows or 1, levels, levels - 1)

    @classmethod
    def of(cls, particles: Particles, given: Conditional, block: slice) -> "_Next":
        earlier = particles.shocks(given)
        expected = given.mean[:, None, block] + earlier @ given.root[:, block, : block.start].mT
        inverse_root = given.inverse_root[:, block, block].mT
        corners = np.concatenate([np.zeros_like(inverse_root[:, :1]), inverse_root], axis=1)
        return cls(earlier, expected, expected @ inverse_root, corners)

    def log_densities(self) -> Floats:
        """Of each level (rows, particles, levels), up to a constant."""
        return self.centre @ self.corners.mT - 0.5 * (self.corners**2).sum(axis=2)[:, None]

    def moves(self, direction: Floats, block: slice) -> Floats:
        """What each level and the earlier ones add to the outcome (rows, particles, levels)."""
        own = direction[:, block, None]
        earlier = self.earlier @ direction[:, : block.start, None]
        return earlier - self.centre @ own + (self.corners @ own).mT


def _with_first_level(others: Floats) -> Floats:
    return np.concatenate([1 - others.sum(axis=-1, keepdims=True), others], axis=-1)


def draw_levels(
    given_all: Conditional,
    given_levels: Conditional,
    overall: Floats,
    sizes: list[int],
    pull: Pull,
    offsets: Floats,
    limit: int,
) -> Particles:
    """At most `limit` choices of levels for columns of these `sizes`, by a general location model.

    A level's probability is linear in the other columns' levels, and Bayes' rule adds what the
    numbers say: their density is the ratio of the two conditionals. `overall` (rows, missing)
    holds the indicators' means, and `offsets` (rows, columns) is uniform.
    """
    count = len(given_all.mean)
    particles = Particles(
        np.zeros((count, 1, 0), int), np.zeros((count, 1, 0)), np.zeros((count, 1))
    )
    for step, size in enumerate(sizes):
        done = particles.features.shape[2]
        block = slice(done, done + size - 1)
        by_levels, by_all = (_Next.of(particles, by, block) for by in (given_levels, given_all))
        floor = _LEAST_SHARE * np.maximum(_with_first_level(overall[:, None, block]), 1e-6)
        logs = np.log(np.maximum(_with_first_level(by_levels.expected), floor))
        logs += by_all.log_densities() - by_levels.log_densities()
        logs += (particles.log_weights - logsumexp(logs))[:, :, None]
        log_weights = np.maximum(logs.reshape(count, -1), -200.0)
        chosen: Ints = np.broadcast_to(np.arange(log_weights.shape[1]), log_weights.shape)
        if log_weights.shape[1] > limit:
            moves = by_all.moves(pull.direction, block).reshape(count, -1)
            variance = pull.variance + (pull.direction[:, block.stop :] ** 2).sum(axis=1)[:, None]
            promise = softmax(log_weights - 0.5 * (pull.residual - moves) ** 2 / variance)
            chosen, chances = _thin(promise, np.argsort(moves), offsets[:, step], limit)
            log_weights = np.take_along_axis(log_weights, chosen, axis=1) - np.log(chances)
        parents, levels = particles.take(chosen // size), chosen[:, :, None] % size
        particles = Particles(
            np.concatenate([parents.levels, levels], axis=2),
            np.concatenate([parents.features, levels == np.arange(1, size)], axis=2),
            log_weights,
        )
    return particles


def _thin(shares: Floats, order: Ints, offsets: Floats, count: int) -> tuple[Ints, Floats]:
    """`count` distinct choices in each row, stratified along `order`, and their chances."""
    shares = np.take_along_axis(shares, order, axis=1) + 1e-9
    tails = np.cumsum(np.sort(shares), axis=1)[:, : -count - 1 : -1]
    chances = np.minimum(shares * (np.arange(count, 0, -1) / tails).max(axis=1)[:, None], 1.0)
    places = repeated(systematic_counts(chances, offsets, count))
    return np.take_along_axis(order, places, axis=1), np.take_along_axis(chances, places, axis=1)
