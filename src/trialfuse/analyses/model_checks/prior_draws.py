"""What a prior says, before any outcome is seen, about the chances of the user's own people."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.disclosure import shared_quantiles
from trialfuse.models.counts.cells import build_table_problem
from trialfuse.models.likelihood import predictors
from trialfuse.models.model import Model
from trialfuse.models.problem import build_problem
from trialfuse.options import ModelOptions
from trialfuse.outcomes.ordinal import ProportionalOdds
from trialfuse.outcomes.outcome import Levelled
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.tables.table import Dataset, Table

Prior = AdaptivePrior | NormalPrior

BINS, EXTREME = 20, 0.01
_PEOPLE, _ROUNDS, _DRAWS_AT_ONCE = 200, 20, 200


@dataclass(frozen=True)
class Implied:
    """The distribution of a chance, over the prior and over the people."""

    prior: Prior
    shares: Floats  # (BINS,): of equal bins from 0 to 1
    near_zero: float  # the share within EXTREME of it
    near_one: float


def prior_points(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """(count, coordinates) from the prior, without the padding column."""
    family, own = model.family, model.family.own_count
    scales = rng.choice(len(model.prior.log_weights), count, p=np.exp(model.prior.log_weights))
    deviations = model.prior.precisions[:, own : -family.predictors][scales] ** -0.5
    if isinstance(family, ProportionalOdds):  # the intercept is the mean of independent normal cuts
        cuts = rng.normal(0, rng.choice(family.cut_scales, (count, 1)), (count, own + 1))
        owned = np.log(np.diff(np.sort(cuts)))
    else:  # any other family's own prior is normal, so its slope at zero gives its centre
        _, slope, curvature = family.own_prior(np.zeros((1, own)))
        precision = np.diag(curvature[0])
        owned = rng.normal(slope[0] / precision, precision**-0.5, (count, own))
    return np.hstack([owned, rng.normal(0, deviations)])


def _sample(table: Table) -> Table:
    order = np.lexsort([*table.values[:8], table.arm])
    return table.evenly(order, _PEOPLE)


def median_outcome(dataset: Dataset) -> float:
    table = dataset.observational
    return float(shared_quantiles(table.outcome, [0.5], table.headcounts)[0])


def _regression_chances(
    dataset: Dataset, options: ModelOptions, rng: np.random.Generator
) -> Iterator[Floats]:
    problem, people = build_problem(dataset, options), _sample(dataset.observational)
    values, family = np.nan_to_num(people.values), problem.model.family
    if np.isnan(people.values).any():
        filled = problem.gaps.complete(people, "prediction")
        values[:, filled.rows] = filled.drawn(rng)
    matrix = problem.basis.matrix(values, people.arm)[:-1]
    median = np.array([median_outcome(dataset)])
    for _ in range(_ROUNDS):
        eta, own = predictors(family, prior_points(problem.model, _DRAWS_AT_ONCE, rng), matrix)
        if isinstance(outcome := dataset.schema.outcome, Levelled):
            yield outcome.chances(family.response(eta, own))
        else:
            yield 1 - family.chances_below(median, people.outcome_columns, eta, own)


def _table_chances(
    dataset: Dataset, options: ModelOptions, rng: np.random.Generator
) -> Iterator[Floats]:
    """Every cell has one and the same prior."""
    problem = build_table_problem(dataset, options)
    count = problem.prior_count(tuple(range(len(dataset.schema.covariates))))
    for _ in range(_ROUNDS):
        cells = rng.dirichlet(np.full(problem.levels, count), (_DRAWS_AT_ONCE, 10))
        yield cast(Levelled, dataset.schema.outcome).chances(cells.mT)


def implied_by(prior: Prior, dataset: Dataset, options: ModelOptions) -> Implied:
    """For the model with the treatment and every covariate, a regression's in straight lines."""
    linear = ModelOptions(outcome=options.outcome, seed=options.seed)
    is_table = options.tabulated and isinstance(prior, AdaptivePrior)
    source = _table_chances if is_table else _regression_chances
    counts, ends = np.zeros(BINS), np.zeros(2)
    for chances in source(
        dataset, replace(linear, prior=prior), np.random.default_rng(linear.seed)
    ):
        counts += np.bincount(np.minimum(chances.ravel() * BINS, BINS - 1).astype(int), None, BINS)
        ends += np.sum(chances < EXTREME), np.sum(chances > 1 - EXTREME)
    return Implied(prior, counts / counts.sum(), *(ends / counts.sum()).tolist())
