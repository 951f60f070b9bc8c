"""Reading a column as a factor, with one set of levels for both tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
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
    YES,
    exact_key,
    listed,
    natural_order,
    quoted,
    tidy,
    value_key,
)

OTHER_ARM = -1  # the code of a treatment that the trial did not test
_GENOTYPE = re.compile(r"(([a-z]\d?)[/|]?\2 ?)+", re.IGNORECASE)

catalogue(
    {
        "gap_spelling.words": (
            "Read {words:list} as missing in {column!r}. If one is a category, give it another "
            "name, as in recode={{{column!r}: {{{words[0]!r}: ...}}}}."
        ),
        "new_level": (
            "In {column!r}, the fit did not see <<{levels:list5}|some values>>, or too rarely to "
            "keep. Those rows are averaged over its known levels."
        ),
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


def _level_finder(column: Column) -> Callable[[Any], int | None]:
    """A value's place: by its exact spelling, else by any that only one level has, else as the
    code that stood for a level in a file."""
    exact = {exact_key(level): place for place, level in enumerate(column.levels)}
    keys = Counter(map(value_key, column.levels))
    loose = dict(column.codes) | {
        value_key(level): place
        for place, level in enumerate(column.levels)
        if keys[value_key(level)] == 1 and exact_key(level) == tidy(level)
    }
    return lambda value: (
        exact[key] if (key := exact_key(value)) in exact else loose.get(value_key(value))
    )


def match_level(column: Column, value: Any) -> int:
    """The place of the level that a user means, whatever the case, spacing or number type."""
    place = _level_finder(column)(value)
    if place is None:
        raise InputError(
            f"Column {column.name!r} has no level {quoted(value)}. "
            f"Use one of {listed(column.levels, 50)}."
        )
    return place


def harmonized(parts: Sequence[Cells]) -> list[Cells]:
    """Bare codes take the other table's labels, and dashes are gaps unless a value has a plus."""
    labels = next((cells.labels for cells in parts if cells.labels), {})
    parts = [
        cells if cells.labels or not labels else replace(cells, labels=labels) for cells in parts
    ]
    texts = {value.strip() for cells in parts for value in cells.values if isinstance(value, str)}
    if texts & DASHES and not any("+" in text for text in texts):
        return [cells.without(lambda value: str(value).strip() in DASHES) for cells in parts]
    return parts


def case_matters(parts: Sequence[Cells]) -> bool:
    """Whether a table has a genotype such as Aa beside AA or aa, or nothing else varies in it."""
    for cells in parts:
        texts = {value.strip() for value in cells.values if isinstance(value, str)}
        spellings = Counter(text.casefold() for text in texts)
        if len(spellings) == 1 < len(texts) == len(cells.values) and not spellings.keys() & YES:
            return True
        mixed = (text for text in texts if not (text.isupper() or text.islower()))
        if any(spellings[text.casefold()] > 1 and _GENOTYPE.fullmatch(text) for text in mixed):
            return True
    return False


def level_keys(cells: Cells) -> list[Label]:
    """The distinct levels as keys, in the table's own order if it has one."""
    keys = [cells.key(label) for label in cells.shown()]
    if cells.declared:
        return list(dict.fromkeys(keys))
    order = [natural_order(cells.key(value)) for value in cells.values]
    return list(dict.fromkeys(keys[i] for i in sorted(range(len(keys)), key=order.__getitem__)))


def build_factor(parts: Sequence[Cells], findings: Findings) -> Column:
    """The levels of all tables: in a declared order, else by code, else in natural order."""
    name = parts[0].name
    spellings: dict[Label, Counter[Label]] = defaultdict(Counter)
    rank: dict[Label, Any] = {}
    for cells in parts:
        spelled = set(spellings)  # a level is shown as the first table that has it writes it
        for value, label, count in zip(cells.values, cells.shown(), cells.counts, strict=True):
            spellings[cells.key(label)][label] += 0 if cells.key(label) in spelled else count
            if cells.labels or cells.key(label) not in rank:
                rank[cells.key(label)] = natural_order(cells.key(value))
    keys = sorted(spellings, key=rank.__getitem__)
    declared = [level_keys(cells) for cells in parts if cells.declared]
    keys = list(dict.fromkeys([*max(declared, key=len, default=[]), *keys]))
    levels = [min(spellings[k], key=lambda v: (-spellings[k][v], str(v))) for k in keys]
    if merged := [sorted(spellings[key], key=str) for key in keys if len(spellings[key]) > 1]:
        findings.note("merged_spellings", name, spellings=merged[0])
    words = sorted({word for cells in parts for word in cells.gap_words})
    if words and any(isinstance(level, str) for level in levels):
        findings.note("gap_spelling.words", name, words=words)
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


def _places(cells: Cells, column: Column) -> list[float | None]:
    """Each value's level; NaN for a gap, and None for a value that is neither."""
    find, ignored = _level_finder(column), set(map(value_key, column.ignored))
    numbers = not all(isinstance(level, str) for level in column.levels)
    gaps = GAPS_AMONG_NUMBERS | {"none"} if numbers else DASHES

    def place(value: Label) -> float | None:
        label = cells.labels.get(value_key(value), value) if cells.labels else value
        found = find(label)
        # A label that the fit never saw may stand for a bare code, but not for another label.
        if found is None and not column.codes:
            found = find(value)
        if found is not None:
            return found
        key = value_key(label)
        return OTHER_ARM if key in ignored else np.nan if key in gaps else None

    return list(map(place, cells.values))


def without_new_levels(cells: Cells, column: Column, findings: Findings) -> Cells:
    pairs = list(zip(cells.values, _places(cells, column), strict=True))
    if new := [value for value, place in pairs if place is None]:
        findings.warn("new_level", column.name, levels=new)
    return cells.with_values([None if place is None else value for value, place in pairs])


def encode_factor(cells: Cells, column: Column, mend: str = "") -> Floats:
    places = _places(cells, column)
    if None in places:
        raise InputError(
            f"{cells.cell(places.index(None))}, which is not among its levels "
            f"{listed(column.levels, 50)}. "
            + (mend or "Use one of them, or leave the cell blank if the value is unknown.")
        )
    return cells.spread(np.array(places, dtype=float))
