"""The records of format 1, as those of today's format.

Only a change of shape or meaning needs a step here. `schema.toml` covers fields that were added
with a default, renamed or dropped.
"""

from collections.abc import Callable
from typing import Any

from trialfuse.outcomes.registry import OUTCOMES

Fields = dict[str, Any]

_RENAMED = {"design": "basis"} | {
    kind: f"{kind} likelihood" for kind in ("binary", "ordinal", "categorical", "continuous")
}


def _schema(fields: Fields) -> None:
    fields["outcome"] = OUTCOMES[fields.pop("kind")](fields["outcome"])


def _regression_draws(fields: Fields) -> None:
    fields["basis"] = fields.pop("design")


def _gap_coding(fields: Fields) -> None:
    fields["stepped"] = fields["whole"] & False


def _finding(fields: Fields) -> None:
    fields["text"] = fields.pop("message")


# By the record's name in format 1. Each step changes the fields in place.
_STEPS: dict[str, Callable[[Fields], None]] = {
    "schema": _schema,
    "finding": _finding,
    "gap coding": _gap_coding,
    "regression draws": _regression_draws,
}


def from_format_1(name: str, fields: Fields) -> tuple[str, Fields]:
    """The values of `fields` are already today's records, frames and arrays."""
    if name in _STEPS:
        _STEPS[name](fields)
    return _RENAMED.get(name, name), fields
