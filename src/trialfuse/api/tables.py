"""`markov_boundary` and `fit` for family="table"."""

from dataclasses import replace

from trialfuse.api.boundary import Boundary
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.tables import TableBackend, table_priors
from trialfuse.models.counts.cells import Subset, build_table_problem
from trialfuse.models.counts.search import TableSearch, search_tables
from trialfuse.models.search.posterior import has_converged
from trialfuse.options import ModelOptions, Options
from trialfuse.results.boundary import SearchDiagnostics, describe_boundary
from trialfuse.results.description import Description
from trialfuse.tables.table import Dataset

_LARGE_TRIAL = 5000  # rows, from which it pays to analyse equal ones as one


def table_boundary(dataset: Dataset, options: ModelOptions) -> tuple[Boundary, TableSearch, Subset]:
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
    return Boundary(record, Description.of(dataset)), search, search.subset(leaders[0])


def analyse_tables(dataset: Dataset, options: Options) -> tuple[Analysis, Boundary]:
    table_priors(options)
    boundary, search, best = table_boundary(dataset, options)
    if dataset.trial is not None and len(dataset.trial) > _LARGE_TRIAL:
        dataset = replace(dataset, trial=search.problem.dataset.trial)
    assert dataset.trial is not None
    backend = TableBackend(search, options, dataset.trial, best)
    return Analysis(dataset, options, backend, boundary.record.ranking), boundary
