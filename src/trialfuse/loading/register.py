"""The people of the sources that were read so far, so that nobody counts in two."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from trialfuse.arrays import Mask
from trialfuse.errors import InputError
from trialfuse.loading.people import find_trial_people
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import Schema, Table
from trialfuse.tables.view import View

catalogue(
    {
        "repeated_rows.sources": (
            "Left out {rows:#row} of the observational table that {other!r} also has, so that "
            "nobody counts twice."
        ),
        "separate_ids.sources": (
            "The observational table has {rows:#row} with a {column!r} that {other!r} also has, "
            "but they resemble those people no more than strangers would, so they are kept. If "
            "they are the same people, pass trusted=[{column!r}]."
        ),
    }
)


@dataclass(frozen=True)
class Entry:
    """One source's usable rows or, if it is streamed, a sample of them."""

    name: str
    schema: Schema
    table: Table
    raw: RawTable

    def repeats(self, table: Table, raw: RawTable, findings: Findings, thinning: int = 1) -> Mask:
        """Which rows of another source, under this entry's schema, are this one's people."""
        pair, noted = ([table, self.table], [raw, self.raw]), Findings()
        try:
            found = find_trial_people(self.schema, *pair, noted, thinning)
        except InputError:
            raise self._refusal("the covariates are too coarse", "name more of them") from None
        if found.any() and self.raw.stands_for:
            raise self._refusal("both are read in parts, too few at once", "raise `memory`")
        for each in noted:
            findings.warn(f"{each.code}.sources", *each.columns, **each.facts, other=self.name)
        return found

    def _refusal(self, cause: str, mend: str) -> InputError:
        return InputError(
            f"The observational table seems to share people with {self.name!r}, but {cause} to "
            f"tell all of them. Remove those people from one of the two, or {mend}."
        )

    def report(self, count: int, left: int, findings: Findings) -> None:
        if count == left:
            raise InputError(
                f"Every row of the observational table is also in {self.name!r} or the trial. "
                "Leave out one of these sources."
            )
        if count:
            findings.warn("repeated_rows.sources", rows=count, other=self.name)


@dataclass(frozen=True)
class Register:
    name: str = ""  # of the source that is being read
    entries: list[Entry] = field(default_factory=list)

    def earlier(self, schema: Schema) -> Iterator[Entry]:
        """Each under this schema, where it stands in the trial's place."""
        for entry in self.entries:
            if entry.schema.outcome.levels != schema.outcome.levels:
                continue  # such sources are refused when they are joined
            table = View.between(entry.schema.covariates, schema.covariates)(entry.table)
            measured = (~np.isnan(table.values).all(axis=1)).tolist()
            pairs = zip(schema.covariates, measured, strict=True)
            columns = tuple(replace(column, in_trial=has) for column, has in pairs)
            yield replace(entry, schema=replace(schema, covariates=columns), table=table)

    def enter(self, schema: Schema, table: Table, raw: RawTable) -> None:
        self.entries.append(Entry(self.name, schema, table, raw))
