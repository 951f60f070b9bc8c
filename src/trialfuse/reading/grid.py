"""Finding the table in a grid of cells: under its title, above its notes, between blank rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import fold, name_key

HEAD_ROWS = 100
_MOST_NOTES = 30
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?")
_BLANK = r"\s*|[-=_]{3,}|```\w*"

catalogue(
    {
        "encoding": (
            'Read {table} as {encoding}. Name its encoding, as in encoding="cp1252", if letters '
            "look wrong."
        ),
        "title": "The header of {table} is in row {row}.",
        "footer": (
            "Left out {rows:#row} of notes or totals at the end of {table}<<, from row {row}: "
            "{cells:list3}|>>."
        ),
    }
)


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and re.fullmatch(_BLANK, cell) is not None


def filled(row: Sequence[Any]) -> list[Any]:
    return [cell for cell in row if not is_blank(cell)]


def find_header(rows: Sequence[Sequence[Any]], expected: frozenset[str]) -> tuple[int, int]:
    """The header's place, and how many of the expected names (as `name_key`s) it holds.

    A title may mention a name too, so among equals the header is the first row that is about as
    wide as the rows around it.
    """
    widths = Counter(len(row) for row in rows if row)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    fullest = max((len(row) - row.count("") for row in rows), default=0)
    best, best_score = 0, (-1, False)
    for place, row in enumerate(rows):
        named = [at for at, cell in enumerate(row) if name_key(str(cell)) in expected]
        found = sum(not _recurs(rows, row, at) for at in named)
        wide = abs(len(row) - usual) <= 1 and 2 * (len(row) - row.count("")) > fullest
        if (found, wide) > best_score:
            best, best_score = place, (found, wide)
        if wide and found >= min(2, len(expected)):
            break
    return best, max(best_score[0], 0)


def _recurs(rows: Sequence[Sequence[Any]], row: Sequence[Any], at: int) -> bool:
    """A value such as `died` recurs down its column; a heading does only with its whole row."""
    return sum(other[at : at + 1] == row[at : at + 1] and other != row for other in rows) > 1


def trimmed(table: RawTable, header: int) -> RawTable:
    """The table without its blank rows and columns. `header` is the number of rows above it."""
    frame, findings = table.frame, Findings(table.findings)
    if header:
        findings.note("title", table=table.title, row=header + 1)
    blank = np.arange(len(frame))
    for _, cells in frame.items():
        blank = blank[_blanks(cells.iloc[blank] if len(blank) < len(cells) else cells)]
        if not len(blank):
            break
    if len(blank):
        frame = frame.drop(index=frame.index[blank])
    used = [i for i, name in enumerate(table.names) if name or not _blanks(frame.iloc[:, i]).all()]
    if len(used) < frame.shape[1]:
        frame = frame.iloc[:, used]
    names = [table.names[i] for i in used]
    return replace(table, frame=frame, names=names, from_grid=True, findings=tuple(findings))


def without_notes(table: RawTable) -> RawTable:
    frame, findings = table.frame, Findings(table.findings)
    if not table.from_grid:
        return table
    if notes := _count_notes(frame):
        row, cells = frame.index[-notes], filled(frame.iloc[-notes].tolist())
        findings.note("footer", rows=notes, table=table.title, row=row, cells=cells)
        frame = frame.iloc[:-notes]
    return replace(table, frame=frame, findings=tuple(findings))


def _blanks(cells: "pd.Series[Any]") -> Any:
    if cells.dtype == object:
        return np.array([is_blank(cell) for cell in cells], dtype=bool)
    return cells.str.fullmatch(f"(?:{_BLANK})").to_numpy(bool)


def _count_notes(frame: pd.DataFrame) -> int:
    """How many of the last rows are totals, or a few words that their columns hold nowhere else."""
    count = 0
    while count < min(_MOST_NOTES, len(frame) - 2):
        row = frame.iloc[-1 - count].tolist()
        cells = {place: cell for place, cell in enumerate(row) if not is_blank(cell)}
        words = [place for place, cell in cells.items() if is_words(cell)]
        total = len(words) == 1 and _TOTAL.fullmatch(fold(cells[words[0]]))
        sparse = len(words) == len(cells) and 2 * len(cells) <= len(row)
        if not (total or sparse) or any((frame.iloc[:, i] == row[i]).sum() > 1 for i in words):
            break
        count += 1
    return count


def is_words(cell: Any) -> bool:
    return isinstance(cell, str) and re.search(r"[^\W\d_]{2}", cell) is not None
