"""What the public result objects have in common."""

import json
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from trialfuse.results.description import Description
from trialfuse.results.export import data_summary, plain_data
from trialfuse.tables.findings import Finding


class Result(ABC):
    if TYPE_CHECKING:  # a field of some results, and a property of others

        @property
        def description(self) -> Description: ...

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def _contents(self) -> dict[str, Any]: ...

    def __repr__(self) -> str:
        return str(self)

    @property
    def family(self) -> str:
        """The kind of outcome that was modelled."""
        return self.description.family

    @property
    def rows(self) -> dict[str, int]:
        """The number of rows used from each table."""
        return {table: count.used for table, count in self.description.counts.items()}

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the data checks found, and what was done about it."""
        return self.description.findings

    def to_dict(self) -> dict[str, Any]:
        """The results as plain lists, dictionaries, numbers and text."""
        return plain_data(data_summary(self.description) | self._contents())

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)
