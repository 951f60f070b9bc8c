"""Reading a batch of a streamed table as its digest was read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Mask
from trialfuse.column import Column
from trialfuse.columns.encoder import Encoder, encode_column
from trialfuse.columns.outcome_columns import refuse_faults
from trialfuse.columns.row_counts import KeyRows
from trialfuse.missing.noise import row_keys
from trialfuse.outcomes.outcome import Outcome
from trialfuse.reading.batches import Batches, changed
from trialfuse.reading.raw import RawTable
from trialfuse.tables.table import Sum, Table


@dataclass(frozen=True)
class Coder:
    """It holds no rows, and is sent with each pass. It learns its fields in their order."""

    header: RawTable
    trial_rows: tuple[str, list[Any]] | None = None  # in a stacked table: a column, and its values
    passed_over: Sequence[Any] = ()  # that column's values in the rows of other sources
    outcome: Outcome | None = None  # with its columns as written
    keys: tuple[Column | None, ...] = ()  # the arm and the weight, as written
    covariates: Encoder = field(default_factory=lambda: Encoder(()))
    repeats: Mapping[int, int] = field(default_factory=dict)  # by row number, the row's hash

    def in_trial(self, frame: pd.DataFrame, others: Sequence[Any] = ()) -> Mask:
        if self.trial_rows is None:
            return np.zeros(len(frame), dtype=bool)
        name, values = self.trial_rows
        return frame.iloc[:, self.header.places[name]].isin([*values, *others]).to_numpy()

    def own(self, frame: pd.DataFrame) -> RawTable:
        return replace(self.header, frame=frame).take(~self.in_trial(frame, self.passed_over))

    def usable(self, frame: pd.DataFrame) -> tuple[RawTable, KeyRows]:
        raw = self.own(frame)
        assert self.outcome is not None
        named = {"outcome": self.outcome.column, **self.outcome.further}
        columns = {role: encode_column(raw, column) for role, column in named.items()}
        refuse_faults(raw, self.outcome, columns)  # a digest misses those that take two columns
        arm, weights = (
            encode_column(raw, key) if key else np.full(len(raw), blank)
            for key, blank in zip(self.keys, (0.0, 1.0), strict=True)
        )
        rows = KeyRows(columns, arm, weights)
        return raw.take(rows.usable), rows

    def read(self, frame: pd.DataFrame) -> tuple[Table, RawTable, KeyRows]:
        """The rows that are used, typed and as they were; and what became of all rows."""
        raw, rows = self.usable(frame)
        table = rows.table(self.covariates(raw), rows.usable)
        if self.repeats and (gone := raw.frame.index.isin(list(self.repeats))).any():
            expected = [self.repeats[number] for number in raw.frame.index[gone]]
            if fingerprints(table.take(gone)) != expected:
                raise changed(raw.title)
            table, raw = table.take(~gone), raw.take(~gone)
        return table, raw, rows


def fingerprints(table: Table) -> list[int]:
    return row_keys(np.nan_to_num(np.vstack([table.outcome, table.arm, table.values]))).tolist()


@dataclass(frozen=True)
class _Typed:
    coder: Coder
    function: Callable[[Table], Any]
    combine: Callable[[Any, Any], Any]

    def __call__(self, frame: pd.DataFrame) -> list[Any]:
        table = self.coder.read(frame)[0]
        return [self.function(table)] if len(table) else []

    def joined(self, first: list[Any], second: list[Any]) -> list[Any]:
        return [self.combine(*first, *second)] if first and second else first + second


@dataclass(frozen=True)
class CodedParts:
    batches: Batches
    coder: Coder

    def fold(
        self, function: Callable[[Table], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        typed = _Typed(self.coder, function, combine)
        return self.batches.fold(typed, typed.joined, task)[0]
