"""Turning a user's keywords into a checked, hashable record of settings."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trialfuse.checked import checked_choice, checked_count, checked_number
from trialfuse.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")


def number(default: float | None, low: float = -20, high: float = 20) -> Any:
    """A field that holds a number between `low` and `high`."""
    return _field(default, lambda name, value: checked_number(name, value, low, high))


def count(default: int | None, low: int, high: int) -> Any:
    """A field that holds a whole number between `low` and `high`."""
    return _field(default, lambda name, value: checked_count(name, value, low, high))


def numbers(default: tuple[float, ...] | None, low: float = -100, high: float = 100) -> Any:
    """A field that holds a list of numbers."""

    def check(name: str, values: Any) -> tuple[float, ...]:
        if not isinstance(values, list | tuple | np.ndarray):
            raise InputError(f"{name} must be a list of numbers, not {values!r}.")
        return tuple(checked_number(f"Each of {name}", value, low, high) for value in values)

    return _field(default, check)


def choice(default: Any, *others: Any) -> Any:
    """A field that holds one of a few values."""
    return _field(default, lambda name, value: checked_choice(name, value, (default, *others)))


def names() -> Any:
    """A field that holds column names, given as one name or a list."""
    return _field(
        (), lambda _, value: tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    )


def text(default: str) -> Any:
    return _field(default, lambda _, value: str(value))


def _field(default: Any, check: Any) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


def build(record: type[Record], given: Mapping[str, Any], **fixed: Any) -> Record:
    """Make `record` from the user's settings, each checked by its field. None means unset."""
    fields = dataclasses.fields(record)
    checks = {field.name: field.metadata["check"] for field in fields if field.metadata}
    if unknown := [name for name in given if name not in checks]:
        raise InputError(
            f"This scenario has no setting {unknown[0]!r}. It has: {', '.join(sorted(checks))}."
        )
    checked = {
        name: checks[name](name, value) for name, value in given.items() if value is not None
    }
    return record(**fixed, **checked)
