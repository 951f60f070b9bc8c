"""One regression's posterior, by term and in the columns' own units."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.engines.density import Evidence
from trialfuse.models.problem import Problem
from trialfuse.models.units import natural_terms


@dataclass(frozen=True)
class PosteriorRecord:
    terms: tuple[str, ...]
    mode: Floats  # (terms,)
    evidence: Evidence  # its draws are (chains, draws, terms)

    def summary(self) -> pd.DataFrame:
        draws = self.evidence.draws.reshape(-1, len(self.terms))
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        columns = {"mode": self.mode, "mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
        index = pd.Index(self.terms, name="term")
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)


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
