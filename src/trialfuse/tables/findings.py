"""Collecting what is found in the data, so that one fault does not hide the next."""

from collections.abc import Iterator
from contextlib import contextmanager

from trialfuse.errors import InputError
from trialfuse.tables.table import Finding


class Findings(list[Finding]):
    def note(self, code: str, message: str, *columns: str) -> None:
        self.append(Finding(code, "note", message, columns))

    def warn(self, code: str, message: str, *columns: str) -> None:
        self.append(Finding(code, "warning", message, columns))

    def refuse(self, code: str, message: str, *columns: str) -> None:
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
