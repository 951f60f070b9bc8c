"""A few rows that show everything that decides how a large table's columns are read.

They are the first row with each value of a column, beside the number of cells that hold it, and
of a column of numbers the extremes. So a level, a typo or an infinite value is seen wherever it is.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.columns.identifiers import first_rows
from trialfuse.columns.numeric import LARGEST
from trialfuse.tables.limits import MAX_SPELLINGS

_MOST_VALUES = MAX_SPELLINGS + 2  # past which, gaps aside, no column is categories
_MOST_CODES = 4  # such as 998 and 999, at each end of a column of numbers


@dataclass(frozen=True)
class Digest:
    frame: pd.DataFrame  # indexed by row number
    tallied: frozenset[int]  # places of the columns whose values are listed even if numbers
    # By place, for the columns whose values are all listed: the cells that each row stands for.
    counts: Mapping[int, "pd.Series[int]"]

    def __add__(self, other: "Digest") -> "Digest":
        if not (len(self.frame) and len(other.frame)):
            return self if len(self.frame) else other
        frame = stacked([self.frame, other.frame])
        weights = {
            place: pd.concat([counts, other.counts[place]]).reindex(frame.index, fill_value=0)
            for place, counts in self.counts.items()
            if place in other.counts
        }
        found = digest(frame, self.tallied, weights)
        counts = {place: found.counts[place] for place in found.counts if place in weights}
        return Digest(found.frame, self.tallied, counts)

    def frequencies(self, rows: pd.Index) -> dict[int, Ints]:
        return {
            place: counts.reindex(rows, fill_value=0).to_numpy()
            for place, counts in self.counts.items()
        }


def digest(
    frame: pd.DataFrame,
    tallied: Collection[int],
    weights: Mapping[int, "pd.Series[int]"] | None = None,
) -> Digest:
    kept, counts = np.zeros(len(frame), dtype=bool), {}
    for place, (_, series) in enumerate(frame.items()):
        numeric = series.dtype.kind in "iuf"
        if numeric and len(series):
            kept[_notable(series.to_numpy(dtype=float, na_value=np.nan), place in tallied)] = True
        if numeric and place not in tallied:
            continue
        with suppress(TypeError, NotImplementedError):  # lists, which are refused when typed
            codes = series.array.factorize(use_na_sentinel=False)[0]
            firsts = first_rows(codes)
            kept[firsts[:_MOST_VALUES]] = True
            if len(firsts) < _MOST_VALUES:
                cells = np.bincount(codes, (weights or {}).get(place)).astype(np.int64)
                counts[place] = pd.Series(cells, frame.index[firsts])
    return Digest(frame.iloc[np.flatnonzero(kept)], frozenset(tallied), counts)


def _notable(values: Floats, may_be_weights: bool) -> list[int]:
    """The rows of the extremes, of the values next to them, and of the first of each fault."""
    gaps = np.isnan(values)
    rows = [int(gaps.argmax())]
    for sign in (1.0, -1.0):
        rest = sign * values
        rest[gaps] = -np.inf
        for _ in range(_MOST_CODES):
            rows.append(int(rest.argmax()))
            top = rest[rows[-1]]
            if top > LARGEST:
                rows.append(int((rest > LARGEST).argmax()))
            rest[rest == top] = -np.inf
            if not float(top).is_integer():
                break
        rows.append(int(rest.argmax()))
    if may_be_weights:
        rows += [int((values < 0).argmax()), int((values > np.floor(values)).argmax())]
    return rows


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each row once, in the order of their numbers. Categories are joined as they appear."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    joined: dict[Any, Any] = {
        name: pd.CategoricalDtype(
            list(dict.fromkeys(v for frame in frames for v in frame[name].cat.categories)),
            dtype.ordered,
        )
        for name, dtype in frames[0].dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    frame = pd.concat([each.astype(joined) if joined else each for each in frames])
    return frame[~frame.index.duplicated()].sort_index()
