"""Tables that are visited in batches of rows instead of being held: the protocol, and Parquet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import pandas as pd
import pyarrow as pa

from trialfuse import progress
from trialfuse.errors import InputError
from trialfuse.reading.read import unreadable
from trialfuse.tables.table import GIGABYTE, Sum

_BATCHES_IN_BUDGET = 64  # a batch is decoded, typed and, where it has gaps, completed eightfold
_FEWEST_ROWS, _MOST_ROWS = 256, 2**17


class Batches(Protocol):
    @property
    def names(self) -> list[Any]: ...

    @property
    def rows(self) -> int: ...

    def select(self, names: Sequence[Any]) -> Self:
        """The same batches with only some columns."""

    def fold(
        self, function: Callable[[pd.DataFrame], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        """The results of `function` on each batch, combined in the order of the rows. A batch is
        never empty, and its index holds its rows' numbers, from 1."""


def batch_rows(columns: int, memory: float) -> int:
    fitting = memory * GIGABYTE / (_BATCHES_IN_BUDGET * 8 * max(columns, 1))
    return int(min(max(fitting, _FEWEST_ROWS), _MOST_ROWS))


def changed(what: object) -> InputError:
    return InputError(f"The rows of {what} changed after they were first read. Fit again.")


@dataclass(frozen=True)
class _File:
    path: str
    stamp: tuple[int, int]
    constants: dict[str, Any]  # columns that a folder's name gives, as in year=2020


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class ParquetBatches:
    files: tuple[_File, ...]
    schema: pa.Schema
    rows: int
    size: int = _MOST_ROWS  # of a batch

    @staticmethod
    def open(path: Path) -> "ParquetBatches":
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        try:
            dataset = pq.ParquetDataset(path.absolute())
            parts = dataset.fragments
            files = tuple(
                _File(
                    part.path, _stamp(part.path), ds.get_partition_keys(part.partition_expression)
                )
                for part in parts
            )
            return ParquetBatches(files, dataset.schema, sum(part.count_rows() for part in parts))
        except (OSError, ValueError) as error:
            raise unreadable(path, error) from error

    @property
    def names(self) -> list[Any]:
        return self.schema.names

    def select(self, names: Sequence[Any]) -> Self:
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    def fold(
        self, function: Callable[[pd.DataFrame], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        done = 0
        total: list[Sum] = []
        for file in self.files:
            for frame in self._frames(file):
                frame.index = pd.RangeIndex(done + 1, done + 1 + len(frame))
                found = function(frame)
                total = [combine(total[0], found) if done else found]
                done += len(frame)
                progress.advance(task, done, self.rows)
        return total[0]

    def _frames(self, file: _File) -> Iterator[pd.DataFrame]:
        import pyarrow.parquet as pq

        try:
            if _stamp(file.path) != file.stamp:
                raise changed(file.path)
            # Without these two settings a whole row group is held, however large.
            with pq.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as reader:
                stored = set(reader.schema_arrow.names)
                names = [name for name in self.names if name in stored]
                for batch in reader.iter_batches(self.size, columns=names, use_threads=False):
                    if len(batch):
                        columns = [_column(batch, field, file) for field in self.schema]
                        table = pa.table(columns, names=self.names)
                        yield table.to_pandas(split_blocks=True, use_threads=False)
        except InputError:
            raise
        except (OSError, ValueError, pa.ArrowException) as error:
            raise unreadable(Path(file.path), error) from error


def _column(batch: pa.RecordBatch, field: pa.Field, file: _File) -> pa.Array:
    """A file's column in the type that the first file gives it."""
    if batch.schema.get_field_index(field.name) >= 0:
        return batch.column(field.name).cast(field.type)
    coded = pa.types.is_dictionary(field.type)
    value = pa.scalar(
        file.constants.get(field.name), field.type.value_type if coded else field.type
    )
    repeated = pa.repeat(value, len(batch))
    return repeated.dictionary_encode() if coded else repeated
