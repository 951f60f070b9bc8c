"""Ridge regression for any family, with a penalty for each group of columns."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, times, whitened
from trialfuse.models.likelihood import expansions, predictors
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Family

ABSENT = 1e-4  # the prior deviation of a coefficient that is held at its centre
_SCALES = np.append(ABSENT, 2.0 ** np.arange(-5.0, 2.1, 0.5))
_ENTRY_PRICE = 2.0  # in log evidence, so that noise seldom switches an optional group on


@dataclass(frozen=True)
class Penalty:
    """A normal prior on each column's coefficients."""

    deviations: Floats  # (columns,): where a group's is tuned, its starting value
    groups: Ints  # (columns,): -1 if the deviation is fixed. One that starts ABSENT is optional
    centre: Floats | None = None  # own parameters and coefficients to shrink towards
    holds_own: bool = False  # keeps the cuts, or the residual deviation, at the centre


@dataclass(frozen=True)
class Ridge:
    family: Family
    point: Floats  # own parameters, then coefficients by column and predictor
    precision: Floats  # of the posterior, over the same coordinates less the absent columns'

    def linear(self, matrix: Floats) -> Floats:
        """(predictors, rows), from (columns, rows)."""
        return predictors(self.family, self.point[None], matrix)[0][0]

    def responses(self, matrix: Floats) -> Floats:
        """(outputs, rows)."""
        return self.family.response(*predictors(self.family, self.point[None], matrix))[0]


@dataclass(frozen=True)
class _Fitting:
    """The work is in steps away from the centre, so that every prior has mean zero."""

    family: Family
    block: Block
    centre: Floats
    own_precision: float

    def coordinates(self, columns: Ints) -> Ints:
        own, count = self.family.own_count, self.family.predictors
        return np.append(np.arange(own), own + columns[:, None] * count + np.arange(count))

    def precisions(self, deviations: Floats) -> Floats:
        by_column = np.repeat(deviations**-2.0, self.family.predictors, axis=-1)
        own = np.full((*deviations.shape[:-1], self.family.own_count), self.own_precision)
        return np.concatenate([own, by_column], axis=-1)

    def expand(self, columns: Ints, steps: Floats) -> Quadratic:
        centre, own = self.centre[self.coordinates(columns)], self.family.own_count
        found = expansions(self.family, columns[None], centre + steps, self.block)
        at = (centre + steps)[:, :own]
        prior = Quadratic.around(at, *self.family.own_prior(at))
        found.constant[:] += prior.constant
        found.linear[:, :own] += prior.linear
        found.information[:, :own, :own] += prior.information
        slope = found.linear - times(found.information, centre[None])
        return Quadratic(found.value(centre[None]), slope, found.information)

    def present(self, deviations: Floats) -> Ints:
        centred = self.centre[self.family.own_count :].reshape(len(deviations), -1).any(axis=1)
        return np.flatnonzero((deviations > ABSENT) | centred)

    def mode(self, deviations: Floats, steps: Floats) -> tuple[Floats, Floats]:
        columns = self.present(deviations)
        kept, ridge = self.coordinates(columns), self.precisions(deviations[columns])[None]
        found, there = maximize(
            lambda _, at: self.expand(columns, at), steps[None, kept], lambda *_: ridge, 1e-3
        )
        steps = np.zeros(len(steps))
        steps[kept] = found[0]
        return steps, plus_diagonal(there.information, ridge)[0]

    def with_honest_deviation(
        self, deviations: Floats, steps: Floats, precision: Floats
    ) -> "_Fitting":
        """Holds a continuous outcome's residual deviation at a value that allows for the fitted
        coefficients. At the mode it is too small, which would weaken every penalty."""
        ridge = self.precisions(deviations[self.present(deviations)])
        fitted = np.sum(1 - ridge * np.diag(np.linalg.inv(precision))) - 1
        centre = self.centre.copy()
        centre[0] += steps[0] - 0.5 * np.log(max(1 - fitted / len(self.block.outcome), 0.05))
        return replace(self, centre=centre, own_precision=ABSENT**-2)

    def evidences(self, whole: Quadratic, deviations: Floats, group: Ints) -> Floats:
        """Laplace's log evidence, up to a constant, as a group takes each of the scales."""
        columns = np.union1d(np.flatnonzero(deviations > ABSENT), group)
        kept = self.coordinates(columns)
        tried = np.where(np.isin(columns, group), _SCALES[:, None], deviations[columns])
        information = np.tile(whole.information[0][np.ix_(kept, kept)], (len(tried), 1, 1))
        linear = np.tile(whole.linear[0, kept], (len(tried), 1))
        gain, cost = whitened(plus_diagonal(information, self.precisions(tried)), linear)
        return gain - cost - self.family.predictors * np.log(tried).sum(axis=1)


def fit_ridge(family: Family, matrix: Floats, outcome: Floats, penalty: Penalty) -> Ridge:
    """`matrix` is (columns, rows), the intercept first. Each group's penalty maximizes the
    marginal likelihood, which is steadier in a small trial than cross-validation."""
    weights, width = np.ones(len(outcome)), len(matrix)
    steps: Floats = np.zeros(family.own_count + width * family.predictors)
    if penalty.centre is None:
        origin = family.start(outcome, weights)
        steps[: len(origin)] = origin
    fitting = _Fitting(
        family,
        Block(np.vstack([matrix, 0 * weights]), outcome, weights),
        0 * steps if penalty.centre is None else penalty.centre,
        ABSENT**-2 if penalty.holds_own else 0.0,
    )
    deviations = penalty.deviations.copy()
    steps, precision = fitting.mode(deviations, steps)
    if penalty.groups.max() >= 0:
        if not (family.level_count or penalty.holds_own):
            fitting = fitting.with_honest_deviation(deviations, steps, precision)
            steps[0] = 0.0
        whole = fitting.expand(np.arange(width), steps[None])
        for label in np.unique(penalty.groups[penalty.groups >= 0]):
            group = np.flatnonzero(penalty.groups == label)
            evidences = fitting.evidences(whole, deviations, group)
            evidences[0] += _ENTRY_PRICE if deviations[group[0]] == ABSENT else -np.inf
            deviations[group] = _SCALES[evidences.argmax()]
        steps, precision = fitting.mode(deviations, steps)
    return Ridge(family, fitting.centre + steps, precision)
