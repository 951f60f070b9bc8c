"""Deciding what to do about each suspect covariate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.checks.giveaways import find_giveaways, find_parts
from trialfuse.checks.outliers import IMPOSSIBLY_FAR, find_outliers
from trialfuse.checks.suspects import find_copies, find_ids, find_missing_codes
from trialfuse.column import Column
from trialfuse.columns.factors import code_mismatch
from trialfuse.columns.gap_codes import ask_about_gaps
from trialfuse.columns.names import named_covariates
from trialfuse.columns.numeric import LARGEST, refuse_infinite
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, Severity, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, tidy
from trialfuse.tables.table import Schema, Table

catalogue(
    {
        "constant": "Column {column!r} never varies, so it is set aside.",
        "constant.blank": "Column {column!r} is blank in every row, so it is set aside.",
        "constant.by_table": "Column {column!r} only tells the tables apart, so it is set aside.",
        "copy_of_outcome.parts": (
            "Columns {columns:list} add up to the outcome {of!r}, or differ by it, as a baseline "
            "and a change do. Leave out the one measured later. If both came first, pass "
            "trusted=[{column!r}]."
        ),
        "one_table": "Not measured in {table}: {columns:list}.",
        "outlier": (
            "Column {column!r} of {table} holds <<{value:g} in row {row},|a value>> far beyond "
            "its other values. Mend it or, if it marks a gap, declare it in `missing`. If it is "
            "sound, pass trusted=[{column!r}]."
        ),
    }
)
_SUSPICIONS = {
    "id.number": "looks like an id",
    "copy_of_outcome.copy": "is a copy of the outcome {of!r}",
    "copy_of_outcome.gaps": "gives the outcome {of!r} away by its gaps",
    "copy_of_outcome.one_value": "gives the outcome {of!r} away by its commonest value",
    "copy_of_outcome.levels": "gives the outcome {of!r} away by its levels",
    "copy_of_outcome.cut": "gives the outcome {of!r} away by a threshold",
    "copy_of_treatment.copy": "is a copy of the treatment {of!r}",
    "copy_of_treatment.version": "is a finer or coarser version of the treatment {of!r}",
}
_FATES = {"aside": ", so it is set aside", "kept": ". Leave it out or `exclude` it"}
catalogue(
    {
        f"{key}.{fate}": f"Column {{column!r}} {what}{then}. "
        "If it is sound, pass trusted=[{column!r}]."
        for key, what in _SUSPICIONS.items()
        for fate, then in _FATES.items()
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
    doubted = numeric & np.array([column.name not in roles.trusted for column in columns], bool)
    doubted[list(unusable)] = False
    for raw, cells, lows, highs in zip(raws, values, low, high, strict=True):
        tops = np.where(doubted, highs, np.nan)
        for place, codes in find_missing_codes(cells, lows, tops):
            name, tops[place] = columns[place].name, np.nan
            held = f"Column {name!r} of {raw.title} holds {listed(codes)}, unlike its other values."
            findings.refuse("missing_code", f"{held} {ask_about_gaps(name, codes)}", name)
        for place, row, ratio in find_outliers(cells, lows, tops):
            severity: Severity = "error" if ratio > IMPOSSIBLY_FAR else "warning"
            name, value, number = columns[place].name, cells[place, row], raw.frame.index[row]
            findings.add(severity, "outlier", name, table=raw.title, value=value, row=number)
    return columns, unusable


def _trust(name: str) -> str:
    return f"If it is sound, pass trusted=[{name!r}]."


def vet_roles(
    schema: Schema,
    tables: Sequence[Table],
    size: int,
    with_trial: bool,
    unusable: set[int],
    findings: Findings,
) -> set[int]:
    """The places of all covariates to set aside. The first table stands for `size` rows.

    Under "all", ids and copies are set aside. A covariate that the user named stays, with a
    warning, unless it would ruin a trial's answer.
    """
    columns, roles = schema.covariates, schema.roles
    named, aside = set(named_covariates(roles)), set(unusable)
    settled = set(unusable) | {i for i, c in enumerate(columns) if c.name in roles.trusted}

    def report(place: int, key: str, of: str = "", fatal: bool = False) -> None:
        if place in settled:
            return
        settled.add(place)
        name = columns[place].name
        if name not in named:
            aside.add(place)
            findings.warn(f"{key}.aside", name, of=of)
        else:
            findings.add("error" if fatal else "warning", f"{key}.kept", name, of=of)

    paired = len(tables) == 2
    # The first table judges each column, and the second those that the first lacks.
    judges = [(tables[0], True)]
    if paired and not all(column.in_observational for column in columns):
        judges.append((tables[1], False))
    for table, first in judges:
        for place in find_ids(columns, table, size if first else len(table)):
            report(place, "id.number")
        goals = [(schema.outcome.column, table.outcome)]
        if event := schema.outcome.further.get("event"):
            goals.insert(0, (event, table.extras["event"]))
        for goal, values in goals:
            for place, by, exact in find_giveaways(columns, table.values, values, goal.is_factor):
                if first or not columns[place].in_observational:
                    # A baseline measure may happen to separate the outcomes, but not in these ways.
                    fatal = with_trial and exact and by in ("copy", "gaps", "one_value")
                    report(place, f"copy_of_outcome.{by}", goal.name, fatal)
    if not schema.outcome.levels:
        _vet_parts(schema, tables[0], aside, paired, findings)
    if schema.treatment:
        judges = [(tables[-1], True)]
        if paired and not all(column.in_trial for column in columns):
            judges.append((tables[0], False))
        for table, first in judges:
            # Whatever describes a cluster fixes its arm, so there only an exact copy tells.
            strict = first and with_trial and not roles.cluster
            for place, exact in find_copies(table.values, table.arm.astype(float)):
                if strict or (exact and (first or not columns[place].in_trial)):
                    key = f"copy_of_treatment.{'copy' if exact else 'version'}"
                    report(place, key, schema.treatment.name, with_trial)
    return aside


def _vet_parts(
    schema: Schema, table: Table, aside: set[int], paired: bool, findings: Findings
) -> None:
    """The values cannot say which of the two came later, so neither is set aside."""
    if places := find_parts(table.values, table.outcome):
        names = [schema.covariates[place].name for place in places]
        if aside.isdisjoint(places) and set(names).isdisjoint(schema.roles.trusted):
            severity: Severity = "error" if paired else "warning"
            findings.add(severity, "copy_of_outcome.parts", *names, of=schema.outcome.name)
