"""Writing a table to a file."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from trialfuse.files import TABLE_ENDINGS, replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = r"[A-Za-z0-9][A-Za-z0-9_./ -]*"  # as most ids are


def write_table(table: "pd.DataFrame", path: Path) -> None:
    write_parts([table], path)


def write_parts(parts: Iterable["pd.DataFrame"], path: Path) -> None:
    """CSV or Parquet, by the ending. There is at least one part, and all have the same columns."""
    with replacing(path, *TABLE_ENDINGS) as scratch, scratch.open("wb") as file:
        (_write_parquet if path.suffix.lower() == ".parquet" else write_csv)(parts, file)


def _write_parquet(parts: Iterable["pd.DataFrame"], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def write_csv(
    parts: Iterable["pd.DataFrame"], file: IO[bytes], shown: Callable[[object], str] = str
) -> None:
    """Arrow joins the cells, since pandas takes several seconds for a million rows of numbers.
    Arrow's own writer would put quotes around all text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def text(value: object) -> str:
        cell = shown(inert(value))
        return '"' + cell.replace('"', '""') + '"' if re.search('[",\r\n]', cell) else cell

    def cells(values: "pd.Series[Any]") -> pa.Array:
        if values.dtype.kind == "f" and (values.round() - values).abs().max() == 0:
            whole = pa.array(values).cast(pa.string())  # as 2.0, to be read back as it was
            return pc.replace_substring_regex(whole, r"^(-?\d+)$", r"\1.0")
        if values.dtype.kind in "iuf":
            return pa.array(values).cast(pa.string())
        if values.dtype == "string" and values.str.fullmatch(_HARMLESS).all():
            return pa.array(values).cast(pa.string())
        return pa.array(values.astype(object).map(text, na_action="ignore"), pa.string())

    for number, part in enumerate(parts):
        if not number:
            file.write((",".join(map(text, part.columns)) + "\n").encode())
        columns = [cells(values) for _, values in part.items()]
        lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
        file.write("\n".join([*lines.to_pylist(), ""]).encode())


def inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
