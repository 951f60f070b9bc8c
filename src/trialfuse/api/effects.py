"""What `Fit.effects` is asked, checked and passed on."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from trialfuse.analyses.effects.populations import (
    Compliers,
    Others,
    Population,
    Question,
    Randomized,
)
from trialfuse.analyses.effects.query import checked_confidence, effects_by, named_measures
from trialfuse.analyses.summaries import Summaries
from trialfuse.columns.factors import match_level
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.inference.intervals import CONFIDENCE
from trialfuse.tables.table import Table

Reader = Callable[[Any], tuple[Table, pd.Index]]


def _population(analysis: Analysis, given: Any, read: Reader) -> Population:
    name, dataset = given if isinstance(given, str) else None, analysis.dataset
    if name in ("trial", "compliers"):
        return (Randomized if name == "trial" else Compliers)(analysis)
    if name == "observational":
        if dataset.alone:
            raise InputError("There is no observational table. Pass a table as `population`.")
        return Others(analysis, dataset.sample, float(dataset.outcome_moments.totals[0]))
    if given is None or (name is not None and name.isalpha()):
        raise InputError(
            "`population` must be 'trial', 'observational', 'compliers' or a table of people, not"
            f" {given!r}."
        )
    if len(people := read(given)[0]) < 2:
        raise InputError("`population` needs a row for each of two or more people.")
    return Others(analysis, people, len(people))


def effects_of(
    fit: Summaries,
    read: Reader,
    by: Sequence[str] | str | None,
    population: Any,
    against: Any,
    confidence: float,
    measure: str | None,
) -> pd.DataFrame:
    schema, known = fit.record.description.schema, fit.record.effects
    assert schema.treatment is not None
    question = Question(
        named_measures(schema.outcome, fit.record.options.better, measure),
        schema.control if against is None else match_level(schema.treatment, against),
        checked_confidence(confidence),
    )
    means = fit.record.arm_means.loc[lambda rows: rows["estimator"] == "trial", "estimate"]
    if question.measures[0].is_ratio and (means < 0).any():
        raise InputError(
            f"An arm's mean of {schema.outcome.name!r} is below zero, so a ratio of means says"
            " nothing. Leave out `measure`."
        )
    whole = by is None and isinstance(population, str) and population == "trial"
    if whole and (question.against, question.confidence) == (schema.control, CONFIDENCE):
        if measure not in (None, *known["measure"]) and len(fit.optional_effects):
            known = fit.optional_effects
        kept = known["measure"].isin([each.name for each in question.measures])
        if kept.any():
            return known[kept].reset_index(drop=True)
    return effects_by(schema, _population(fit.with_rows(), population, read), question, by)
