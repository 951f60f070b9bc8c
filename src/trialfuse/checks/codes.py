"""Declared missing-value codes that no cell holds, as after a typo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from trialfuse.columns.cells import plain_values, stored_rules
from trialfuse.columns.names import key_of, ruled_column
from trialfuse.columns.numeric import quick_numbers
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import value_key

catalogue(
    {
        "unused_code": (
            "No cell of {column!r} holds {codes:list}, which `missing` declares. Check how its "
            "gaps are written."
        )
    }
)


def rows_with_codes(raw: RawTable, name: str) -> dict[Any, int]:
    """For each of the column's missing-value codes that occurs, the first row that holds it."""
    if not raw.has(name):
        return {}
    codes = [code for code, new in raw.rules.get(name, {}).items() if new is None]
    forms = {
        code: set(map(value_key, stored_rules(replace(raw, rules={name: {code: None}}), name)))
        for code in codes
    }
    numbers = quick_numbers(replace(raw, rules={}), name) if codes else None
    if numbers is not None and not any(isinstance(value_key(code), str) for code in codes):
        held = {code: pd.Index(numbers).isin(keys) for code, keys in forms.items()}
        return {code: int(rows.argmax()) for code, rows in held.items() if rows.any()}
    cells, labels = raw.column(name), raw.labels.get(raw.places[name], {})
    firsts = cells.reset_index(drop=True).drop_duplicates().dropna() if codes else cells[:0]
    rows = {
        value_key(form): row
        for row, value in zip(firsts.index, plain_values(firsts), strict=True)
        for form in (value, labels.get(value, value))
    }
    return {code: rows[key] for code, keys in forms.items() for key in keys & rows.keys()}


def warn_of_unused_codes(raws: Sequence[RawTable], roles: Roles, findings: Findings) -> None:
    for declared, codes in roles.missing.items():
        tables = zip(raws, map(key_of, raws), strict=True)
        ruled = [(r, name) for r, key in tables if (name := ruled_column(declared, r, key, roles))]
        held = {code for raw, name in ruled for code in rows_with_codes(raw, name)}
        if ruled and (unused := [code for code in codes if code not in held and code != ""]):
            findings.warn("unused_code", ruled[0][1], codes=unused)
