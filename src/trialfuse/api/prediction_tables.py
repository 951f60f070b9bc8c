"""Everything that a model predicts for some rows, as one table in parts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from trialfuse.api.extrapolation import far_rows, warn_of_extrapolation
from trialfuse.api.fit import Fit
from trialfuse.errors import InputError
from trialfuse.fusion.prediction import Question
from trialfuse.loading.new_rows import kept_ids, read_new_rows
from trialfuse.reading.options import FileOptions
from trialfuse.tables.table import Table

_BENEFIT_NAMES = {"estimate": "benefit", "lower": "benefit_lower", "upper": "benefit_upper"}


@dataclass(frozen=True)
class Request:
    do: Any = None  # one arm, in place of every arm and benefit
    level: Any = None
    probabilities: bool = False
    id: str | None = None
    time: float | None = None


def _parts(fit: Fit, people: Table, request: Request) -> Iterator[pd.DataFrame]:
    schema = fit.description.schema
    every = schema.arm_labels
    arms = {f"_{arm}": arm for arm in every} if request.do is None else {"": request.do}
    levels = {"": request.level}
    if not schema.outcome.is_ordered and request.level is None:  # it has no mean
        levels = {f"_{level}": level for level in schema.outcome.levels}
    # First, since a continuous outcome is refused there.
    chances = [
        fit.predict_proba(people, arm).add_prefix("chance_").add_suffix(end)
        for end, arm in arms.items()
        if request.probabilities
    ]
    places = {end: fit._arm(arm, "do") for end, arm in arms.items()}
    asked = [(end, [arm]) for end, arm in places.items()]
    if request.do is None:
        asked += [(e, [arm, schema.control]) for e, arm in places.items() if arm != schema.control]
    suffixes, questions = [], []
    for middle, level in levels.items():
        predictor, weights = fit._asked(level, request.time)
        suffixes += [middle + end for end, _ in asked]
        questions += [Question(compared, weights) for _, compared in asked]
    answers = predictor.answers(people, questions).swapaxes(0, 1)
    for suffix, question, found in zip(suffixes, questions, answers, strict=True):
        frame = fit._frame(found, question, pd.RangeIndex(len(people)))
        yield frame.rename(columns=_BENEFIT_NAMES if question.arms[1:] else {}).add_suffix(suffix)
    yield from chances


def prediction_tables(
    fit: Fit, rows: Any, request: Request, reading: FileOptions, most_rows: int | None = None
) -> Iterator[pd.DataFrame]:
    """A row for each of `rows`, in their order, led by the id or else by a count from one."""
    schema, done, far = fit.description.schema, 0, Counter[str]()
    for part in read_new_rows(rows, schema, fit._needed(), reading, id=request.id):
        first, done = done + 1, done + len(part.people)
        if most_rows is not None and done > most_rows:
            raise InputError(f"A sheet holds at most {most_rows:,} rows. Write CSV or Parquet.")
        if part.ids is None:
            ids = pd.Series(range(first, done + 1), name="row")
        else:
            ids = kept_ids(part.ids.reset_index(drop=True)).rename(request.id)
        far += far_rows(fit.record, part.people)
        table = pd.concat([ids, *_parts(fit, part.people, request)], axis=1)
        if len(twice := table.columns[table.columns.duplicated()]):
            raise InputError(
                f"Two columns would be named {twice[0]!r}. Rename the id column, or pick one arm"
                " with `do`."
            )
        yield table
    warn_of_extrapolation(far)
