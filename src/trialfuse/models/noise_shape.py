"""Gaps beside a continuous outcome whose noise is not normal.

Least squares needs no normal noise, but a gap's posterior does: an outlying outcome passes for an
outlying covariate, and curves are found to reach it. Here the completions are weighted by the
noise's own density at a pilot fit, and then count as complete rows (fractional imputation; Kim
2011). That overstates what the rows know, so it is only fit to rule terms out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.noise_law import NoiseLaw
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows, blocks_of
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

_NOT_NORMAL = 20.0  # a chi-squared of two degrees of freedom
_ROUNDS = 12


def _noise(family: Family, columns: Ints, point: Floats, block: Block) -> tuple[Floats, Floats]:
    """(rows,) each: residuals in their deviations, and the logs of those deviations."""
    at = predictors(family, point, block.matrix[columns])
    means, variances = (moment[0] for moment in family.at(block.matrix).moments(block.outcome, *at))
    return (block.outcome - means) / np.sqrt(variances), np.log(variances) / 2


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

    def log_parts(self, basis: Basis, rows: Table) -> Floats:
        """(parts, rows): the density of completed rows' outcomes. Their `basis` codes levels."""
        (block,) = blocks_of(replace(self.basis, codes=basis.codes), rows, None, observational=True)
        noise, scales = _noise(self.family, self.columns, self.point, block)
        return self.law.log_parts(noise) - scales

    def blocks(self, basis: Basis, rows: Table, log_shares: Floats | None) -> Iterator[Block]:
        """The `Blocking` of observational rows."""
        for block in blocks_of(basis, rows, log_shares, observational=True):
            gappy = log_shares is not None
            yield (
                _as_complete(block, _people_in(block, self.log_parts(basis, rows)))
                if gappy
                else block
            )


def _moments(noises: Sequence[Floats], people: Sequence[Floats], count: int) -> Floats:
    """(count, parts): the sums of the noise's powers from zero."""
    pairs = zip(noises, people, strict=True)
    return np.sum([(each @ np.vander(noise, count, True)).T for noise, each in pairs], axis=0)


def fit_noise_shape(
    regression: Regression, basis: Basis, columns: Ints, point: Floats
) -> NoiseShape | None:
    """By EM from `point` (1, coordinates), which fits the subset `columns` under normal noise. None
    if Jarque and Bera's (1980) test finds nothing wrong with that."""
    assert isinstance(regression.rows, MemoryRows)
    family, blocks = regression.model.family, regression.rows.blocks

    def expected(law: NoiseLaw) -> tuple[list[Floats], list[Floats]]:
        found = [_noise(family, columns, point, block) for block in blocks]
        logs = (law.log_parts(noise) - scales for noise, scales in found)
        return [noise for noise, _ in found], list(map(_people_in, blocks, logs))

    count, _, *sums = _moments(*expected(NoiseLaw.normal()), 5)[:, 0]
    variance, third, fourth = np.divide(sums, count) + 1e-100
    skewness, excess = third / variance**1.5, fourth / variance**2 - 3
    # An exact fit leaves less than the rounding that the family adds.
    if variance < 0.5 or count * (skewness**2 + excess**2 / 4) / 6 < _NOT_NORMAL:
        return None
    law = NoiseLaw.guess(skewness)
    for _ in range(_ROUNDS):
        noises, people = expected(law)
        law, rows = (
            NoiseLaw.of(_moments(noises, people, 3)),
            tuple(map(_as_complete, blocks, people)),
        )
        point = replace(regression, rows=MemoryRows(rows)).fit(columns[None], point, np.inf).means
    return NoiseShape(law, family, *basis.narrowed(columns), point)
