"""A table as it was read, before its columns have types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Ints, Mask
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.tables.findings import Finding
from trialfuse.tables.spelling import quoted

TWICE = -1  # the place of a name that several columns have


def unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read {path}: {str(error).rstrip('.')}. "
        "Check that the file is whole and that its ending names its format."
    )


@dataclass(frozen=True)
class RawTable:
    """Cells, and what the file says about them. A file's index holds its row numbers."""

    frame: pd.DataFrame
    names: list[str]
    title: str = "the table"
    places: Mapping[str, int] = field(default_factory=dict)  # by name, after renaming
    rules: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)  # new value, None if gap
    labels: Mapping[int, Mapping[Label, str]] = field(default_factory=dict)  # by place
    variable_labels: Mapping[int, str] = field(default_factory=dict)  # by place
    nominal: frozenset[int] = frozenset()  # places whose labels are declared to have no order
    decimal: str = ""  # the mark that the user stated, or that the first rows show
    decimal_stated: bool = False
    date_format: str = ""  # if the user stated one
    semicolons: bool = False  # then 1.234 may well be a thousand
    from_grid: bool = False  # a text file or a sheet, which may end in notes
    starts_file: bool = True  # these two are false for the inner parts of a file read in parts
    ends_file: bool = True
    findings: tuple[Finding, ...] = ()
    # Where these rows are the digest of a larger table: its usable rows, and by place the number
    # of its cells that each row's cell stands for.
    stands_for: int = 0
    frequencies: Mapping[int, Ints] = field(default_factory=dict)
    # Columns that were parsed to find their type, so that encoding need not parse them again.
    parsed: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Mask) -> "RawTable":
        if rows.all():
            return self
        frequencies = {place: counts[rows] for place, counts in self.frequencies.items()}
        return replace(self, frame=self.frame.iloc[np.flatnonzero(rows)], frequencies=frequencies)

    def has(self, name: str) -> bool:
        """Whether just one column has this name."""
        return self.places.get(name, TWICE) != TWICE

    def readable(self, besides: Collection[str] = ()) -> list[str]:
        """The names that just one column has."""
        return [name for name, at in self.places.items() if at != TWICE and name not in besides]

    def column(self, name: str) -> "pd.Series[Any]":
        if self.places[name] == TWICE:
            raise InputError(
                f"Several columns of {self.title} are named {name!r}. Rename or remove all but one."
            )
        return self.frame.iloc[:, self.places[name]]

    def variable_label(self, name: str) -> str:
        return self.variable_labels.get(self.places.get(name, TWICE), "")

    def cell(self, name: str, row: int) -> str:
        """The start of a sentence about one cell."""
        value, number = quoted(self.column(name).iloc[row]), quoted(self.frame.index[row])
        return f"Column {name!r} of {self.title} holds {value} in row {number}"
