"""Levels that fewer than FEWEST_PEOPLE have. The fit uses them, and its record does not name them.

Predictions read rows by the record, so a fit and its saved model treat such a level alike.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.column import Column
from trialfuse.columns.identifiers import group_codes
from trialfuse.disclosure import FEWEST_PEOPLE, SMALL_CELLS, withheld_level
from trialfuse.fusion.table_draws import TableDraws
from trialfuse.results.fit import FitRecord
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.margins import Margins
from trialfuse.tables.table import Dataset, Table

catalogue(
    {
        "rare_levels": (
            "Of the levels of {column!r}, {count:,} had fewer than {fewest} people. The fit used "
            "them, but keeps no name of them, so predictions for them average over the others."
        ),
        f"{SMALL_CELLS}.cells": "Predictions need the counts of fewer than {fewest} people.",
        f"{SMALL_CELLS}.levels": (
            "Predictions need levels of {column!r} that fewer than {fewest} people have."
        ),
    }
)


def _unnamed(column: Column, rare: Mask) -> Column:
    levels = (withheld_level(i) if rare[i] else level for i, level in enumerate(column.levels))
    codes = tuple((code, place) for code, place in column.codes if not rare[place])
    return replace(column, levels=tuple(levels), codes=codes)


def _needs_rare_levels(record: FitRecord, place: int, people: Floats) -> bool:
    """A table of counts has a cell for each level. A regression can average over the common
    levels instead, unless the factor matters and those leave out most people."""
    posteriors = record.predictor.fused, record.predictor.guard
    if tables := [each for each in posteriors if isinstance(each, TableDraws)]:
        return any(place in each.covariates for each in tables)
    matters = record.description.schema.covariates[place].name in record.boundary.covariates
    return matters and 2 * people[people < FEWEST_PEOPLE].sum() > people.sum()


def _people_by_level(dataset: Dataset) -> Mapping[int, Floats]:
    if not any(column.is_factor for column in dataset.schema.covariates):
        return {}

    def counted(table: Table) -> Margins:
        return replace(table, weights=table.headcounts).margins(dataset.schema)

    in_trial = counted(dataset.randomized)
    if dataset.alone:
        return in_trial.levels
    # Of a streamed table, only the sample knows whose rows are whose. It can but undercount.
    repeats = "share" in dataset.sample.extras
    return ((counted(dataset.sample) if repeats else dataset.margins) + in_trial).levels


def _unordered_keys(dataset: Dataset) -> list[tuple[Column, Floats]]:
    """The arms and an unordered outcome, with each level's people. A scale's steps are no one's."""
    schema, tables = (
        dataset.schema,
        (None if dataset.alone else dataset.observational, dataset.trial),
    )
    keys = [(schema.treatment, "arm")] if schema.treatment else []
    keys += [(schema.outcome.column, "outcome")] * (schema.outcome.scores is None)

    def people(column: Column, role: str) -> Floats:
        coded = [(getattr(each, role).astype(int), each.headcounts) for each in tables if each]
        return np.sum([np.bincount(*pair, len(column.levels)) for pair in coded], axis=0)

    return [(column, people(column, role)) for column, role in keys]


def _has_cell_of_few_people(record: FitRecord, dataset: Dataset) -> bool:
    """Where people have several rows, a table's counts do not show that. Its finest cells do."""
    posteriors = record.predictor.fused, record.predictor.guard
    if not (tables := [each for each in posteriors if isinstance(each, TableDraws)]):
        return False
    places = np.unique(np.concatenate([each.covariates for each in tables]))
    for table in (dataset.sample, dataset.trial):
        if table is not None and "share" in table.extras:
            cells = group_codes(
                [table.arm, table.outcome, *np.nan_to_num(table.values[places], nan=-1)]
            )
            if np.bincount(cells, table.headcounts).min().round(6) < FEWEST_PEOPLE:
                return True
    return False


def without_rare_levels(record: FitRecord, dataset: Dataset) -> FitRecord:
    schema, findings = record.description.schema, Findings()
    columns = list(schema.covariates)
    for place, people in _people_by_level(dataset).items():
        name, rare = columns[place].name, people.round(6) < FEWEST_PEOPLE
        if rare.any() and _needs_rare_levels(record, place, people):
            findings.note(f"{SMALL_CELLS}.levels", name, fewest=FEWEST_PEOPLE)
        elif rare.any():
            columns[place] = _unnamed(columns[place], rare)
            findings.note("rare_levels", name, count=rare.sum(), fewest=FEWEST_PEOPLE)
    for column, people in _unordered_keys(dataset):
        if ((people > 0) & (people < FEWEST_PEOPLE)).any():
            findings.note(f"{SMALL_CELLS}.levels", column.name, fewest=FEWEST_PEOPLE)
    if _has_cell_of_few_people(record, dataset):
        findings.note(f"{SMALL_CELLS}.cells", fewest=FEWEST_PEOPLE)
    description = replace(
        record.description,
        schema=replace(schema, covariates=tuple(columns)),
        findings=(*record.description.findings, *findings),
    )
    return replace(record, description=description)
