"""What the best subset leaves unexplained, on a sample of observational rows without gaps."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.problem import Problem
from trialfuse.tables.table import Table

_MOST_ROWS, _MOST_CELLS = 2**17, 2**24  # what more rows would show is under 0.02 deviations
_MOST_PREDICTORS = 4


@dataclass(frozen=True)
class Residuals:
    basis: Basis
    table: Table
    folds: Ints  # (rows,)
    matrix: Floats  # (all columns, rows)
    columns: Ints  # those that were fitted
    slopes: Floats  # (predictors, columns)
    scores: Floats  # (predictors, rows), of one person
    curvatures: Floats  # (predictors, rows)
    unit: float  # a logit, or the residual deviation

    def leading(self, most: int) -> Ints:
        """The covariates of the fitted terms, by how much they move the linear predictors. A wide
        factor is not among them: its column holds the other rows' outcomes."""
        basis, sizes = self.basis, np.zeros(len(self.basis.centres) + 1)
        for owners in (basis.owners, basis.partners):
            np.add.at(sizes, owners[self.columns], (self.slopes**2).sum(axis=0))
        sizes[[-1, *basis.level_errors]] = 0.0
        return np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]


def learning_sample(problem: Problem) -> Table:
    table = problem.dataset.sample
    copies = 8 if problem.dataset.rows_with_gaps else 1
    size = min(_MOST_ROWS, _MOST_CELLS // max(problem.basis.width, copies * len(table.values)))
    if len(table) <= size:
        return table
    people = float(table.weights.sum())
    return table.take(systematic_sample(table.weights, size)).as_sample(people)


def _filled(problem: Problem, table: Table, basis: Basis, columns: Ints, point: Floats) -> Table:
    """Each gap drawn once from its posterior under the fit, as in stochastic EM."""
    values, family = np.nan_to_num(table.values), problem.model.family
    if problem.dataset.rows_with_gaps:
        found = problem.gaps.complete(table, "observational")
        rows, (narrow, places) = table.take(found.rows), basis.narrowed(columns)
        for copy, log_weights in enumerate(found.log_weights.T if len(rows) else ()):
            matrix = narrow.matrix(found.values[:, :, copy], rows.arm, observational=True)
            at = predictors(family, point, matrix[places])
            log_weights += family.log_likelihood(rows.outcome_columns, *at)[0]
        values[:, found.rows] = found.drawn(np.random.default_rng(problem.options.seed))
    return replace(table, values=values)


def residuals_of(problem: Problem, table: Table, columns: Ints, point: Floats) -> Residuals:
    """`point` (1, coordinates) fits the subset `columns`."""
    basis, family, folds = problem.basis, problem.model.family, problem.basis.folds(table.values)
    if left_out := problem.left_out("observational"):
        basis, table = left_out(basis, table)
    table = _filled(problem, table, basis, columns, point)
    matrix = basis.matrix(table.values, table.arm, observational=True)
    eta, own = predictors(family, point, matrix[columns])
    rows = family.derivatives(table.outcome_columns, eta, own)
    scores, curvatures = rows.score[0], np.abs(rows.curvature_diagonal()[0])
    kept = np.argsort(-curvatures @ table.weights, kind="stable")[:_MOST_PREDICTORS]
    slopes = point[0, family.own_count :].reshape(len(columns), -1).T
    unit = float(family.unit(own)[0])
    return Residuals(
        basis, table, folds, matrix, columns, slopes[kept], scores[kept], curvatures[kept], unit
    )
