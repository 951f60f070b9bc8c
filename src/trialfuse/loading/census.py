"""The last step of reading a streamed table: its counts, margins, sample and repeated rows."""

import operator
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.checks.repeats import Watch, find_repeats, screening_keys
from trialfuse.columns.encoder import Encoder
from trialfuse.columns.row_counts import report_repeats
from trialfuse.loading.coder import CodedParts, Coder, fingerprints
from trialfuse.loading.digest import stacked
from trialfuse.loading.inspection import TypedTables
from trialfuse.reading.batches import Batches
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.margins import Margins, Moments, marked_rows, sample_marks, sample_size
from trialfuse.tables.table import Dataset, RowCount, Schema, Stream, Table

Sizes = dict[int, tuple[int, float]]  # by a batch's first row: its used rows, and their weight

catalogue(
    {
        "streamed": (
            "The {rows:#row} of {table} are read in parts. The fit uses them all; checks of the "
            "model and the ranges of plots use {sample:,} of them."
        ),
    }
)


@dataclass(frozen=True)
class _Census:
    count: RowCount
    margins: Margins
    outcome: Moments
    sample: list[Table]
    like_trial: bool  # whether any row resembles one of the trial's

    def __add__(self, other: "_Census") -> "_Census":
        pairs = zip(astuple(self.count), astuple(other.count), strict=True)
        sums = [tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b for a, b in pairs]
        return _Census(
            RowCount(*sums),  # type: ignore[arg-type]
            self.margins + other.margins,
            self.outcome + other.outcome,
            self.sample + other.sample,
            self.like_trial or other.like_trial,
        )


def take_census(
    batches: Batches, coder: Coder, sizes: Sizes, typed: TypedTables, findings: Findings
) -> Dataset | None:
    """`typed` holds the table's digest, and the whole trial."""
    if findings.errors:
        return None
    schema, raw = typed.schema, typed.raws[0]
    coder = replace(coder, covariates=Encoder.of(raw, schema.covariates))
    trial = typed.tables[1] if len(typed.tables) == 2 else None
    watched = screening_keys(schema, trial) if trial else None
    census = _counted(batches, coder, schema, sizes, watched)
    if census.like_trial and (repeats := _repeats(batches, coder, typed)):
        report_repeats(len(repeats), raw.stands_for, findings)
        if findings.errors:
            return None
        coder = replace(coder, repeats=repeats)
        census = _counted(batches, coder, schema, _less(sizes, repeats), None)
    sample = Table.stack(*census.sample)
    if census.count.used > len(sample):
        sample = sample.as_sample(float(census.outcome.totals[0]))
    findings.note("streamed", rows=census.count.used, table=raw.title, sample=len(sample))
    counts = {"observational": census.count} | ({"trial": typed.count(1, trial)} if trial else {})
    stream = Stream(CodedParts(batches, coder), census.margins, census.outcome)
    return Dataset(schema, sample, trial, counts, stream=stream)


def _less(sizes: Sizes, repeats: Mapping[int, int]) -> Sizes:
    """Each repeated row is one person."""
    firsts = list(sizes)
    lost = np.bincount(np.searchsorted(firsts, list(repeats), "right") - 1, minlength=len(firsts))
    pairs = zip(sizes.items(), lost.tolist(), strict=True)
    return {first: (rows - gone, people - gone) for (first, (rows, people)), gone in pairs}


def _counted(
    batches: Batches, coder: Coder, schema: Schema, sizes: Sizes, watched: "pd.Series[int] | None"
) -> _Census:
    rows, people = np.array(list(sizes.values())).T
    marks, size = None, sample_size(len(schema.covariates))
    if rows.sum() > size:
        ends = np.cumsum(people)
        every = sample_marks(float(ends[-1]), size)
        parts = np.split(every, np.searchsorted(every, ends[:-1]))
        marks = dict(zip(sizes, map(operator.sub, parts, ends - people), strict=True))
    count = partial(_count, coder, schema, marks, watched)
    return batches.fold(count, operator.add, "Counting rows")


def _count(
    coder: Coder,
    schema: Schema,
    marks: Mapping[int, Floats] | None,
    watched: "pd.Series[int] | None",
    frame: pd.DataFrame,
) -> _Census:
    table, _, rows = coder.read(frame)
    measured = [column.in_observational for column in schema.covariates]
    count = rows.count(table, schema.arm_count, measured, int(rows.usable.sum()) - len(table))
    drawn = (
        table if marks is None else table.take(marked_rows(table.weights, marks[frame.index[0]]))
    )
    alike = watched is not None and bool(screening_keys(schema, table).isin(watched).any())
    return _Census(count, table.margins(schema), table.outcome_moments(), [drawn], alike)


def _repeats(batches: Batches, coder: Coder, typed: TypedTables) -> dict[int, int]:
    schema, trial = typed.schema, typed.tables[1]
    thinning = -(-typed.raws[0].stands_for // sample_size(len(schema.covariates)))
    watch = partial(_watched, coder, Watch.of(schema, trial, typed.raws, thinning))
    frame = stacked(batches.fold(watch, operator.add, "Seeking the trial's rows"))
    table, raw, _ = coder.read(frame)
    found = find_repeats(schema, [table, trial], [raw, typed.raws[1]], thinning)
    return dict(zip(frame.index[found].tolist(), fingerprints(table.take(found)), strict=True))


def _watched(coder: Coder, watch: Watch, frame: pd.DataFrame) -> list[pd.DataFrame]:
    table, raw, _ = coder.read(frame)
    return [raw.frame.iloc[np.flatnonzero(watch.keeps(table, raw))]]
