"""What a regression's posterior lacks for taking the model of gaps as known.

A Gibbs sampler draws in turn the coefficients, each gappy covariate's own model, and its missing
values given the outcome (Bartlett, Seaman, White and Carpenter 2015). Its mean and covariance, less
those under the fixed model of gaps on the same people, are that model's error.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints
from trialfuse.missing.noise import row_keys
from trialfuse.missing.odds_ratio import LEAST_LOGIT, OddsRatioModel, normal_scores
from trialfuse.missing.tails import FEWEST_GAPS
from trialfuse.models.basis import MAIN
from trialfuse.models.likelihood import predictors
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows
from trialfuse.outcomes.bent import bends_of
from trialfuse.tables.table import Table

# These bound the cost to a few seconds. Fewer people make the error larger, never smaller.
_MOST_PEOPLE, _MOST_COVARIATES, _MOST_TERMS = 5000, 4, 40
_WARM_UP, _BATCHES, _BATCH_ROUNDS = 60, 5, 28  # a hidden tail takes some 40 rounds to fill


@dataclass(frozen=True)
class GapError:
    """In the coordinates of the regression's points."""

    shift: Floats
    root: Floats  # of the covariance that is added

    def added_to(self, draws: Floats, seed: int) -> Floats:
        noise = np.random.default_rng(seed).standard_normal(draws.shape)
        return draws + self.shift + (noise - noise.mean(axis=(0, 1))) @ self.root.T


def _people(table: Table) -> Table:
    """One row for each person, or for a sample of them, whatever the order of the rows."""
    order = np.argsort(row_keys(np.vstack([table.values, table.outcome, table.arm])))
    count = int(np.clip(round(table.weights.sum()), 1, _MOST_PEOPLE))
    return table.evenly(order, count)


def _block(problem: Problem, table: Table) -> Block:
    matrix = problem.basis.matrix(table.values, table.arm, observational=True)
    return Block(matrix, table.outcome_columns, table.weights)


def _fit(
    problem: Problem, columns: Ints, blocks: list[Block], start: Floats, tolerance: float
) -> Fits:
    rows = MemoryRows(tuple(block for block in blocks if len(block.weights)))
    regression = Regression(problem.model, rows, problem.observational.origin)
    return regression.fit(columns[None], start[None], tolerance)


def _under_fixed_model(
    problem: Problem, columns: Ints, table: Table, start: Floats, rng: np.random.Generator
) -> tuple[Fits, Floats]:
    """The posterior, and the table's values with one draw in each gap."""
    filled = problem.gaps.complete(table, "observational")
    copies = table.take(np.tile(filled.rows, filled.values.shape[2]))
    copies = replace(copies, values=filled.values.mT.reshape(len(table.values), -1))
    log_shares, weights = filled.log_weights.T, np.ones(len(filled.rows))
    mixed = replace(_block(problem, copies), weights=weights, log_shares=log_shares)
    complete = table.take(np.delete(np.arange(len(table)), filled.rows))
    fits = _fit(problem, columns, [mixed, _block(problem, complete)], start, 1e-4)
    at = predictors(problem.model.family, fits.means, mixed.matrix[columns])
    likelihoods = problem.model.family.log_likelihood(mixed.outcome, *at)
    log_shares = log_shares + likelihoods.reshape(-1, len(weights))
    values = table.values.copy()
    values[:, filled.rows] = replace(filled, log_weights=log_shares.T).drawn(rng)
    return fits, values


def _weightiest(problem: Problem, columns: Ints, table: Table, point: Floats) -> Ints:
    """The columns whose gaps hide most of the linear predictor. Each is all that the regression
    reads of its covariate."""
    basis, family = problem.basis, problem.model.family
    slopes = point[family.own_count :].reshape(len(columns), -1)
    passed = {*basis.read_by(columns[basis.kinds[columns] > MAIN]).tolist(), *basis.level_errors}
    hidden = np.zeros(len(columns))
    for covariate, values in enumerate(table.values):
        places, gaps = np.flatnonzero(basis.owners[columns] == covariate), np.isnan(values)
        seen = values[~gaps]
        narrow = len(places) == 1 and covariate not in passed
        if narrow and FEWEST_GAPS <= gaps.mean() < 1 and np.ptp(seen) > 0:
            spread = 1.0 if basis.standardized else seen.var()
            hidden[places] = gaps.mean() * spread * np.sum(slopes[places] ** 2)
    count = min(np.count_nonzero(hidden), _MOST_COVARIATES)
    return columns[np.argsort(-hidden, kind="stable")[:count]]


class _Imputer:
    """Draws one covariate's missing values into a block's matrix and into the terms' scores."""

    def __init__(self, problem: Problem, table: Table, column: int, block: Block, scores: Floats):
        self.family, self.column, self.block = problem.model.family, column, block
        seen = table.values[problem.basis.owners[column]]
        self.rows, self.scores = np.flatnonzero(np.isnan(seen)), scores
        self.model = OddsRatioModel(seen)
        # The column is a line in the covariate's values.
        ends = [np.nanargmin(seen), np.nanargmax(seen)]
        self.origin = seen[ends[0]], block.matrix[column, ends[0]]
        self.step = np.diff(block.matrix[column, ends])[0] / np.diff(seen[ends])[0]
        self.values = self.origin[0] + (block.matrix[column] - self.origin[1]) / self.step
        self.cells = self.model.cells(np.where(np.isnan(seen), self.values.round(12), seen))
        closeness = np.abs(scores @ scores[column])
        closeness[[0, column]] = -1.0
        self.others = np.argsort(-closeness)[: min(len(scores) - 2, _MOST_TERMS)]

    def draw(self, columns: Ints, point: Floats, rng: np.random.Generator) -> None:
        """Among a random value in each cell and the present one, which shares its cell's chance."""
        model, rows, matrix = self.model, self.rows, self.block.matrix
        others = self.scores[self.others]
        others -= others.mean(axis=1, keepdims=True)
        model.update(self.cells, others, rng)

        now, each = self.cells[rows], np.arange(len(rows))
        fresh = model.starts[:, None] + model.widths[:, None] * rng.random(len(rows))
        candidates = np.vstack([fresh, self.values[rows]])
        logits = model.logits(others[:, rows])
        logits[now, each] -= np.log(2)
        logits = np.vstack([logits, logits[now, each]])

        eta, own = predictors(self.family, point[None], matrix[np.ix_(columns, rows)])
        slopes = point[self.family.own_count :].reshape(len(columns), -1)[columns == self.column][0]
        moves = self.step * (candidates - self.values[rows])
        eta = eta + slopes[:, None] * moves[:, None]
        outcome = self.block.outcome[..., rows]
        logits += self.family.log_likelihood(outcome, eta, own.repeat(len(eta), axis=0))

        reached = np.cumsum(np.exp(np.maximum(logits - logits.max(axis=0), LEAST_LOGIT)), axis=0)
        picks = (reached < rng.random(len(rows)) * reached[-1]).sum(axis=0)
        self.cells[rows] = np.where(picks < len(fresh), picks, now)
        self.values[rows] = candidates[picks, each]
        matrix[self.column, rows] += moves[picks, each]
        self.scores[self.column] = model.features[0, self.cells]


def _sampled(
    problem: Problem,
    columns: Ints,
    block: Block,
    imputers: list[_Imputer],
    point: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The posterior's mean and covariance by Rubin's rules, with that mean's Monte Carlo error."""
    means, within = [], np.zeros((len(point), len(point)))
    rounds = _WARM_UP + _BATCHES * _BATCH_ROUNDS
    for done in range(rounds):
        fits = _fit(problem, columns, [block], point, tolerance=1.0)
        point, covariance = fits.means[0], np.linalg.inv(fits.precisions[0])
        drawn = point + np.linalg.cholesky(covariance) @ rng.standard_normal(len(point))
        for imputer in imputers:
            imputer.draw(columns, drawn, rng)
        if done >= _WARM_UP:
            means.append(point)
            within += covariance
        progress.advance("Allowing for the gaps", done + 1, rounds)
    batches = np.reshape(means, (_BATCHES, _BATCH_ROUNDS, -1)).mean(axis=1)
    # The mean's error counts twice: the spread around that mean falls short by as much.
    between = np.cov(means, rowvar=False) + 2 * np.cov(batches, rowvar=False) / _BATCHES
    return batches.mean(axis=0), within / len(means) + between


def gap_error(problem: Problem, columns: Ints, point: Floats) -> GapError | None:
    """For the regression on `columns`, whose posterior mean is `point`. None if no covariate of
    one column has many gaps, or if the outcome's spread bends."""
    if not problem.dataset.rows_with_gaps or bends_of(problem.model.family):
        return None
    table, rng = _people(problem.dataset.sample), np.random.default_rng(problem.options.seed)
    if not len(gappy := _weightiest(problem, columns, table, point)):
        return None
    # The other covariates' gaps keep one draw, under both models.
    values = _under_fixed_model(problem, columns, table, point, rng)[1]
    block, owners = _block(problem, replace(table, values=values)), problem.basis.owners[gappy]
    values[owners] = table.values[owners]
    fixed = _under_fixed_model(problem, columns, replace(table, values=values), point, rng)[0]

    mains = block.matrix[:-1][problem.basis.kinds <= MAIN]  # gaps may follow one that is left out
    scores = np.array([normal_scores(row, np.sort(row)) for row in mains])
    imputers = [_Imputer(problem, table, column, block, scores) for column in gappy.tolist()]
    mean, covariance = _sampled(problem, columns, block, imputers, fixed.means[0], rng)
    # The excess over the fixed model's covariance, in the directions in which there is one.
    root = np.linalg.cholesky(fixed.precisions[0])
    ratios, axes = np.linalg.eigh(root.T @ covariance @ root)
    excess = np.linalg.solve(root.T, axes * np.sqrt(np.maximum(ratios - 1, 0)))
    return GapError(mean - fixed.means[0], excess)
