"""The written schema, `schema.toml`, as the records that a saved model may hold."""

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

from trialfuse.outcomes.registry import OUTCOMES

FORMAT = 2


class NotInSchemaError(LookupError):
    """A file names a record or a field that this release does not know."""


@dataclass(frozen=True)
class Record:
    """How the instances of one class are saved."""

    kind: type
    attributes: Mapping[str, str]  # by their names in the file
    unsaved: frozenset[str] = frozenset()

    @staticmethod
    def of(kind: type, fields: str) -> "Record":
        """`fields` is in the notation of `schema.toml`."""
        words = fields.split()
        unsaved = frozenset(word[1:] for word in words if word.startswith("-"))
        named = [word.split("=") for word in words if word[0] not in "-*"]
        attributes = {names[0]: names[-1] for names in named}
        record = Record(kind, attributes, unsaved)
        if "*" in words:
            return Record(kind, attributes | {name: name for name in record.unlisted()}, unsaved)
        return record

    def unlisted(self) -> list[str]:
        """The fields of the class that the schema says nothing of."""
        listed = {*self.attributes.values(), *self.unsaved}
        return [f.name for f in dataclasses.fields(self.kind) if f.init and f.name not in listed]

    def fields(self, value: Any) -> dict[str, Any]:
        if unlisted := self.unlisted():
            raise TypeError(f"Add {unlisted} of {self.kind.__name__} to saving/schema.toml.")
        return {name: getattr(value, attribute) for name, attribute in self.attributes.items()}

    def build(self, fields: Mapping[str, Any]) -> Any:
        if unknown := sorted(fields.keys() - self.attributes.keys() - self.unsaved):
            raise NotInSchemaError(unknown[0])
        return self.kind(**{to: fields[n] for n, to in self.attributes.items() if n in fields})


def _written_record(line: str) -> Record:
    path, fields = line.split(":")
    module, name = path.rsplit(".", 1)
    return Record.of(resolve_name(f"trialfuse.{module}:{name}"), fields)


_WRITTEN = tomllib.loads((files("trialfuse.saving") / "schema.toml").read_text(encoding="utf-8"))

SUMMARIES: tuple[str, ...] = tuple(_WRITTEN["summaries"])
RECORDS: dict[str, Record] = {
    **{f"{kind} outcome": Record.of(outcome, "*") for kind, outcome in OUTCOMES.items()},
    **{f"{kind} likelihood": Record.of(each.likelihood, "*") for kind, each in OUTCOMES.items()},
    **{name: _written_record(line) for name, line in _WRITTEN["records"].items()},
}
