"""The last step of reading a streamed table: its counts, margins, sample and repeated rows."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Mask
from trialfuse.checks.ids import Roll, roll_columns, vet_ids
from trialfuse.checks.matching import Link, find_links
from trialfuse.checks.repeats import Watch, screening_keys
from trialfuse.columns.design import read_sampling_weights
from trialfuse.columns.encoder import Encoder
from trialfuse.columns.identifiers import read_keys
from trialfuse.columns.row_counts import report_repeats
from trialfuse.loading import people
from trialfuse.loading.coder import CodedParts, Coder, fingerprints
from trialfuse.loading.digest import stacked
from trialfuse.loading.inspection import TypedTables
from trialfuse.loading.register import Entry, Register
from trialfuse.reading.batches import Batches
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.margins import Margins, Moments, marked_rows, sample_marks, sample_size
from trialfuse.tables.roles import Roles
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
class _Sought:
    """What the census looks for besides its sums."""

    carried: Mapping[str, str]  # by role, the columns whose values go with the sample
    roll: list[str] = field(default_factory=list)  # the columns that tell people apart
    links: Sequence[Link] = ()
    trial_keys: "pd.Series[int] | None" = None


@dataclass(frozen=True)
class _Census:
    count: RowCount
    margins: Margins
    outcome: Moments
    sample: list[Table]
    like_trial: bool  # whether any row resembles one of the trial's
    rolls: list[Roll]

    def __add__(self, other: "_Census") -> "_Census":
        return _Census(
            self.count + other.count,
            self.margins + other.margins,
            self.outcome + other.outcome,
            self.sample + other.sample,
            self.like_trial or other.like_trial,
            self.rolls + other.rolls,
        )


def take_census(
    register: Register,
    batches: Batches,
    coder: Coder,
    sizes: Sizes,
    typed: TypedTables,
    findings: Findings,
) -> Dataset | None:
    """`typed` holds the table's digest, and the whole trial."""
    if findings.errors:
        return None
    schema, raw = typed.schema, typed.raws[0]
    coder = replace(coder, covariates=Encoder.of(raw, schema.covariates))
    roles, extras = schema.roles, typed.tables[0].extras
    design = {"cluster": roles.cluster, "sampling_weight": roles.sampling_weights}
    carried = {role: name for role, name in design.items() if name and role in extras}
    sought = _Sought(carried, roll_columns(raw, roles))
    if "cluster" in carried and roles.id in sought.roll:
        carried["person"] = str(roles.id)
    if len(typed.tables) == 2:
        keys = screening_keys(schema, people.with_outcomes(typed.tables[1]))
        sought = replace(sought, links=find_links(raw, typed.raws[1], roles), trial_keys=keys)
    census = _counted(batches, coder, schema, sizes, sought)
    counted = vet_ids(Roll.joined(census.rolls), raw, roles, findings) if sought.roll else None
    if findings.errors:
        return None
    beside = schema, typed.tables[-1], typed.raws[-1]
    of_trial = partial(_of_trial, *beside, findings)
    if census.like_trial and (repeats := _repeats(batches, coder, raw, *beside, of_trial)):
        report_repeats(len(repeats), raw.stands_for, findings)
        if findings.errors:
            return None
        coder = replace(coder, repeats=repeats)
        census = _counted(batches, coder, schema, _less(sizes, repeats), _Sought(carried))

    def shared(entry: Entry) -> int:
        find = partial(entry.repeats, findings=findings)
        return len(_repeats(batches, coder, raw, entry.schema, entry.table, entry.raw, find))

    kept = ~raw.frame.index.isin(list(coder.repeats))
    register.enter(schema, typed.tables[0].take(kept), raw.take(kept), shared, findings)
    sample = people.renumbered(Table.stack(*census.sample))
    if counted:
        sample = people.counted_once(sample, counted, sample.extras["person"].astype(np.int64))
    sample = replace(sample, extras={k: v for k, v in sample.extras.items() if k != "person"})
    if census.count.used > len(sample):
        sample = sample.as_sample(float(census.outcome.totals[0]))
    findings.note("streamed", rows=census.count.used, table=raw.title, sample=len(sample))
    stream = Stream(CodedParts(batches, coder), census.margins, census.outcome)
    count = replace(census.count, people=counted.count if counted else 0)
    return replace(typed.dataset(sample, count), stream=stream)


def _less(sizes: Sizes, repeats: Mapping[int, int]) -> Sizes:
    """Each repeated row is one person."""
    firsts = list(sizes)
    lost = np.bincount(np.searchsorted(firsts, list(repeats), "right") - 1, minlength=len(firsts))
    pairs = zip(sizes.items(), lost.tolist(), strict=True)
    return {first: (rows - gone, weight - gone) for (first, (rows, weight)), gone in pairs}


def _counted(
    batches: Batches, coder: Coder, schema: Schema, sizes: Sizes, sought: _Sought
) -> _Census:
    rows, weights = np.array(list(sizes.values())).T
    marks, size = None, sample_size(len(schema.covariates))
    if rows.sum() > size:
        ends = np.cumsum(weights)
        every = sample_marks(float(ends[-1]), size)
        parts = np.split(every, np.searchsorted(every, ends[:-1]))
        marks = dict(zip(sizes, map(operator.sub, parts, ends - weights), strict=True))
    count = partial(_count, coder, schema, marks, sought)
    return batches.fold(count, operator.add, "Counting rows")


def _count(
    coder: Coder,
    schema: Schema,
    marks: Mapping[int, Floats] | None,
    sought: _Sought,
    frame: pd.DataFrame,
) -> _Census:
    table, raw, rows = coder.read(frame)
    table = replace(table, extras={**table.extras, **_carried(raw, sought.carried, schema.roles)})
    measured = [column.in_observational for column in schema.covariates]
    count = rows.count(table, schema.arm_count, measured, int(rows.usable.sum()) - len(table))
    drawn = (
        table if marks is None else table.take(marked_rows(table.weights, marks[frame.index[0]]))
    )
    alike = sought.trial_keys is not None and bool(
        _linked(raw, sought.links).any()
        or screening_keys(schema, table).isin(sought.trial_keys).any()
    )
    rolls = []
    if sought.roll:
        rolls = [people.take_roll(coder.own(frame), rows, rows.usable, sought.roll, schema.roles)]
    return _Census(count, table.margins(schema), table.outcome_moments(), [drawn], alike, rolls)


def _carried(raw: RawTable, names: Mapping[str, str], roles: Roles) -> dict[str, np.ndarray]:
    """Clusters and people as keys, since codes would differ from batch to batch."""
    return {
        role: read_sampling_weights(raw, name, roles)
        if role == "sampling_weight"
        else read_keys(raw, name)
        for role, name in names.items()
    }


def _linked(raw: RawTable, links: Sequence[Link]) -> Mask:
    return np.any([np.zeros(len(raw), bool), *(link.partners(raw) >= 0 for link in links)], axis=0)


def _of_trial(
    schema: Schema,
    trial: Table,
    theirs: RawTable,
    findings: Findings,
    table: Table,
    raw: RawTable,
    thinning: int,
) -> Mask:
    return people.find_trial_people(schema, [table, trial], [raw, theirs], findings, thinning)


def _repeats(
    batches: Batches,
    coder: Coder,
    ours: RawTable,
    schema: Schema,
    other: Table,
    theirs: RawTable,
    find: Callable[..., Mask],
) -> dict[int, int]:
    """The rows that `find` takes for people of an `other` table, as `Coder.repeats`."""
    thinning = -(-ours.stands_for // sample_size(len(schema.covariates)))
    links = find_links(ours, theirs, schema.roles)
    watch = partial(_watched, coder, Watch.of(schema, other, [ours, theirs], thinning), links)
    frame = stacked(batches.fold(watch, operator.add, "Seeking repeated rows"))
    table, raw, _ = coder.read(frame)
    found = find(table, raw, thinning=thinning)
    return dict(zip(frame.index[found].tolist(), fingerprints(table.take(found)), strict=True))


def _watched(
    coder: Coder, watch: Watch, links: Sequence[Link], frame: pd.DataFrame
) -> list[pd.DataFrame]:
    table, raw, _ = coder.read(frame)
    return [raw.frame.iloc[np.flatnonzero(watch.keeps(table, raw) | _linked(raw, links))]]
