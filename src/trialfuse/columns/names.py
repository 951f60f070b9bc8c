"""Matching the names that the user gave with the columns of each table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from difflib import SequenceMatcher, get_close_matches
from numbers import Real
from typing import Any, get_args

import pandas as pd

from trialfuse.checked import checked_number
from trialfuse.errors import InputError
from trialfuse.outcomes.registry import FURTHER_ROLES
from trialfuse.reading.options import FILE_OPTIONS, plain_option
from trialfuse.reading.raw import TWICE, RawTable
from trialfuse.tables.findings import Findings
from trialfuse.tables.roles import FamilyName, Roles
from trialfuse.tables.spelling import listed, name_key, tidy

KEYS = ("observational", "trial")
OBSERVATIONAL, TRIAL = "the observational table", "the trial"  # their titles
LISTS = [entry.name for entry in fields(Roles) if entry.type == Sequence[str]]
_SINGLES = [entry.name for entry in fields(Roles) if entry.type in (str, str | None)]
_MOST_COMPARED = 50


def _items(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    return None if value is None or pd.isna(value) is True else tidy(value)


def _old(value: Any) -> Any:
    """A value that a rule replaces; None and NaN stand for a blank."""
    return "" if (plain := _plain(value)) is None else plain


def _names(values: Any) -> tuple[str, ...]:
    ordered = sorted(values) if isinstance(values, set | frozenset) else _items(values)
    return tuple(dict.fromkeys(str(name).strip() for name in ordered))


def plain_roles(roles: Roles) -> Roles:
    """The roles as plain data, whatever containers and number types they came in."""
    if roles.family not in (None, *get_args(FamilyName)):
        raise InputError(f"`family` is {roles.family!r}. Use {listed(get_args(FamilyName))}.")
    if not (isinstance(roles.memory, Real) and roles.memory > 0):
        raise InputError(f"`memory` must be a positive number of gigabytes, not {roles.memory!r}.")
    for option, example in (("rename", "'new'"), ("recode", "{'Y': 1}"), ("missing", "[9]")):
        given = getattr(roles, option) or {}
        inner = given.values() if option == "recode" and isinstance(given, Mapping) else ()
        if not all(isinstance(part, Mapping) for part in (given, *inner)):
            raise InputError(f"Give `{option}` by column, as in {option}={{'name': {example}}}.")
    changes: dict[str, Any] = {option: _names(getattr(roles, option)) for option in LISTS}
    changes |= {option: plain_option(option, getattr(roles, option)) for option in FILE_OPTIONS}
    for option in _SINGLES:
        if pd.api.types.is_list_like(value := getattr(roles, option)):
            raise InputError(f"`{option}` takes one name, not a {type(value).__name__}.")
        changes[option] = None if value is None else str(value).strip()
    if roles.horizon is not None:
        changes["horizon"] = checked_number("`horizon`", roles.horizon, 1e-100, 1e100)
    if roles.covariates is not None:
        everything = isinstance(roles.covariates, str) and roles.covariates == "all"
        changes["covariates"] = "all" if everything else _names(roles.covariates)
    return replace(
        roles,
        **changes,
        levels=None if roles.levels is None else tuple(map(_plain, _items(roles.levels))),
        censored=None if roles.censored is None else tuple(map(_plain, _items(roles.censored))),
        cause=None if roles.cause is None else tuple(map(_plain, _items(roles.cause))),
        control=_plain(roles.control),
        memory=float(roles.memory),
        trial_value=_plain(roles.trial_value),
        rename={str(old): str(new) for old, new in (roles.rename or {}).items()},
        recode={
            str(name): {_old(old): _plain(new) for old, new in pairs.items()}
            for name, pairs in (roles.recode or {}).items()
        },
        missing={
            str(name): tuple(map(_old, _items(codes)))
            for name, codes in (roles.missing or {}).items()
        },
    )


def key_names(roles: Roles) -> list[str]:
    """The columns whose role is not that of a covariate."""
    names = (roles.outcome, roles.treatment, roles.weights, roles.source)
    further = (getattr(roles, role) for role in FURTHER_ROLES)
    design = (roles.probability, roles.sampling_weights, roles.received)
    units = dict.fromkeys((roles.id, roles.cluster))  # a person may be the cluster
    return [name for name in (*names, *further, *design, *units) if name is not None]


def named_covariates(roles: Roles) -> list[str]:
    listing = () if isinstance(roles.covariates, str) else roles.covariates or ()
    return list(dict.fromkeys([*listing, *roles.always]))


def mentioned_names(roles: Roles) -> list[str]:
    """The columns that are given a role or a type."""
    options = [getattr(roles, option) for option in LISTS]
    return [*key_names(roles), *named_covariates(roles), *(n for names in options for n in names)]


def respelled(names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """The names, in the wanted spelling where only case and spacing differ. Exact matches win."""
    wanted, present = dict.fromkeys(wanted), set(names)
    lacking = {name_key(name): name for name in reversed(wanted) if name not in present}
    if not lacking:
        return list(names)
    return [name if name in wanted else lacking.get(name_key(name), name) for name in names]


def _spelled(name: str, known: Mapping[str, Any], roles: Roles) -> str:
    return name if name in known else respelled([roles.rename.get(name, name)], known)[0]


def in_one_spelling(roles: Roles, tables: Sequence[RawTable]) -> Roles:
    """The roles, with options that list columns spelling them as the tables now do."""
    known = dict.fromkeys(name for table in tables for name in table.places)
    changes: dict[str, Any] = {
        option: tuple(_spelled(name, known, roles) for name in getattr(roles, option))
        for option in LISTS
    }
    return replace(roles, **changes)


def ruled_column(name: str, table: RawTable, key: str, roles: Roles) -> str | None:
    """The column that `sex` or `trial.sex` stands for in the table that `key` names."""
    spellings = (_spelled(n, table.places, roles) for n in (name, name.removeprefix(f"{key}.")))
    return next((column for column in spellings if column in table.places), None)


def with_rules(table: RawTable, key: str, roles: Roles) -> RawTable:
    """The table with the recodes and missing-value codes that apply to it."""
    rules: dict[str, dict[Any, Any]] = defaultdict(dict)
    gaps = [(name, dict.fromkeys(codes)) for name, codes in roles.missing.items()]
    for name, pairs in (*roles.recode.items(), *gaps):
        if column := ruled_column(name, table, key, roles):
            rules[column].update(pairs)
    return replace(table, rules=dict(rules))


def key_of(table: RawTable) -> str:
    return KEYS[table.title == TRIAL]


def with_own_rules(tables: Sequence[RawTable], roles: Roles) -> list[RawTable]:
    return [with_rules(table, key_of(table), roles) for table in tables]


def aligned(table: RawTable, rename: Mapping[str, str], wanted: Iterable[str]) -> RawTable:
    """The table with each column findable under its final name."""
    names = respelled([rename.get(name, name) for name in respelled(table.names, rename)], wanted)
    places = {name: place for place, name in enumerate(names)}
    if len(places) < len(names):
        places |= {name: TWICE for name, count in Counter(names).items() if count > 1}
    return replace(table, places=places)


def lacks_column(name: str, where: str, columns: Iterable[str]) -> str:
    columns = list(columns)
    by_key = {name_key(column): column for column in columns}
    close = [by_key[key] for key in get_close_matches(name_key(name), by_key, 1, 0.7)]
    close = close or [column for column in columns if _alike(name, column)]
    if close:
        return (
            f"There is no column {name!r} in {where}. If {close[0]!r} is meant, use that name "
            f"or pass rename={{{close[0]!r}: {name!r}}}."
        )
    return f"There is no column {name!r} in {where}. Use or `rename` one of {listed(columns, 30)}."


def require(table: RawTable, name: str) -> None:
    if name not in table.places:
        raise InputError(lacks_column(name, table.title, table.places))


def covariate_names(tables: Sequence[RawTable], roles: Roles, findings: Findings) -> list[str]:
    """The covariates that exist. Names that are unknown, misused or mismatched are refused."""
    known = dict.fromkeys(name for table in tables for name in table.places)
    keys, where = key_names(roles), tables[0].title if len(tables) == 1 else "either table"
    unknown = [name for name in dict.fromkeys(mentioned_names(roles)) if name not in known]
    unknown += [
        name
        for name in (*roles.recode, *roles.missing)
        if not any(ruled_column(name, table, key_of(table), roles) for table in tables)
    ]
    for name in [name for name in unknown if name not in keys][:_MOST_COMPARED]:
        findings.refuse("unknown_column", lacks_column(name, where, known), name)
    for old, new in roles.rename.items():
        if new not in known and name_key(new) not in map(name_key, known):
            findings.refuse("unknown_column", f"`rename` names {old!r}, which is not in {where}.")
    named = named_covariates(roles)
    for name in dict.fromkeys(keys):
        if name in named or name in roles.strata or keys.count(name) > 1:
            findings.refuse("two_roles", f"Column {name!r} has two roles. Give it one.", name)
    for one, other in (("always", "exclude"), ("factors", "numeric")):
        for name in sorted(set(getattr(roles, one)) & set(getattr(roles, other))):
            message = f"Column {name!r} is in both `{one}` and `{other}`. Keep it in one."
            findings.refuse("two_roles", message, name)
    barred = {*keys, *roles.exclude, *unknown}
    names = [name for name in (known if roles.covariates == "all" else named) if name not in barred]
    if roles.covariates is None:
        findings.refuse(
            "no_covariates",
            "Name the columns that were measured before treatment in `covariates`; one that was "
            'measured later would bias the answer. Pass "all" only if that holds for every one. '
            f"The candidates are {listed((name for name in known if name not in barred), 200)}.",
        )
    if len(tables) == 2:
        _refuse_mismatches(tables, set(names), barred, findings)
    return names


def _refuse_mismatches(
    tables: Sequence[RawTable], used: set[str], barred: set[str], findings: Findings
) -> None:
    first, second = tables
    # Names with different digits, such as re74 and re75, are different measurements.
    by_digits = defaultdict(list)
    for name in second.places:
        if name not in first.places and name not in barred:
            by_digits[re.sub(r"\D", "", name)].append(name)
    for name in first.places:
        if name in second.places or name in barred:
            continue
        for other in by_digits[re.sub(r"\D", "", name)][:_MOST_COMPARED]:
            if (name in used or other in used) and _alike(name, other):
                old, new = (other, name) if other not in used else (name, other)
                findings.refuse(
                    "name_mismatch",
                    f"Only {first.title} has {name!r}, and only {second.title} has {other!r}. If "
                    f"they are the same, pass rename={{{old!r}: {new!r}}}; if not, `exclude` one "
                    "or rename it to something distinct.",
                    name,
                    other,
                )


def _alike(one: str, other: str) -> bool:
    short, long = sorted((name_key(name).replace(" ", "") for name in (one, other)), key=len)
    return (
        (len(short) >= 3 and long.startswith(short))
        or (short, long) == ("sex", "gender")
        or SequenceMatcher(None, short, long).ratio() >= 0.87
    )
