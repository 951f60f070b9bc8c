"""The one way from cells to numbers: for a fit, for each streamed batch, and for new rows.

A `Column` says what the values mean, and is the same for all tables. Each table may write them its
own way, which `as_written` settles once. After that no row's value depends on another row.
"""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.columns import dates
from trialfuse.columns.cells import read_cells
from trialfuse.columns.factors import encode_factor, without_new_levels
from trialfuse.columns.numeric import (
    encode_numbers,
    plain_block,
    plain_places,
    quick_numbers,
    with_number_style,
)
from trialfuse.disclosure import withholds_levels
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings


def as_written(table: RawTable, column: Column) -> Column:
    """The column with this table's decimal mark or date format. What the column came with
    settles only what the table leaves open."""
    if column.is_factor or dates.are_stamps(table, column.name):
        return column
    if column.date_format:
        form = dates.date_format(read_cells(table, column.name), column.date_format)
        return replace(column, date_format=form)
    return with_number_style(table, column)


def agreed(written: Sequence[Column]) -> Column:
    """One column for the schema, with the notation that no table contradicts."""
    marks = {(column.decimal, column.grouped) for column in written if column.decimal != "?"}
    decimals = {decimal for decimal, _ in marks} - {""}
    forms = {column.date_format for column in written} - {dates.ISO}
    return replace(
        written[0],
        decimal=decimals.pop() if len(decimals) == 1 else "",
        grouped=len(marks) == 1 and all(column.grouped for column in written),
        date_format=forms.pop() if len(forms) == 1 else dates.ISO,
    )


def labelled(column: Column, tables: Sequence[RawTable]) -> Column:
    """With the first label that a file gives the variable."""
    label = next(filter(None, (table.variable_label(column.name) for table in tables)), "")
    return replace(column, label=label) if label else column


def encode_column(table: RawTable, column: Column) -> Floats:
    """Each row's number or level's place; NaN in a gap."""
    name = column.name
    if column.is_factor:
        return encode_factor(read_cells(table, name), column)
    if column.date_format:
        return dates.encode_dates(table, column)
    numbers = quick_numbers(table, name, column.decimal)
    return encode_numbers(read_cells(table, name), column) if numbers is None else numbers


def _recording(findings: Findings | None, name: str) -> AbstractContextManager[None]:
    return nullcontext() if findings is None else findings.catching("unreadable_column", name)


@dataclass(frozen=True)
class Encoder:
    """Columns as one table writes them. Given `findings`, its methods record each column's fault
    and go on; otherwise they raise the first."""

    columns: tuple[Column, ...]

    @staticmethod
    def of(
        table: RawTable, columns: Sequence[Column], findings: Findings | None = None
    ) -> "Encoder":
        written = list(columns)
        for place, stored in enumerate(plain_places(table, [column.name for column in columns])):
            if stored < 0 and columns[place].name in table.places:
                with _recording(findings, columns[place].name):
                    written[place] = as_written(table, columns[place])
        return Encoder(tuple(written))

    def __call__(
        self, table: RawTable, findings: Findings | None = None, minor: Collection[str] = ()
    ) -> Floats:
        """(columns, rows). A column that the table lacks is all gaps, and so is a new level of a
        `minor` factor, or of one whose rare levels were withheld."""
        columns = self.columns
        stored = np.array(plain_places(table, [column.name for column in columns]), dtype=int)
        plain = (stored >= 0) & np.array([not (c.levels or c.date_format) for c in columns], bool)
        if plain.all():
            return plain_block(table, stored.tolist())
        values = np.full((len(columns), len(table)), np.nan)
        values[plain] = plain_block(table, stored[plain])
        refused = {name for f in findings or () if f.severity == "error" for name in f.columns}
        for place in np.flatnonzero(~plain).tolist():
            column = columns[place]
            if column.name not in table.places or column.name in refused:
                continue
            with _recording(findings, column.name):
                lenient = column.name in minor or withholds_levels(column.levels)
                if column.is_factor and lenient and findings is not None:
                    cells = without_new_levels(read_cells(table, column.name), column, findings)
                    values[place] = encode_factor(cells, column)
                else:
                    values[place] = encode_column(table, column)
        return values
