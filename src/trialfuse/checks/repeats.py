"""Finding the trial's own people in the observational table where no id shows them.

Equal rows also arise by chance. Among the patterns of values that exactly two rows have, let
`across` count those with one row in each table, and `within` those with both in one. For
independent samples from any two populations, the Cauchy-Schwarz inequality on Poisson counts gives
E[across] <= 2 sqrt(E[within the first] E[within the second]). Only a clear excess is a repeat.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.columns.names import key_names
from trialfuse.columns.numeric import quick_numbers
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.table import Schema, Table

_SCREENED = 16
_MOST_EXTRAS = 30
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_repeats(
    schema: Schema, tables: Sequence[Table], raws: Sequence[RawTable], thinning: int = 1
) -> Mask:
    """Which observational rows are copies of the trial's.

    With `thinning`, the first table holds only the rows that a `Watch` kept.
    """
    size, shared = len(tables[0]), _shared_places(schema)
    if not screening_keys(schema, tables[0]).isin(screening_keys(schema, tables[1])).any():
        return np.zeros(size, dtype=bool)
    both = tables[0].stack(tables[1])
    people, events = _people(shared, both), _events(both)
    keys = _joined(people, events)
    found = _repeats(people, keys, both, size, thinning)
    if not found.any():
        columns = [both.outcome, *(both.values[place] for place in shared)]
        found = _rare_twins(people, keys, columns, size, thinning)
    if not found.any() and (extras := _measurements(schema, raws)):
        people = np.concatenate(
            [
                _measured(raw, extras, part)
                for raw, part in zip(raws, np.split(people, [size]), strict=True)
            ]
        )
        found = _repeats(people, _joined(people, events), both, size, thinning)
    return found


def screening_keys(schema: Schema, table: Table) -> "pd.Series[int]":
    """Two tables that share none of these share no row."""
    return pd.Series(_joined(_people(_shared_places(schema)[:_SCREENED], table), _events(table)))


@dataclass(frozen=True)
class Watch:
    """Picks the rows that `find_repeats` needs from each part of a streamed table: those like a
    trial row, and one pattern in `thinning` of the others, to show how often rows tie by chance."""

    shared: list[int]
    extras: list[str]
    patterns: list[tuple[Ints, "pd.Series[float]"]]  # the trial's people, and its people by key
    thinning: int

    @staticmethod
    def of(schema: Schema, trial: Table, raws: Sequence[RawTable], thinning: int) -> "Watch":
        shared, extras = _shared_places(schema), _measurements(schema, raws)
        patterns = [
            (people, pd.Series(trial.weights).groupby(keys).sum())
            for people, keys in _views(shared, extras, trial, raws[1])
        ]
        return Watch(shared, extras, patterns, thinning)

    def keeps(self, table: Table, raw: RawTable) -> Mask:
        kept = np.zeros(len(table), dtype=bool)
        views = _views(self.shared, self.extras, table, raw)
        for (people, keys), (known, counts) in zip(views, self.patterns, strict=True):
            rows = np.flatnonzero(pd.Index(people).isin(known) | _drawn(people, self.thinning))
            # Three rows show that a pattern is common, and no more than the trial has can go.
            most = counts.reindex(keys[rows], fill_value=0).to_numpy() + 3
            kept[rows[_ranks(keys[rows]) < most]] = True
        return kept


def _views(
    shared: Sequence[int], extras: Sequence[str], table: Table, raw: RawTable
) -> list[tuple[Ints, Ints]]:
    people, events = _people(shared, table), _events(table)
    views = [people, _measured(raw, extras, people)] if extras else [people]
    return [(each, _joined(each, events)) for each in views]


def _shared_places(schema: Schema) -> list[int]:
    return [i for i, c in enumerate(schema.covariates) if c.in_observational and c.in_trial]


def _people(places: Sequence[int], table: Table) -> Ints:
    return _hashed([table.values[at] for at in places], np.zeros(len(table), dtype=np.uint64))


def _events(table: Table) -> Ints:
    return _hashed([table.outcome], table.arm.astype(np.uint64) + np.uint64(1))


def _measured(raw: RawTable, names: Sequence[str], people: Ints) -> Ints:
    found = (quick_numbers(raw, name) for name in names)
    return _hashed([numbers for numbers in found if numbers is not None], people)


def _drawn(people: Ints, thinning: int) -> Mask:
    return (people * _MIXER >> np.uint64(32)) % np.uint64(thinning) == 0


def _ranks(keys: Ints) -> Ints:
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()


def _hashed(columns: Sequence[Floats], start: Ints) -> Ints:
    """Single precision, since one file may store a number so and the other print it."""
    keys = start.copy()
    with np.errstate(over="ignore"):
        for values in columns:
            single = values.astype(np.float32) + np.float32(0)
            single[np.isnan(single)] = np.nan
            keys *= _MIXER
            keys ^= keys >> np.uint64(29)
            keys += single.view(np.uint32)
    return keys


def _joined(people: Ints, events: Ints) -> Ints:
    return _hashed([np.zeros(len(people))], people) + events


def _patterns(keys: Ints, weights: Floats, size: int) -> tuple[Ints, Floats, Floats]:
    """Each row's pattern, and each pattern's people in the two tables."""
    codes, distinct = pd.factorize(keys)
    first, second = (
        np.bincount(codes[part], weights[part], len(distinct))
        for part in (slice(size), slice(size, None))
    )
    return codes, np.asarray(first, float), np.asarray(second, float)


def _chance_limit(first: Floats, second: Floats, worth: Floats, errors: float = 4.0) -> float:
    """More pairs across the tables than this are not chance: a generous bound on their expected
    number, and some standard `errors`. Each pattern of the first table stands for `worth`."""
    within = [worth[(first == 2) & (second == 0)].sum(), ((second == 2) & (first == 0)).sum()]
    expected = 2 * np.prod(np.sqrt(within) + 1.5)
    return float(expected + errors * np.sqrt(expected))


def _repeats(people: Ints, keys: Ints, both: Table, size: int, thinning: int) -> Mask:
    arm, weights = both.arm, both.weights
    codes, first, second = _patterns(keys, weights, size)
    across = (first == 1) & (second == 1)
    if not across.any():
        return np.zeros(size, dtype=bool)
    # Tables may share a design. Then matching covariates come with other arms and outcomes too.
    bare, bare_first, bare_second = _patterns(people, weights, size)
    paired = ((bare_first == 1) & (bare_second == 1))[bare[size:]]
    discordant = (paired & ~across[codes[size:]]).sum()
    worth, bare_worth = np.zeros(len(first)), np.zeros(len(bare_first))
    worth[codes] = bare_worth[bare] = thinning * _drawn(people, thinning)
    if discordant > max(_chance_limit(bare_first, bare_second, bare_worth), 0.05 * across.sum()):
        return np.zeros(size, dtype=bool)
    arms = np.zeros(len(first), dtype=int)
    arms[codes] = arm
    surplus = np.zeros(len(first))
    everywhere = across.sum() > _chance_limit(first, second, worth)
    for code in np.unique(arms[across]):
        here = arms == code
        pairs = (across & here).sum()
        share = pairs / (pairs + (here & (first == 0) & (second == 1)).sum())
        # Once the tables are known to share people, an arm need not prove that again.
        limit = _chance_limit(first[here], second[here], worth[here], 0.0 if everywhere else 4.0)
        if pairs > limit or (everywhere and share > 0.9):
            # In a common pattern, as many rows go as that share of the trial's.
            surplus[here] = np.where(across, 1, np.round(share * second))[here]
    if not surplus.any():
        return np.zeros(size, dtype=bool)
    found = _ranks(codes[:size]) < surplus[codes[:size]]
    # Removing rows from one arm mostly by guess would bias what is left.
    if found.sum() > 3 * across.sum() and not np.isin(arm[:size], arm[:size][found]).all():
        raise InputError(
            "Some rows of the observational table seem to be the trial's own, but these covariates "
            "are too coarse to tell which. Remove the trial's people from that table, give both "
            "tables an id column, or name more covariates."
        )
    return found


def _rare_twins(
    people: Ints, keys: Ints, columns: Sequence[Floats], size: int, thinning: int
) -> Mask:
    """Even a few equal rows are repeats where rows never tie and their values are rare."""
    codes, first, second = _patterns(keys, np.ones(len(keys)), size)
    twins = ((first == 1) & (second == 1))[codes[:size]]
    # No other two rows may share even their covariates.
    if not twins.any() or len(pd.unique(people)) < len(keys) - twins.sum():
        return np.zeros(size, dtype=bool)
    log_expected = np.full(twins.sum(), np.log(thinning * size * (len(keys) - size)))
    for values in columns:
        same = pd.factorize(values.astype(np.float32), use_na_sentinel=False)[0]
        log_expected += np.log(np.bincount(same)[same[:size][twins]] / len(keys))
    twins[twins] = log_expected < np.log(1e-4)
    return twins


def _shared_names(schema: Schema, raws: Sequence[RawTable]) -> list[str]:
    used = {*key_names(schema.roles), *(column.name for column in schema.covariates)}
    return [n for n in raws[0].places if n in raws[1].places and n not in used]


def _measurements(schema: Schema, raws: Sequence[RawTable]) -> list[str]:
    """Columns outside the model that tell people apart: those with fractions in both tables."""
    found = []
    for name in _shared_names(schema, raws)[:_MOST_EXTRAS]:
        with suppress(InputError):
            parts = [quick_numbers(raw, name) for raw in raws]
            usable = [part for part in parts if part is not None and (part > np.floor(part)).any()]
            if len(usable) == 2:
                found.append(name)
    return found
