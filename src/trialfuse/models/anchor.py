"""A likelihood for rows whose completions are weighted by another model than the one being fitted.

At a pilot fit the weights are p, and the completions' log likelihoods ℓ. With Δ the change in ℓ
since then, and means taken under p, a row's log likelihood is

    mean ℓ + log mean ψ(τ (Δ - mean Δ)) / τ,    ψ(u) = u + √(1 + u²).

Its gradient at the pilot is the mean score, and its information is the mean curvature less τ times
the scores' variance. With ψ = exp and τ = 1 it would be the usual mixture. This ψ agrees with exp
to the second order. It grows slowly, or a fit could gain without end by moving out to completions
that the pilot's ℓ rules out and p does not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.missing.noise import repeated, systematic_counts


class Anchored(NamedTuple):
    value: Floats  # (batch, rows)
    shares: Floats  # (batch, completions, rows): the weights of the completions' scores
    doubts: Floats  # the same shape: those of their variance, which is lost information


@dataclass(frozen=True)
class Anchor:
    shares: Floats  # (completions, rows): p
    values: Floats  # (completions, rows): ℓ at the pilot
    tempers: Floats  # (rows,): τ

    def at(self, values: Floats) -> Anchored:
        """Where the log likelihoods are these (batch, completions * rows)."""
        values = values.reshape(len(values), *self.shares.shape)
        moves = values - self.values
        moves -= np.einsum("bcr,cr->br", moves, self.shares)[:, None]
        moves *= self.tempers
        roots = np.sqrt(1 + moves * moves)
        totals = np.einsum("bcr,cr->br", roots, self.shares)  # the moves have mean zero
        scaled = self.shares / (roots * totals[:, None])
        pulls = scaled * (moves + roots)
        return Anchored(
            np.einsum("bcr,cr->br", values, self.shares) + np.log(totals) / self.tempers,
            pulls + self.shares * (1 - pulls.sum(axis=1, keepdims=True)),
            scaled * self.tempers / (roots * roots),
        )


def thinned(shares: Floats, count: int) -> tuple[Ints, Floats]:
    """`count` of each row's completions, as places in the flat `shares` (completions, rows), and
    shares that leave every mean unbiased. The large ones stay, and the others are sampled
    systematically (Fearnhead and Clifford 2003)."""
    shares, rows = shares + 1e-12, shares.shape[1]
    smallest = np.cumsum(np.sort(shares, axis=0), axis=0)[-count:]
    least = (smallest / np.arange(1, count + 1)[:, None]).min(axis=0)
    offsets = (1e4 * (shares**2).sum(axis=0) + 1e4 * least) % 1  # far digits, of the row's own
    counts = systematic_counts(np.minimum(shares, least).T, offsets, count)
    kept = repeated(counts).T * rows + np.arange(rows)
    shares = np.maximum(shares.ravel()[kept], least)
    return kept, shares / shares.sum(axis=0)
