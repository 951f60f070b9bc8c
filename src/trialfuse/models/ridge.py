"""A regression on given columns, under ridges whose strengths the evidence chooses."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, solve
from trialfuse.models.likelihood import expansions
from trialfuse.models.model import Model
from trialfuse.models.priors import ScaleMixture
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Family

# Prior deviations of standardized slopes: none to speak of, then from 0.04 to 16. Their weights
# are half-Cauchy about 0.3, the size of a real prognostic covariate.
_SCALES = np.append(1e-3, 2.0 ** np.arange(-4.5, 4.1, 0.5))
_LOG_WEIGHTS = -np.log(np.cosh(np.log(_SCALES / 0.3)))
LEVEL_SCALE = 5.0  # of an intercept: vague on the logit or the standardized scale
# These bound the cost. Past them more coefficients or rows hardly narrow an interval.
MOST_SLOPES, MOST_FITTED_ROWS = 200, 30_000


@dataclass(frozen=True)
class Ridge:
    """A fit of the leading columns of a block."""

    family: Family
    deviations: Floats  # (columns,): of their priors
    mode: Floats  # (1, coordinates)
    log_posterior: Quadratic  # expanded there

    def without(self, block: Block) -> Floats:
        """(1, coordinates): the mode if some of the rows were left out, by one Newton step."""
        held = expansions(self.family, np.arange(len(self.deviations))[None], self.mode, block)
        whole = self.log_posterior
        return solve(whole.information - held.information, whole.linear - held.linear)


def _widened(
    family: Family,
    block: Block,
    means: Floats,
    known: Floats,
    count: int,
    idle: float,
    start: Floats,
) -> Ridge:
    """With `count` more columns under one ridge, all zero with the log odds `idle`."""
    own, width, columns = family.own_count, family.predictors, np.arange(len(known) + count)[None]
    scales = _SCALES if count else _SCALES[:1]
    deviations = np.tile(scales[:, None], columns.size + 1)
    deviations[:, : len(known)] = known
    precisions = np.pad(np.repeat(deviations**-2.0, width, axis=1), ((0, 0), (own, 0)))
    log_weights = np.append(logsumexp(_LOG_WEIGHTS[1:]) + idle, _LOG_WEIGHTS[1 : len(scales)])
    model = Model(family, ScaleMixture(precisions, log_weights))
    coordinates = model.coordinates(columns)
    point, pull = np.zeros((2, *coordinates.shape))
    point[0, : len(start)] = start
    pull[0, own : own + means.size] = means.ravel() * precisions[0, own : own + means.size]

    def expand(_: Ints, at: Floats) -> Quadratic:
        found = expansions(family, columns, at, block) + model.own_prior(at)
        return Quadratic(found.constant, found.linear + pull, found.information)

    def likeliest(found: Quadratic) -> int:
        return int(model.evidence_by_scale(found, coordinates).argmax())

    def ridge(_: Ints, found: Quadratic, __: Floats) -> Floats:
        return precisions[likeliest(found), coordinates]

    mode, _ = maximize(expand, point, ridge, tolerance=1e-3, most_steps=60)
    whole = expand(columns[0], mode)
    scale = likeliest(whole)
    information = plus_diagonal(whole.information, precisions[scale, coordinates] + 1e-9)
    posterior = Quadratic(whole.constant, whole.linear, information)
    return Ridge(family, deviations[scale, :-1], mode, posterior)


def fit_ridge(
    family: Family, block: Block, means: Floats, deviations: Floats, groups: list[tuple[int, float]]
) -> Ridge:
    """The first columns have priors of these `means` (columns, predictors) and `deviations`. The
    rest come in `groups`: a number of columns, and the prior log odds that none of them matters.
    Each group's ridge is chosen given those before it."""
    start = family.start(block.outcome, block.weights)
    for count, idle in [group for group in groups if group[0]] or groups[:1]:
        found = _widened(family, block, means, deviations, count, idle, start)
        deviations, start = found.deviations, found.mode[0]
    return found
