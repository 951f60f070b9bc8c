"""Reading a sheet of an Excel or OpenDocument workbook, as it looks on the screen."""

from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from trialfuse.errors import InputError
from trialfuse.reading.grid import HEAD_ROWS, find_header, trimmed
from trialfuse.reading.raw import RawTable, unreadable
from trialfuse.tables.spelling import fold, listed, tidy


def read_workbook(path: Path, sheet: str | None, title: str, expected: frozenset[str]) -> RawTable:
    try:
        with CalamineWorkbook.from_path(path) as book:
            merges = path.suffix.lower() != ".ods"  # the library cannot tell those of OpenDocument
            grids = {name: _grid(book, name, merges) for name in _sheets(book, sheet, path)}
    except CalamineError as error:
        raise unreadable(path, error) from error
    headers = {
        name: find_header(rows[:HEAD_ROWS], expected) for name, rows in grids.items() if rows
    }
    if not headers:
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    most = max(found for _, found in headers.values())
    best = [name for name, (_, found) in headers.items() if found == most]
    if len(best) > 1 and most:
        raise InputError(
            f"The sheets {listed(best)} of {path} could each be {title}. "
            "Choose one with `sheet`, or for the trial with `trial_sheet`."
        )
    rows, place = grids[best[0]], headers[best[0]][0]
    names = [str(cell if isinstance(cell, str) else tidy(cell)).strip() for cell in rows[place]]
    numbers = pd.RangeIndex(place + 2, len(rows) + 1)
    frame = pd.DataFrame(rows[place + 1 :], numbers, range(len(names)), dtype=object)
    return trimmed(RawTable(frame, names, title), place)


def _sheets(book: CalamineWorkbook, sheet: str | None, path: Path) -> list[str]:
    """A hidden sheet is read only if it is named."""
    pages = [page for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [page.name for page in pages if page.visible == SheetVisibleEnum.Visible]
    if named := [page.name for page in pages if fold(page.name) == fold(sheet)]:
        return named
    raise InputError(
        f"{path} has no sheet {sheet!r}. Set `sheet` to one of {listed(book.sheet_names)}."
    )


def _grid(book: CalamineWorkbook, name: str, merges: bool) -> list[list[Any]]:
    """A cell that is merged over several rows belongs to each of them. Across columns it is a
    title or a remark, and stays one cell."""
    page = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in page.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            # A note merged over a block has rows of its own, which stay blank.
            if left < len(row) and (left == right or any(cell != "" for cell in row)):
                row[left] = rows[top][left]
    return rows
