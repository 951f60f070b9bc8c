"""Gaps beside an outcome whose noise is not of the family's shape.

A mean can be fitted under the wrong shape, but a gap's posterior cannot: an outlying outcome passes
for an outlying covariate, and curves are found to reach it. So the completions are weighted by the
noise's own density f, and the family's score is averaged over them (fractional imputation; Kim
2011). The slopes stay those of the family. A likelihood under f would find the outcome's mode, and
draw the slopes towards it.

An `Anchor` makes a likelihood of that score. Its temper is the slope of log f on the family's log
likelihood over a row's completions, so that the weights follow a change of fit as a posterior does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.missing.model import COMPLETIONS_GIVEN_OUTCOME
from trialfuse.models.anchor import Anchor, thinned
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import in_block, mixed, predictors
from trialfuse.models.noise_law import Noise, NoiseLaw, is_normal, noise_of
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows, block_of
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

_ROUNDS, _LAW_STEPS = 8, 2  # of EM: for the pilot, and for the law within each
_COLDEST = 1e-6


@dataclass(frozen=True)
class Pilot:
    """One fit of one subset."""

    family: Family
    basis: Basis
    columns: Ints
    point: Floats  # (1, coordinates)

    def narrowed(self) -> "Pilot":
        basis, columns = self.basis.narrowed(self.columns)
        return replace(self, basis=basis, columns=columns)

    def block(self, basis: Basis, rows: Table) -> Block:
        """The rows' own `basis` codes their levels, and has a remainder that never saw them."""
        remainder = self.basis.remainder
        if remainder and basis.remainder:
            remainder = replace(basis.remainder, features=remainder.features)
        own = replace(self.basis, codes=basis.codes, remainder=remainder)
        rows = replace(rows, values=np.nan_to_num(rows.values))  # in columns that it does not fit
        return block_of(own, rows, None, observational=True)

    def at(self, block: Block) -> tuple[Floats, Floats]:
        return in_block(self.family, self.point, block.matrix[self.columns], block)[:2]

    def log_likelihoods(self, block: Block) -> Floats:
        return self.family.at(block.matrix).log_likelihood(block.outcome, *self.at(block))[0]

    def noise(self, block: Block) -> Noise:
        codes = self.basis.arm_codes.T
        nearness = codes @ block.matrix[1 : len(codes)] - (codes**2).sum(axis=1)[:, None] / 2
        arm = nearness.argmax(axis=0)
        return noise_of(self.family.at(block.matrix), block.outcome, *self.at(block), arm)


@dataclass(frozen=True)
class Remasked:
    """What `remasking` finds of a pilot, in its coordinates."""

    shift: Floats  # against its bias
    without_gaps: Floats  # the covariance of a fit to complete rows, by the sandwich
    doubt: Floats  # a root of what the gaps and the shift add to that


@dataclass(frozen=True)
class NoiseShape:
    law: NoiseLaw
    pilot: Pilot
    precision: Floats  # that the pilot would claim if its rows were complete
    remasked: Remasked | None = None  # an offset then moves every fit by its shift

    def _log_densities(self, block: Block) -> Floats:
        return logsumexp(self.pilot.noise(block).log_parts(self.law), axis=0)

    def log_densities(self, basis: Basis, rows: Table) -> Floats:
        """(rows,): of completed rows' outcomes."""
        return self._log_densities(self.pilot.block(basis, rows))

    def _moves(self, block: Block) -> Floats:
        shift = self.remasked.shift[None] if self.remasked else 0 * self.pilot.point
        return predictors(self.pilot.family, shift, block.matrix[self.pilot.columns])[0][0]

    def mean_moves(self, basis: Basis, rows: Table) -> Floats:
        """(outputs, rows): what the shift adds to completed rows' means."""
        block, response = self.pilot.block(basis, rows), self.pilot.family.response
        eta, own = self.pilot.at(block)
        return (response(eta + self._moves(block), own) - response(eta, own))[0]

    def blocks(self, basis: Basis, rows: Table, log_shares: Floats | None) -> Iterator[Block]:
        """The `Blocking` of observational rows."""
        own, anchor = self.pilot.block(basis, rows), None
        offset = -self._moves(own) if self.remasked else None
        if log_shares is not None:
            true = self._log_densities(own).reshape(log_shares.shape)
            claimed = self.pilot.log_likelihoods(own).reshape(log_shares.shape)
            shares = softmax(log_shares + true, axis=0)
            tempers = _tempers(shares, true, claimed)
            kept, shares = thinned(shares, COMPLETIONS_GIVEN_OUTCOME)
            anchor = Anchor(shares, claimed.ravel()[kept], tempers)
            rows, log_shares = rows.take(kept.ravel()), np.log(shares + 1e-300)
            offset = None if offset is None else offset[:, kept.ravel()]
        yield replace(block_of(basis, rows, log_shares, True), anchor=anchor, offset=offset)


def _tempers(shares: Floats, true: Floats, claimed: Floats) -> Floats:
    centred = claimed - (shares * claimed).sum(axis=0)
    slopes = (shares * centred * true).sum(axis=0) / ((shares * centred**2).sum(axis=0) + 1e-12)
    return np.clip(slopes, _COLDEST, 1.0)


def _powers(rows: MemoryRows, pilot: Pilot) -> Floats:
    """(5, arms): the sums of the noise's powers."""

    def of(block: Block) -> Floats:
        noise, values = pilot.noise(block), pilot.log_likelihoods(block)
        people = mixed(pilot.family, block, values[None])[1] / pilot.family.worth
        terms = list(np.vander(noise.values, 5, increasing=True).T[1:])
        return noise.sums(people.reshape(1, -1), terms, pilot.basis.base_width)[:, 0]

    return rows.total(of)


def has_normal_noise(rows: MemoryRows, pilot: Pilot) -> bool:
    return is_normal(_powers(rows, pilot))


def _people_in(block: Block, log_parts: Floats) -> Floats:
    """(parts, completions * rows): by each part of the noise and each completion."""
    logs = log_parts.reshape(len(log_parts), -1, len(block.weights))
    logs = logs if block.log_shares is None else logs + block.log_shares
    shares = softmax(logs.reshape(-1, len(block.weights)), axis=0)
    return (shares * block.weights).reshape(log_parts.shape)


def fit_noise_shape(regression: Regression, pilot: Pilot) -> NoiseShape:
    """By EM, which also moves the `pilot` to where its own mean score is zero."""
    rows = regression.rows
    assert isinstance(rows, MemoryRows)
    law, arms = NoiseLaw.guess(_powers(rows, pilot)), pilot.basis.base_width
    for _ in range(_ROUNDS):
        noises = [pilot.noise(block) for block in rows.blocks]
        for _ in range(_LAW_STEPS):
            sums, imputed = np.zeros(1), []
            for block, noise in zip(rows.blocks, noises, strict=True):
                people = _people_in(block, noise.log_parts(law))
                sums = sums + noise.sums(people, noise.moments(law), arms)
                imputed.append(replace(block, weights=people.sum(axis=0), log_shares=None))
            law = law.refitted(sums)
        complete = replace(regression, rows=MemoryRows(tuple(imputed)))
        fit = complete.fit(pilot.columns[None], pilot.point, tolerance=np.inf)
        pilot = replace(pilot, point=fit.means)
    return NoiseShape(law, pilot, fit.precisions[0])
