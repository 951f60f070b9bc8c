"""Records, frames and arrays as JSON and a list of arrays, and back without losing a bit.

A JSON array is a tuple. A JSON object has one key, which names the kind of value that it holds.
"""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.saving.schema import NotInSchemaError, Record

# A record's name and fields in an older format, to those in today's.
Migration = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

_NUMBER_KINDS = "biuf"
_PLAIN = (str, int, bool, type(None))


class Encoder:
    """Encodes values whose record types are among `records`, and gathers their `arrays`."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self.arrays: list[np.ndarray] = []
        self._records = {record.kind: (name, record) for name, record in records.items()}
        self._seen: dict[int, tuple[np.ndarray, Any]] = {}  # holds each array, so ids stay unique

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is tuple:
            return [self.encode(item) for item in value]
        if kind is list:
            return {"list": self.encode(tuple(value))}
        if kind in self._records:
            name, record = self._records[kind]
            fields = {field: self.encode(item) for field, item in record.fields(value).items()}
            return {"record": [name, fields]}
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMBER_KINDS:
            return self._array(value)
        if isinstance(value, np.generic) and value.dtype.kind in _NUMBER_KINDS:
            return {"number": [value.dtype.name, self.encode(value.item())]}
        if isinstance(value, pd.DataFrame):
            columns = [self._column(column) for _, column in value.items()]
            return {"frame": [self._index(value.index), self._index(value.columns), columns]}
        if isinstance(value, Mapping):
            return {"dict": self.encode(tuple(value.items()))}
        if isinstance(value, str | Real):  # an option of the user's own type, such as a fraction
            return self.encode(str(value) if isinstance(value, str) else float(value))
        raise TypeError(f"A saved model cannot hold a {kind.__name__}; see saving/schema.toml.")

    def _array(self, array: np.ndarray) -> Any:
        if id(array) not in self._seen:
            # The order of the axes in memory decides the order of sums, and so their last bit.
            axes = np.argsort(-np.abs(np.array(array.strides, int)), kind="stable")
            self._seen[id(array)] = array, {"array": [len(self.arrays), np.argsort(axes).tolist()]}
            self.arrays.append(np.asarray(array.transpose(axes), order="C"))
        return self._seen[id(array)][1]

    def _column(self, values: "pd.Series[Any] | pd.Index") -> Any:
        if isinstance(values.dtype, pd.StringDtype):
            return ["text", [item if isinstance(item, str) else None for item in values]]
        if values.dtype == object:
            return ["objects", self.encode(tuple(values))]
        if not isinstance(values.dtype, np.dtype):
            raise TypeError(f"A saved model cannot hold a column of {values.dtype}.")
        return ["numbers", self.encode(values.to_numpy())]

    def _index(self, index: pd.Index) -> Any:
        counts = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
        return [self.encode(index.name), None if counts else self._column(index), len(index)]


class Decoder:
    """Builds nothing but plain values, frames and `records`. Anything malformed raises
    ValueError, TypeError or LookupError."""

    def __init__(
        self,
        records: Mapping[str, Record],
        array: Callable[[int], np.ndarray],
        migration: Migration | None = None,
    ) -> None:
        self._records, self._stored, self._migration = records, array, migration
        self._arrays: dict[int, np.ndarray] = {}
        self._kinds: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "list": lambda items: list(self.decode(items)),
            "dict": lambda pairs: dict(self.decode(pairs)),
            "number": lambda parts: _numeric(np.dtype(parts[0])).type(self.decode(parts[1])),
            "array": lambda parts: self._array(*parts),
            "frame": lambda parts: self._frame(*parts),
            "record": lambda parts: self._record(*parts),
        }

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return tuple([item if type(item) is str else self.decode(item) for item in value])
        if type(value) is dict:
            [(kind, content)] = value.items()
            return self._kinds[kind](content)
        return value

    def _array(self, place: int, axes: list[int]) -> np.ndarray:
        if place not in self._arrays:
            self._arrays[place] = self._stored(place).transpose(axes)
            _numeric(self._arrays[place].dtype)
        return self._arrays[place]

    def _record(self, name: str, fields: dict[str, Any]) -> Any:
        fields = {field: self.decode(value) for field, value in dict(fields).items()}
        if self._migration:
            name, fields = self._migration(name, fields)
        if name not in self._records:
            raise NotInSchemaError(name)
        return self._records[name].build(fields)

    def _column(self, kind: str, content: Any) -> "pd.Series[Any]":
        dtype = {"text": str, "objects": object, "numbers": None}[kind]
        values = self.decode(content)
        return pd.Series(values if dtype is None else list(values), dtype=dtype)

    def _index(self, name: Any, labels: Any, length: int) -> pd.Index:
        if labels is None:
            return pd.RangeIndex(length, name=self.decode(name))
        column = self._column(*labels)
        return pd.Index(column, dtype=column.dtype, name=self.decode(name))

    def _frame(self, index: Any, names: Any, columns: list[Any]) -> pd.DataFrame:
        frame = pd.DataFrame({place: self._column(*each) for place, each in enumerate(columns)})
        return frame.set_axis(self._index(*index)).set_axis(self._index(*names), axis=1)


def _numeric(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in _NUMBER_KINDS:
        raise ValueError(f"{dtype} is not a type of number")
    return dtype
