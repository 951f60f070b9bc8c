"""What the best subset leaves unexplained, on a sample of observational rows without gaps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.missing.model import with_heavy_rows_split
from trialfuse.models.basis import Basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.rows import MemoryRows
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Table

_MOST_ROWS, _MOST_CELLS = 2**17, 2**24  # what more rows would show is under 0.02 deviations
_MOST_PREDICTORS = 4


@dataclass(frozen=True)
class Residuals:
    family: Family
    basis: Basis
    table: Table
    folds: Ints  # (rows,)
    matrix: Floats  # (all columns, rows)
    columns: Ints  # those that were fitted
    point: Floats  # (1, own parameters + coefficients)

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats, Floats]:
        """For the few linear predictors that the rows say most about."""
        at = predictors(self.family, self.point, self.matrix[self.columns])
        rows = self.family.at(self.matrix).derivatives(self.table.outcome_columns, *at)
        curvatures = np.abs(rows.curvature_diagonal()[0])
        kept = np.argsort(-curvatures @ self.table.weights, kind="stable")[:_MOST_PREDICTORS]
        slopes = self.point[0, self.family.own_count :].reshape(len(self.columns), -1).T
        worth = self.family.worth
        return slopes[kept], worth * rows.score[0, kept], worth * curvatures[kept]

    @property
    def slopes(self) -> Floats:
        """(predictors, columns)."""
        return self._derivatives[0]

    @cached_property
    def scores(self) -> Floats:
        """(predictors, rows), of one person."""
        return self._derivatives[1]

    @cached_property
    def curvatures(self) -> Floats:
        """(predictors, rows), of one person."""
        return self._derivatives[2]

    @property
    def unit(self) -> float:
        """A logit, or the residual deviation."""
        return float(self.family.unit(self.point[:, : self.family.own_count])[0])

    def with_products(self, wider: Problem) -> "Residuals":
        """Fitted again, with the products that `wider` adds."""
        basis, table = replace(self.basis, products=wider.basis.products), self.table
        added = [
            product.of([self.matrix[at] for at in basis.factors_of(product)])
            for product in basis.products[len(self.basis.products) :]
        ]
        matrix = np.vstack([self.matrix[:-1], *added, self.matrix[-1:]])
        columns = np.append(self.columns, np.arange(self.basis.width, basis.width))
        rows = MemoryRows.of_matrix(matrix, table)
        regression = Regression(
            wider.model, rows, self.family.start(table.outcome_columns, table.weights)
        )
        start = np.pad(
            self.point[0], (0, (len(columns) - len(self.columns)) * self.family.predictors)
        )
        point = regression.fit(columns[None], start[None], tolerance=0.1).means
        return replace(self, basis=basis, matrix=matrix, columns=columns, point=point)

    def leading(self, most: int) -> Ints:
        """The covariates of the fitted terms, by how much they move the linear predictors. A wide
        factor is not among them: its column holds the other rows' outcomes."""
        basis, sizes = self.basis, np.zeros(len(self.basis.centres) + 1)
        for owners in (basis.owners, basis.partners):
            np.add.at(sizes, owners[self.columns], (self.slopes**2).sum(axis=0))
        sizes[[-1, *basis.level_errors]] = 0.0
        return np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]


def _sample(problem: Problem) -> Table:
    table = problem.dataset.sample
    copies = problem.gaps.completions if problem.dataset.rows_with_gaps else 1
    size = min(_MOST_ROWS, _MOST_CELLS // max(problem.basis.width, copies * len(table.values)))
    if len(table) <= size:
        return with_heavy_rows_split(table) if problem.dataset.rows_with_gaps else table
    people = float(table.weights.sum())
    return table.take(systematic_sample(table.weights, size)).as_sample(people)


def _filled(problem: Problem, table: Table, basis: Basis, columns: Ints, point: Floats) -> Table:
    """Each gap drawn once from its posterior under the fit, as in stochastic EM."""
    values, family = np.nan_to_num(table.values), problem.model.family
    if problem.dataset.rows_with_gaps:
        found = problem.gaps.complete(table, "observational")
        rows, (narrow, places) = table.take(found.rows), basis.narrowed(columns)
        for copy, log_weights in enumerate(found.log_weights.T if len(rows) else ()):
            if problem.noise:
                completed = replace(rows, values=found.values[..., copy])
                log_weights += problem.noise.log_densities(basis, completed)
                continue
            matrix = narrow.matrix(found.values[:, :, copy], rows.arm, observational=True)
            at = predictors(family, point, matrix[places])
            log_weights += family.at(matrix).log_likelihood(rows.outcome_columns, *at)[0]
        values[:, found.rows] = found.drawn(np.random.default_rng(problem.options.seed))
    return replace(table, values=values)


def residuals_of(problem: Problem, columns: Ints, point: Floats) -> Residuals:
    """`point` (1, coordinates) fits the subset `columns`."""
    basis, table = problem.basis, _sample(problem)
    folds = basis.folds(table.values)
    if left_out := problem.left_out("observational"):
        basis, table = left_out(basis, table)
    table = _filled(problem, table, basis, columns, point)
    if basis.remainder is None:
        matrix = basis.matrix(table.values, table.arm, observational=True)
    else:
        matrix = np.empty((basis.width + 1, len(table)))
        for held_out, rows in basis.by_fold(folds):
            matrix[:, rows] = held_out.matrix(table.values[:, rows], table.arm[rows], True)
    return Residuals(problem.model.family, basis, table, folds, matrix, columns, point)
