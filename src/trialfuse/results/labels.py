"""What readers call the columns and their levels: the user's `labels` and `units`, or a file's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from trialfuse.column import Column, Label
from trialfuse.columns.factors import match_level
from trialfuse.errors import InputError
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import YES, name_key, tidy, value_key
from trialfuse.tables.table import Schema

_NO = frozenset(("n", "no", "absent"))

catalogue(
    {
        "unused_labels": "The analysis has no column {names:list}, for which `labels` or `units` "
        "has words. Check the spelling, if it should have.",
        "unused_labels.levels": "Column {column!r} has no level <<{levels:list}|of some name>>, for"
        " which `labels` has words. Check the spelling, if it should have.",
    }
)


@dataclass(frozen=True, kw_only=True)
class LabelledColumn(Column):
    """Its `name` and `levels` are what people read."""

    raw: Column
    given_unit: str
    phrases: tuple[str, ...]  # by level, if they can stand without the column's name

    @property
    def unit(self) -> str:
        return self.given_unit

    @property
    def values(self) -> tuple[Label, ...]:
        return self.raw.levels

    def having(self, level: object) -> str:
        phrases: dict[object, str] = dict(zip(self.levels, self.phrases, strict=False))
        return phrases.get(level) or super().having(level)


def _distinct(words: list[Any], raws: list[Any]) -> list[Any]:
    counts = Counter(map(str, words))
    pairs = zip(words, raws, strict=True)
    return [f"{w} ({raw})" if counts[str(w)] > 1 and w != raw else w for w, raw in pairs]


def _is_flag(levels: tuple[Label, ...], numbers_too: bool) -> bool:
    """Whether the levels are no and then yes."""
    keys = [value_key(level) for level in levels]
    if keys == [0, 1]:
        return numbers_too or isinstance(levels[0], bool)
    return len(keys) == 2 and keys[0] in _NO and keys[1] in YES


def _value(column: Column, key: Any) -> Label | None:
    """The level that a key names or, of a numeric column, the number."""
    if not column.is_factor:
        return None if isinstance(number := tidy(key), str) else number
    try:
        return column.levels[match_level(column, key)]
    except InputError:
        return None


@dataclass(frozen=True)
class Labels:
    schema: Schema

    @cached_property
    def _keys(self) -> list[Column]:
        schema = self.schema
        keys = schema.treatment, schema.outcome.column, *schema.outcome.further.values()
        return [column for column in keys if column]

    @cached_property
    def _columns(self) -> dict[str, Column]:
        roles = self.schema.roles
        design = (roles.cluster, roles.probability, roles.received, roles.weights, *roles.strata)
        bare = [Column(name) for name in (*design, roles.sampling_weights) if name]
        return {column.name: column for column in (*bare, *self.schema.covariates, *self._keys)}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name_key(name): name for name in self._columns}

    def _spelled(self, name: str) -> str | None:
        return name if name in self._columns else self._spellings.get(name_key(name))

    def _given(self, option: str) -> Mapping[str, Any]:
        given = getattr(self.schema.roles, option, {})  # only a fit has these options
        return {self.schema.outcome.name: given} if isinstance(given, str) else given

    def _by_column(self, option: str) -> dict[str, Any]:
        found = ((self._spelled(str(name)), words) for name, words in self._given(option).items())
        return {name: words for name, words in found if name is not None}

    def _entries(self) -> Iterator[tuple[str, Any, Label | None, str]]:
        """The column, the user's key, the level or the column that it names, and the words."""
        for name, given in self._by_column("labels").items():
            for key, words in given.items() if isinstance(given, Mapping) else [(name, given)]:
                is_own = name_key(str(key)) == name_key(name)
                yield name, key, name if is_own else _value(self._columns[name], key), words

    @cached_property
    def in_use(self) -> dict[str, dict[Label, str]]:
        """The option `labels` without what names nothing here, such as a withheld level."""
        found: dict[str, dict[Label, str]] = {}
        for name, _, named, words in self._entries():
            if named is not None:
                found.setdefault(name, {})[named] = words
        return found

    @cached_property
    def units(self) -> dict[str, str]:
        return self._by_column("units")

    def unused(self) -> Findings:
        findings, levels = Findings(), dict[str, list[Any]]()
        names = dict.fromkeys([*self._given("labels"), *self._given("units")])
        if unknown := [name for name in names if self._spelled(str(name)) is None]:
            findings.note("unused_labels", names=unknown)
        for name, key, named, _ in self._entries():
            if named is None:
                levels.setdefault(name, []).append(key)
        for name, keys in levels.items():
            findings.note("unused_labels.levels", name, levels=keys)
        return findings

    def _labelled(self, raw: Column, name: str, unit: str) -> LabelledColumn:
        given = self.in_use.get(raw.name, {})
        levels = _distinct([given.get(level, level) for level in raw.levels], [*raw.levels])
        phrases = [str(new) * (old in given) for old, new in zip(raw.levels, levels, strict=True)]
        # A file's label may be a question, such as "Vital status", so its 0 and 1 stay in sight.
        if name != raw.name and _is_flag(raw.levels, numbers_too=raw.name in given):
            phrases = [phrases[0] or f"no {name}", phrases[1] or name]
        return LabelledColumn(
            **vars(replace(raw, name=name, levels=tuple(levels))),
            raw=raw,
            given_unit=unit,
            phrases=tuple(phrases) * (raw in self._keys),
        )

    @cached_property
    def columns(self) -> dict[str, LabelledColumn]:
        """By their names in the data. No two have the same label."""
        raws, units = list(self._columns.values()), self.units
        names = [self.in_use.get(c.name, {}).get(c.name) or c.label or c.name for c in raws]
        return {
            raw.name: self._labelled(raw, name, units.get(raw.name, ""))
            for raw, name in zip(raws, _distinct(names, list(self._columns)), strict=True)
        }

    @property
    def change_nothing(self) -> bool:
        given = self._given("labels") or self._given("units")
        return not (given or any(column.label for column in self._columns.values()))

    def column(self, name: str) -> LabelledColumn | None:
        return self.columns.get(self._spelled(name) or "")

    def name(self, name: str) -> str:
        return found.name if (found := self.column(name)) else name

    def level(self, name: str, value: Any) -> Any:
        """Subgroups hold their levels as text."""
        if (found := self.column(name)) is None:
            return value
        pairs = [*zip(found.values, found.levels, strict=True)]
        pairs = pairs or [*self.in_use.get(found.raw.name, {}).items()]
        return next((new for old, new in pairs if value in (old, str(old))), value)
