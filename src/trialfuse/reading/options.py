"""The options that say how one table is written. Light to import, for the command line."""

import os
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypedDict, cast

from trialfuse.errors import InputError
from trialfuse.tables.roles import Roles

OTHER_TABLES = "*"  # in an option that is given by table


class FileOptions(TypedDict, total=False):
    separator: str | None
    decimal: Literal[".", ","] | None
    encoding: str | None
    sheet: str | None
    catalog: str | os.PathLike[str] | None
    date_format: str | None


FILE_OPTIONS = tuple(FileOptions.__annotations__)


def checked(given: Mapping[str, Any]) -> FileOptions:
    """The options that are set, as text."""
    options = {}
    for name, value in given.items():
        if name not in FILE_OPTIONS:
            raise InputError(f"There is no option `{name}` here. Use {', '.join(FILE_OPTIONS)}.")
        if not isinstance(value, str | int | os.PathLike | None):
            raise InputError(f"`{name}` takes one value for a table, not {value!r}.")
        if value is not None:
            options[name] = str(value) if name == "separator" else str(value).strip()
    if options.get("decimal", ".") not in (".", ","):
        raise InputError(f"`decimal` is {options['decimal']!r}. Use '.' or ','.")
    return cast(FileOptions, options)


def plain_option(name: str, value: Any) -> Any:
    """One of a fit's options, for all tables or by table, as plain data."""
    if isinstance(value, Mapping):
        return {str(table): checked({name: each}).get(name) for table, each in value.items()}
    return checked({name: value}).get(name)


def options_for(roles: Roles, table: str) -> FileOptions:
    """Those of the table with this name, such as "trial"."""
    options = {name: getattr(roles, name) for name in FILE_OPTIONS}
    for name, value in options.items():
        if isinstance(value, Mapping):
            options[name] = value.get(table, value.get(OTHER_TABLES))
    if table == "trial" and roles.trial_sheet:
        options["sheet"] = roles.trial_sheet
    return checked(options)


def refuse_unknown_tables(roles: Roles, tables: Collection[str]) -> None:
    for name in FILE_OPTIONS:
        value = getattr(roles, name)
        for table in value if isinstance(value, Mapping) else ():
            if table not in (*tables, OTHER_TABLES):
                known = " or ".join(map(repr, tables))
                raise InputError(f"`{name}` is for {table!r}, which names no table. Use {known}.")
