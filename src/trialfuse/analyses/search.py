"""The first step of every analysis: the observational table, searched under its model."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.analyses.boundary import describe_boundary
from trialfuse.arrays import Ints, Mask
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.regressions import RegressionBackend
from trialfuse.fusion.tables import TableBackend, table_priors
from trialfuse.inference.design_effects import for_likelihood, registry_design_effects
from trialfuse.models.counts.cells import Subset, build_table_problem
from trialfuse.models.counts.search import TableSearch, search_tables
from trialfuse.models.drowned import with_drowned
from trialfuse.models.flexible import all_bends
from trialfuse.models.gap_fitting import flexible_with_gaps
from trialfuse.models.problem import Problem, build_problem
from trialfuse.models.search.posterior import (
    INCLUSION_TOLERANCE,
    Search,
    has_converged,
    search_subsets,
)
from trialfuse.options import Options, SearchOptions
from trialfuse.results.boundary import BoundaryRecord, SearchDiagnostics
from trialfuse.tables.table import Dataset

_LARGE_TRIAL = 5000  # rows, from which it pays to analyse equal ones as one


@dataclass(frozen=True)
class Searched:
    """A search with the rows behind it. A saved model does not hold one."""

    problem: Problem
    search: Search
    leaders: Mask  # the best subset of terms for each row of `models`

    def columns(self, rank: int = 0) -> Ints:
        return self.search.space.columns(self.leaders[rank][None])[0]


@dataclass(frozen=True)
class Found:
    record: BoundaryRecord
    searched: Searched | None = None  # a table of counts has no regressions to go back to


def _among_regressions(
    dataset: Dataset, options: SearchOptions, tolerance: float = INCLUSION_TOLERANCE
) -> tuple[BoundaryRecord, Searched]:
    problem, start = with_drowned(*flexible_with_gaps(build_problem(dataset, options)))
    search = search_subsets(
        problem.observational, start[0].space, problem.options, start, tolerance
    )
    diagnostics = SearchDiagnostics(
        converged=search.reliable and has_converged(search.sample),
        inclusion_error=search.sample.error,
        scored=len(search.sample.states),
        refitted=search.refitted,
        screen_error=search.screen_error,
        engines=search.engines,
        approximate=search.approximate,
        refined=problem.refined,
        shrunk=tuple(dataset.schema.covariates[place].name for place in problem.basis.level_errors),
    )
    bends = all_bends(problem, start)
    record, leaders = describe_boundary(
        dataset.schema, search.space, search.sample, diagnostics, bends, problem.held
    )
    return record, Searched(problem, search, leaders)


def _among_tables(
    dataset: Dataset, options: SearchOptions
) -> tuple[BoundaryRecord, TableSearch, Subset]:
    search = search_tables(build_table_problem(dataset, options).observational)
    sample = search.sample
    diagnostics = SearchDiagnostics(
        converged=has_converged(sample),
        inclusion_error=sample.error,
        scored=len(sample.states),
        refitted=len(sample.states),
        screen_error=0.0,
        engines=("closed form",),
    )
    record, leaders = describe_boundary(dataset.schema, search.space, sample, diagnostics)
    return record, search, search.subset(leaders[0])


def find_boundary(dataset: Dataset, options: SearchOptions) -> Found:
    if options.tabulated:
        return Found(_among_tables(dataset, options)[0])
    return Found(*_among_regressions(dataset, options))


def _ranking(dataset: Dataset, record: BoundaryRecord) -> Ints:
    """A trial that picked its own best covariates would be adjusted for noise that fits its
    outcomes. So only its boundary, which is controlled for multiplicity, is put first."""
    if not dataset.alone:
        return record.ranking
    outside = [column.name not in record.covariates for column in dataset.schema.covariates]
    return np.argsort(outside, kind="stable")


def analyse(
    dataset: Dataset, options: Options, tolerance: float = INCLUSION_TOLERANCE
) -> tuple[Analysis, Found]:
    """Search the observational table. The rest of the analysis is computed as it is asked for."""
    if options.tabulated:
        return _analyse_tables(dataset, options)
    record, searched = _among_regressions(for_likelihood(dataset), options, tolerance)
    backend = RegressionBackend(searched.problem, options, searched.search, searched.columns())
    return Analysis(dataset, options, backend, _ranking(dataset, record)), Found(record, searched)


def _analyse_tables(dataset: Dataset, options: Options) -> tuple[Analysis, Found]:
    table_priors(options)
    if options.received and not dataset.alone:
        raise InputError(
            "A table of counts cannot borrow by the treatment taken for the arm assigned. Leave"
            " out `family`, or the observational table."
        )
    record, search, best = _among_tables(weighted := for_likelihood(dataset), options)
    trial = dataset.randomized
    if len(trial) > _LARGE_TRIAL and not (trial.extras or dataset.dropouts):
        dataset = replace(dataset, trial=search.problem.dataset.trial)
    backend = TableBackend(search, options, best, float(registry_design_effects(weighted).max()))
    return Analysis(dataset, options, backend, _ranking(dataset, record)), Found(record)
