"""From a user's files and frames to the typed tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.checks.vetting import extremes
from trialfuse.column import Column
from trialfuse.columns.arms import read_weights
from trialfuse.columns.cells import read_cells
from trialfuse.columns.dates import encode_dates
from trialfuse.columns.factors import encode_factor
from trialfuse.columns.factors import match_level as match_level
from trialfuse.columns.names import aligned, require, with_rules
from trialfuse.columns.numeric import (
    LARGEST,
    encode_numbers,
    plain_block,
    plain_places,
    quick_numbers,
    refuse_infinite,
)
from trialfuse.errors import InputError
from trialfuse.loading.inspection import Inspection, inspect_sources
from trialfuse.reading.grid import without_notes
from trialfuse.reading.raw import RawTable
from trialfuse.reading.read import read_table
from trialfuse.tables.findings import Findings
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed
from trialfuse.tables.table import Dataset, Schema, Table

_MOST_ERRORS = 10


def load_dataset(observational: Any, trial: Any, roles: Roles) -> Dataset:
    """Read, type and check one table or two. Each is a path or a pandas, Polars or Arrow frame."""
    return accepted(inspect_sources(observational, trial, roles))


def accepted(inspection: Inspection) -> Dataset:
    if inspection.dataset is None:
        errors = inspection.findings.errors
        if len(errors) > _MOST_ERRORS:
            errors[_MOST_ERRORS:] = [f"`check` lists all {len(errors):,} faults."]
        raise InputError("\n".join(errors))
    return inspection.dataset


def load_rows(
    rows: Any, schema: Schema, needed: Sequence[int] | None, origin: str = "observational"
) -> tuple[Table, pd.Index]:
    """Read new rows as the fit read its own; no row's reading depends on the others.

    The covariates at the places `needed` must be there, and the outcome and arm are zero. With
    `needed=None` everything is read, and rows without outcome, arm or weight are left out of both
    the table and the index; `origin` then says which table's own recodes apply.
    """
    # The sheet, separator and decimal mark described the fit's files, not this one.
    roles = replace(schema.roles, sheet=None, separator=None, decimal=None)
    columns = schema.covariates
    keys = [key for key in (schema.outcome.column, schema.treatment) if key and needed is None]
    wanted = [column.name for column in (*keys, *columns)]
    if needed is None and roles.weights:
        wanted.append(roles.weights)
    raw = read_table(rows, roles, "the new rows", wanted, others=False)
    raw = aligned(raw, roles.rename, wanted)
    raw = with_rules(raw, origin if needed is None else "", roles)
    raw = without_notes(raw) if needed is None else raw
    for column in (*keys, *(columns if needed is None else (columns[p] for p in needed))):
        if needed is not None and column.in_trial and column.name not in raw.places:
            raise InputError(
                f"There is no column {column.name!r} in {raw.title}, and the model needs it. Add "
                f"it, blank where it is unknown, or give that name to one of "
                f"{listed(raw.places, 30)}."
            )
        if column.in_trial and (column.in_observational or needed is not None):
            require(raw, column.name)

    outcome: Floats = np.zeros(len(raw))
    arm: Floats = np.zeros(len(raw))
    weights: Floats = np.ones(len(raw))
    usable = np.ones(len(raw), dtype=bool)
    if needed is None:
        outcome = encode_column(raw, schema.outcome.column)
        arm = encode_column(raw, schema.treatment) if schema.treatment else arm
        if (stated := read_weights(raw, roles, Findings())) is not None:
            weights = stated
        usable = ~np.isnan(outcome + arm) & (weights > 0)
    index = (
        raw.frame.index if isinstance(rows, pd.DataFrame | pd.Series) else pd.RangeIndex(len(raw))
    )
    values = _encode_covariates(raw.take(usable), columns)
    table = Table(outcome[usable], arm[usable].astype(np.intp), values, weights[usable])
    return table, index if usable.all() else index[usable]


def _encode_covariates(raw: RawTable, columns: Sequence[Column]) -> Floats:
    stored = np.array(plain_places(raw, [column.name for column in columns]), dtype=int)
    plain = (stored >= 0) & np.array([not (c.levels or c.date_format) for c in columns], bool)
    values = plain_block(raw, stored[plain])
    if not plain.all():
        values, block = np.full((len(columns), len(raw)), np.nan), values
        values[plain] = block
    for place in np.flatnonzero(~plain).tolist():
        if columns[place].name in raw.places:
            values[place] = encode_column(raw, columns[place])
    low, high = extremes([values])
    for place in np.flatnonzero(np.maximum(-low[0], high[0]) > LARGEST).tolist():
        refuse_infinite(raw, columns[place].name, values[place])
    return values


def encode_column(raw: RawTable, column: Column) -> Floats:
    if column.is_factor:
        return encode_factor(read_cells(raw, column.name), column)
    if column.date_format:
        return encode_dates(read_cells(raw, column.name), column.date_format)
    if column.decimal and raw.decimal not in ("", column.decimal):
        # The fit's mark comes first; the file's own only settles what that one would refuse.
        with suppress(InputError):
            return encode_column(replace(raw, decimal=""), column)
        column = Column(column.name)
    column = replace(column, decimal=column.decimal or raw.decimal)
    numbers = quick_numbers(replace(raw, decimal=column.decimal or "."), column.name)
    if numbers is None:
        numbers = encode_numbers(read_cells(raw, column.name), column)
    refuse_infinite(raw, column.name, numbers)
    return numbers
