"""Effects in a population, whole or split by covariates."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.effects.populations import Population, Question
from trialfuse.analyses.subgroups.groups import groups_by_value
from trialfuse.arrays import Mask
from trialfuse.column import Column, Label
from trialfuse.errors import InputError
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.outcome import Outcome
from trialfuse.tables.spelling import listed, name_key
from trialfuse.tables.table import Schema, Table

_MOST_GROUPS = 1000


def checked_confidence(confidence: object) -> float:
    if isinstance(confidence, bool) or not (
        isinstance(confidence, Real) and 0 < float(confidence) < 1
    ):
        raise InputError(f"`confidence` must lie between 0 and 1, such as 0.9, not {confidence!r}.")
    return float(confidence)


def named_measures(outcome: Outcome, better: str | None, name: str | None) -> list[Measure]:
    if name is None:
        return outcome.measures(better)
    known = outcome.measures(better) + outcome.optional_measures()
    if not (found := [measure for measure in known if measure.name == name]):
        names = listed(dict.fromkeys(measure.name for measure in known))
        raise InputError(f"`measure` must be one of {names} for {outcome.name!r}, not {name!r}.")
    return found


def _place(schema: Schema, name: object) -> int:
    known = {c.name: place for place, c in enumerate(schema.covariates) if c.in_trial}
    if not (matches := [each for each in known if name_key(each) == name_key(str(name))]):
        raise InputError(
            f"`by` must name a covariate that the trial has: {', '.join(known) or 'none'}."
        )
    return known[str(name) if name in matches else matches[0]]


def groups_of(column: Column, rows: Table, place: int) -> list[tuple[Label, Mask]]:
    values = rows.values[place]
    gaps = np.isnan(values)
    known = rows.weights[~gaps].any()
    return (groups_by_value(column, values, rows.headcounts) if known else []) + [
        ("(missing)", gaps)
    ]


def effects_by(
    schema: Schema, population: Population, question: Question, by: Sequence[str] | str | None
) -> pd.DataFrame:
    rows, names = (
        population.rows,
        [] if by is None else by if isinstance(by, list | tuple) else [by],
    )
    places = list(dict.fromkeys(_place(schema, name) for name in names))
    if not places:
        return population.effects(question, np.ones(len(rows), dtype=bool))
    columns = [schema.covariates[place] for place in places]
    splits = [
        [group for group in groups_of(column, rows, place) if rows.weights[group[1]].any()]
        for column, place in zip(columns, places, strict=True)
    ]
    if (count := math.prod(map(len, splits))) > _MOST_GROUPS:
        raise InputError(
            f"`by` makes {count:,.0f} groups; the limit is {_MOST_GROUPS:,}. Name fewer."
        )
    frames, question = [], replace(question, by=tuple(places))
    for done, parts in enumerate(itertools.product(*splits), start=1):
        inside = np.all([mask for _, mask in parts], axis=0)
        if people := rows.weights[inside].sum():
            frame = population.effects(question, inside).assign(people=round(people))
            for place, (column, (label, _)) in enumerate(zip(columns, parts, strict=True)):
                name = f"by_{column.name}" if column.name in frame else column.name
                frame.insert(place, name, pd.Series([label] * len(frame), dtype=object))
            frames.append(frame)
        progress.advance("Estimating within groups", done, count)
    return pd.concat(frames, ignore_index=True)
