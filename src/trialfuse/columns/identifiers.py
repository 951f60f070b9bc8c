"""Reading columns that name a person, a cluster or a stratum, of any number of values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialfuse.arrays import Ints
from trialfuse.columns.cells import read_cells
from trialfuse.reading.raw import RawTable
from trialfuse.tables.spelling import is_gap

BLANK = np.iinfo(np.int64).min  # the key of a gap

_MOST_DIGITS = 18  # that 64 bits hold
_WHOLE = rf"^-?\d{{1,{_MOST_DIGITS}}}$"
# Each is a pattern and its replacement. Between two numbers a separator stays: 1-11 is not 11-1.
_ONE_SPELLING = (
    (r"^(-?\d+)\.0+$", r"\1"),
    (r"(^|[^\d.])0+(\d)", r"\1\2"),
    (r"([^\d\s_/#:-])[\s_/#:-]+|[\s_/#:-]+([^\d\s_/#:-])", r"\1\2"),
    (r"[\s_/#:-]+", "-"),
)
_DIGITS_ALONE = ((r"\.0+$|\D", ""), (rf"^\d*(\d{{{_MOST_DIGITS}}})$", r"\1"))


def read_keys(table: RawTable, name: str, *, digits_alone: bool = False) -> Ints:
    """A 64-bit key for each row, which depends on its own cell only, and so holds across tables.

    17, 17.0 and "0017" share a key, as do "P-017" and "p17". With `digits_alone`, all five do.
    """
    series = table.column(name)
    if name not in table.rules:
        if series.dtype.kind in "iu":
            keys = series.fillna(0).to_numpy().astype(np.int64)
            return np.where(series.isna().to_numpy(), BLANK, keys)
        if series.dtype.kind == "U" or isinstance(series.dtype, pd.StringDtype):
            return _text_keys(pa.array(series), digits_alone)
        if series.dtype.kind == "f":
            numbers = series.to_numpy(dtype=float, na_value=np.nan)
            whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 1e18)
            if (whole | np.isnan(numbers)).all():
                return np.where(whole, np.nan_to_num(numbers).astype(np.int64), BLANK)
    cells = read_cells(table, name)
    texts = [
        f"{v:.0f}" if isinstance(v, float) and v.is_integer() else str(v) for v in cells.values
    ]
    return np.append(_text_keys(pa.array(texts, pa.string()), digits_alone), BLANK)[cells.codes]


def _text_keys(texts: pa.Array, digits_alone: bool) -> Ints:
    """Patterns are slow, so they are run on the distinct stems, of which ids tend to have few."""
    stems, numbers, digits = _split(pc.utf8_trim_whitespace(pc.fill_null(texts, "")))
    codes, distinct = pd.factorize(pd.arrays.ArrowExtensionArray(stems))
    stems = pc.utf8_lower(pa.array(distinct))
    wordy = ~_matches(stems, r"\d")
    gaps = wordy.copy()
    if not digits_alone:
        gaps[wordy] = [is_gap(text) or text == "-" for text in stems.filter(wordy).to_pylist()]
    for pattern, replacement in _DIGITS_ALONE if digits_alone else _ONE_SPELLING:
        stems = pc.replace_substring_regex(stems, pattern, replacement)
    whole, keys = _matches(stems, _WHOLE), np.empty(len(stems), np.int64)
    keys[whole] = stems.filter(whole).cast(pa.int64()).to_numpy()
    others = stems.filter(~whole).to_numpy(zero_copy_only=False)
    keys[~whole] = pd.util.hash_array(others, categorize=False).view(np.int64)
    keys = np.where(gaps, BLANK, keys)[codes]
    # A stem ends in a 1 that stands for its number.
    if digits_alone:
        return np.where(
            digits, keys // 10 % 10 ** (_MOST_DIGITS - digits) * 10**digits + numbers, keys
        )
    return np.where(digits, np.where(keys == -1, -numbers, keys - 1 + numbers), keys)


def _split(texts: pa.Array) -> tuple[pa.Array, Ints, Ints]:
    """Each text with a 1 for the whole number that ends it, that number, and its digits."""
    texts = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).cast(
        "large_string"
    )
    stems = pc.ascii_rtrim(texts, "0123456789")
    lengths = pc.binary_length(texts).to_numpy()
    digits = lengths - pc.binary_length(stems).to_numpy()
    digits[(digits > _MOST_DIGITS) | np.array(pc.ends_with(stems, "."), dtype=bool)] = 0
    ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset + 1 :][: len(texts)]
    numbers, characters = (
        np.zeros(len(texts), np.int64),
        np.frombuffer(texts.buffers()[2], np.uint8),
    )
    for place in range(digits.max(initial=0)):
        digit = characters.take(ends - 1 - place, mode="clip") - np.int64(ord("0"))
        numbers += np.where(place < digits, digit * 10**place, 0)
    marked = pc.binary_join_element_wise(stems, *pa.array(["1", ""], texts.type))
    return pc.if_else(digits > 0, marked, texts), numbers, digits


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(texts, pattern), dtype=bool)


def group_codes(keys: Sequence[np.ndarray]) -> Ints:
    """A code from zero for each combination of keys, in the order of their first rows."""
    codes = pd.factorize(keys[0])[0]
    for each in keys[1:]:
        further, distinct = pd.factorize(each)
        codes = pd.factorize(codes * len(distinct) + further)[0]
    return codes


def first_rows(codes: Ints) -> Ints:
    """The first row of each group. Codes come in order, so a new one raises the running maximum."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def own_groups(keys: Ints) -> Ints:
    """As `group_codes`, with each gap a group of its own."""
    blank = keys == BLANK
    return group_codes([keys, np.cumsum(blank) * blank] if blank.any() else [keys])
