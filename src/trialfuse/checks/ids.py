"""One row for each person: an id may repeat only within a cluster."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.columns.design import is_filled
from trialfuse.columns.identifiers import BLANK, first_rows, group_codes, own_groups, read_keys
from trialfuse.columns.names import key_names
from trialfuse.columns.numeric import FEW_VALUES
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import counted, name_key, names_person, quoted

_SITE_NAME = re.compile(
    r"(site|cent(er|re)|hosp(ital)?|clinic|practice|school|class|study|trial|cohort|country)"
    r" ?(id|no|num|number|code|name)?"
)
_RENUMBERED = 0.1  # of the rows: numbers that start again at each site repeat at least this often

catalogue(
    {
        "person_rows": (
            "The {rows:#row} of {table} are of {people:,} people, by {column!r}. Each person "
            "counts once in the average effect."
        ),
        "person_rows.unnamed": (
            "Column {column!r} of {table} repeats within clusters, and each row counts. For each "
            "person to count once, name it in `id`."
        ),
        "blank_ids": "In {table}, {rows:#row} without {column!r} are taken to be different people.",
    }
)


def person_columns(raw: RawTable, roles: Roles) -> list[str]:
    """The `id` if the table has it. Otherwise, the columns whose names say that they are one."""
    if roles.id and is_filled(raw, roles.id):
        return [roles.id]
    passed = {*key_names(roles), *roles.strata, *roles.trusted}
    return list(filter(names_person, raw.readable(besides=passed)))


def site_columns(raw: RawTable, roles: Roles) -> list[str]:
    """Those within which people may have been numbered."""
    return [n for n in raw.readable() if n in roles.strata or _SITE_NAME.fullmatch(name_key(n))]


@dataclass(frozen=True)
class Roll:
    """The keys that tell a table's people apart: little enough to hold for a streamed table."""

    rows: pd.Index
    arm: Ints
    keys: Mapping[str, Ints]

    @staticmethod
    def of(raw: RawTable, arm: Ints, names: list[str]) -> "Roll":
        keys = {}
        for name in names:
            with suppress(InputError):  # lists, which are refused only if they are used
                keys[name] = read_keys(raw, name)
        return Roll(raw.frame.index, arm.astype(np.int8), keys)

    @staticmethod
    def joined(parts: list["Roll"]) -> "Roll":
        keys = {name: np.concatenate([part.keys[name] for part in parts]) for name in parts[0].keys}
        rows = parts[0].rows.append([part.rows for part in parts[1:]])
        return Roll(rows, np.concatenate([part.arm for part in parts]), keys)


def roll_columns(raw: RawTable, roles: Roles) -> list[str]:
    """The columns that `vet_ids` needs; none if there is no id."""
    if not (ids := person_columns(raw, roles)):
        return []
    cluster = [roles.cluster] if roles.cluster and is_filled(raw, roles.cluster) else []
    sites = [] if ids == [roles.id] else site_columns(raw, roles)
    return list(dict.fromkeys([*ids, *cluster, *sites]))


@dataclass(frozen=True)
class People:
    """The people of a table in which the `id` repeats."""

    count: int
    keys: Ints  # in order
    rows: Ints  # that each has

    def shares(self, keys: Ints) -> Floats:
        """The part of its person that each row is."""
        return np.where(keys == BLANK, 1.0, 1 / self.rows[np.searchsorted(self.keys, keys)])


def vet_ids(roll: Roll, raw: RawTable, roles: Roles, findings: Findings) -> People | None:
    """Refuses a person who is in the table twice, unless a cluster holds both rows."""
    names = [name for name in person_columns(raw, roles) if name in roll.keys]
    repeated = [name for name in names if _repeats(roll.keys[name])]
    if roles.id and roles.id in names and (blank := int((roll.keys[roles.id] == BLANK).sum())):
        findings.warn("blank_ids", roles.id, rows=blank, table=raw.title)
    for name in repeated:
        keys, named = roll.keys[name], name == roles.id
        people = own_groups(keys)
        first = first_rows(people)[people]
        if not named and _is_no_id(roll, name, first, set(names) - set(repeated), raw, roles):
            continue
        again = first != np.arange(len(first))
        if roles.cluster and (clusters := roll.keys.get(roles.cluster)) is not None:
            again &= (clusters != clusters[first]) | (clusters == BLANK)
        if again.any():
            findings.refuse("repeated_id", _twice(roll, name, again, first, raw, roles), name)
            return None
        if named:
            count = int(people.max()) + 1
            findings.note("person_rows", name, rows=len(keys), people=count, table=raw.title)
            return People(count, *np.unique(keys, return_counts=True))
        findings.note("person_rows.unnamed", name, table=raw.title)
    return None


def _repeats(keys: Ints) -> bool:
    ordered = np.sort(keys)
    return bool(((ordered[1:] == ordered[:-1]) & (ordered[1:] != BLANK)).any())


def _is_no_id(
    roll: Roll, name: str, first: Ints, unique: set[str], raw: RawTable, roles: Roles
) -> bool:
    """Whether a column that is named like an id holds a few categories, as `subject` may, or
    numbers that start again at each site."""
    keys = roll.keys[name]
    known, again = keys != BLANK, first != np.arange(len(first))
    if (known & ~again).sum() <= min(FEW_VALUES, known.sum() / 4):
        return True
    if "usubjid" in map(name_key, unique):  # CDISC's id across sites
        return True
    if again.sum() < _RENUMBERED * known.sum() or (roll.arm == roll.arm[first]).all():
        return False
    groups = [
        site for site in (*site_columns(raw, roles), roles.cluster) if site and site in roll.keys
    ]
    return any(
        group_codes([keys[known], roll.keys[site][known]]).max() + 1 == known.sum()
        for site in groups
    )


def _twice(
    roll: Roll, name: str, again: np.ndarray, first: Ints, raw: RawTable, roles: Roles
) -> str:
    row = int(again.argmax())
    one, other = (quoted(roll.rows[at]) for at in (first[row], row))
    fault = (
        f"Column {name!r} of {raw.title} has {counted(len(np.unique(first[again])), 'id')} in more "
        f"than one {'cluster' if roles.cluster in roll.keys else 'row'}, as in rows {one} and "
        f"{other}, so a person would count more than once."
    )
    if roles.cluster in roll.keys:
        mend = f"Give each person one id and one {roles.cluster!r}."
    elif roles.cluster:
        mend = f"Keep one row for each person, or give that table the column {roles.cluster!r}."
    else:
        mend = (
            "Keep one row for each person, such as the final visit's. To have `fit` average "
            f"repeated measures, pass id={name!r} and cluster={name!r}."
        )
    guess = "" if name == roles.id else f" If it does not name people, pass trusted=[{name!r}]."
    return f"{fault} {mend}{guess}"
