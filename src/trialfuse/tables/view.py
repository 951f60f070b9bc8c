"""Rows under one list of covariates, as they read under another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Column, Label
from trialfuse.tables.spelling import name_key, value_key
from trialfuse.tables.table import Table


def _places(wanted: Sequence[Label], known: Sequence[Label], key: Callable[[Any], Any]) -> Ints:
    """-1 for what is not known. An exact match wins, and nothing is matched twice."""
    exact, taken = {each: place for place, each in enumerate(known)}, set(wanted)
    alike = {key(each): place for each, place in exact.items() if each not in taken}
    found = (exact[each] if each in exact else alike.pop(key(each), -1) for each in wanted)
    return np.fromiter(found, np.intp)


def column_places(wanted: Sequence[Column], known: Sequence[Column]) -> Ints:
    return _places([each.name for each in wanted], [each.name for each in known], name_key)


def level_places(wanted: Column, known: Column) -> Ints:
    return _places(wanted.levels, known.levels, value_key)


@dataclass(frozen=True)
class View:
    """A covariate that the rows lack, or a level that the view lacks, is a gap."""

    places: Ints  # of the view's covariates among the rows'; -1 for those that they lack
    codes: tuple[Floats | None, ...]  # of each factor: the view's code for each of the rows'

    @staticmethod
    def between(given: Sequence[Column], seen: Sequence[Column]) -> "View":
        places, codes = column_places(seen, given), list[Floats | None]()
        for own, (column, place) in enumerate(zip(seen, places.tolist(), strict=True)):
            if place >= 0 and column.is_factor != given[place].is_factor:
                places[own] = -1
            if column.is_factor and places[own] >= 0:
                found = level_places(given[place], column)
                codes.append(np.where(found < 0, np.nan, found))
            else:
                codes.append(None)
        return View(places, tuple(codes))

    def __call__(self, table: Table) -> Table:
        values = np.full((len(self.places), len(table)), np.nan)
        for row, place, codes in zip(values, self.places.tolist(), self.codes, strict=True):
            if codes is not None:
                known = table.values[place] >= 0
                row[known] = codes[table.values[place, known].astype(np.intp)]
            elif place >= 0:
                row[:] = table.values[place]
        return replace(table, values=values)

    def own(self, places: Sequence[int]) -> list[int]:
        """The view's places of those of these covariates that it has."""
        return np.flatnonzero(np.isin(self.places, places)).tolist()
