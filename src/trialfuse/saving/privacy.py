"""What is taken out of a fit before it is saved, and what the user has to allow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialfuse.columns.names import plain_roles
from trialfuse.disclosure import FEWEST_PEOPLE, SMALL_CELLS
from trialfuse.errors import InputError
from trialfuse.fusion.table_draws import TableDraws
from trialfuse.options import Options
from trialfuse.results.fit import FitRecord
from trialfuse.results.labels import Labels
from trialfuse.tables.spelling import name_key


def _for_new_rows(record: FitRecord) -> Options:
    """The options without what only read the fit's own files: a path, and other columns' values."""
    options = plain_roles(record.options)
    assert isinstance(options, Options)
    covariates = {name_key(column.name) for column in record.description.schema.covariates}

    def is_read(name: str) -> bool:
        spellings = name, name.partition(".")[2]  # as in trial.NAME
        return any(name_key(options.rename.get(n, n)) in covariates for n in spellings)

    def of_covariates(rules: Mapping[str, Any]) -> dict[str, Any]:
        return {name: rule if is_read(name) else type(rule)() for name, rule in rules.items()}

    recode, missing = of_covariates(options.recode), of_covariates(options.missing)
    labels = Labels(record.description.schema)  # those of a withheld level would name it
    words: dict[str, Any] = {"labels": labels.in_use, "units": labels.units}
    return replace(options, recode=recode, missing=missing, catalog=None, **words)


def anonymous(record: FitRecord) -> FitRecord:
    description, options = record.description.anonymous(), _for_new_rows(record)
    schema = description.schema
    cleared = ("recode", "missing", "catalog", "labels", "units")
    roles = replace(schema.roles, **{name: getattr(options, name) for name in cleared})
    arms = schema.treatment and replace(schema.treatment, ignored=())
    description = replace(description, schema=replace(schema, roles=roles, treatment=arms))
    sources = {name: replace(s, fit=anonymous(s.fit)) for name, s in record.sources.items()}
    return replace(record, description=description, options=options, sources=sources)


def refuse_small_cells(record: FitRecord) -> None:
    reasons = [found.message for found in record.description.findings if found.code == SMALL_CELLS]
    counts = (
        table.cells.counts
        for fit in (record, *record.by_source.values())
        for posterior in (fit.predictor.fused, fit.predictor.guard)
        if isinstance(posterior, TableDraws)
        for table in posterior.tables
    )
    if any(((people > 0) & (people < FEWEST_PEOPLE)).any() for people in counts):
        reasons.append(f"Its tables count cells of fewer than {FEWEST_PEOPLE} people.")
    if reasons:
        raise InputError(
            f"The model was not saved, since it could point to a person. {' '.join(reasons)} "
            "Group such values in the data, or pass small_cells=True and guard the file as you do "
            "the data."
        )
