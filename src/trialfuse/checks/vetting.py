"""Deciding what to do about each suspect covariate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.checks.outliers import IMPOSSIBLY_FAR, find_outliers
from trialfuse.checks.suspects import find_copies, find_ids, find_missing_codes
from trialfuse.column import Column
from trialfuse.columns.factors import code_mismatch
from trialfuse.columns.names import named_covariates
from trialfuse.columns.numeric import LARGEST, refuse_infinite
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, Severity, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import tidy
from trialfuse.tables.table import Schema, Table

catalogue(
    {
        "constant": "Column {column!r} never varies, so it is set aside.",
        "constant.blank": "Column {column!r} is blank in every row, so it is set aside.",
        "constant.by_table": "Column {column!r} only tells the tables apart, so it is set aside.",
        "one_table": "Not measured in {table}: {columns:list}.",
        "outlier": (
            "Column {column!r} of {table} holds <<{value:g},|a value>> far beyond its other "
            "values. Mend it or, if it marks a gap, declare it in `missing`. If it is sound, pass"
            " trusted=[{column!r}]."
        ),
        "missing_code": (
            "Column {column!r} of {table} holds {codes:list}, unlike its other values. If that "
            "marks a gap, pass missing={{{column!r}: [{codes:list}]}}."
        ),
    }
)
_TRUST = "If it is sound, pass trusted=[{column!r}]."
for _code in ("id", "copy_of_outcome", "copy_of_treatment"):
    catalogue(
        {
            f"{_code}.set_aside": "Column {column!r} {what}, so it is set aside. " + _TRUST,
            f"{_code}.kept": "Column {column!r} {what}. Leave it out or `exclude` it. " + _TRUST,
        }
    )


def extremes(values: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value, (tables, columns); NaN where it is all gaps."""
    return (
        np.array([np.fmin.reduce(each, axis=1, initial=np.nan) for each in values]),
        np.array([np.fmax.reduce(each, axis=1, initial=np.nan) for each in values]),
    )


def vet_values(
    raws: Sequence[RawTable],
    columns: Sequence[Column],
    values: Sequence[Floats],
    roles: Roles,
    findings: Findings,
) -> tuple[list[Column], set[int]]:
    """The columns with the tables that hold them, and the places of those that cannot be used."""
    low, high = extremes(values)
    columns, unusable = list(columns), set()
    for table, place in np.argwhere((low < -LARGEST) | (high > LARGEST)):
        unusable.add(int(place))
        with findings.catching("infinite", columns[place].name):
            refuse_infinite(raws[table], columns[place].name, values[table][place])
    absent, constant = np.isnan(low), ~(low < high).any(axis=0)
    for place in np.flatnonzero(constant):
        unusable.add(int(place))
        name, found = columns[place].name, set(low[~absent[:, place], place])
        findings.note(("constant.blank", "constant", "constant.by_table")[len(found)], name)
    for table, raw in enumerate(raws):
        lacking = np.flatnonzero(absent[table] & ~constant)
        for place in lacking:
            columns[place] = replace(
                columns[place], in_observational=table != 0, in_trial=table != 1
            )
        if names := [columns[place].name for place in lacking]:
            findings.note("one_table", *names, table=raw.title)
    numeric = np.array([not column.is_factor for column in columns], dtype=bool)
    if len(raws) == 2:
        for place in np.flatnonzero(numeric & (high == low + 1).all(axis=0) & (low[0] != low[1])):
            name = columns[place].name
            seen = [np.unique(each[place][~np.isnan(each[place])]) for each in values]
            if len(seen[0]) == len(seen[1]) == 2 and name not in roles.trusted:
                levels = [list(map(tidy, each)) for each in seen]
                message = code_mismatch(name, [raw.title for raw in raws], levels)
                findings.refuse("code_mismatch", f"{message} {_trust(name)}", name)
    for table, raw in enumerate(raws):
        tops = np.where(numeric, high[table], np.nan)
        for place, codes in find_missing_codes(values[table], low[table], tops):
            warn_of_codes(columns[place].name, codes, raw.title, findings)
        for place, value, ratio in find_outliers(values[table], low[table], tops):
            if place not in unusable and (name := columns[place].name) not in roles.trusted:
                severity: Severity = "error" if ratio > IMPOSSIBLY_FAR else "warning"
                findings.add(severity, "outlier", name, table=raw.title, value=value)
    return columns, unusable


def warn_of_codes(name: str, codes: list[int], title: str, findings: Findings) -> None:
    findings.warn("missing_code", name, table=title, codes=codes)


def _trust(name: str) -> str:
    return f"If it is sound, pass trusted=[{name!r}]."


def vet_roles(
    schema: Schema, tables: Sequence[Table], size: int, unusable: set[int], findings: Findings
) -> set[int]:
    """The places of all covariates to set aside. The first table stands for `size` rows.

    Under "all", ids and copies are set aside. A covariate that the user named stays, with a
    warning, unless it would ruin a trial's answer.
    """
    columns, roles = schema.covariates, schema.roles
    named, aside = set(named_covariates(roles)), set(unusable)
    settled = set(unusable) | {i for i, c in enumerate(columns) if c.name in roles.trusted}

    def report(place: int, code: str, what: str, fatal: bool = False) -> None:
        if place in settled:
            return
        settled.add(place)
        name = columns[place].name
        if name not in named:
            aside.add(place)
            findings.warn(f"{code}.set_aside", name, what=what)
        else:
            findings.add("error" if fatal else "warning", f"{code}.kept", name, what=what)

    paired = len(tables) == 2
    # The first table judges each column, and the second those that the first lacks.
    judges = [(tables[0], True)]
    if paired and not all(column.in_observational for column in columns):
        judges.append((tables[1], False))
    for table, first in judges:
        for place in find_ids(columns, table, size if first else len(table)):
            report(place, "id", "looks like an id")
        for place, exact in find_copies(table.values, table.outcome, schema.kind != "continuous"):
            if first or not columns[place].in_observational:
                what = _copy(exact, "outcome", schema.outcome.name)
                report(place, "copy_of_outcome", what, exact and paired)
    if schema.treatment:
        judges = [(tables[-1], True)]
        if paired and not all(column.in_trial for column in columns):
            judges.append((tables[0], False))
        for table, first in judges:
            # Whatever describes a cluster fixes its arm, so there only an exact copy tells.
            strict = first and paired and not roles.cluster
            for place, exact in find_copies(table.values, table.arm.astype(float), True):
                if strict or (exact and (first or not columns[place].in_trial)):
                    what = _copy(exact, "treatment", schema.treatment.name)
                    report(place, "copy_of_treatment", what, paired)
    return aside


def _copy(exact: bool, role: str, name: str) -> str:
    return f"is {'a copy' if exact else 'a finer or coarser version'} of the {role} {name!r}"
