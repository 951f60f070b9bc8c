"""Reading any number of sources. Each is read and checked beside the trial, as if it were the only
one, under the options that concern it."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from trialfuse.columns import names
from trialfuse.columns.arms import read_stack
from trialfuse.errors import InputError
from trialfuse.loading.inspection import Inspection, read_one, read_sources
from trialfuse.loading.joint import by_source, joined
from trialfuse.loading.load import accepted
from trialfuse.loading.register import Register
from trialfuse.loading.streaming import inspect_or_stream, source_column, streamed_batches
from trialfuse.reading.options import FILE_OPTIONS, options_for, refuse_unknown_tables
from trialfuse.tables.findings import Findings
from trialfuse.tables.limits import MAX_SOURCES
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import name_key
from trialfuse.tables.table import Dataset

LONE, _TRIAL = names.KEYS  # the name of a source that was given none, and the trial's
_RULES = ("rename", "recode", "missing")
Reader = Callable[[Register], Inspection]


@dataclass(frozen=True)
class Sources:
    each: dict[str, Inspection]  # by name; empty if the tables could not be told apart
    whole: Inspection


def _is_table(value: Any) -> bool:
    """And not a column's values, which is what a mapping that is one table holds."""
    if isinstance(value, Mapping):
        return any(map(pd.api.types.is_list_like, value.values()))
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], Mapping)
    framed = any(hasattr(type(value), name) for name in ("columns", "collect_schema"))
    return (
        framed
        or isinstance(value, os.PathLike)
        or (isinstance(value, str) and os.path.exists(value))
    )


def _are_named(given: Any) -> bool:
    values = list(given.values()) if isinstance(given, Mapping) else []
    paths = isinstance(given, Mapping) and all(isinstance(each, str) for each in values)
    return paths or any(map(_is_table, values))


def _own_rules(roles: Roles, name: str, every: Collection[str]) -> Roles:
    """A rule for NAME.column is that source's alone. It follows the common ones, and so wins."""

    def own(option: str) -> dict[str, Any]:
        rules, prefix = getattr(roles, option), "" if option == "rename" else f"{LONE}."
        starts = tuple(f"{each}." for each in every if each != _TRIAL)
        found = {key: rule for key, rule in rules.items() if not key.startswith(starts)}
        for key, rule in rules.items():
            if key.startswith(starts) and key.startswith(f"{name}."):
                found[prefix + key.removeprefix(f"{name}.")] = rule
        return found

    return replace(roles, rename=own("rename"), recode=own("recode"), missing=own("missing"))


def _without_columns(roles: Roles, lacking: Collection[str]) -> Roles:
    """Without what it says of columns, by `name_key`, that only other sources have."""

    def has(name: str) -> bool:
        return name_key(roles.rename.get(name, name)) not in lacking

    lists = (*names.LISTS, *["covariates"] * isinstance(roles.covariates, tuple))
    changes: dict[str, Any] = {each: tuple(filter(has, getattr(roles, each))) for each in lists}
    for option in _RULES:
        rules = getattr(roles, option).items()
        changes[option] = {key: rule for key, rule in rules if has(key.removeprefix(f"{LONE}."))}
    for option in ("id", "weights", "entry"):
        changes[option] = (name := getattr(roles, option)) and (name if has(name) else None)
    return replace(roles, **changes)


def _keys(columns: Iterable[Any], roles: Roles) -> set[str]:
    respelled = names.respelled([str(column) for column in columns], roles.rename)
    return {name_key(roles.rename.get(name, name)) for name in respelled}


def _refuse_too_many(count: int, mend: str) -> None:
    if count > MAX_SOURCES:
        raise InputError(f"There are {count:,} sources; the limit is {MAX_SOURCES}. {mend}")


def _named(
    given: Mapping[Any, Any], trial: Any, roles: Roles
) -> tuple[dict[str, Reader], list[str]]:
    """Each source's reader, and the order to read them in."""
    tables = {str(name).strip(): table for name, table in given.items()}
    if not tables:
        raise InputError("There is no source. For a trial alone, pass None first.")
    if len(tables) < len(given) or {"", _TRIAL} & tables.keys():
        raise InputError("Give each source its own name, and none the name 'trial'.")
    if trial is None or roles.source:
        raise InputError("Named sources need the trial as a table of its own, and no `source`.")
    _refuse_too_many(len(tables), "Stack those that are alike in one table.")
    refuse_unknown_tables(roles, [*tables, _TRIAL])
    own, columns, streamed = {}, {}, []
    for name, table in tables.items():
        reading = {LONE: options_for(roles, name), _TRIAL: options_for(roles, _TRIAL)}
        by_table: dict[str, Any] = {
            o: {key: of.get(o) for key, of in reading.items()} for o in FILE_OPTIONS
        }
        own[name] = replace(_own_rules(roles, name, tables), **by_table)
        try:
            if batches := streamed_batches(table, own[name]):
                streamed.append(name)
            else:
                tables[name] = read_one(table, LONE, names.OBSERVATIONAL, own[name])
        except InputError as error:
            raise InputError(f"In the source {name!r}: {error}") from error
        columns[name] = _keys((batches or tables[name]).names, own[name])
    trial = read_one(trial, _TRIAL, names.TRIAL, roles)
    everywhere, readers = set[str]().union(*columns.values()), {}
    for name, table in tables.items():
        lacking = everywhere - columns[name] - _keys(trial.names, own[name])
        readers[name] = partial(
            inspect_or_stream, table, trial, _without_columns(own[name], lacking)
        )
    # A streamed table is searched whole for a held one's people. The reverse has only its sample.
    return dict(readers), sorted(tables, key=streamed.__contains__)


def _stacked(table: Any, roles: Roles, column: str) -> dict[str, Reader]:
    if batches := streamed_batches(table, roles):
        raw = source_column(batches, roles)
    else:
        table = read_one(table, LONE, "the table", roles)
        raw = names.with_rules(read_sources(table, None, roles, Findings())[0][0], "", roles)
    stack, readers = read_stack(raw, column, roles), dict[str, Reader]()
    _refuse_too_many(len(stack.sources), f"Merge the values of {column!r} with `recode`.")
    for name, place in stack.sources.items():
        own = replace(_own_rules(roles, name, stack.sources), trial_value=stack.levels[stack.trial])
        kept = (stack.codes == place) | (stack.codes == stack.trial)
        if batches:
            others = raw.column(column)[~kept].unique().tolist()
            readers[name] = partial(inspect_or_stream, table, None, own, passed_over=others)
        else:
            readers[name] = partial(inspect_or_stream, table.take(kept), None, own)
    return readers


def inspect_all(observational: Any, trial: Any, roles: Roles) -> Sources:
    """`observational` is one table, a mapping of tables by name, or a stack with the trial."""
    named = _are_named(observational)
    if not (named or (roles.source and trial is None and roles.treatment)):
        lone = inspect_or_stream(observational, trial, roles)
        return Sources({LONE: lone}, lone)
    findings, each, register = Findings(), {}, Register()
    with findings.catching("unreadable_table"):
        roles = names.plain_roles(roles)
        if named:
            readers, order = _named(observational, trial, roles)
        else:
            order = list(readers := _stacked(observational, roles, str(roles.source)))
        found = {name: readers[name](replace(register, name=name)) for name in order}
        each = {name: found[name] for name in readers}
    if len(each) == 1:
        return Sources(each, *each.values())
    findings += by_source({name: inspection.findings for name, inspection in each.items()})
    dataset = None
    if not findings.errors:
        with findings.catching("sources_differ"):
            dataset = joined(
                {name: accepted(one) for name, one in each.items()}, roles, register.shared
            )
    return Sources(each, Inspection(findings, dataset=dataset))


def open_sources(observational: Any, trial: Any, roles: Roles) -> tuple[Dataset, list[str]]:
    """With the sources' names. The dataset of several is a `JointDataset`."""
    found = inspect_all(observational, trial, roles)
    return accepted(found.whole), list(found.each)
