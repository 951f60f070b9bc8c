"""The `fit` command."""

from pathlib import Path
from typing import Annotated, Any

from trialfuse.cli.common import (
    FitArguments,
    Json,
    More,
    Observational,
    Trial,
    emit,
    fit_of,
    show,
    split_items,
)
from trialfuse.cli.graph import graph_text
from trialfuse.cli.outputs import Writes
from trialfuse.files import REPORT_ENDINGS

_TITLES = {
    "effects_by": "The effects that were asked for",
    "tests": "Tests of the anchored effect",
    "adjustment_sets": "The published adjustment-set test (CFS)",
    "verification": "The leading subsets, scored again by SMC",
}


def fit(
    observational: Observational,
    trial: Trial = None,
    /,
    *more: More,
    options: FitArguments = None,
    by: str | None = None,
    population: Path | None = None,
    against: str | None = None,
    confidence: float | None = None,
    measure: str | None = None,
    tests: bool = False,
    adjustment_sets: bool = False,
    verify: bool = False,
    graph: str | None = None,
    report: Annotated[Path | None, Writes(*REPORT_ENDINGS)] = None,
    save: Annotated[Path | None, Writes()] = None,
    small_cells: bool = False,
    validate: bool = True,
    json: Json = False,
) -> None:
    """Combine an observational table with a trial.

    Parameters
    ----------
    by
        Also split the effects by these covariates. Write a,b.
    population
        Also give the effects for other people: observational, compliers, or a file of them.
    against
        Also compare the arms with this one.
    confidence
        Also give intervals at this level, such as 0.9.
    measure
        Also give this measure alone, such as mean_ratio.
    tests
        Also print the joint tests over arms and over subgroups.
    adjustment_sets
        Also give the published adjustment-set test for the boundary's subsets.
    verify
        Also score the leading subsets again by SMC.
    graph
        Also compare the data with this causal graph: a file, or the text itself.
    report
        Also write a report to this HTML file.
    save
        Also save the model to this .tfz file, for `predict`.
    small_cells
        Allow a saved model that needs counts or levels of fewer than five people.
    validate
        Cross-validate on the trial for the report and the saved model.
    """
    if save is not None:
        from trialfuse.saving.archive import check_model_path

        check_model_path(save)
    drawn = None if graph is None else graph_text(graph)
    found = fit_of([observational, trial, *more], options)
    if not json:
        show(found, json)
    extras: dict[str, Any] = {}
    asked = {
        "by": by,
        "population": population,
        "against": against,
        "confidence": confidence,
        "measure": measure,
    }
    asked = {name: value for name, value in asked.items() if value is not None}
    if asked:
        extras["effects_by"] = found.effects(**_effects_keywords(found, asked))
    if tests and not json:
        extras["tests"] = found.tests
    if adjustment_sets:
        extras["adjustment_sets"] = found.adjustment_sets
    if verify:
        extras["verification"] = found.verify()
    if drawn is not None:
        extras["graph"] = found.compare(drawn)
    if extras or json:
        emit(_with_extras(found, extras, json))
    if report is not None:
        found.report(report, validate=validate)
    if save is not None:
        found.save(save, validate=validate, small_cells=small_cells)


def _effects_keywords(found: Any, asked: dict[str, Any]) -> dict[str, Any]:
    if "by" in asked and asked["by"] not in found.boundary.inclusion:  # a name may hold a comma
        asked["by"] = split_items(asked["by"])
    return asked | {"population": str(asked.get("population", "trial"))}


def _with_extras(found: Any, extras: dict[str, Any], json: bool) -> str:
    from json import dumps

    from trialfuse.report.layout import page, table
    from trialfuse.results.export import plain_data

    if json:
        parts = {k: plain_data(v) if k in _TITLES else v.to_dict() for k, v in extras.items()}
        return dumps(found.to_dict() | parts, indent=2, allow_nan=False)
    texts = (table(_TITLES[k], v) if k in _TITLES else str(v) for k, v in extras.items())
    return "\n" + page(list(texts))
