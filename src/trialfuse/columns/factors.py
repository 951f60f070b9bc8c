"""Reading a column as a factor, with one set of levels for both tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.cells import Cells
from trialfuse.errors import InputError
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import (
    DASHES,
    GAPS_AMONG_NUMBERS,
    listed,
    natural_order,
    quoted,
    value_key,
)

catalogue(
    {
        "merged_spellings": (
            "In {column!r}, <<spellings such as {spellings:list}|spellings that differ in case or"
            " spacing>> are read as one level. If they differ, give them distinct names with "
            "`recode`."
        ),
        "levels_differ": (
            "In {column!r}, <<only {tables[0]} has {only[0]:list5}, and only {tables[1]} has "
            "{only[1]:list5}|each table has levels that the other lacks>>. If some mean the same,"
            " use `recode`."
        ),
    }
)


def level_places(column: Column) -> dict[Label, int]:
    """The place of each level by `value_key`, and of the codes that stood for them in a file."""
    return dict(column.codes) | {value_key(level): i for i, level in enumerate(column.levels)}


def match_level(column: Column, value: Any) -> int:
    """The place of the level that a user means, whatever the case, spacing or number type."""
    place = level_places(column).get(value_key(value))
    if place is None:
        raise InputError(
            f"Column {column.name!r} has no level {quoted(value)}. "
            f"Use one of {listed(column.levels, 50)}."
        )
    return place


def harmonized(parts: Sequence[Cells]) -> list[Cells]:
    """Bare codes take the other table's labels, and a dash is a gap unless there is a plus."""
    labels = next((cells.labels for cells in parts if cells.labels), {})
    parts = [
        cells if cells.labels or not labels else replace(cells, labels=labels) for cells in parts
    ]
    texts = {value.strip() for cells in parts for value in cells.values if isinstance(value, str)}
    if texts & DASHES and not any(text.startswith("+") for text in texts):
        return [cells.without(lambda value: str(value).strip() in DASHES) for cells in parts]
    return parts


def level_keys(cells: Cells) -> list[Label]:
    """The distinct levels as `value_key`s, in the table's own order if it has one."""
    keys = [value_key(label) for label in cells.shown()]
    if cells.declared:
        return list(dict.fromkeys(keys))
    order = [natural_order(value_key(value)) for value in cells.values]
    return list(dict.fromkeys(keys[i] for i in sorted(range(len(keys)), key=order.__getitem__)))


def build_factor(parts: Sequence[Cells], findings: Findings) -> Column:
    """The levels of all tables: in a declared order, else by code, else in natural order."""
    name = parts[0].name
    spellings: dict[Label, Counter[Label]] = defaultdict(Counter)
    rank: dict[Label, Any] = {}
    for cells in parts:
        spelled = set(spellings)  # a level is shown as the first table that has it writes it
        for value, label, count in zip(cells.values, cells.shown(), cells.counts, strict=True):
            spellings[value_key(label)][label] += 0 if value_key(label) in spelled else count
            if cells.labels or value_key(label) not in rank:
                rank[value_key(label)] = natural_order(value_key(value))
    keys = sorted(spellings, key=rank.__getitem__)
    declared = [level_keys(cells) for cells in parts if cells.declared]
    keys = list(dict.fromkeys([*max(declared, key=len, default=[]), *keys]))
    levels = [min(spellings[k], key=lambda v: (-spellings[k][v], str(v))) for k in keys]
    if merged := [sorted(spellings[key], key=str) for key in keys if len(spellings[key]) > 1]:
        findings.note("merged_spellings", name, spellings=merged[0])
    return with_levels(parts, levels)


def with_levels(parts: Sequence[Cells], levels: Sequence[Label]) -> Column:
    """A factor that also knows the labelled codes, except those on which the files disagree."""
    places = {value_key(level): place for place, level in enumerate(levels)}
    meanings = defaultdict(set)
    for cells in parts:
        for code, text in cells.labels.items():
            meanings[code].add(places.get(value_key(text), -1))
    codes = [(code, min(found)) for code, found in meanings.items() if len(found) == 1]
    return Column(parts[0].name, tuple(levels), codes=tuple(c for c in codes if c[1] >= 0))


def coded_differently(parts: Sequence[Cells]) -> bool:
    """Whether the tables share no level, or each has two and they are not the same two."""
    if len(parts) < 2:
        return False
    first, second = (set(level_keys(cells)) for cells in parts)
    return not first & second or (len(first) == len(second) == 2 and first != second)


def code_mismatch(name: str, titles: Sequence[str], levels: Sequence[Sequence[Label]]) -> str:
    first, second = (sorted(set(each), key=natural_order) for each in levels)
    old = next((level for level in first if level not in second), first[0])
    return (
        f"Column {name!r} holds {listed(first)} in {titles[0]} but {listed(second)} in "
        f"{titles[1]}. Map them to one coding, as in "
        f"recode={{{'observational.' + name!r}: {{{quoted(old)}: ...}}}}."
    )


def mismatch_between(parts: Sequence[Cells]) -> str:
    titles = [cells.table.title for cells in parts]
    return code_mismatch(parts[0].name, titles, [cells.shown() for cells in parts])


def warn_of_unshared_levels(parts: Sequence[Cells], findings: Findings) -> None:
    """A small table may lack levels; if each has its own, some may be two names for one."""
    first, second = (set(level_keys(cells)) for cells in (parts[0], parts[-1]))
    if first - second and second - first:
        only = [sorted(keys, key=str) for keys in (first - second, second - first)]
        tables = [cells.table.title for cells in parts]
        findings.warn("levels_differ", parts[0].name, tables=tables, only=only)


def encode_factor(cells: Cells, column: Column, mend: str = "") -> Floats:
    places = level_places(column)
    numbers = not any(isinstance(level, str) for level in column.levels)
    gaps = {*(GAPS_AMONG_NUMBERS if numbers else DASHES), *map(value_key, column.ignored)}
    codes: list[float] = []
    for at, (value, label) in enumerate(zip(cells.values, cells.shown(), strict=True)):
        place = places.get(value_key(label))
        # A label that the fit never saw may stand for a bare code, but not for another label.
        if place is None and not column.codes:
            place = places.get(value_key(value))
        if place is None and value_key(label) not in gaps:
            raise InputError(
                f"{cells.cell(at)}, which is not among its levels {listed(column.levels, 50)}. "
                + (mend or "Use one of them, or leave the cell blank if the value is unknown.")
            )
        codes.append(np.nan if place is None else place)
    return cells.spread(codes)
