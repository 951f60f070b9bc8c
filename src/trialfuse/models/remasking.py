"""The bias that gaps leave in a regression, measured by hiding values that were seen.

With s a row's score averaged over its completions, and sⱼ the same once its covariate j is hidden,

    s + Σⱼ oddsⱼ (s - sⱼ)

has mean zero if either the completions' weights or the odds of a gap in j are right. For one
covariate, this is the augmented inverse probability weighting of Robins, Rotnitzky and Zhao (1994).
For several, the sum is the slope of the bias in the share of gaps. Rows are weighted to take that
slope halfway between complete rows and those at hand, which is exact for two.
"""

from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, ratio_or_zero, sums_by
from trialfuse.missing.tails import FEWEST_GAPS
from trialfuse.models.basis import Basis
from trialfuse.models.chances import fitted_chances
from trialfuse.models.likelihood import mixed, row_scores
from trialfuse.models.noise_shape import NoiseShape, Remasked
from trialfuse.models.problem import Problem
from trialfuse.models.rows import completed
from trialfuse.tables.table import Table

_HIDINGS_PER_GAP, _MOST_HIDINGS = 2, 4  # on average, and in one row
_MOST_LEVERAGE, _BIAS_SCALE = 0.5, 0.5


def _odds_of_gaps(problem: Problem, table: Table) -> Floats:
    """(covariates, rows): given the outcome, the arm and the other covariates. They are zero
    for a covariate that cannot be hidden, and capped at √n (Ionides 2008)."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    basis, gaps = problem.basis, np.isnan(table.values)
    main, owners = basis.main_with_gaps(table.values, 0.0)
    ranks = (rankdata(table.outcome) - 0.5) / len(table)
    given = np.sqrt(12) * (ranks - 0.5), ndtri(ranks), 2 * basis.arm_codes[:, table.arm]
    odds = np.zeros(gaps.shape)
    for place, share in enumerate(gaps.mean(axis=1)):
        if place in basis.level_errors or share == 1:
            continue
        if share >= FEWEST_GAPS:
            # A wide factor's column holds the rows' outcomes.
            columns = np.vstack([*given, main[~np.isin(owners, [place, *basis.level_errors])]])
            share = fitted_chances(1 * gaps[place], columns, table.weights)[1]
        odds[place] = share / (1 - share + 1e-100)
    return np.minimum(odds, np.sqrt(len(table)))


def _hidings(problem: Problem, table: Table) -> Floats:
    """(covariates, rows): the weights of the sum, for a systematic sample of its terms."""
    odds, gaps = _odds_of_gaps(problem, table), np.isnan(table.values)
    # Among many gaps nobody is near halfway. Going less far keeps the weights' variance under e.
    way = 1 / np.sqrt(np.maximum(odds.sum(axis=0), 4.0))
    factors, odds = np.where(gaps & (odds > 0), 1 - way, 1 + way * odds), odds * ~gaps
    weights = odds * factors.prod(axis=0) / factors
    # Gaps that come together leave the other covariates of a seen one complete already.
    weights *= ratio_or_zero(odds.sum(axis=1), weights.sum(axis=1))[:, None]
    rates = _HIDINGS_PER_GAP / np.maximum(_HIDINGS_PER_GAP * weights.sum(axis=0) / _MOST_HIDINGS, 1)
    offsets = np.random.default_rng(problem.options.seed).random(len(table))
    reached = np.floor(np.cumsum(weights * rates, axis=0) + offsets)
    return np.diff(reached, axis=0, prepend=0) / rates


class _Scored(NamedTuple):
    """Of the pilot, averaged over each row's completions."""

    influences: Floats  # (coordinates, rows): s, times the covariance
    leverages: Floats  # (rows,)
    squares: Floats  # (coordinates, coordinates): the sum of the completions' influences'

    @staticmethod
    def of(problem: Problem, noise: NoiseShape, basis: Basis, table: Table) -> "_Scored":
        pilot, parts, covariance = noise.pilot, [], np.linalg.inv(noise.precision)
        squares = np.zeros_like(covariance)
        own, width = pilot.family.own_count, pilot.family.predictors
        for rows, log_shares in completed(basis, table, lambda: problem.gaps, "observational"):
            (block,) = noise.blocks(basis, rows, log_shares)
            family, matrix = pilot.family.at(block.matrix), block.matrix[pilot.columns]
            found = family.derivatives(block.outcome, *pilot.at(block))
            influences = covariance @ row_scores(matrix[None], found)[0]
            variances = covariance[own::width, own::width] @ matrix * matrix
            leverages = found.curvature_diagonal()[0, 0] * variances.sum(axis=0)
            weighted = np.vstack([influences, leverages]) * mixed(family, block, found.value)[1]
            parts.append(weighted.reshape(len(weighted), -1, len(block.weights)).sum(axis=1))
            squares += family.worth * weighted[:-1] @ influences.T
        gappy = np.isnan(table.values[problem.gaps.in_observational]).any(axis=0)
        by_row = np.hstack(parts)[:, np.argsort(np.argsort(~gappy, kind="stable"))]
        return _Scored(by_row[:-1], by_row[-1], squares)


def remasked(problem: Problem, noise: NoiseShape, people: Table) -> Remasked:
    """Of the `noise`'s pilot, among the `people` whom it was fitted to. They have a row each."""
    hidings, left_out = _hidings(problem, people), problem.left_out("observational")
    shift = np.zeros(len(noise.precision))
    covariance, without_gaps = np.zeros((2, *noise.precision.shape))
    for basis, rows in noise.pilot.basis.held_out(people.values):
        fold, weights = people.take(rows), hidings[:, rows]
        basis, fold = left_out(basis, fold) if left_out else (basis, fold)
        seen, (covariates, hit) = _Scored.of(problem, noise, basis, fold), np.nonzero(weights)
        changes = np.zeros_like(seen.influences)
        if len(hit):
            masked = fold.take(hit)
            masked.values[covariates, np.arange(len(hit))] = np.nan
            moves = seen.influences[:, hit] - _Scored.of(problem, noise, basis, masked).influences
            changes += sums_by(hit, moves * weights[covariates, hit], len(fold))
        # The fit leans towards a row, which also stands for those like it that have a gap. This is
        # each one's influence on a fit without it (MacKinnon and White 1985).
        leverages = np.minimum(seen.leverages * (1 + weights.sum(axis=0)), _MOST_LEVERAGE)
        influences = (seen.influences + changes) / (1 - leverages)
        shift += changes.sum(axis=1)
        covariance += influences @ influences.T
        without_gaps += seen.squares
    # A prior on the bias, in units of one person's information (Kass and Wasserman 1995), decides
    # only where a few wild rows leave it unmeasured.
    root, prior = np.linalg.cholesky(noise.precision), _BIAS_SCALE**2 * people.weights.sum()
    added, axes = np.linalg.eigh(root.T @ (covariance - without_gaps) @ root)
    kept, back = prior / (prior + (added := np.maximum(added, 0))), np.linalg.solve(root.T, axes)
    shift = back @ (kept * (shift @ root @ axes))
    return Remasked(shift, without_gaps, back * np.sqrt(kept * added))
