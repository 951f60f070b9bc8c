"""Covariates that would make an answer wrong: ids, copies of the treatment, codes for gaps.

Each check first screens all columns at once, on a sample or on their extremes, and reads a whole
column only to confirm a suspicion.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, sums_by
from trialfuse.column import Column, Label
from trialfuse.columns.gap_codes import gap_codes, is_usual_code
from trialfuse.tables.spelling import has_id_name
from trialfuse.tables.table import Table

_SAMPLE = 64
_ENOUGH = 10  # rows in the rarer class before a perfect match is more than chance
_MOST_CLASSES = 20


def find_ids(columns: Sequence[Column], table: Table, size: int) -> Iterator[int]:
    """Whole numbers that hardly repeat, and are named like an id or number the rows. The table
    may be the digest of one with `size` rows."""
    values, rows = table.values, len(table)
    if rows < 2 * _ENOUGH:
        return
    head = np.sort(values[:, :_SAMPLE], axis=1)
    varied = (np.diff(head, axis=1) > 0).mean(axis=1) > 0.8
    for place in np.flatnonzero(varied & (head == np.floor(head)).all(axis=1)).tolist():
        if columns[place].is_factor:
            continue
        row = values[place]
        if has_id_name(columns[place].name):
            is_id = len(np.unique(row)) > 0.8 * rows
        else:  # a table of counts has one row for each age, say
            numbered = (np.diff(row) > 0).all() and np.ptp(row) < 10 * size
            shuffled = np.ptp(row) == size - 1 and len(np.unique(row)) == rows
            is_id = bool((numbered or shuffled) and (table.weights == 1).all())
        if is_id:
            yield place


def find_copies(values: Floats, target: Floats) -> Iterator[tuple[int, bool]]:
    """Covariates that are a function of the arm or whose few values fix it; and if both."""
    if len(target) < 2 * _ENOUGH:
        return
    classes = np.flatnonzero(np.bincount(target.astype(int)))
    each = max(4, _SAMPLE // len(classes))
    rows = np.concatenate([np.flatnonzero(target == code)[:each] for code in classes])
    follows, fixes = _relations(values[:, rows], target[rows])
    for place in np.flatnonzero(follows | fixes):
        known = np.flatnonzero(~np.isnan(values[place]))
        known = known[np.argsort(target[known], kind="stable")]
        row, goal = values[place, known], target[known]
        if len(known) < 2 * _ENOUGH:
            continue
        follows_all, fixes_all = (found[0] for found in _relations(row[None], goal))
        if not (follows_all or fixes_all):
            continue
        counts, goal_counts = (np.unique(each, return_counts=True)[1] for each in (row, goal))
        if len(known) - max(counts.max(), goal_counts.max()) < _ENOUGH:
            continue
        if follows_all or len(counts) <= min(_MOST_CLASSES, len(known) / _ENOUGH):
            yield int(place), bool(follows_all and len(counts) == len(goal_counts))


def _relations(values: Floats, target: Floats) -> tuple[Mask, Mask]:
    """For rows in the target's order: does each covariate follow from it, and does each fix it?"""
    steps = np.diff(values, axis=1)
    follows = ~(np.abs(steps[:, np.diff(target) == 0]) > 0).any(axis=1)
    order = np.argsort(values, axis=1)
    tied = np.diff(np.take_along_axis(values, order, axis=1), axis=1) == 0
    fixes = ~(tied & (np.diff(target[order], axis=1) != 0)).any(axis=1)
    return np.asarray(follows), fixes & (tied.sum(axis=1) >= min(_ENOUGH, values.shape[1] // 2))


_MOST_INDICATORS = 50  # for one factor, since each takes a row as long as the table


def leading_levels(
    columns: Sequence[Column], interest: Callable[[int, int], Floats]
) -> dict[int, Ints]:
    """By factor, its levels or, of very many, those of most `interest(place, number of levels)`."""
    return {
        place: np.arange(count)
        if count <= _MOST_INDICATORS
        else np.sort(np.argsort(-interest(place, count), kind="stable")[:_MOST_INDICATORS])
        for place, column in enumerate(columns)
        if (count := len(column.levels))
    }


def people_by_level(codes: Floats, weights: Floats, count: int) -> Floats:
    known = ~np.isnan(codes)
    return sums_by(codes[known].astype(np.intp), weights[known], count)


def indicators(values: Floats, levels: Mapping[int, Ints]) -> tuple[Floats, Ints]:
    """Numeric covariates as they are, then a 0/1 row for each of the factors' `levels`; and each
    row's covariate."""
    numeric = np.setdiff1d(np.arange(len(values)), list(levels)).astype(np.intp)
    if not levels:
        return values, numeric
    owners = np.append(numeric, np.repeat(list(levels), list(map(len, levels.values()))))
    rows = [
        np.where(np.isnan(values[at]), np.nan, values[at] == codes[:, None])
        for at, codes in levels.items()
    ]
    return np.concatenate([values[numeric], *rows]), owners


def find_missing_codes(
    values: Floats, low: Floats, high: Floats
) -> Iterator[tuple[int, list[Label]]]:
    """Each column's `gap_codes`. A column whose `high` is NaN is passed over."""
    suspected = (is_usual_code(high) | (is_usual_code(low) & (low < 0))) & ~np.isnan(high)
    for place in np.flatnonzero(suspected).tolist():
        known = values[place][~np.isnan(values[place])]
        if len(known) >= 2 * _ENOUGH and (
            codes := gap_codes(*np.unique(known, return_counts=True))
        ):
            yield place, codes
