"""Carrying cached properties over to a changed copy of a frozen record, where they still hold."""

from functools import cached_property
from typing import Any, TypeVar

Record = TypeVar("Record")


def known(record: object, *names: str) -> dict[str, Any]:
    """Those of these cached properties that have been computed."""
    return {name: vars(record)[name] for name in names if name in vars(record)}


def knowing(record: Record, /, **values: Any) -> Record:
    """The same record, which now takes these cached properties as computed."""
    for name in values:
        if not isinstance(getattr(type(record), name), cached_property):
            raise TypeError(f"{type(record).__name__}.{name} is not cached.")
    vars(record).update(values)
    return record
