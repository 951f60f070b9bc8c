"""Reading a column as numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.cells import Cells, read_cells, stored_rules
from trialfuse.errors import InputError
from trialfuse.reading.number_text import OTHER_MARK, proven_marks, readings
from trialfuse.reading.raw import TWICE, RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import GAPS_AMONG_NUMBERS, value_key

FEW_VALUES = 10
LARGEST = 1e100  # squares and their sums must stay finite
_SAMPLE = 2000

catalogue(
    {
        "gap_spelling": (
            "Read {words:list} as missing in {cells:#cell} of {column!r}. Use `recode` if it "
            "means a number."
        ),
    }
)


def plain_places(table: RawTable, names: Sequence[str]) -> list[int]:
    """Each column's place if it is stored as numbers that need no further reading, else -1."""
    plain = [dtype.kind in "iuf" for dtype in table.frame.dtypes.tolist()]
    places = [TWICE if name in table.rules else table.places.get(name, TWICE) for name in names]
    return [at if at >= 0 and plain[at] and at not in table.labels else -1 for at in places]


def plain_block(table: RawTable, places: Sequence[int]) -> Floats:
    """(columns, rows), in one pass."""
    block = table.frame.iloc[:, list(places)].to_numpy(dtype=float)
    return np.require(block.T, requirements=["C", "W"])


def quick_numbers(table: RawTable, name: str, decimal: str = "") -> Floats | None:
    """The column without work on single values, if it is clean; otherwise None."""
    series, rules = table.column(name), stored_rules(table, name)
    if any(new is not None for new in rules.values()) or table.places[name] in table.labels:
        return None
    numbers = None
    if series.dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
    elif series.dtype.kind == "U" or isinstance(series.dtype, pd.StringDtype):
        decimal = decimal or table.decimal or ("?" if table.semicolons else ".")
        if (name, decimal) not in table.parsed:
            table.parsed[name, decimal] = _cast(pa.array(series), decimal)
        numbers = table.parsed[name, decimal]
    if numbers is None or not rules:
        return numbers
    codes = [key for key in map(value_key, rules) if not isinstance(key, str)]
    return np.where(np.isin(numbers, codes), np.nan, numbers)


def _cast(texts: pa.Array, decimal: str) -> Floats | None:
    try:
        for part in (texts[:20], texts):  # a cast that fails is slow, so fail on a few
            if decimal != "." and pc.any(pc.match_substring(part, ".")).as_py():
                return None
            plain = pc.replace_substring(part, ",", ".") if decimal == "," else part
            gaps = pc.is_in(plain, pa.array(["", "NA"], texts.type))
            numbers = pc.if_else(gaps, None, plain).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.to_numpy(zero_copy_only=False)


def without_number_gaps(parts: Sequence[Cells], findings: Findings) -> list[Cells]:
    """Among numbers, words such as `unknown` are gaps. `None` may mean zero on a short scale."""
    values = [value for cells in parts for value in cells.values[:_SAMPLE]]
    numbers = {value_key(value) for value in values if readings(value)}
    gaps = GAPS_AMONG_NUMBERS | ({"none"} if len(numbers) > FEW_VALUES else set())
    words = {value_key(value) for value in values} - numbers
    if not numbers or (words - gaps and len(numbers) <= FEW_VALUES):
        return list(parts)
    kept = [cells.without(lambda v: isinstance(v, str) and value_key(v) in gaps) for cells in parts]
    if lost := sum(int(a.counts.sum() - b.counts.sum()) for a, b in zip(parts, kept, strict=True)):
        seen = {value_key(value) for cells in parts for value in cells.values}
        words_read = sorted(seen & gaps, key=str)
        findings.note("gap_spelling", parts[0].name, words=words_read, cells=lost)
    return kept


def are_numbers(parts: Sequence[Cells]) -> bool:
    """Whether the values are meant as numbers, so that any other among them is a typo."""
    numbers: set[Label] = set()
    rows = {True: 0, False: 0}
    rarest_word, with_units, words = np.inf, 0, 0
    for cells in parts:
        for value, count in zip(cells.values[:_SAMPLE], cells.counts.tolist(), strict=False):
            found = readings(value)
            rows[bool(found)] += count
            if found:
                numbers.add(value_key(value))
            else:
                rarest_word, words = min(rarest_word, count), words + 1
                with_units += _has_unit(str(value))
    if not words or len(numbers) > 2 * FEW_VALUES or with_units > max(2 * FEW_VALUES, words / 2):
        return True
    # A category such as "4+" recurs; a typo hardly does.
    return rows[True] >= 3 * rows[False] and (len(numbers) > FEW_VALUES or rarest_word < 3)


def _has_unit(text: str) -> bool:
    number = text.strip().lstrip("$€£<>").rstrip("abcdefghijklmnopqrstuvwxyzLµ°CF%/²€ ")
    return bool(readings(number))


def with_number_style(table: RawTable, column: Column) -> Column:
    """The column with the decimal mark that the user, its values or the rest of its table show,
    or failing those with its own. The mark is "?" where they show that it could be either."""
    marked: list[str] = []
    if quick_numbers(table, column.name, table.decimal or column.decimal) is None:
        values = read_cells(table, column.name).values
        marked = [v for v in values if isinstance(v, str) and ("," in v or "." in v)]
    proven = proven_marks(marked)
    as_fitted = marked and column.decimal and all(column.decimal in value for value in marked)
    if table.decimal_stated or not (proven or as_fitted):
        proven = {table.decimal} - {""}
    if len(proven) > 1 or (table.semicolons and not (proven or column.decimal)):
        return replace(column, decimal="?", grouped=False)
    if not proven:
        return column
    decimal = proven.pop()
    grouped = any(OTHER_MARK[decimal] in value for value in marked)
    shown = decimal == "," or grouped or table.decimal == ","
    return replace(column, decimal=decimal if shown else "", grouped=grouped)


def encode_numbers(cells: Cells, column: Column) -> Floats:
    """Each value is read by itself and by the column's style, never by its neighbours."""
    decimal = column.decimal or "."
    grouped = column.grouped or decimal == cells.table.decimal
    numbers = []
    for place, value in enumerate(cells.values):
        found = set((by_mark := readings(value)).values())
        if len(found) == 1:
            numbers.append(found.pop())
        elif found and decimal in by_mark and (decimal in str(value) or grouped):
            numbers.append(by_mark[decimal])
        elif found:
            raise InputError(
                f"{cells.cell(place)}, which could be {min(found, key=abs):g} or "
                f"{max(found, key=abs):g}. Name the decimal mark with decimal='.' or decimal=',', "
                "or write the number without separating thousands."
            )
        elif value_key(value) in GAPS_AMONG_NUMBERS or value_key(value) == "none":
            numbers.append(np.nan)
        else:
            raise InputError(
                f"{cells.cell(place)}, which is not a number. Mend the cell, declare it in "
                "`missing` or `recode`, or name the column in `factors` if it holds categories."
            )
    return cells.spread(numbers)


def refuse_infinite(table: RawTable, name: str, numbers: Floats) -> None:
    if (huge := np.abs(numbers) > LARGEST).any():
        raise InputError(
            f"{table.cell(name, int(huge.argmax()))}, which is infinite or too large to compute "
            "with. Mend the cell, or leave it blank if the value is unknown."
        )
