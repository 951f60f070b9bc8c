"""The outcome's further columns, such as its exposure, and the values that its kind rules out."""

from collections.abc import Mapping, Sequence

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.columns.cells import read_cells
from trialfuse.columns.covariates import Typed, type_numbers
from trialfuse.columns.design import refuse_cells
from trialfuse.columns.events import type_entry, type_event
from trialfuse.columns.names import require
from trialfuse.columns.numeric import refuse_infinite
from trialfuse.errors import InputError
from trialfuse.outcomes.outcome import Outcome
from trialfuse.outcomes.registry import FURTHER_ROLES, OUTCOMES
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles

catalogue({"no_further": "Where {table} has no {column!r}, the outcome counts as missing too."})


def _named(roles: Roles) -> dict[str, str]:
    return {role: name for role in FURTHER_ROLES if (name := getattr(roles, role)) is not None}


def stated_outcome(roles: Roles) -> type[Outcome] | None:
    """The kind that `family` names, or that the option for a further column implies."""
    named = _named(roles)
    implied = (each for each in OUTCOMES.values() if named.keys() & each.roles[:1])
    stated = OUTCOMES.get(roles.family) if roles.family else next(implied, None)
    for option in ("censored", "cause", "horizon", "entry"):
        if getattr(roles, option) is not None and roles.event is None:
            raise InputError(f"`{option}` needs `event`: the column that says how follow-up ended.")
    if stated and stated.is_censored and roles.event is None:
        raise InputError(
            f"Name in `event` the column that says how each {roles.outcome!r} ended. If nobody is"
            " censored, add a column of ones."
        )
    for role in named:
        if stated is None or role not in stated.roles:
            owner = next(each for each in OUTCOMES.values() if role in each.roles)
            raise InputError(
                f'`{role}` belongs to family="{owner.kind}". Leave it out, or choose that family.'
            )
    return stated


def _type_numbers(tables: Sequence[RawTable], name: str, roles: Roles, findings: Findings) -> Typed:
    for table in tables:
        require(table, name)
    return type_numbers([read_cells(table, name) for table in tables], roles, findings)


def type_further(tables: Sequence[RawTable], roles: Roles, findings: Findings) -> dict[str, Typed]:
    """By role."""
    found = {}
    for role, name in _named(roles).items():
        reader = {"event": type_event, "entry": type_entry}.get(role, _type_numbers)
        found[role] = reader(tables, name, roles, findings)
        for table, values in zip(tables, found[role][1], strict=True):
            refuse_infinite(table, name, values)
            if np.isnan(values).any():
                findings.note("no_further", name, table=table.title)
    return found


def refuse_faults(table: RawTable, outcome: Outcome, columns: Mapping[str, Floats]) -> None:
    """`columns` holds the "outcome" and its further columns, by role."""
    for role, rows, need in outcome.faults(columns):
        refuse_cells(table, outcome.further.get(role, outcome.column).name, rows, need)
