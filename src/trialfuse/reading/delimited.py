"""Reading CSV, TSV and their kin. Cells stay text, so that no reader guesses a type."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from trialfuse.errors import InputError
from trialfuse.reading.grid import HEAD_ROWS, filled, find_header, is_remark, trimmed
from trialfuse.reading.number_text import shown_decimal
from trialfuse.reading.options import FileOptions
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings
from trialfuse.tables.limits import refuse_too_wide
from trialfuse.tables.spelling import counted, is_gap

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",\t;| "
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# A table has few words to go by, so rarer encodings would be chosen by mistake.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp932", "gb18030"),
)
_HEAD_CELLS, _HEAD_CHARACTERS, _TAIL_CHARACTERS = 20_000, 500_000, 100_000


def read_delimited(
    path: Path, options: FileOptions, title: str, expected: frozenset[str], size: int | None
) -> Iterator[RawTable]:
    """The table in parts of about `size` bytes, or without a size in one."""
    findings = Findings()
    blocks = _whole_lines(_decoded(path, options.get("encoding"), title, size, findings))
    text, last = next(blocks)
    matches = islice(re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text), HEAD_ROWS)
    lines = [match[0] for match in matches if match.start() < _HEAD_CHARACTERS]
    separator, head, place = _layout(lines, options.get("separator"), expected)
    if not filled(head[place]):
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    refuse_too_wide(len(head[place]), title)
    names = [name.strip() for name in head[place]]
    body = [row for row in head[place + 1 :] if len(filled(row[:3])) > 1]
    longer = all(len(row) == len(names) + 1 for row in body[:-1])
    if longer and len({row[0] for row in body}) == len(body) > 5 and any(row[-1] for row in body):
        names.insert(0, "")  # R writes row names under no heading
    reader = _rows(lines, separator)
    next(islice(reader, place, None))
    start = reader.line_num
    text = text[sum(map(len, lines[:start])) :]
    columns = zip_longest(*head[place + 1 :], fillvalue="")
    decimal = shown_decimal(islice(columns, _HEAD_CELLS // HEAD_ROWS))
    table = RawTable(pd.DataFrame(), names, title, decimal=decimal, semicolons=separator == ";")
    table = replace(table, findings=tuple(findings))
    while True:
        cells = _read_regular(text, separator, len(names))
        if cells is None:
            cells = _read_irregular(text, separator, names, start, title, last)
        frame = cells.to_pandas(types_mapper=pd.ArrowDtype)
        frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
        yield trimmed(replace(table, frame=frame, ends_file=last), place)
        if last:
            return
        table, place, start = replace(table, findings=()), 0, start + len(frame)
        text, last = next(blocks)


def _decoded(
    path: Path, encoding: str | None, title: str, size: int | None, findings: Findings
) -> Iterator[str]:
    with pa.input_stream(path) as stream:  # decompresses by the file's ending
        chunks = iter(lambda: stream.read(size), b"")
        first = next(chunks, b"")
        if not encoding:
            found = chardet.detect(first, max_bytes=len(first) + 1, include_encodings=_ENCODINGS)
            if (encoding := found["encoding"]) is None:
                raise InputError(f"The file of {title} is not text. Give it its format's ending.")
            encoding = encoding.replace("ascii", "utf-8")  # for the parts that are still to come
            if not encoding.lower().startswith("utf"):
                findings.note("encoding", table=title, encoding=encoding)
        try:
            yield from codecs.iterdecode(chain([first], chunks), encoding)
        except (UnicodeError, LookupError, TypeError) as error:
            raise InputError(
                f"Cannot read {title} as {encoding!r}: {error}. Name its encoding, as in "
                'encoding="cp1252".'
            ) from error


def _whole_lines(texts: Iterator[str]) -> Iterator[tuple[str, bool]]:
    """The texts, cut between rows, and whether each is the last. That one keeps enough rows to
    tell its notes from them."""
    held = next(texts, "").removeprefix("\ufeff")
    for text in texts:
        ending = "\n" if "\n" in held else "\r"
        cut = held.rfind(ending, 0, len(held) - min(len(held) // 2, _TAIL_CHARACTERS)) + 1
        if held.count('"', 0, cut) % 2:  # inside a quoted cell
            cut = held.rfind(ending, 0, held.rfind('"', 0, cut)) + 1
        if cut and not held.count('"', 0, cut) % 2:
            yield held[:cut], False
            held = held[cut:]
        held += text
    yield held, True


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _layout(
    lines: list[str], stated: str | None, expected: frozenset[str]
) -> tuple[str, list[list[str]], int]:
    """The separator that best reveals the expected names; the first rows; the header's place."""
    if stated:
        candidates = [_SEPARATOR_NAMES.get(stated, stated)]
        if len(candidates[0]) != 1 or candidates[0] in '"\r\n':
            raise InputError(f"`separator` must be one character or 'tab': {stated!r}.")
    else:
        candidates = [mark for mark in _SEPARATORS if mark == "," or mark in "".join(lines)]
    layouts = []
    for separator in candidates:
        try:
            head = list(_rows(lines, separator)) or [[]]
        except csv.Error:  # a very wide row under the wrong separator is one huge cell
            head = [[]]
        place, found = find_header(head, expected)
        width = len(head[place])
        alike = sum(len(row) == width > 1 for row in head[place:]) / len(head)
        # Words of a heading or a title are no evidence of separating spaces.
        score = (found if separator != " " or alike > 0.5 else -1, separator != " " and width > 1)
        layouts.append(((*score, alike, width), separator, head, place))
    return max(layouts, key=lambda layout: layout[0])[1:]


def _read_regular(text: str, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast reader, for files whose rows are all alike."""
    quotes = text.count('"')
    if separator == " " or quotes % 2 or (quotes and f'{separator} "' in text):
        return None
    names = [str(place) for place in range(width)]
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quotes > 0, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, ValueError):
        return None


def _read_irregular(
    text: str, separator: str, names: list[str], start: int, title: str, last: bool
) -> pa.Table:
    """Row by row. A row with cells too many or too few is refused, since they may have slipped."""
    rows: list[list[str]] = []
    try:
        rows.extend(_rows(io.StringIO(text, newline=""), separator, strict=True))
    except csv.Error as error:
        raise InputError(
            f"Cannot read row {start + len(rows) + 1} of {title}: {error}. Check its quotes."
        ) from error
    width = len(names)
    least = max(place for place, name in enumerate(names) if name) + 1
    end = len(rows) - 1  # the last row that is not a short note
    while last and end > 0 and 2 * len(rows[end]) <= least and is_remark(rows[end]):
        end -= 1
    for place, row in enumerate(rows):
        if len(row) == width:
            continue
        if row and row[0].startswith("#") and not is_gap(row[0]):
            row.clear()
        if filled(row[width:]) or (len(row) < least and place <= end and filled(row)):
            raise InputError(
                f"Row {start + place + 1} of {title} has {counted(len(row), 'cell')}, but the "
                f"header has {least}. Mend the row, put quotes around cells that hold "
                f"{separator!r}, or name the right `separator`."
            )
        rows[place] = (row + [""] * width)[:width]
    columns = list(zip(*rows, strict=True)) or [()] * width
    return pa.table({str(i): pa.array(cells, pa.string()) for i, cells in enumerate(columns)})
