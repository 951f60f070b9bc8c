"""Checks of a fitted model against the rows that it was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from trialfuse.analyses.model_checks.proportional_odds import CheckedTerms, check_slopes
from trialfuse.analyses.model_checks.replicates import Posterior, predictive_checks
from trialfuse.api.naming import known_covariates
from trialfuse.api.plots import Names, figure_of
from trialfuse.api.result import Result
from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.models.problem import Problem
from trialfuse.report.check_text import odds_text, predictive_text
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.tables.table import Dataset, Schema, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorCheck(Result):
    """Posterior predictive checks, by table and arm, of each level and each risk group."""

    checks: pd.DataFrame
    """table, arm, quantity, risk_group, people, observed, expected, lower, upper, p_value,
    misfit."""
    description: Description

    @property
    def ok(self) -> bool:
        """Whether no check shows a misfit."""
        return not self.checks["misfit"].any()

    def plot(self) -> "Figure":
        from trialfuse.report.check_plots import predictive_panels

        return figure_of(predictive_panels(self.checks))

    def __str__(self) -> str:
        has_gaps = any(count.with_gaps for count in self.description.counts.values())
        return predictive_text(self.checks, has_gaps)

    def _contents(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": self.checks}


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalOddsCheck(Result):
    """Whether the treatment and each covariate have one slope for all cuts."""

    tests: pd.DataFrame
    """table, covariate, people, left_out, statistic, df, p_value, p_adjusted (Holm), rejected."""
    slopes: pd.DataFrame
    """table, covariate, term, cut, slope, lower, upper, common: in the columns' own units."""
    description: Description

    @property
    def ok(self) -> bool:
        """Whether no test rejects."""
        return not self.tests["rejected"].any()

    def plot(self) -> "Figure":
        from trialfuse.report.check_plots import odds_panels

        return figure_of(odds_panels(self.tests, self.slopes))

    def __str__(self) -> str:
        return odds_text(self.tests, self.slopes)

    def _contents(self) -> dict[str, Any]:
        return {"ok": self.ok, "tests": self.tests, "slopes": self.slopes}


def _tables(dataset: Dataset) -> dict[str, Table]:
    if dataset.alone:
        return {"trial": dataset.observational}
    if dataset.trial is None:
        return {"data": dataset.observational}
    return {"observational": dataset.observational, "trial": dataset.trial}


def _replicated(dataset: Dataset, posteriors: Sequence[Predictive], seed: int) -> PosteriorCheck:
    pairs = zip(_tables(dataset).items(), posteriors, strict=True)
    tables = {title: (table, cast(Posterior, posterior)) for (title, table), posterior in pairs}
    return PosteriorCheck(predictive_checks(dataset.schema, tables, seed), Description.of(dataset))


def check_fit(analysis: Analysis) -> PosteriorCheck:
    posteriors = [analysis.fusion.fused]
    if not analysis.dataset.alone:
        posteriors.insert(0, analysis.backend.observational)
    return _replicated(analysis.dataset, posteriors, analysis.options.seed)


def check_regression(problem: Problem, columns: Ints, points: Floats) -> PosteriorCheck:
    paired = points[: len(points) // 2 * 2]
    draws = Draws(problem.basis, problem.model.family, problem.gaps, columns, paired)
    return _replicated(problem.dataset, [draws], problem.options.seed)


def _places(schema: Schema, names: Sequence[str] | str) -> list[int]:
    every = [column.name for column in schema.covariates]
    return sorted({every.index(name) for name in known_covariates(names, every)})


def _odds(dataset: Dataset, terms: CheckedTerms, seed: int) -> ProportionalOddsCheck:
    tests, slopes = check_slopes(dataset.schema, _tables(dataset), terms, seed)
    return ProportionalOddsCheck(tests, slopes, Description.of(dataset))


def check_fit_odds(
    analysis: Analysis, boundary: BoundaryRecord, covariates: Names
) -> ProportionalOddsCheck:
    chosen = boundary.covariates if covariates is None else covariates
    names = chosen, boundary.curved, boundary.on_link
    terms = CheckedTerms(*(_places(analysis.dataset.schema, each) for each in names))
    return _odds(analysis.dataset, terms, analysis.options.seed)


def check_regression_odds(problem: Problem, columns: Ints) -> ProportionalOddsCheck:
    owners, kinds = problem.basis.owners[columns], problem.basis.kinds[columns]
    terms = CheckedTerms(*(np.unique(owners[kinds == kind]).tolist() for kind in range(3)))
    return _odds(problem.dataset, terms, problem.options.seed)
