"""One regression's draws, in the columns' own units."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.density import Evidence
from trialfuse.models.problem import Problem
from trialfuse.models.units import natural_terms
from trialfuse.results.posterior import PosteriorRecord


def describe_posterior(
    problem: Problem, columns: Ints, mode: Floats, evidence: Evidence
) -> PosteriorRecord:
    family, schema = problem.model.family, problem.dataset.schema
    names, mapping = natural_terms(problem.basis, schema, columns)
    points = np.vstack([mode, evidence.draws.reshape(-1, len(mode))])
    own, coefficients = np.split(points, [family.own_count], axis=1)
    linear = mapping @ coefficients.reshape(len(points), len(columns), family.predictors)
    named = family.coefficients(names, list(map(str, schema.outcome.levels)), linear, own)
    values = np.column_stack(list(named.values()))
    draws = values[1:].reshape(*evidence.draws.shape[:2], -1)
    return PosteriorRecord(tuple(named), values[0], replace(evidence, draws=draws))
