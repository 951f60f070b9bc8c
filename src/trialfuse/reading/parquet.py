"""A Parquet file, or a folder of them, as one table: whole, or in batches."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from trialfuse import progress
from trialfuse.errors import InputError
from trialfuse.reading.batches import MOST_ROWS, changed
from trialfuse.reading.raw import unreadable
from trialfuse.tables.spelling import name_key, natural_order
from trialfuse.tables.table import Sum

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") or os.path.isdir(path)


@dataclass(frozen=True)
class _File:
    path: Path
    stamp: tuple[int, int]
    rows: int
    stored: Mapping[str, pa.Field]  # by the table's name for the column
    constants: Mapping[str, Any]  # columns that a folder's name gives, as in year=2020


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        # Without these two settings a whole row group is held, however large.
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as reader:
            yield reader
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise unreadable(path, error) from error


def _paths(root: Path) -> list[Path]:
    """With part-2 before part-10, and without the markers that writers leave, such as _SUCCESS."""
    found = []
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or name[0] not in "._"]
        found += [Path(folder, name) for name in names if name[0] not in "._"]
    return sorted(found, key=lambda path: natural_order(str(path))) if root.is_dir() else [root]


def _constants(path: Path, root: Path) -> dict[str, Any]:
    constants: dict[str, Any] = {}
    for folder in path.relative_to(root).parts[:-1]:
        name, found, text = map(unquote, folder.partition("="))
        if found:
            whole = text.isdecimal() and len(text) < 19 and text == str(int(text))
            constants[name] = None if text == _NULL_KEY else int(text) if whole else text
    return constants


def _files(root: Path) -> list[_File]:
    files: list[_File] = []
    spelled: dict[str, str] = {}  # as the first file that has the column spells its name
    for path in _paths(root):
        with _opened(path) as reader:
            schema, rows = reader.schema_arrow, reader.metadata.num_rows
        names = schema.names
        if len(set(names)) < len(names):
            raise InputError(f"Several columns of {path} have one name. Rename all but one.")
        if root.is_dir() and len(set(keys := list(map(name_key, names)))) == len(names):
            names = list(map(spelled.setdefault, keys, names))
        stored = dict(zip(names, schema, strict=True))
        files.append(_File(path, _stamp(path), rows, stored, _constants(path, root)))
    return files


def _common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """One that holds every file's values: text, if nothing else does."""
    kinds = [kind for kind in dict.fromkeys(kinds) if not pa.types.is_null(kind)] or [pa.float64()]
    if len(kinds) == 1:
        return kinds[0]
    if any(map(pa.types.is_dictionary, kinds)):
        return pa.dictionary(pa.int32(), pa.string(), any(getattr(k, "ordered", 0) for k in kinds))
    try:
        schemas = [pa.schema([("", kind)]) for kind in kinds]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()
    return pa.float64() if pa.types.is_floating(common) else common


def _categories(files: Sequence[_File], field: pa.Field) -> pd.CategoricalDtype:
    """Every file's levels, in an order that keeps each file's own. They count as ordered only if
    the files allow just one such order."""
    orders = []
    for file in files:
        stored = file.stored.get(field.name)
        if file.rows and stored is not None and pa.types.is_dictionary(stored.type):
            with _opened(file.path) as reader:
                first = next(reader.iter_batches(1, columns=[stored.name]))
            orders.append(first.column(0).dictionary.to_pylist())
    steps = {pair for order in orders for pair in pairwise(order)}
    levels = sorted(set(chain(*orders)))
    if any(order != sorted(order) for order in orders):
        sorter = TopologicalSorter(dict.fromkeys(levels, ()))
        for before, after in sorted(steps):
            sorter.add(after, before)
        try:
            levels = list(sorter.static_order())
        except CycleError:
            return pd.CategoricalDtype(levels)
    return pd.CategoricalDtype(levels, field.type.ordered and steps >= set(pairwise(levels)))


@dataclass(frozen=True)
class ParquetBatches:
    files: tuple[_File, ...]
    schema: pa.Schema
    categories: Mapping[str, pd.CategoricalDtype]  # where there are several files
    size: int = MOST_ROWS  # of a batch

    @staticmethod
    def open(path: Path) -> "ParquetBatches":
        files = _files(path.absolute())
        kinds: dict[str, list[pa.DataType]] = {}
        for file in files:
            for name, field in file.stored.items():
                kinds.setdefault(name, []).append(field.type)
        for file in files:
            for name, value in file.constants.items():
                kinds.setdefault(name, []).append(pa.scalar(value).type)
        if not kinds:
            raise InputError(f"{path} is a folder without Parquet files. Name a file.")
        schema = pa.schema([(name, _common_type(each)) for name, each in kinds.items()])
        coded = [field for field in schema if len(files) > 1 and pa.types.is_dictionary(field.type)]
        return ParquetBatches(tuple(files), schema, {f.name: _categories(files, f) for f in coded})

    @property
    def names(self) -> list[Any]:
        return self.schema.names

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def select(self, names: Sequence[Any]) -> Self:
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    def fold(
        self, function: Callable[[pd.DataFrame], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        total: list[Sum] = []
        for frame in self.frames():
            found = function(frame)
            total = [combine(total[0], found) if total else found]
            progress.advance(task, frame.index[-1], self.rows)
        return total[0]

    def whole(self) -> pd.DataFrame:
        tables = list(replace(self, size=max(self.rows, 1))._tables())
        return self._frame(pa.concat_tables(tables or [self.schema.empty_table()]), 0)

    def frames(self) -> Iterator[pd.DataFrame]:
        done = 0
        for table in self._tables():
            yield self._frame(table, done)
            done += len(table)

    def _tables(self) -> Iterator[pa.Table]:
        for file in self.files:
            names = [file.stored[name].name for name in self.names if name in file.stored]
            with _opened(file.path) as reader:
                if _stamp(file.path) != file.stamp:
                    raise changed(file.path)
                for batch in reader.iter_batches(self.size, columns=names, use_threads=False):
                    if len(batch):
                        columns = [_column(batch, field, file) for field in self.schema]
                        yield pa.table(columns, names=self.names)

    def _frame(self, table: pa.Table, before: int) -> pd.DataFrame:
        frame = table.to_pandas(split_blocks=table.num_columns < 100, use_threads=False)
        for field, column in zip(table.schema, table.columns, strict=True):
            if column.null_count and field.type in (pa.int64(), pa.uint64()):
                frame[field.name] = pd.arrays.ArrowExtensionArray(column).astype(
                    "Int64" if field.type == pa.int64() else "UInt64"  # floats would round long ids
                )
            elif known := self.categories.get(field.name):
                new = frame[field.name].cat.categories.difference(known.categories)
                frame[field.name] = frame[field.name].cat.set_categories(
                    [*known.categories, *new], ordered=bool(known.ordered and new.empty)
                )
        frame.index = pd.RangeIndex(before + 1, before + 1 + len(frame))
        return frame


def _column(batch: pa.RecordBatch, field: pa.Field, file: _File) -> pa.Array:
    """A file's column in the table's type; gaps, if the file lacks it."""
    if field.name in file.stored:
        values = batch.column(file.stored[field.name].name)
    else:
        values = pa.repeat(file.constants.get(field.name), len(batch))
    if values.type == field.type:
        return values
    # Through text, 99.9 in 32 bits widens to 99.9, and anything can become a category.
    if values.type == pa.float32() or pa.types.is_dictionary(field.type):
        values = values.cast(pa.string())
    return values.cast(field.type, safe=False)
