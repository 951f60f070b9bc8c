"""Reading the people to predict for, as the fit read its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.checks.vetting import extremes
from trialfuse.column import Column
from trialfuse.columns.encoder import Encoder
from trialfuse.columns.names import aligned, require, with_rules
from trialfuse.columns.numeric import LARGEST, refuse_infinite
from trialfuse.errors import InputError, warn
from trialfuse.reading.notes import Known, marked_as_totals, without_notes
from trialfuse.reading.options import FileOptions, checked
from trialfuse.reading.raw import RawTable
from trialfuse.reading.read import expected_keys, read_parts
from trialfuse.tables.findings import Findings
from trialfuse.tables.spelling import listed, value_key
from trialfuse.tables.table import Schema, Table

_TITLE = "the new rows"
_UNSPOKEN = ("title", "encoding")  # findings that change no row and no value


@dataclass(frozen=True)
class NewRows:
    people: Table  # with an outcome and an arm of zero
    raw: RawTable
    ids: "pd.Series[Any] | None"  # as they were written


def read_new_rows(
    source: Any,
    schema: Schema,
    needed: Sequence[int],
    options: FileOptions | None = None,
    *,
    id: str | None = None,
    whole: bool = False,
) -> Iterator[NewRows]:
    """In parts, unless `whole`. The covariates at the places `needed` must be there; the others
    may be absent, or hold new levels. What was left out or averaged over is said at the end."""
    roles, columns = schema.roles, schema.covariates
    wanted = [column.name for column in columns]
    # The fit's options described its own files, but one encoding for them all is the user's usual.
    usual = {"encoding": roles.encoding} if isinstance(roles.encoding, str) else {}
    options = checked(usual | checked(options or {}))
    expected = expected_keys([*wanted, *filter(None, [id])], roles)
    minor = set(wanted) - {wanted[place] for place in needed}
    encoder, findings = None, Findings()
    for part in read_parts(source, options, _TITLE, expected, others=False, whole=whole):
        raw = with_rules(aligned(part, roles.rename, wanted), "", roles)
        known = _known_levels(raw, columns)
        raw = without_notes(raw, known)
        _refuse_totals(raw, known)
        findings += raw.findings
        if encoder is None:
            _require(raw, [columns[place] for place in needed])
            encoder = Encoder.of(raw, columns, findings)
        values = encoder(raw, findings, minor)
        if findings.errors:
            raise InputError("\n".join(findings.errors))
        low, high = extremes([values])
        for place in np.flatnonzero(np.maximum(-low[0], high[0]) > LARGEST).tolist():
            refuse_infinite(raw, wanted[place], values[place])
        people = Table(np.zeros(len(raw)), np.zeros(len(raw), np.intp), values, np.ones(len(raw)))
        yield NewRows(people, raw, None if id is None else _ids(raw, id))
    for finding in {(each.code, each.columns): each for each in findings}.values():
        if finding.code not in _UNSPOKEN:
            warn(finding.message, stacklevel=5)


def load_rows(
    rows: Any, schema: Schema, needed: Sequence[int], options: FileOptions | None = None
) -> tuple[Table, pd.Index]:
    """All at once, with a pandas frame's own index."""
    [found] = read_new_rows(rows, schema, needed, options, whole=True)
    indexed = isinstance(rows, pd.DataFrame | pd.Series)
    return found.people, found.raw.frame.index if indexed else pd.RangeIndex(len(found.people))


def _id_cell(value: Any) -> Any:
    """Workbooks and labelled files store whole numbers as fractions."""
    if pd.isna(value) is True:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def kept_ids(ids: "pd.Series[Any]") -> "pd.Series[Any]":
    """Text, unless the table itself types them as whole numbers that a spreadsheet can hold."""
    if ids.dtype.kind in "iu" and not (ids.isna().any() or (ids.abs() >= 10**15).any()):
        return ids
    if ids.dtype.kind == "U" or isinstance(ids.dtype, pd.StringDtype):
        return ids.astype("string")
    return pd.Series(list(map(_id_cell, ids.tolist())), dtype="string")


def _known_levels(raw: RawTable, columns: Sequence[Column]) -> Known:
    return {
        raw.places[column.name]: {
            *map(value_key, (*column.levels, *raw.rules.get(column.name, ())))
        }
        for column in columns
        if column.name in raw.places and (column.is_factor or column.name in raw.rules)
    }


def _refuse_totals(raw: RawTable, known: Known) -> None:
    for place, rows, among_ids in marked_as_totals(raw):
        label = raw.frame.iloc[rows[0], place]
        if value_key(label) not in known[place] if place in known else among_ids:
            raise InputError(
                f"Row {raw.frame.index[rows[0]]} of {raw.title} is marked {label!r}, and so seems "
                "to be no person. Remove such rows."
            )


def _require(raw: RawTable, columns: Sequence[Column]) -> None:
    for column in columns:
        if column.in_trial and column.name not in raw.places:
            raise InputError(
                f"There is no column {column.name!r} in {raw.title}, and the model needs it. Add "
                f"it, blank where it is unknown, or give that name to one of "
                f"{listed(raw.places, 30)}."
            )


def _ids(raw: RawTable, name: str) -> "pd.Series[Any]":
    """Under the file's own name for them, or the fit's."""
    if name not in raw.places:
        raw = aligned(replace(raw, places={}), {}, [name])
    require(raw, name)
    return raw.column(name)
