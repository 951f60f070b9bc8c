"""Everything that a model predicts for some rows, as one table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from trialfuse.api.fit import Fit
from trialfuse.columns.names import aligned, require
from trialfuse.errors import InputError
from trialfuse.reading.read import read_table
from trialfuse.tables.table import Table

_BENEFIT_NAMES = {"estimate": "benefit", "lower": "benefit_lower", "upper": "benefit_upper"}


@dataclass(frozen=True)
class Request:
    do: Any = None  # one arm, in place of every arm and benefit
    level: Any = None
    probabilities: bool = False
    id: str | None = None


def _id_cell(value: Any) -> Any:
    """Workbooks and labelled files store whole numbers as fractions."""
    if pd.isna(value) is True:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _ids(fit: Fit, rows: Any, name: str) -> "pd.Series[Any]":
    """Text, unless the table itself types them as whole numbers that a spreadsheet can hold."""
    roles = replace(fit.description.schema.roles, sheet=None, separator=None, decimal=None)
    names = [name, *(column.name for column in fit.description.schema.covariates)]
    raw = aligned(read_table(rows, roles, "the new rows", names, others=False), {}, [name])
    require(raw, name)
    ids = raw.column(name).reset_index(drop=True).rename(name)
    if ids.dtype.kind in "iu" and not (ids.abs() >= 10**15).any():
        return ids
    return ids.astype(object).map(_id_cell)


def _parts(fit: Fit, people: Table, request: Request) -> Iterator[pd.DataFrame]:
    schema = fit.description.schema
    assert schema.treatment is not None
    every = schema.treatment.levels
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
    for middle, level in levels.items():
        for end, arm in arms.items():
            yield fit.predict(people, arm, level).add_suffix(middle + end)
        for end, arm in arms.items():
            if request.do is None and arm != every[schema.control]:
                benefit = fit.benefit(people, arm, level).rename(columns=_BENEFIT_NAMES)
                yield benefit.add_suffix(middle + end)
    yield from chances


def prediction_table(
    fit: Fit, rows: Any, request: Request, most_rows: int | None = None
) -> pd.DataFrame:
    """A row for each of `rows`, in their order, led by the id or else by a count from one."""
    people = fit._people(rows)[0]
    if most_rows is not None and len(people) > most_rows:
        raise InputError(f"A sheet holds at most {most_rows:,} rows. Write CSV or Parquet.")
    if request.id is None:
        ids = pd.Series(range(1, len(people) + 1), name="row")
    else:
        ids = _ids(fit, rows, request.id)
    table = pd.concat([ids, *_parts(fit, people, request)], axis=1)
    if len(twice := table.columns[table.columns.duplicated()]):
        raise InputError(
            f"Two columns would be named {twice[0]!r}. Rename the id column, or pick one arm"
            " with `do`."
        )
    return table
