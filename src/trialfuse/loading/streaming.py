"""Reading and checking an observational table that is not held in memory.

The checks are those of a table in memory, run on a digest of all rows. It takes three passes: over
outcome, arm and weight, to learn which rows are usable; over those rows, to learn the covariates'
types; and over the typed rows, for their counts and margins.
"""

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.checks.codes import rows_with_codes
from trialfuse.checks.ids import person_columns, site_columns
from trialfuse.column import Column
from trialfuse.columns import names
from trialfuse.columns.arms import split_by_source
from trialfuse.columns.encoder import as_written
from trialfuse.columns.names import OBSERVATIONAL
from trialfuse.errors import InputError
from trialfuse.loading.census import Sizes, take_census
from trialfuse.loading.coder import Coder
from trialfuse.loading.digest import Digest, digest, stacked
from trialfuse.loading.inspection import (
    Inspection,
    inspect_keys,
    inspect_sources,
    inspect_tables,
    read_sources,
    wanted_keys,
)
from trialfuse.loading.load import accepted
from trialfuse.loading.people import require_design
from trialfuse.loading.register import Register
from trialfuse.reading.batches import Batches, batch_rows
from trialfuse.reading.dask_batches import DaskBatches
from trialfuse.reading.parquet import ParquetBatches, is_parquet
from trialfuse.reading.raw import RawTable
from trialfuse.reading.read import is_dask, needed_names
from trialfuse.tables.findings import Findings
from trialfuse.tables.limits import refuse_too_wide
from trialfuse.tables.margins import sample_size
from trialfuse.tables.roles import Roles
from trialfuse.tables.table import GIGABYTE, Dataset

_COPIES_IN_MEMORY = 10  # of a table's cells: as read, as typed, and in the basis's columns
_HEAD = 64  # rows of each batch, in which ids are sought
_EACH_OUTCOME = 16  # rows of each batch with each level, so that a rare one's copy is seen


def open_dataset(observational: Any, trial: Any, roles: Roles) -> Dataset:
    """As `load_dataset`, but a Dask frame or a Parquet table past `roles.memory` is streamed."""
    return accepted(inspect_or_stream(observational, trial, roles))


def inspect_or_stream(
    observational: Any,
    trial: Any,
    roles: Roles,
    register: Register | None = None,
    passed_over: Sequence[Any] = (),
) -> Inspection:
    """A streamed stack's rows are `passed_over` by their values of `source`."""
    findings, register = Findings(), register or Register()
    with findings.catching("unreadable_table"):
        batches = streamed_batches(observational, roles)
        if batches is None:
            return inspect_sources(observational, trial, roles, register)
        return _inspect(batches, trial, names.plain_roles(roles), findings, register, passed_over)
    return Inspection(findings)


def streamed_batches(source: Any, roles: Roles) -> Batches | None:
    batches: DaskBatches | ParquetBatches
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if is_dask(source):
        batches = DaskBatches.open(source)
    elif path and is_parquet(path) and os.path.exists(path):
        batches = ParquetBatches.open(path)
    else:
        return None
    roles = names.plain_roles(roles)
    needed = needed_names(batches.names, batches.rows, wanted_keys(roles))
    cells = batches.rows * len(needed)
    if not cells or (path and 8 * _COPIES_IN_MEMORY * cells <= roles.memory * GIGABYTE):
        return None
    refuse_too_wide(len(needed), "the table")
    if len(set(needed)) < len(needed):
        raise InputError("Several columns of the table have one name. Rename all but one.")
    return replace(batches.select(needed), size=batch_rows(len(needed), roles.memory))


def _headers(
    batches: Batches, trial: Any, roles: Roles, findings: Findings
) -> tuple[list[RawTable], Roles]:
    """Names are settled on a blank row, so that a misspelt one costs no pass."""
    return read_sources(pd.DataFrame(np.nan, [0], batches.names), trial, roles, findings)


def _inspect(
    batches: Batches,
    trial: Any,
    roles: Roles,
    findings: Findings,
    register: Register,
    passed_over: Sequence[Any],
) -> Inspection:
    raws, roles = _headers(batches, trial, roles, findings)
    if not raws:
        return Inspection(findings)
    coder = Coder(raws[0], passed_over=passed_over)
    if roles.source:
        coder, raws = _split(batches, coder, roles.source, roles)
    require_design(raws, roles)
    raws = names.with_own_rules(raws, roles)
    covariates = names.covariate_names(raws, roles, findings)
    for code, name in (("outcome", roles.outcome), ("treatment", roles.treatment)):
        with findings.catching(code, str(name)):
            if name is not None:
                names.require(raws[0], name)
    if findings.errors:
        return Inspection(findings)
    keys = [name for name in names.key_names(roles) if name in raws[0].places]
    read = [name for name in (*keys, *covariates) if name in raws[0].places]
    # Columns outside the model are read only if they might show that a row is the trial's.
    read += [n for n in raws[-1].places if len(raws) == 2 and raws[0].has(n)]
    if ids := person_columns(raws[0], roles):
        read += [*ids, *site_columns(raws[0], roles)]
    batches, coder = _narrowed(batches, replace(coder, header=raws[0]), list(dict.fromkeys(read)))

    key_batches, key_coder = _narrowed(batches, coder, keys)
    of_keys = key_batches.fold(partial(_key_digest, key_coder), operator.add, "Reading outcomes")
    keyed = _as_raw(key_coder.header, of_keys.frame, [of_keys])
    early = Findings()
    seen = inspect_keys([keyed, *raws[1:]], roles, early)[0]
    if early.errors or not seen.outcome:
        return Inspection(Findings([*findings, *early]))
    weighted = roles.weights in keys and keyed.column(str(roles.weights)).notna().any()
    weights = Column(str(roles.weights)) if weighted else None
    further = {role: as_written(keyed, column) for role, column in seen.outcome.further.items()}
    outcome = replace(seen.outcome, column=as_written(keyed, seen.outcome.column), further=further)
    typed = (seen.arms[0] if seen.arms else None, weights)
    coder = replace(
        coder, outcome=outcome, keys=tuple(key and as_written(keyed, key) for key in typed)
    )

    forced = covariates if roles.tabulated else [*roles.factors, *coder.header.rules]
    places = coder.header.places
    tallied = frozenset(places[name] for name in (*keys, *forced) if name in places)
    share = sample_size(len(places)) / batches.rows
    survey = partial(_survey, coder, tallied, share, of_keys.frame.index)
    found = batches.fold(survey, operator.add, "Reading covariates")
    # The keys come first among the columns, and their counts are those of all rows.
    frame = stacked([found.digest.frame, *found.frames])
    raw = _as_raw(coder.header, frame, [found.digest, of_keys])
    raw = replace(raw, stands_for=sum(rows for rows, _ in found.sizes.values()))
    finish = partial(take_census, register, batches, coder, found.sizes)
    seen = inspect_tables([raw, *raws[1:]], covariates, roles, findings, finish)
    read_rows = batches.rows - (len(raws[1]) if roles.source else 0)
    if seen.dataset:
        read_rows = seen.dataset.counts["observational"].read
    return replace(seen, rows=(read_rows, *seen.rows[1:]), sampled=True)


def _narrowed(batches: Batches, coder: Coder, kept: Sequence[str]) -> tuple[Batches, Coder]:
    """With only some columns, by their final names."""
    header = coder.header
    for name in kept:
        header.column(name)  # refuses a name that several have
    stored = batches.names
    narrow = batches.select([stored[header.places[name]] for name in kept])
    places = {name: place for place, name in enumerate(kept)}
    header = replace(header, frame=pd.DataFrame(columns=kept), names=list(kept), places=places)
    return narrow, replace(coder, header=header)


def source_column(batches: Batches, roles: Roles) -> RawTable:
    """A row for each value that tells a stack's sources apart."""
    header = names.with_rules(_headers(batches, None, roles, Findings())[0][0], "", roles)
    names.require(header, str(roles.source))
    column, reader = _narrowed(batches, Coder(header), [str(roles.source)])
    found = column.fold(partial(_key_digest, reader), operator.add, "Finding the trial")
    return replace(reader.header, frame=found.frame)


def _split(batches: Batches, coder: Coder, name: str, roles: Roles) -> tuple[Coder, list[RawTable]]:
    """The trial's rows out of a stacked table."""
    header = names.with_rules(coder.header, "", roles)
    trial = split_by_source(source_column(batches, roles), name, roles)[1]
    coder = replace(coder, trial_rows=(name, trial.column(name).unique().tolist()))
    frame = stacked(batches.fold(partial(_trial_rows, coder), operator.add, "Reading the trial"))
    return coder, [
        replace(header, title=OBSERVATIONAL),
        replace(header, frame=frame, title=trial.title),
    ]


def _trial_rows(coder: Coder, frame: pd.DataFrame) -> list[pd.DataFrame]:
    return [frame.iloc[np.flatnonzero(coder.in_trial(frame))]]


def _key_digest(coder: Coder, frame: pd.DataFrame) -> Digest:
    return digest(coder.own(frame).frame, range(frame.shape[1]))


def _as_raw(header: RawTable, frame: pd.DataFrame, digests: Sequence[Digest]) -> RawTable:
    """A later digest's word on a column replaces an earlier one's."""
    frequencies: dict[int, Any] = {}
    for each in digests:
        later = {at: counts for at, counts in frequencies.items() if at >= each.frame.shape[1]}
        frequencies = later | each.frequencies(frame.index)
    return replace(header, frame=frame, frequencies=frequencies)


@dataclass(frozen=True)
class _Survey:
    digest: Digest  # of the usable rows
    # A sample of them, the rows in the digest of the keys, and some with codes.
    frames: list[pd.DataFrame]
    sizes: Sizes

    def __add__(self, other: "_Survey") -> "_Survey":
        frames = self.frames + other.frames
        return _Survey(self.digest + other.digest, frames, self.sizes | other.sizes)


def _survey(
    coder: Coder, tallied: frozenset[int], share: float, known: pd.Index, frame: pd.DataFrame
) -> _Survey:
    raw, rows = coder.usable(frame)
    first = int(frame.index[0])
    drawn = np.random.default_rng(first).random(len(raw)) < share
    drawn[:_HEAD] = True
    if coder.outcome and coder.outcome.levels:
        outcome = rows.outcome[rows.usable]
        for level in np.unique(outcome):
            drawn[np.flatnonzero(outcome == level)[:_EACH_OUTCOME]] = True
    frames = [raw.frame.iloc[np.flatnonzero(drawn)], frame[frame.index.isin(known)]]
    own = coder.own(frame)
    frames += [own.frame.iloc[list(rows_with_codes(own, name).values())] for name in own.rules]
    sizes = {first: (len(raw), float(rows.weights[rows.usable].sum()))}
    return _Survey(digest(raw.frame, tallied), frames, sizes)
