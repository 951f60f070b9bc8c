"""Dates as numbers: the year with its fraction, so that a slope is per year. Times
of day as hours."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.cells import Cells, read_cells
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.spelling import DASHES

ISO, CLOCK = "ISO8601", "%H:%M"
_CLOCK = r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?(?: ?(?:z|utc|gmt))?"
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_DAYS_IN_YEAR = 365.2425
_ISO_START = re.compile(r"\d{4}-\d\d")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2(\d{4}|\d{1,2})|(19|20)\d\d[-/](0\d|1[0-2])|\d\d?/(19|20)\d\d"
    rf"|(\d\d?[-/ .]*)?{_MONTH}[-/ ]*(\d\d?,? )?\d{{2,4}})([t :,].*)?"
    rf"|{_CLOCK}",
    re.IGNORECASE,
)
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y"),
    *("%Y/%m/%d", "%Y.%m.%d", "%m/%Y", "%Y/%m", "%b %Y", "%B %Y", "%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d%b%y", "%d %b %y"),
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y"),
)
_SAMPLE = 20


def look_like_dates(values: Sequence[Label]) -> bool:
    """Or like times. Years such as 2008-09 and 2009-10 are seasons, and not months."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    seasons = [found for text in texts if (found := _SEASON.fullmatch(text))]
    if seasons and all((int(found[1]) + 1) % 100 == int(found[2]) for found in seasons):
        return False
    if all(text.startswith("1:") for text in texts):  # titres, such as 1:20 and 1:40
        return False
    if 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(values):
        return True
    # Months in any language, as spreadsheets abbreviate them: a dozen words, each with years.
    months = [text[:-3] for text in texts if re.fullmatch(r"[^\W\d]{3,4}-\d\d", text)]
    return len(months) == len(values) > 24 and len(set(months)) == 12


def are_stamps(table: RawTable, name: str) -> bool:
    dtype = table.column(name).dtype
    return dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype) and name not in table.rules


def _years(moments: Any) -> Floats:
    """From a Series of datetimes; those with a time zone are taken in UTC."""
    if moments.dt.tz is not None:
        moments = moments.dt.tz_convert(None)
    stamps = moments.to_numpy("datetime64[s]", na_value=np.datetime64("NaT", "s"))
    return 1970 + (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D") / _DAYS_IN_YEAR


def _hours(texts: "pd.Series[str]") -> Floats:
    parts = texts.str.extract(f"^{_CLOCK}$", re.IGNORECASE)
    hour, minute, second = parts[[0, 1, 2]].astype(float).to_numpy().T
    afternoon = parts[3].isin(["p", "P"]).to_numpy()
    hour = np.where(parts[3].isna(), hour, hour % 12 + 12 * afternoon)
    return hour + minute / 60 + np.nan_to_num(second) / 3600


def _dated(texts: "pd.Series[str]", form: str) -> Floats:
    if form == ISO:  # which would also take a bare number for a year
        texts = texts.where(texts.str.match(_ISO_START))
    try:
        moments = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` is {form!r}: {error}. Write it like %d/%m/%Y.") from error
    if "%y" in form:  # a year of two digits that lands in the future is of an unknown century
        moments = moments.where(moments <= pd.Timestamp.now("UTC"))
    return _years(moments)


def _parsed(values: Sequence[Label], form: str) -> Floats:
    """NaN where the format does not fit. Any date may be followed by a time of day."""
    texts = pd.Series([str(value).strip() for value in values], dtype=object)
    if form == CLOCK:
        return _hours(texts)
    found = _dated(texts, form)
    timed = np.isnan(found)
    timed[timed] = [":" in text for text in texts[timed]]
    if timed.any():
        parts = texts[timed].str.extract(f"^(.+?)[ t:,]+({_CLOCK})$", re.IGNORECASE).fillna("")
        found[timed] = _dated(parts[0], form) + _hours(parts[1]) / 24 / _DAYS_IN_YEAR
    return found


def _without_dashes(cells: Cells) -> Cells:
    return cells.without(lambda value: str(value).strip() in DASHES)


def possible_formats(values: Sequence[Label]) -> list[str]:
    """Those that read any of the first values."""
    for forms in ((ISO,), (CLOCK,), _DAYS):
        if found := [f for f in forms if not np.isnan(_parsed(values[:_SAMPLE], f)).all()]:
            return found
    return []


def date_format(cells: Cells, known: str) -> str:
    """The one format that reads the column. Day and month are never guessed, but they may be
    `known` from the fit."""
    cells = _without_dashes(cells)
    if known == CLOCK or cells.table.date_format:
        return CLOCK if known == CLOCK else cells.table.date_format
    forms = [form for form in possible_formats(cells.values) if form != CLOCK]
    if forms in ([], [ISO]):
        return known
    tried = {form: _parsed(cells.values, form) for form in (known, *forms)}
    whole = [form for form, found in tried.items() if not np.isnan(found).any()]
    if known in whole:
        return known
    if others := [form for form in whole if not np.array_equal(tried[form], tried[whole[0]])]:
        raise InputError(
            f"{cells.cell(0)}, and its dates could have the day or the month first. "
            f"Pass date_format={whole[0]!r} or date_format={others[0]!r}."
        )
    return min(tried, key=lambda form: np.isnan(tried[form]).sum())


def encode_dates(table: RawTable, column: Column) -> Floats:
    """Dates in the column's format, or in ISO 8601, which cannot be misread."""
    form = column.date_format
    if are_stamps(table, column.name) and form != CLOCK:
        return _years(table.column(column.name))
    cells = _without_dashes(read_cells(table, column.name))
    found = _parsed(cells.values, form)
    if np.isnan(found).any() and form != CLOCK:
        found = np.where(np.isnan(found), _parsed(cells.values, ISO), found)
    if np.isnan(found).any():
        what = (
            "a time. Write it like 14:30"
            if form == CLOCK
            else "a date. Write it like 2024-12-31, with the year in full, give `date_format`"
        )
        raise InputError(
            f"{cells.cell(int(np.isnan(found).argmax()))}, which cannot be read as {what}, or "
            "`exclude` the column."
        )
    return cells.spread(found)
