"""The people whom sources share.

They stay in both. Taking them out of one would select its rows by whatever selected the other's,
and so pass that source's bias on. They count once in the errors of what averages the sources.
"""

from collections.abc import Callable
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
        "shared_people": (
            "The observational table shares {rows:#row} with {other!r}{how}. Each source is judged "
            "on all its rows, and where they are combined those people count once."
        ),
        "separate_ids.sources": (
            "The observational table has {rows:#row} with a {column!r} that {other!r} also has, "
            "but they resemble those people no more than strangers would, so both count. If "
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
            raise InputError(
                f"The observational table seems to share people with {self.name!r}, but the "
                "covariates are too coarse to tell how many. Name more, or give both an `id`."
            ) from None
        for each in noted:
            findings.warn(f"{each.code}.sources", *each.columns, **each.facts, other=self.name)
        return found

    def under(self, schema: Schema) -> "Entry":
        """Another source's schema, where this one stands in the trial's place."""
        table = View.between(self.schema.covariates, schema.covariates)(self.table)
        pairs = zip(schema.covariates, (np.isnan(row).all() for row in table.values), strict=True)
        columns = tuple(replace(column, in_trial=not lacks) for column, lacks in pairs)
        return replace(self, schema=replace(schema, covariates=columns), table=table)


@dataclass(frozen=True)
class Register:
    name: str = ""  # of the source that is being read
    entries: list[Entry] = field(default_factory=list)
    shared: dict[tuple[str, str], int] = field(default_factory=dict)  # rows, by pair of names

    def enter(
        self,
        schema: Schema,
        table: Table,
        raw: RawTable,
        count: Callable[[Entry], int],
        findings: Findings,
    ) -> None:
        """`count` gives the source's rows that are an earlier entry's people."""
        for entry in self.entries:
            if rows := count(entry.under(schema)):
                scale = max(entry.raw.stands_for / len(entry.table), 1.0)
                self.shared[entry.name, self.name] = rows = round(rows * scale)
                how = ", judging by a sample of that" * (scale > 1)
                findings.warn("shared_people", rows=rows, other=entry.name, how=how)
        self.entries.append(Entry(self.name, schema, table, raw))
