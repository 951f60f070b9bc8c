"""What is found in the data: kept as facts, and worded when it is shown.

A module that raises findings lists their wordings with `catalogue`. A wording is a format string
over the finding's facts, its `columns` and the first of them, `column`:

    {rows:#row}        a count with its noun: 1 row, 2,000 rows
    {levels:list}      values, quoted and cut short; {levels:list5} shows at most five
    {pairs:each=...}   one format for each tuple, as in {pairs:each=%r (%+.2f)}
    <<{cell}|a value>> the facts before the bar are someone's own: a cell, an id, a row number, a
                       rare level. An `anonymous` finding lacks them, and has the words after it.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from string import Formatter
from typing import Any, Literal

import numpy as np

from trialfuse.errors import InputError
from trialfuse.tables.spelling import counted, listed

Severity = Literal["note", "warning", "error"]
_PRIVATE = re.compile(r"<<(.*?)\|(.*?)>>")
_WORDINGS: dict[str, str] = {}


def catalogue(wordings: Mapping[str, str]) -> None:
    """Wordings by code, or by `code.variant` where one code has several. Saved models hold the
    keys and the names of the facts, so a wording may change but those may not."""
    for key, wording in wordings.items():
        if _WORDINGS.setdefault(key, wording) != wording:
            raise ValueError(f"The finding {key!r} has two wordings.")


class _Worder(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        if format_spec.startswith("list"):
            return listed(value, int(format_spec[4:] or 12))
        if format_spec.startswith("each="):
            return ", ".join(format_spec[5:] % each for each in value)
        return format(value, format_spec)


def _facts_in(wording: str) -> set[str]:
    return {re.split(r"[.\[]", name)[0] for _, name, _, _ in Formatter().parse(wording) if name}


@dataclass(frozen=True)
class Finding:
    """Something about the data that the user should know, and what was done about it."""

    code: str
    severity: Severity
    text: str = ""  # in place of facts: of a refusal, or of a finding saved in format 1
    columns: tuple[str, ...] = ()
    variant: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)
    source: str = ""  # the one of several that it was found in, or beside

    @property
    def _wording(self) -> str:
        return _WORDINGS[f"{self.code}.{self.variant}" if self.variant else self.code]

    @property
    def message(self) -> str:
        """The finding in words."""
        text, source = self.text or self._worded, self.source
        if not source:
            return text
        text = text.replace("'observational.", f"'{source}.")  # in a `recode` that it suggests
        text = text.replace("the observational table's", f"those of {source!r}")
        if "he observational table" in text:
            return text.replace("he observational table", f"he source {source!r}")
        return f"With the source {source!r}: {text}"

    @property
    def _worded(self) -> str:
        facts = {"columns": self.columns, "column": next(iter(self.columns), ""), **self.facts}
        wording = _PRIVATE.sub(
            lambda part: part[1] if _facts_in(part[1]) <= facts.keys() else part[2], self._wording
        )
        return _Worder().format(wording, **facts)

    def anonymous(self) -> "Finding":
        """With only the facts that are nobody's own, for saved models, reports and exports."""
        if self.text:
            return self
        public = _facts_in(_PRIVATE.sub(r"\2", self._wording))
        return replace(self, facts={k: fact for k, fact in self.facts.items() if k in public})


def _plain(fact: Any) -> Any:
    if isinstance(fact, list | tuple | np.ndarray):
        return tuple(map(_plain, fact))
    if isinstance(fact, np.generic):
        return fact.item()
    return fact if isinstance(fact, str | int | float | None) else str(fact)


class Findings(list[Finding]):
    """Collects them, so that one fault does not hide the next."""

    def add(self, severity: Severity, key: str, /, *columns: str, **facts: Any) -> None:
        if key not in _WORDINGS:
            raise LookupError(f"The finding {key!r} is in no catalogue.")
        code, _, variant = key.partition(".")
        plain = {name: _plain(fact) for name, fact in facts.items()}
        self.append(Finding(code, severity, "", columns, variant, plain))

    def note(self, key: str, /, *columns: str, **facts: Any) -> None:
        self.add("note", key, *columns, **facts)

    def warn(self, key: str, /, *columns: str, **facts: Any) -> None:
        self.add("warning", key, *columns, **facts)

    def refuse(self, code: str, message: str, *columns: str) -> None:
        """A refusal is never saved, so it may be plain text."""
        self.append(Finding(code, "error", message, columns))

    @contextmanager
    def catching(self, code: str, *columns: str) -> Iterator[None]:
        """Record an `InputError` of the block and go on."""
        try:
            yield
        except InputError as error:
            self.refuse(code, str(error), *columns)

    @property
    def errors(self) -> list[str]:
        return [finding.message for finding in self if finding.severity == "error"]
