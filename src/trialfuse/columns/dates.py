"""Dates as numbers: the year with its fraction, so that a slope is per year."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.columns.cells import Cells
from trialfuse.errors import InputError

ISO = "ISO8601"
_ISO_START = re.compile(r"\d{4}-\d\d")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2(\d{4}|\d{1,2})|(19|20)\d\d[-/](0\d|1[0-2])|\d\d?/(19|20)\d\d"
    rf"|(\d\d?[-/ .]*)?{_MONTH}[-/ ]*(\d\d?,? )?\d{{2,4}})([t :].*)?"
    r"|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?",
    re.IGNORECASE,
)
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y"),
    *("%Y/%m/%d", "%Y.%m.%d", "%m/%Y", "%Y/%m", "%b %Y", "%B %Y", "%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S")


def look_like_dates(values: Sequence[Label]) -> bool:
    texts = [value.strip() for value in values if isinstance(value, str)]
    if 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(values):
        return True
    # Months in any language, as spreadsheets abbreviate them: a dozen words, each with years.
    months = [text[:-3] for text in texts if re.fullmatch(r"[^\W\d]{3,4}-\d\d", text)]
    return len(months) == len(values) > 24 and len(set(months)) == 12


def are_stamps(series: Any) -> bool:
    return series.dtype.kind == "M" and not isinstance(series.dtype, pd.ArrowDtype)


def years(moments: Any) -> Floats:
    """From a Series of datetimes; those with a time zone are taken in UTC."""
    if moments.dt.tz is not None:
        moments = moments.dt.tz_convert(None)
    stamps = moments.to_numpy("datetime64[s]", na_value=np.datetime64("NaT", "s"))
    return 1970 + (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D") / 365.2425


def _parsed(values: Sequence[Label], form: str) -> Floats:
    texts = [str(value).strip() for value in values]
    # ISO 8601 would also take a bare number for a year.
    usable = [text if form != ISO or _ISO_START.match(text) else None for text in texts]
    try:
        moments = pd.to_datetime(pd.Series(usable), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` is {form!r}: {error}. Write it like %d/%m/%Y.") from error
    return years(moments)


def date_format(cells: Cells) -> str:
    """The one format that reads the column. Day and month are never guessed."""
    sample = cells.values[:20]
    if not np.isnan(_parsed(sample, ISO)).all():
        return ISO
    forms = [day + time for day in _DAYS for time in _TIMES]
    tried = {
        form: _parsed(cells.values, form)
        for form in forms
        if not np.isnan(_parsed(sample, form)).all()
    }
    whole = [form for form, found in tried.items() if not np.isnan(found).any()]
    if any(not np.array_equal(tried[form], tried[whole[0]]) for form in whole):
        raise InputError(
            f"{cells.cell(0)}, and its dates could have the day or the month first. "
            f"Pass date_format={whole[0]!r} or date_format={whole[1]!r}."
        )
    return min(tried, key=lambda form: np.isnan(tried[form]).sum(), default=ISO)


def encode_dates(cells: Cells, form: str) -> Floats:
    """Dates in the given format, or in ISO 8601, which cannot be misread."""
    found = _parsed(cells.values, form)
    if np.isnan(found).any():
        found = np.where(np.isnan(found), _parsed(cells.values, ISO), found)
    if np.isnan(found).any():
        raise InputError(
            f"{cells.cell(int(np.isnan(found).argmax()))}, which cannot be read as a date. Write "
            "it like 2024-12-31, give `date_format`, or `exclude` the column."
        )
    return cells.spread(found)
