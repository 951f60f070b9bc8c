"""Gaps beside a continuous outcome or an amount whose noise is not of the family's shape.

A mean can be fitted under the wrong shape, but a gap's posterior cannot: an outlying outcome passes
for an outlying covariate, and curves are found to reach it. Here the completions are weighted by
the noise's own density at a pilot fit, and then count as complete rows (fractional imputation; Kim
2011). That is only roughly what the rows know, so it serves to rule terms out, and no more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, logsumexp
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import lost_information, predictors
from trialfuse.models.noise_law import NoiseLaw, is_normal
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows, block_of
from trialfuse.outcomes.amount import TwoPart
from trialfuse.outcomes.continuous import Linear
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

_ROUNDS = 12


@dataclass(frozen=True)
class _Noise:
    """Of a block's rows, at one fit."""

    values: Floats  # residuals in their deviations, or those of an amount's log
    told: Mask  # an amount of zero has none
    log_rest: Floats  # the outcome's log density, less the noise's
    arm: Ints

    @staticmethod
    def of(family: Family, basis: Basis, columns: Ints, point: Floats, block: Block) -> "_Noise":
        eta, own = predictors(family, point, block.matrix[columns])
        codes, outcome = basis.arm_codes.T, block.outcome
        nearness = codes @ block.matrix[1 : basis.base_width] - (codes**2).sum(axis=1)[:, None] / 2
        arm = nearness.argmax(axis=0)
        if isinstance(family, TwoPart):
            told, any_at_all = outcome > 0, family.chance_of_any(eta)[0]
            rest = np.log(np.where(told, any_at_all, 1 - any_at_all) + 1e-100)
            return _Noise(np.log(np.where(told, outcome, 1.0)) - eta[0, 0], told, rest, arm)
        means, variances = (each[0] for each in family.at(block.matrix).moments(outcome, eta, own))
        values = (outcome - means) / np.sqrt(variances)
        return _Noise(values, np.ones(len(arm), bool), -np.log(variances) / 2, arm)

    def log_parts(self, law: NoiseLaw) -> Floats:
        return self.told * law.log_parts(self.values, self.arm) + self.log_rest

    def sums(self, people: Floats, powers: int, arms: int) -> Floats:
        """(powers, parts, arms), of the `people` (parts, rows)."""
        terms = np.vander(self.values, powers, increasing=True).T[:, None] * (people * self.told)
        return terms @ (self.arm[:, None] == np.arange(arms))


def _people_in(block: Block, log_parts: Floats) -> Floats:
    """(parts, completions * rows): by each part of the noise and each completion."""
    logs = log_parts.reshape(len(log_parts), -1, len(block.weights))
    logs = logs if block.log_shares is None else logs + block.log_shares
    totals = logsumexp(logs.reshape(-1, logs.shape[2]), axis=0)
    return (np.exp(logs - totals) * block.weights).reshape(log_parts.shape)


def _as_complete(block: Block, people: Floats) -> Block:
    return replace(block, weights=people.sum(axis=0), log_shares=None)


@dataclass(frozen=True)
class NoiseShape:
    law: NoiseLaw
    family: Family
    basis: Basis
    columns: Ints
    point: Floats  # (1, coordinates): the pilot
    worth: float  # of each row: the share of the slopes' information that the gaps leave

    def log_parts(self, basis: Basis, rows: Table) -> Floats:
        """(parts, rows): the density of completed rows' outcomes. Their `basis` codes levels."""
        block = block_of(replace(self.basis, codes=basis.codes), rows, None, observational=True)
        noise = _Noise.of(self.family, self.basis, self.columns, self.point, block)
        return noise.log_parts(self.law)

    def blocks(self, basis: Basis, rows: Table, log_shares: Floats | None) -> Iterator[Block]:
        """The `Blocking` of observational rows."""
        block = block_of(basis, rows, log_shares, observational=True)
        if log_shares is not None:
            block = _as_complete(block, _people_in(block, self.log_parts(basis, rows)))
        yield replace(block, weights=self.worth * block.weights)


def _worth(regression: Regression, columns: Ints, point: Floats) -> float:
    """On average over the slopes, by the principle of missing information (Louis 1982)."""
    family = regression.model.family
    lost = np.diag(regression.rows.total(partial(lost_information, family, columns, point[0])))
    kept = np.diag(regression.likelihood(columns[None], point).information[0])
    return float(np.mean((kept / (kept + lost + 1e-100))[family.own_count :]))


def fit_noise_shape(
    regression: Regression, basis: Basis, columns: Ints, point: Floats
) -> NoiseShape | None:
    """By EM from `point` (1, coordinates), which fits the subset `columns`. None for another kind
    of outcome, and for a continuous one whose noise is normal."""
    assert isinstance(regression.rows, MemoryRows)
    family, blocks, law = regression.model.family, regression.rows.blocks, None
    if not isinstance(family.straight, Linear | TwoPart):
        return None
    first = point
    for _ in range(_ROUNDS):
        sums, rows = np.zeros(1), []
        for block in blocks:
            noise = _Noise.of(family, basis, columns, point, block)
            if law is None:
                at = predictors(family, point, block.matrix[columns])
                logs = family.at(block.matrix).log_likelihood(block.outcome, *at)
            people = _people_in(block, noise.log_parts(law) if law else logs)
            sums = sums + noise.sums(people, 3 if law else 5, basis.base_width)
            rows.append(_as_complete(block, people))
        if law is None and isinstance(family.straight, Linear) and is_normal(sums[:, 0]):
            return None
        law = law.refitted(sums) if law else NoiseLaw.guess(sums[:, 0])
        imputed = replace(regression, rows=MemoryRows(tuple(rows)))
        point = imputed.fit(columns[None], point, tolerance=np.inf).means
    assert law is not None
    return NoiseShape(
        law, family, *basis.narrowed(columns), point, _worth(regression, columns, first)
    )
