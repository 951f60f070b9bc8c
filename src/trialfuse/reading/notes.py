"""Rows that are no people: wording or units under the header, and notes or totals at the end."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialfuse.arrays import Ints
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.reading.grid import HEAD_ROWS, filled, is_blank, is_number, is_remark, is_words
from trialfuse.reading.number_text import readings
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import DASHES, GAPS_AMONG_NUMBERS, fold, is_gap, listed, value_key

_MOST_HEADINGS, _MOST_NOTES = 4, 30
_FEWEST_ROWS = 10  # below which levels need not recur, nor sums be told from values
_TOTAL = r"\s*(.+\s)?(sub[- ]?)?(totals?|totale|totaal|gesamt|summe|sum|mean|average)(\s.*|:.*)?"
_STATISTIC = r"(median|count|overall|all|sd|min|max)( ?[(:].*)?"  # which could also be a name
_LABEL_COLUMNS = 3  # a spreadsheet writes "Subtotal" at the left of its row
Known = Mapping[int, Collection[Label]]  # by place, the `value_key`s that a fit found in people

catalogue(
    {
        "headings": (
            "Left out {rows:#row} of wording or units under the header of {table}<<: "
            "{cells:list3}|>>."
        ),
        "footer": (
            "Left out {rows:#row} of notes or totals at the end of {table}<<, from row {row}: "
            "{cells:list3}|>>."
        ),
    }
)


def without_notes(table: RawTable, known: Known | None = None) -> RawTable:
    """A file's notes are left out. A frame's rows are the caller's, so its headings are refused."""
    frame, findings, known = table.frame, Findings(table.findings), known or {}
    if table.starts_file and (count := _count_headings(frame.head(HEAD_ROWS), known)):
        cells = [cell for cell in filled(frame.iloc[0].tolist()) if isinstance(cell, str)]
        if not table.from_grid:
            raise InputError(
                f"The first rows of {table.title} hold {listed(cells, 3)}, like a second header "
                f"with wording or units. Drop the first {count}."
            )
        findings.note("headings", rows=count, table=table.title, cells=cells)
        frame = frame.iloc[count:]
    if table.from_grid and table.ends_file and (count := _count_notes(frame, known)):
        row, cells = frame.index[-count], filled(frame.iloc[-count].tolist())
        findings.note("footer", rows=count, table=table.title, row=row, cells=cells)
        frame = frame.iloc[:-count]
    return table if frame is table.frame else replace(table, frame=frame, findings=tuple(findings))


def marked_as_totals(table: RawTable) -> Iterator[tuple[int, Ints, bool]]:
    """Each column with a few cells such as "Subtotal": its place, their rows, and whether its other
    cells are ids or blank. Elsewhere the word may be a level, as with a total gastrectomy."""
    for place, (_, cells) in enumerate(table.frame.iloc[:, :_LABEL_COLUMNS].items()):
        if cells.dtype.kind not in "OU" or isinstance(cells.dtype, pd.CategoricalDtype):
            continue
        texts = cells.astype("string[pyarrow]")
        marked = pc.match_substring_regex(pa.array(texts), f"^{_TOTAL}$", ignore_case=True)
        rows = np.flatnonzero(marked.fill_null(False))
        if 0 < len(rows) <= len(texts) / 4:
            rest = texts.iloc[np.setdiff1d(np.arange(min(len(texts), 1000)), rows)].dropna()
            others = filled(rest.tolist())
            numbered = all(re.fullmatch(r"\S*\d\S*", text) for text in others)
            yield place, rows, numbered and len(set(others)) >= min(len(others), 2 * _FEWEST_ROWS)


def _is_empty(cell: Any) -> bool:
    if not isinstance(cell, str):
        return pd.isna(cell) is True
    return is_gap(cell) or value_key(cell) in {*GAPS_AMONG_NUMBERS, "none"}


def _count_headings(head: pd.DataFrame, known: Known) -> int:
    """A heading holds only text that no row below repeats, and stands over a column of numbers or
    over two of levels."""
    for count in range(min(_MOST_HEADINGS, len(head) - 1)):
        row = dict(enumerate(head.iloc[count].tolist()))
        cells = {place: cell for place, cell in row.items() if not _is_empty(cell)}
        # A dash stands for "no unit", where the row holds nothing else.
        cells = cells or {place: cell for place, cell in row.items() if str(cell) in DASHES}
        for place, cell in cells.items():
            if (
                not isinstance(cell, str)
                or readings(cell)
                or value_key(cell) in known.get(place, ())
            ):
                return count
        weight = 0
        for place, cell in cells.items():
            below = [v for v in head.iloc[count + 1 :, place].tolist() if not _is_empty(v)]
            if value_key(cell) in map(value_key, below):
                return count
            weight += _unlikeness(cell, below)
        if weight < 2 or head.shape[1] == 1:
            return count
    return max(min(_MOST_HEADINGS, len(head) - 1), 0)


def _unlikeness(cell: str, below: Sequence[Any]) -> int:
    """2 for a word over numbers, 1 for one over recurring levels."""
    numbers = list(map(is_number, below))
    if any(numbers[:_MOST_HEADINGS]) and np.mean(numbers[numbers.index(True) :]) > 0.9:
        return 0 if re.match(r"\W*\d[^a-z]*.{0,3}$", cell, re.IGNORECASE) else 2  # as 4O, or >89
    rest = Counter(map(str, below[_MOST_HEADINGS:]))
    return int(rest.total() >= max(_FEWEST_ROWS, 4 * len(rest)))


def _count_notes(frame: pd.DataFrame, known: Known) -> int:
    """How many of the last rows are totals, or a few words that their columns hold nowhere else."""
    count = 0
    while count < min(_MOST_NOTES, len(frame) - 1):
        row, above = frame.iloc[-1 - count].tolist(), frame.iloc[: -1 - count]
        cells = {place: cell for place, cell in enumerate(row) if not is_blank(cell)}
        words = {place: cell for place, cell in cells.items() if is_words(cell)}
        labels = [cell for cell in words.values() if not is_gap(cell)]
        total = len(labels) == 1 and re.fullmatch(_TOTAL, fold(labels[0]))
        statistic = len(labels) == 1 and re.fullmatch(_STATISTIC, fold(labels[0]))
        remark = labels and is_remark(row) and 2 * len(cells) <= max(len(row), 2)
        if not (total or statistic or remark or _is_sum(cells, above)):
            break
        if any(
            value_key(cell) in known.get(place, ())
            or (above.iloc[:, place] == cell).any()
            or (not total and _is_like(cell, above.iloc[:HEAD_ROWS, place].tolist()))
            for place, cell in words.items()
            if not is_gap(cell)
        ):
            break
        count += 1
    return count


def _is_like(cell: str, others: Sequence[Any]) -> bool:
    """Whether it could be one more id or name: of the others' form, in letters and digits."""

    def form(text: Any) -> str:
        return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", str(text).strip()))

    return len(set(others)) == len(others) and 2 * list(map(form, others)).count(form(cell)) > len(
        others
    )


def _is_sum(cells: Mapping[int, Any], above: pd.DataFrame) -> bool:
    """Whether the row's numbers are those that a spreadsheet sums under its columns."""
    numbers = {place: readings(cell) for place, cell in cells.items() if is_number(cell)}
    if len(above) < _FEWEST_ROWS or not numbers:
        return False

    def total(values: "pd.Series[Any]") -> float:
        return pd.to_numeric(values.astype(str).str.replace(",", "."), errors="coerce").sum()

    stated = {place: min(found.values()) for place, found in numbers.items()}
    # The last rows settle most cases without a pass, and a lone 1 among zeros is a value.
    likely = all(1 < n >= 0.999 * total(above.iloc[-HEAD_ROWS:, at]) for at, n in stated.items())
    return likely and all(np.isclose(n, total(above.iloc[:, at])) for at, n in stated.items())
