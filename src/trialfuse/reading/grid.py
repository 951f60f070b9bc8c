"""Finding the table in a grid of cells: under its title, and between blank rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.reading.number_text import readings
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.spelling import name_key

HEAD_ROWS = 100
_WORDS = re.compile(r"[^\W\d_]{2}|\S[ =]+\S")
_BLANK = r"\s*|[-=_]{3,}|```\w*"

catalogue(
    {
        "encoding": (
            'Read {table} as {encoding}. Name its encoding, as in encoding="cp1252", if letters '
            "look wrong."
        ),
        "title": "The header of {table} is in row {row}.",
        "repeated_header": "Left out {rows:#row} of {table} that repeat its header.",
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
    if len(repeated := _repeated_headers(frame, table.names)):
        findings.note("repeated_header", rows=len(repeated), table=table.title)
        blank = np.union1d(blank, repeated)
    if len(blank):
        frame = frame.drop(index=frame.index[blank])
    used = [i for i, name in enumerate(table.names) if name or not _blanks(frame.iloc[:, i]).all()]
    if len(used) < frame.shape[1]:
        frame = frame.iloc[:, used]
    names = [table.names[i] for i in used]
    return replace(table, frame=frame, names=names, from_grid=True, findings=tuple(findings))


def _repeated_headers(frame: pd.DataFrame, names: Sequence[str]) -> Any:
    """Files that were joined, and printouts, repeat the header."""
    rows = np.arange(len(frame))
    for place in [place for place, name in enumerate(names) if name][:3]:
        cells = frame.iloc[:, place]
        cells = cells.iloc[rows] if len(rows) < len(cells) else cells
        rows = rows[cells.isin([names[place], f"\ufeff{names[place]}"]).to_numpy(bool)]
    return rows


def _blanks(cells: "pd.Series[Any]") -> Any:
    if cells.dtype == object:
        return np.array([is_blank(cell) for cell in cells], dtype=bool)
    return cells.str.fullmatch(f"(?:{_BLANK})").to_numpy(bool)


def is_words(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_WORDS.search(cell)) and not readings(cell)


def is_number(cell: Any) -> bool:
    return isinstance(cell, str | int | float) and bool(readings(cell))


def is_remark(row: Sequence[Any]) -> bool:
    """Whether a row holds no number and, unless it is blank, some words."""
    cells = filled(row)
    return not any(map(is_number, cells)) and (not cells or any(map(is_words, cells)))
