"""Completing rows under a fitted joint distribution: levels first, then numbers given levels."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, drawn_from, logsumexp
from trialfuse.missing.coding import indicators
from trialfuse.missing.joint import Joint
from trialfuse.missing.leading import Effects
from trialfuse.missing.levels import Particles, Pull, draw_levels
from trialfuse.missing.noise import Noise, most_sharing, row_keys, set_apart
from trialfuse.missing.normal import Batch, Conditional, batches, condition
from trialfuse.missing.numeric import Latent, copy_particles
from trialfuse.tables.table import Table

_BLOCK_CELLS = 2**20
_CROOKED = 0.1  # of the noise: the part of a number's effect that no line in its score follows


@dataclass(frozen=True)
class Completions:
    """Each incomplete row as a weighted mixture of complete ones."""

    rows: Ints  # (incomplete,): indices into the table
    values: Floats  # (covariates, incomplete, completions)
    log_weights: Floats  # (incomplete, completions)

    def drawn(self, rng: np.random.Generator) -> Floats:
        """(covariates, incomplete): one completion of each row, picked by its weight."""
        picks = drawn_from(self.log_weights, rng)
        return self.values[:, np.arange(len(picks)), picks]


@dataclass(frozen=True)
class _Rows:
    """What the model needs of some incomplete rows."""

    places: Ints  # (rows,): among the incomplete
    keys: Ints  # (rows,)
    deviations: Floats  # (rows, features): from the mean, and zero in gaps
    residual: Floats  # (rows,): of the guide, with gaps at their overall mean
    raw_residual: Floats  # (rows,): of the raw guide, with gaps at zero

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(*(field[rows] for field in vars(self).values()))


class Completer:
    """Completes the `counted` covariates. Only if `guided` does it read arm and outcome."""

    def __init__(self, joint: Joint, counted: Mask, guided: bool, count: int, seed: int) -> None:
        self.joint, self.counted, self.guided, self.count = joint, counted, guided, count
        self.coding, self.noise = joint.coding, Noise(seed)
        self.arm_count, arms = joint.arm_count, joint.arm_count - 1
        self.used = np.flatnonzero(np.append(counted[self.coding.owners], np.full(arms, guided)))
        self.owners = np.append(self.coding.owners, np.full(arms, -1))[self.used]
        self.sizes = np.append(self.coding.sizes, self.arm_count)[self.owners]
        self.mean, self.slopes = joint.normal.mean[self.used], joint.guide.slopes[self.used]
        self.raw_guide = joint.raw_guide if guided else None
        covariance = joint.normal.covariance[np.ix_(self.used, self.used)]
        self.precision = np.linalg.inv(covariance)
        levels = np.ix_(self.sizes > 0, self.sizes > 0)
        self.level_precision = np.zeros_like(covariance)
        self.level_precision[levels] = np.linalg.inv(covariance[levels])
        self.tie_variances, self.crookedness = self._tie_variances(), self._crookedness()

    def _crookedness(self) -> Floats:
        """(features,): how far each effect is from straight; zero if too little to lead."""
        if not self.raw_guide:
            return np.zeros(len(self.used))
        left = np.sqrt(np.maximum(1 - self.coding.normality[self.owners] ** 2, 0.0))
        found = np.abs(self.raw_guide.slopes[self.used]) * left / np.sqrt(self.raw_guide.variance)
        return found * ((found > _CROOKED) & (self.sizes == 0))

    def _tie_variances(self) -> Floats:
        """The part of each score's variance that is due to ties, and so tells nothing.

        Taking it out turns the score into its latent normal. The covariance must stay positive.
        """
        ties = np.where(self.sizes == 0, 1 - self.coding.fidelities[self.owners] ** 2, 0.0)
        ties = np.minimum(ties, 0.9 / np.diag(self.precision))
        scaled = np.sqrt(ties)[:, None] * self.precision * np.sqrt(ties)
        return ties * 0.9 / max(np.linalg.eigvalsh(scaled)[-1], 0.9)

    def complete(self, table: Table, incomplete: Ints, apart: bool = False) -> Completions:
        """If `apart`, all equal rows get different completions, so that their errors cancel."""
        values = table.values[:, incomplete]
        values = np.repeat(np.where(np.isnan(values), 0.0, values)[:, :, None], self.count, axis=2)
        out = Completions(incomplete, values, np.empty((len(incomplete), self.count)))
        step = max(_BLOCK_CELLS // len(self.used), 1)
        for start in range(0, len(incomplete), step):
            block = table.take(incomplete[start : start + step])
            missing = np.isnan(block.values)[self.owners] & (self.owners >= 0)[:, None]
            rows = self._rows(block, missing, start)
            if apart:
                rows = replace(rows, keys=row_keys(1.0 * rows.places[None]))
            elif self.guided:
                keys = set_apart(rows.keys, block.weights, most_sharing(table.weights))
                rows = replace(rows, keys=keys)
            for batch in batches(missing, self.sizes - (self.crookedness > 0), 4 * self.count):
                self._fill(batch, rows.take(batch.rows), out)
        if not self.guided:
            out.log_weights[:] -= logsumexp(out.log_weights)[:, None]
        return out

    def _features(self, table: Table, scored: bool = True) -> Floats:
        arms = indicators(table.arm, self.arm_count) if self.guided else np.empty((0, len(table)))
        return np.vstack([self.coding.encode(table.values, scored), arms])[self.used]

    def _rows(self, table: Table, missing: Mask, start: int) -> _Rows:
        deviations = np.where(missing, 0.0, self._features(table) - self.mean[:, None])
        residual: Floats = np.zeros(len(table))
        raw_residual: Floats = np.zeros(len(table))
        if self.guided:
            residual = self.joint.guide.centred_scores(table.outcome)
            residual -= self.slopes @ deviations + self.slopes @ self.mean
        if self.raw_guide:
            known = np.where(missing, 0.0, self._features(table, scored=False))
            raw_residual = self.raw_guide.centred_scores(table.outcome)
            raw_residual -= self.raw_guide.slopes[self.used] @ known
        # Rounded features make the keys, and so the completions, the same in any units.
        keys = row_keys(np.rint(4096 * np.vstack([deviations, residual])))
        return _Rows(start + np.arange(len(table)), keys, deviations.T, residual, raw_residual)

    def _fill(self, batch: Batch, rows: _Rows, out: Completions) -> None:
        slots, keys, places = batch.slots, rows.keys, rows.places[:, None]
        given = condition(batch, rows.deviations, self.mean, self.precision)
        slopes = self.slopes[slots]
        pull = Pull(
            np.broadcast_to((slopes[:, None] @ given.root)[:, 0], given.mean.shape),
            (rows.residual - (slopes * (given.mean - self.mean[slots])).sum(axis=1))[:, None],
            self.joint.guide.variance if self.guided else np.inf,
        )
        split = np.count_nonzero(self.sizes[slots[0]])
        numbers = slots.shape[1] - split
        firsts = np.flatnonzero(np.diff(self.owners[slots[0, :split]], prepend=-1))
        level_batch = replace(batch, patterns=batch.patterns[:, :split])
        particles = draw_levels(
            given,
            condition(level_batch, rows.deviations, self.mean, self.level_precision),
            self.mean[slots],
            self.sizes[slots[0, firsts]].tolist(),
            pull,
            self.noise.uniform(keys[:, None], -2 - np.arange(len(firsts))),
            self.count // 2 if numbers else self.count,
        )
        straight, latent = self._latent(slots, rows, given, pull, particles)
        copies = copy_particles(
            particles.log_weights - 0.5 * straight.residual**2 / straight.total_variance,
            self.noise.uniform(keys, -1),
            2 if numbers else 1,
            self.count,
        )
        columns = self.owners[slots[:, firsts]]
        levels = copies.each(particles.levels).mT
        out.values[columns, places] = self.coding.level_values(columns[:, :, None], levels)
        if numbers:
            scores, log_weights = latent.draw(
                copies,
                self.noise.uniform(keys[:, None], np.arange(copies.counts.shape[1])),
                self.noise.normal(keys, (self.count, numbers - 1)),
            )
            columns = self.owners[slots[:, split:]]
            out.values[columns, places] = self.coding.score_values(columns[:, :, None], scores.mT)
        else:
            log_weights = -np.log(copies.each(copies.counts))
        out.log_weights[rows.places] = log_weights + copies.each(particles.log_weights)

    def _latent(
        self, slots: Ints, rows: _Rows, given: Conditional, pull: Pull, particles: Particles
    ) -> tuple[Latent, Latent]:
        """The missing numbers given each particle's levels, as `Latent.linearized`."""
        split = particles.features.shape[2]
        numbers, shocks = slots[:, split:], particles.shocks(given)
        ties, root = self.tie_variances[numbers], given.root[:, split:, split:]
        fidelities = np.sqrt(1 - ties)
        root = np.linalg.cholesky(root @ root.mT - ties[:, None] * np.eye(numbers.shape[1]))
        mean = given.mean[:, None, split:] + shocks @ given.root[:, split:, :split].mT
        latent = Latent(
            mean / fidelities[:, None],
            root / fidelities[:, :, None],
            np.broadcast_to(self.slopes[numbers][:, None] @ root, mean.shape),
            pull.residual - (shocks @ pull.direction[:, :split, None])[:, :, 0],
            pull.variance,
        )
        if not (self.raw_guide and numbers.size):
            return latent, latent
        slopes, columns = self.raw_guide.slopes[self.used], self.owners[numbers][:, None]
        centres, scales = (spread[columns] for spread in self.coding.spreads())
        effects = Effects(self.coding, columns, slopes[numbers][:, None] / scales, centres)
        of_levels = (particles.features @ slopes[slots[:, :split, None]])[:, :, 0]
        crooked = self.crookedness[numbers]
        lead = crooked.argmax(axis=1) if crooked.any() else None
        unexplained = rows.raw_residual[:, None] - of_levels
        return latent.linearized(effects, unexplained, self.raw_guide.variance, lead)
