"""Weighted values for the missing numbers of one batch of rows, given choices of their levels.

They lie on a quadrature rule along the direction that moves the outcome, or along a `Lead`. In the
other directions they match the mean and variance or, where the outcome has placed them, lie on a
shifted lattice.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialfuse.arrays import Floats, Ints, softmax
from trialfuse.missing.leading import Effects, Lead, transported
from trialfuse.missing.noise import systematic_counts

_LINEARIZATIONS = 4
_STRIDES = (1 + np.sqrt([5, 8, 3, 13, 11, 6, 7])) / 2  # unrelated irrationals, the golden one first
# A row's posterior has longer tails than the normal that places its nodes. Eight stretched nodes
# reach five deviations, and not three. Fewer than six would lie too far apart.
_STRETCH, _FEWEST_STRETCHED, _STRETCHED_REACH = 0.15, 6, 2.6


@dataclass(frozen=True)
class Copies:
    """Each row's particles, copied until they fill its completions. Copies are adjacent."""

    counts: Ints  # (rows, particles)

    def each(self, per_particle: NDArray[Any]) -> NDArray[Any]:
        rest = per_particle.shape[2:]
        flat = np.repeat(per_particle.reshape(self.counts.size, *rest), self.counts.ravel(), axis=0)
        return flat.reshape(len(self.counts), self.counts[0].sum(), *rest)

    @property
    def ranks(self) -> Ints:
        """(rows, completions): each copy's place among those of its particle."""
        return np.arange(self.counts[0].sum()) - self.each(self.counts.cumsum(axis=1) - self.counts)

    def total(self, values: Floats) -> Floats:
        """For each copy, the sum of `values` (rows, completions, …) over its particle."""
        if self.counts.shape[1] == 1:
            return np.einsum("rm...->r...", values)[:, None]
        starts = np.cumsum(self.counts) - self.counts.ravel()
        sums = np.add.reduceat(values.reshape(self.counts.sum(), *values.shape[2:]), starts)
        return self.each(sums.reshape(self.counts.shape + values.shape[2:]))


def copy_particles(log_shares: Floats, offsets: Floats, least: int, total: int) -> Copies:
    spare = total - least * log_shares.shape[1]
    return Copies(least + systematic_counts(softmax(log_shares / 2), offsets, spare))


@dataclass(frozen=True)
class Latent:
    """The numbers' latent normals, mean + root @ shocks, and a linear model of the outcome.

    The model is residual = direction @ shocks + noise, plus the effect of the `lead` if there is
    one. It only places the nodes.
    """

    mean: Floats  # (rows, particles, numbers)
    root: Floats  # (rows or 1, numbers, numbers)
    direction: Floats  # (rows, particles, numbers)
    residual: Floats  # (rows, particles)
    variance: Floats | float  # of the noise; infinite if the outcome must not be used
    lead: Lead | None = None

    @property
    def total_variance(self) -> Floats:
        return self.variance + np.einsum("rpk,rpk->rp", self.direction, self.direction)

    def linearized(
        self, effects: Effects, unexplained: Floats, variance: float, lead: Ints | None
    ) -> tuple["Latent", "Latent"]:
        """The linear model that suits each row where its posterior lies. Then the same, but exact
        in the number at each row's `lead` place, if there is one.

        `unexplained` (rows, particles) is the sum of the numbers' `effects` plus noise of this
        `variance`. A skewed number has a steep effect in its tail, which one line cannot follow.
        This is iterated posterior linearization (García-Fernández and others 2015), damped.
        """
        prior_variances = (self.root**2).sum(axis=2)[:, None]
        centre, variances, latent = self.mean, prior_variances, self

        def model(line: Floats) -> Latent:
            slopes, expected, bends = line
            noise = variance + 2 / 9 * (bends**2).sum(axis=2)
            residual = unexplained - expected.sum(axis=2)
            return Latent(self.mean, self.root, slopes @ self.root, residual, noise)

        for step in range(_LINEARIZATIONS):
            gain = latent.direction @ self.root.mT / latent.total_variance[:, :, None]
            share = 0.5 if step else 1.0
            centre = centre + share * (self.mean + gain * latent.residual[:, :, None] - centre)
            target = prior_variances - gain**2 * latent.total_variance[:, :, None]
            variances = variances + share * (target - variances)
            reach = np.sqrt(3 * np.maximum(variances, 1e-4))
            low, middle, high = (effects(centre + side * reach) for side in (-1, 0, 1))
            slopes, bends = (high - low) / (2 * reach), (high + low) / 2 - middle
            line = np.stack([slopes, middle + bends / 3 + slopes * (self.mean - centre), bends])
            latent = model(line)
        if lead is None:
            return latent, latent
        posterior = np.stack([centre - self.mean, reach / np.sqrt(3)]) / np.sqrt(prior_variances)
        own = np.arange(centre.shape[2]) == lead[:, None, None]
        found = Lead(own, effects.at(lead), *(posterior * own).sum(axis=3))
        return latent, replace(model(line * ~own), lead=found)

    def draw(self, copies: Copies, offsets: Floats, normals: Floats) -> tuple[Floats, Floats]:
        """Latent values (rows, completions, numbers) and their log weights within a particle.

        `offsets` (rows, particles) is uniform, and `normals` has one number fewer than the values.
        """
        guided = not np.isinf(self.variance).all()
        nodes, weights = _trapezoid_rule(copies, offsets, _STRETCH * guided)
        free = _lattice(normals) if guided else _matched_shocks(copies, nodes, weights, normals)
        if self.lead:
            shocks, logs = self._along_lead(self.lead, copies, nodes, free)
        else:
            axis, *posterior = map(
                copies.each, _update(self.direction, self.residual, self.variance)
            )
            places, logs = _moved(nodes, *posterior)
            shocks = _turned(axis, places, free)
        return copies.each(self.mean) + shocks @ self.root.mT, np.log(weights) + logs

    def _along_lead(
        self, lead: Lead, copies: Copies, nodes: Floats, free: Floats
    ) -> tuple[Floats, Floats]:
        """The lead's shock, and then the others' given what it leaves of the outcome."""
        loadings, mean = lead.own @ self.root, (self.mean * lead.own).sum(axis=2, keepdims=True)
        deviation = np.linalg.norm(loadings, axis=2, keepdims=True)
        axis = loadings / deviation
        along = (self.direction * axis).sum(axis=2, keepdims=True)
        across = self.direction - along * axis
        variance = np.broadcast_to(self.variance, self.residual.shape)
        known = np.concatenate([self.residual[..., None], along, mean], axis=2)

        def left(known: Floats, shocks: Floats) -> Floats:
            residual, along, mean = np.split(known, 3, axis=2)
            return residual - along * shocks - lead.effect(mean + deviation * shocks)

        total = (variance + (across**2).sum(axis=2))[..., None]
        table = lead.table(lambda shocks: -(left(known, shocks) ** 2) / (2 * total))
        places, slopes = transported(nodes, copies.each(table))
        shocks = _turned(np.repeat(axis, nodes.shape[1], axis=1), places, free)
        logs = np.log(slopes) + 0.5 * (nodes**2 - places**2)
        if free.shape[2]:
            rest = left(copies.each(known), places[..., None])[..., 0]
            axis, *posterior = _update(copies.each(across), rest, copies.each(variance))
            before = np.einsum("rmk,rmk->rm", shocks, axis)
            after, more = _moved(before, *posterior)
            shocks, logs = shocks + (after - before)[..., None] * axis, logs + more
        return shocks, logs


def _update(direction: Floats, residual: Floats, variance: Floats | float) -> list[Floats]:
    """The axis of the shocks that the residual tells of, and their mean and deviation along it."""
    strength = np.linalg.norm(direction, axis=2)
    axis = direction + 1e-12  # any axis serves if no number moves the outcome
    axis /= np.linalg.norm(axis, axis=2, keepdims=True)
    total = variance + strength**2
    return [axis, residual * strength / total, np.sqrt(1 - strength**2 / total)]


def _moved(nodes: Floats, centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Standard normal nodes as those of another normal, and the log weights that undo it."""
    places = centre + spread * nodes
    return places, np.log(spread) + 0.5 * (nodes**2 - places**2)


def _turned(axis: Floats, places: Floats, free: Floats) -> Floats:
    """Shocks that lie at `places` along the `axis`, and are `free` across it. A Householder
    reflection turns the first coordinate onto the axis."""
    sign = np.where(axis[:, :, :1] < 0, -1.0, 1.0)
    mirror = np.concatenate([axis[:, :, :1] + sign, axis[:, :, 1:]], axis=2)
    shocks = np.concatenate([-sign * places[:, :, None], free], axis=2)
    depths = np.einsum("rmk,rmk->rm", shocks, mirror)[:, :, None]
    return shocks - depths * mirror / np.abs(mirror[:, :, :1])


def _standardized(copies: Copies, values: Floats, weights: Floats) -> Floats:
    values = values - copies.total(weights * values)
    return values / np.sqrt(copies.total(weights * values**2) + 1e-300)


def _trapezoid_rule(copies: Copies, offsets: Floats, stretch: float) -> tuple[Floats, Floats]:
    """Nodes and weights that stand for a standard normal in each particle's copies.

    The rule is shifted by `offsets` (rows, particles): its error falls exponentially with the
    number of nodes, and what is left averages out over rows. With a `stretch`, it is a rule in u
    for the node u + stretch · u³.
    """
    counts = copies.each(copies.counts)
    shifts = np.where(counts > 2, copies.each(offsets), 0.5)
    reach = np.minimum(1.3 + 0.75 * np.log(counts), _STRETCHED_REACH if stretch else np.inf)
    steps = (2 * (copies.ranks + shifts) / counts - 1) * reach
    bends = stretch * (counts >= _FEWEST_STRETCHED) * steps**2
    nodes = steps * (1 + bends)
    weights = np.exp(-0.5 * nodes**2) * (1 + 3 * bends)
    weights /= copies.total(weights)
    return _standardized(copies, nodes, weights), weights


def _matched_shocks(copies: Copies, nodes: Floats, weights: Floats, normals: Floats) -> Floats:
    """With a standard normal's mean and variance in each particle, so one row's average is good."""
    counts = copies.each(copies.counts)
    # Alternating signs keep the variance off the outer nodes, whose weights are small.
    signs = np.sign(normals[:, -1:]) * (1 - 2 * (copies.ranks % 2))[:, :, None]
    normals = normals + np.minimum(16 / counts, 2)[:, :, None] * signs
    overlap = copies.total((weights * nodes)[:, :, None] * normals)
    free = normals - overlap * (nodes * (counts > 3))[:, :, None]
    return _standardized(copies, free, weights[:, :, None])


def _lattice(normals: Floats) -> Floats:
    """Evenly spread, and each exactly normal, so their errors cancel over rows. A few matched
    shocks have no tails, in every row alike, and a large table's search would make up for that
    with curves and products."""
    from scipy.special import ndtr, ndtri

    strides = np.resize(_STRIDES, normals.shape[2])
    places = ndtr(normals[:, :1]) + np.arange(normals.shape[1])[:, None] * strides
    return ndtri(np.clip(places % 1, 1e-6, 1 - 1e-6))
