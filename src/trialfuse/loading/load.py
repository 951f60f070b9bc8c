"""From a user's files and frames to the typed tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.checks.vetting import extremes
from trialfuse.columns.encoder import Encoder
from trialfuse.columns.factors import match_level as match_level
from trialfuse.columns.names import aligned, with_rules
from trialfuse.columns.numeric import (
    LARGEST,
    refuse_infinite,
)
from trialfuse.errors import InputError
from trialfuse.loading.inspection import Inspection, inspect_sources
from trialfuse.reading.read import read_table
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


def load_rows(rows: Any, schema: Schema, needed: Sequence[int]) -> tuple[Table, pd.Index]:
    """Read new rows as the fit read its own. The covariates at the places `needed` must be there,
    and the outcome and arm are zero."""
    # These options described the fit's files, not this one.
    roles = replace(schema.roles, sheet=None, separator=None, decimal=None, date_format=None)
    columns = schema.covariates
    wanted = [column.name for column in columns]
    raw = read_table(rows, roles, "the new rows", wanted, others=False)
    raw = with_rules(aligned(raw, roles.rename, wanted), "", roles)
    for column in (columns[place] for place in needed):
        if column.in_trial and column.name not in raw.places:
            raise InputError(
                f"There is no column {column.name!r} in {raw.title}, and the model needs it. Add "
                f"it, blank where it is unknown, or give that name to one of "
                f"{listed(raw.places, 30)}."
            )
    index = (
        raw.frame.index if isinstance(rows, pd.DataFrame | pd.Series) else pd.RangeIndex(len(raw))
    )
    values = Encoder.of(raw, columns)(raw)
    low, high = extremes([values])
    for place in np.flatnonzero(np.maximum(-low[0], high[0]) > LARGEST).tolist():
        refuse_infinite(raw, columns[place].name, values[place])
    return Table(np.zeros(len(raw)), np.zeros(len(raw), np.intp), values, np.ones(len(raw))), index
