"""From a path or a data frame to a raw table."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trialfuse.errors import InputError
from trialfuse.reading.batches import batch_rows
from trialfuse.reading.labelled import READERS, read_labelled
from trialfuse.reading.options import FileOptions
from trialfuse.reading.parquet import ParquetBatches, is_parquet
from trialfuse.reading.raw import RawTable, unreadable
from trialfuse.tables.limits import refuse_too_wide
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import has_id_name, name_key

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".rds", ".rdata", ".rda", ".pkl", ".pickle", ".json", ".jsonl", ".zip", ".xz")
_FEW_CELLS = 10_000_000
_PART_BYTES = 1 << 23  # of a text file; typed and predicted, such a part takes some 0.2 GB


def read_table(
    source: Any, options: FileOptions, title: str, expected: frozenset[str], *, others: bool = True
) -> RawTable:
    """A table that is `expected` to hold some names; without `others`, only they are needed."""
    [table] = read_parts(source, options, title, expected, others=others, whole=True)
    return table


def read_parts(
    source: Any,
    options: FileOptions,
    title: str,
    expected: frozenset[str],
    *,
    others: bool,
    whole: bool,
) -> Iterator[RawTable]:
    """At least one part. Unless it is wanted `whole`, a text or Parquet table comes in several."""
    parts: Iterable[RawTable]
    if isinstance(source, str | os.PathLike):
        parts = _read_file(Path(source).expanduser(), options, title, expected, others, whole)
    else:
        parts = [_from_frame(source, title)]
    for number, table in enumerate(parts):
        refuse_too_wide(len(table.names), title)
        yield replace(
            table,
            names=[name or f"column {place + 1}" for place, name in enumerate(table.names)],
            decimal=options.get("decimal") or table.decimal,
            decimal_stated="decimal" in options,
            date_format=options.get("date_format") or "",
            starts_file=number == 0,
        )


def expected_keys(names: list[str], roles: Roles) -> frozenset[str]:
    return frozenset(map(name_key, [*names, *roles.rename]))


def is_dask(source: Any) -> bool:
    return hasattr(type(source), "to_delayed") and hasattr(type(source), "columns")


def needed_names(names: list[Any], rows: int, only: frozenset[str] | None) -> list[Any]:
    """Of a large table, only the expected columns are read, and the ids that can show repeats."""
    names = [name for name in names if not str(name).startswith("__index_level_")]
    if only is None or len(names) * rows <= _FEW_CELLS:
        return names
    return [n for n in names if name_key(str(n)) in only or has_id_name(str(n))] or names


def _from_frame(source: Any, title: str) -> RawTable:
    if isinstance(source, pd.DataFrame):
        frame = source
    elif hasattr(source, "collect") and hasattr(source, "collect_schema"):  # a lazy Polars frame
        return _from_frame(source.collect(), title)
    elif is_dask(source):
        frame = source.compute()
    elif isinstance(source, pd.Series):
        frame = source.to_frame().T
    elif hasattr(source, "to_pandas"):
        frame = source.to_pandas()
    elif isinstance(source, Mapping):
        if any(isinstance(each, pd.DataFrame) for each in source.values()):
            raise InputError(
                f"Give {title} as one table, not several. `fit` takes several sources."
            )
        one_person = not any(map(pd.api.types.is_list_like, source.values()))
        try:
            frame = pd.DataFrame([dict(source)] if one_person else dict(source))
        except ValueError as error:
            raise InputError(f"Cannot make a table of {title}: {error}.") from error
    elif isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        frame = pd.DataFrame(source)
    elif hasattr(source, "__arrow_c_stream__"):
        import pyarrow as pa

        frame = pa.table(source).to_pandas()
    else:
        raise InputError(
            f"For {title}, pass a path or a pandas, Polars or Arrow frame with named columns, "
            f"not {type(source).__name__}."
        )
    return RawTable(frame, [str(name).strip() for name in frame.columns.tolist()], title)


def _read_file(
    path: Path, options: FileOptions, title: str, keys: frozenset[str], others: bool, whole: bool
) -> Iterator[RawTable]:
    ending = path.suffix.lower()
    if ending in _UNREAD:
        raise InputError(f"Cannot read {ending} files such as {path}. Save it as CSV or Parquet.")
    try:
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path of {title}.")
        if is_parquet(path):
            yield from _read_parquet(path, title, None if others else keys, whole)
        elif ending in _WORKBOOKS:
            from trialfuse.reading.workbook import read_workbook

            yield read_workbook(path, options.get("sheet"), title, keys)
        elif ending in READERS:
            yield read_labelled(path, options, title)
        else:
            from trialfuse.reading.delimited import read_delimited

            yield from read_delimited(path, options, title, keys, None if whole else _PART_BYTES)
    except InputError:
        raise
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise unreadable(path, error) from error


def _read_parquet(
    path: Path, title: str, only: frozenset[str] | None, whole: bool
) -> Iterator[RawTable]:
    table = ParquetBatches.open(path)
    names = needed_names(table.names, table.rows, only)
    refuse_too_wide(len(names), title)
    table = replace(table.select(names), size=batch_rows(len(names), Roles.memory))
    for frame in [table.whole()] if whole or not table.rows else table.frames():
        yield _from_frame(frame, title)
