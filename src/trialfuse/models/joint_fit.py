"""The tilt γ of the model for gaps, fitted together with a regression θ.

A row's likelihood is that of its outcome and of the tilted covariates that it shows:

    Σ wₘ exp(γ @ T(xₘ)) f(y | xₘ, θ) / Σ vₖ exp(γ @ T(xₖ)),

over its completions xₘ, and over completions xₖ of the same row with all tilted covariates blank.
So the two models are compatible, in the sense of Bartlett and others (2015).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, positive_definite
from trialfuse.missing.completer import Completions
from trialfuse.missing.model import COMPLETIONS_GIVEN_OUTCOME
from trialfuse.missing.tilt import Tilt
from trialfuse.models.likelihood import predictors, row_scores
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows
from trialfuse.tables.table import Table

# Where nine values in ten are hidden, the denominator's error must be well under a tenth.
BLANK_COMPLETIONS, _BLOCK_ROWS = 32, 4096
_PRIOR_PRECISION = 1.0  # of each slope: a density may be off by a factor of e per deviation
_TOLERANCE, _MOST_STEPS = 0.5, 12  # the step that would gain less is still taken


@dataclass(frozen=True)
class _Part:
    """Some rows, once for each completion."""

    table: Table
    log_shares: Floats  # (completions, rows)
    features: Floats  # (features, completions * rows)

    @property
    def weights(self) -> Floats:
        return self.table.weights[: self.log_shares.shape[1]]

    def tilted(self, slopes: Floats) -> Floats:
        moves = slopes.astype(self.features.dtype) @ self.features
        return self.log_shares + moves.reshape(self.log_shares.shape)

    def moments(self, logs: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Under these log weights of the completions: the sums of the rows' log totals and mean
        features, and a root of the sum of their covariances, with the factor that it holds."""
        totals = logsumexp(logs, axis=0)
        shares = np.exp(np.maximum(logs - totals, -40.0), dtype=self.features.dtype)
        features = self.features.reshape(-1, *logs.shape)
        means = np.einsum("fcr,cr->fr", features, shares)
        factors = np.sqrt(shares * self.weights, dtype=shares.dtype)
        root = features - means[:, None]
        root *= factors
        return totals @ self.weights, means @ self.weights, root.reshape(len(root), -1), factors


class JointFit:
    """Its points hold the regression's coordinates, then the tilt's slopes."""

    def __init__(
        self, problem: Problem, columns: Ints, fixed: Fits, tilt: Tilt, table: Table, fineness: int
    ) -> None:
        """`fixed` is the regression's fit under the model of gaps as it stands."""
        self.problem, self.columns, self.tilt = problem, columns[None], tilt
        self.size, self.start = fixed.means.shape[1], np.append(fixed.means, tilt.slopes)
        prior = np.diag(fixed.precisions[0] - fixed.likelihood.information[0])
        self.ridge = np.append(prior, np.full(len(tilt.slopes), _PRIOR_PRECISION))
        filled = problem.gaps.untilted(table, fineness * COMPLETIONS_GIVEN_OUTCOME, blind=False)
        whole = np.delete(np.arange(len(table)), filled.rows)
        values = np.nan_to_num(table.values[:, whole, None])
        known = Completions(whole, values, np.zeros((len(whole), 1)))
        self.seen = [*self._parts(table, filled), *self._parts(table, known)]
        blank = replace(table, values=table.values.copy())
        blank.values[tilt.covariates] = np.nan
        filled = problem.gaps.untilted(blank, fineness * BLANK_COMPLETIONS, blind=True)
        self.blank = list(self._parts(table, filled))
        self.blocks = [
            Block(problem.basis.matrix(rows.values, rows.arm, True), rows.outcome_columns, weights)
            for rows, weights in ((part.table, part.weights) for part in self.seen)
        ]

    def _parts(self, table: Table, found: Completions) -> Iterator[_Part]:
        count = found.values.shape[2]
        for first in range(0, len(found.rows), step := _BLOCK_ROWS // count):
            these = slice(first, first + step)
            values = found.values[:, these].mT.reshape(len(table.values), -1)
            copies = replace(table.take(np.tile(found.rows[these], count)), values=values)
            features = self.tilt.features(self.problem.gaps.joint, values, copies.arm)
            yield _Part(copies, found.log_weights[these].T.copy(), features)

    def _regression(self, slopes: Floats) -> Regression:
        pairs = zip(self.blocks, self.seen, strict=True)
        blocks = tuple(replace(block, log_shares=part.tilted(slopes)) for block, part in pairs)
        return Regression(self.problem.model, MemoryRows(blocks), self.problem.observational.origin)

    def expand(self, at: Floats) -> Quadratic:
        """The information is that of complete rows, less the scores' covariance (Louis 1982)."""
        size, (point, slopes) = self.size, np.split(at[0], [self.size])
        own = self._regression(slopes).expand(self.columns, point[None])
        value, gradient = own.value(point[None]), np.zeros_like(slopes)
        worth = self.problem.model.family.worth  # by which the regression has weighted its rows
        information, cross = np.zeros((len(slopes),) * 2), np.zeros((len(slopes), size))
        for block, part in zip(self.blocks, self.seen, strict=True):
            family, matrix = self.problem.model.family.at(block.matrix), block.matrix[self.columns]
            rows = family.derivatives(block.outcome, *predictors(family, point[None], matrix))
            logs = part.tilted(slopes) + rows.value.reshape(part.log_shares.shape)
            means, root, factors = part.moments(logs)[1:]
            gradient += means
            information -= root @ root.T
            cross -= root @ (row_scores(matrix, rows)[0] * factors.ravel()).T.astype(root.dtype)
        for part in self.blank:
            total, means, root, _factors = part.moments(part.tilted(slopes))
            value, gradient = value - worth * total, gradient - means
            information += root @ root.T
        cross, information, gradient = worth * cross, worth * information, worth * gradient
        whole = np.nan_to_num(np.block([[own.information[0], cross.T], [cross, information]]))
        gradient = np.append(own.linear[0] - own.information[0] @ point, gradient)
        return Quadratic.around(at, value, gradient[None], positive_definite(whole)[None])

    @cached_property
    def _first(self) -> Quadratic:
        return self.expand(self.start[None])

    @property
    def first_covariance(self) -> Floats:
        """The posterior's, by its curvature at the start."""
        return np.linalg.inv(plus_diagonal(self._first.information[0], self.ridge))

    def mode(self) -> tuple[Floats, Floats] | None:
        """With the posterior's covariance there. None if the climb does not end: a ratio of two
        sums over a few completions can rise for ever."""
        ridge = self.ridge[None]
        at, found = maximize(
            lambda _, at: self._first if (at == self.start).all() else self.expand(at),
            self.start[None],
            lambda *_: ridge,
            _TOLERANCE,
            _MOST_STEPS,
        )
        covariance = np.linalg.inv(plus_diagonal(found.information, ridge)[0])
        ended = np.allclose(at[0], covariance @ found.linear[0], atol=0.01)
        return (at[0], covariance) if ended else None

    def is_worth_it(self) -> bool:
        """Akaike's rule on the score: whether the tilt mends more error than it brings."""
        precision, size = plus_diagonal(self._first.information[0], self.ridge), self.size
        score, covariance = self._first.linear[0] - precision @ self.start, self.first_covariance
        gain = score @ covariance @ score
        gain -= score[:size] @ np.linalg.solve(precision[:size, :size], score[:size])
        return bool(gain > 2 * np.sum(1 - _PRIOR_PRECISION * np.diag(covariance)[size:]))
