"""One column's distinct values, after the user's recodes and missing-value codes."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.spelling import exact_key, is_gap, tidy, value_key


@dataclass(frozen=True)
class Cells:
    """Text is costly, so all work on it is done once for each distinct value."""

    table: RawTable
    name: str
    codes: Ints  # (rows,): the place in `values`, or -1 in a gap
    values: list[Label]
    counts: Ints  # the rows that hold each value
    labels: Mapping[Label, str]  # a file's value labels, by the `value_key` of the code
    declared: bool = False  # a categorical column, with `values` in its own order
    ordered: bool = False
    exact: bool = False  # values that differ only in letter case are different levels
    gap_words: tuple[str, ...] = ()  # the texts, other than blanks, that were read as gaps

    def key(self, value: Any) -> Label:
        """What the spellings of one level share."""
        return exact_key(value) if self.exact else value_key(value)

    def spread(self, per_value: Sequence[float] | Floats) -> Floats:
        """One number for each row from one for each value."""
        return np.append(np.asarray(per_value, dtype=float), np.nan)[self.codes]

    def cell(self, place: int) -> str:
        """The start of a sentence about the first cell that holds a value."""
        return self.table.cell(self.name, int(np.argmax(self.codes == place)))

    def shown(self) -> list[Label]:
        """Each value as a level: its label if it has one."""
        if not self.labels:
            return list(map(exact_key if self.exact else tidy, self.values))
        return [self.labels.get(value_key(value), tidy(value)) for value in self.values]

    def without(self, is_missing: Callable[[Label], bool]) -> "Cells":
        values = [None if is_missing(value) else value for value in self.values]
        triples = zip(self.values, values, self.counts.tolist(), strict=True)
        lost = [old for old, new, count in triples if new is None and count]
        words = [str(self.labels.get(value_key(value), value)).strip() for value in lost]
        return replace(self.with_values(values), gap_words=(*self.gap_words, *filter(None, words)))

    def with_values(self, values: Sequence[Label | None]) -> "Cells":
        """Each value replaced; None becomes a gap."""
        kept = np.array([value is not None for value in values], dtype=bool) & (self.counts > 0)
        codes = self.codes
        if not kept.all():
            codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
        present: list[Any] = [value for value, keep in zip(values, kept, strict=True) if keep]
        return replace(self, codes=codes, values=present, counts=self.counts[kept])


def read_cells(table: RawTable, name: str) -> Cells:
    if name not in table.parsed:
        # On a copy of the table, since a circle of references would keep each batch alive.
        table.parsed[name] = _read_cells(replace(table), name)
    return table.parsed[name]


def stored_rules(table: RawTable, name: str) -> Mapping[Any, Any]:
    """The user's rules, also for each code as 32 bits round it: 99.9 is 99.90000153 there. A whole
    code is rounded only for a column of that width, since its neighbour may be a real value."""
    rules, short = table.rules.get(name, {}), is_short(table.column(name))
    codes = {key: new for old, new in rules.items() if not isinstance(key := value_key(old), str)}
    with np.errstate(over="ignore"):
        rounded = {np.float32(c): new for c, new in codes.items() if short or isinstance(c, float)}
    return {form(code): new for code, new in rounded.items() for form in (float, _typed)} | {
        **rules
    }


def plain_values(values: Any) -> list[Label]:
    return list(map(_typed if is_short(values) else _plain, values.tolist()))


def is_short(series: Any) -> bool:
    return series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) == 4


def _typed(value: Any) -> float:
    """The shortest decimal that 32 bits round to this value."""
    return float(str(np.float32(value)))


def _read_cells(table: RawTable, name: str) -> Cells:
    series = table.column(name)
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if declared:
        codes, distinct = series.cat.codes.to_numpy(np.intp), series.cat.categories
    else:
        try:
            codes, distinct = series.array.factorize()
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"Column {name!r} of {table.title} holds lists or records. "
                "Give each cell one value, or `exclude` the column."
            ) from error
    values = plain_values(distinct)
    place = table.places[name]
    labels = {value_key(code): str(text) for code, text in table.labels.get(place, {}).items()}
    counts = _tally(table, name, codes + 1, len(values) + 1)[1:]
    ordered = series.cat.ordered if declared else bool(labels) and place not in table.nominal
    cells = Cells(table, name, codes, values, counts, labels, declared, bool(ordered))
    if name in table.rules:
        cells = _recoded(cells, stored_rules(table, name))
    return cells.without(
        lambda value: (
            (isinstance(value, str) and is_gap(value))
            or (bool(labels) and is_gap(cells.labels.get(value_key(value), "unlabelled")))
        )
    )


def _tally(table: RawTable, name: str, codes: Ints, size: int) -> Ints:
    return np.bincount(codes, table.frequencies.get(table.places[name]), size).astype(np.intp)


def _plain(value: Any) -> Label:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    if isinstance(value, Real | Decimal):
        return float(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _recoded(cells: Cells, exact: Mapping[Any, Any]) -> Cells:
    """A rule may name a value in any spelling, or its label; the exact spelling comes first."""
    loose = {value_key(old): new for old, new in exact.items()}

    def new_value(value: Label) -> Label | None:
        if value in exact:
            return exact[value]
        key = value_key(value)
        if key not in loose and key in cells.labels:
            key = value_key(cells.labels[key])
        return loose.get(key, value)

    if "" in loose and (cells.codes < 0).any():  # a rule for blanks covers a frame's NaN too
        codes = np.where(cells.codes < 0, len(cells.values), cells.codes)
        counts = _tally(cells.table, cells.name, codes, len(cells.values) + 1)
        cells = replace(cells, codes=codes, values=[*cells.values, ""], counts=counts)
    labels = {code: text for code, text in cells.labels.items() if new_value(code) == code}
    return replace(cells.with_values([new_value(value) for value in cells.values]), labels=labels)
