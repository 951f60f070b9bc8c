"""The same observational search, met by another trial."""

from dataclasses import replace

from trialfuse.caching import knowing, known
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.backend import Backend
from trialfuse.fusion.regressions import RegressionBackend
from trialfuse.fusion.several import Several
from trialfuse.fusion.tables import TableBackend
from trialfuse.inference.design_effects import for_likelihood
from trialfuse.options import Borrowing
from trialfuse.tables.table import Table


def with_trial(analysis: Analysis, trial: Table) -> Analysis:
    """Of all who were randomized. Nothing learned from the old trial's outcomes is kept."""
    old, dataset = analysis.backend, analysis.dataset.with_randomized(trial)
    if isinstance(analysis, Several):
        pairs = zip(analysis.members.items(), analysis.backend.views, strict=True)
        each = {name: with_trial(member, view(trial)) for (name, member), view in pairs}
        return replace(analysis, dataset=dataset, backend=replace(analysis.backend, analyses=each))
    weighted = for_likelihood(dataset)
    # Gaps in a covariate that only the trial has are modelled on the trial.
    same_gaps = all(column.in_observational for column in dataset.schema.covariates)
    assert isinstance(old, TableBackend | RegressionBackend)
    kept: dict[str, object] = {"gaps": old.problem.gaps} if same_gaps else {}
    kept["observational"] = old.problem.observational
    new: Backend
    if isinstance(old, TableBackend):
        counts = replace(old.problem, dataset=replace(old.problem.dataset, trial=weighted.trial))
        search = replace(old.search, problem=knowing(counts, **kept))
        new = replace(old, search=search)
    else:
        problem = replace(old.problem, dataset=weighted).with_trial_levels()
        if dataset.rows_with_gaps and not same_gaps:
            kept["gaps"] = replace(old.problem.gaps, joint=problem.gaps.joint)
        new = replace(old, problem=knowing(problem, **kept))
    backend = knowing(new, observational=old.observational) if same_gaps else new
    retried = replace(analysis, dataset=dataset, backend=backend)
    return knowing(retried, source=analysis.source) if same_gaps else retried


def with_borrowing(analysis: Analysis, borrowing: Borrowing) -> Analysis:
    old = analysis.backend
    options = replace(analysis.options, borrowing=borrowing, hypothesis_weights={})
    if isinstance(analysis, Several):
        each = {name: with_borrowing(one, borrowing) for name, one in analysis.members.items()}
        return replace(analysis, options=options, backend=replace(analysis.backend, analyses=each))
    assert isinstance(old, TableBackend | RegressionBackend)
    backend = knowing(replace(old, options=options), observational=old.observational)
    new = replace(analysis, options=options, backend=backend)
    return knowing(new, **known(analysis, "source"))
