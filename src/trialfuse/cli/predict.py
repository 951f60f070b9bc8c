"""The `predict` command."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from trialfuse.cli.outputs import Writes
from trialfuse.cli.writing import write_csv, write_parts
from trialfuse.files import TABLE_ENDINGS

if TYPE_CHECKING:
    import pandas as pd

_SHEET_ROWS = 2**20 - 1
Level = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
_READING = Group("Reading the rows", sort_key=1)
Written = Annotated[str | None, Parameter(group=_READING, allow_leading_hyphen=True)]


def predict(
    model: Path,
    rows: Path,
    /,
    *,
    output: Annotated[
        Path | None, Writes(*TABLE_ENDINGS, ".xlsx"), Parameter(name=["--output", "-o"])
    ] = None,
    do: Level = None,
    level: Level = None,
    time: float | None = None,
    probabilities: Annotated[bool, Parameter(negative=())] = False,
    id: str | None = None,
    separator: Written = None,
    decimal: Written = None,
    encoding: Written = None,
    sheet: Written = None,
    catalog: Written = None,
    date_format: Written = None,
) -> None:
    """Predict from a saved model: each person's outcome under each arm, and each arm's benefit
    against the control, with 95% intervals.

    Parameters
    ----------
    model
        A file that `fit --save` wrote.
    rows
        A table of people with the model's covariates.
    output
        Write to this .csv, .parquet or .xlsx file. Default: CSV on standard output.
    do
        Predict under this arm only.
    level
        Predict the chance of this outcome level, not that of the event or the mean.
    time
        Predict the risk of an event by this time. Default: the horizon.
    probabilities
        Add the chance of every outcome level.
    id
        A column of the rows to carry over.
    separator
        The character between the cells of a text file.
    decimal
        The decimal mark, "." or ",".
    encoding
        The encoding of a text, SPSS, Stata or SAS file, such as cp1252.
    sheet
        The sheet of a workbook.
    catalog
        A SAS catalog of value labels (.sas7bcat).
    date_format
        How dates are written, such as %d/%m/%Y.
    """
    import pandas as pd

    from trialfuse.api.prediction_tables import Request, prediction_tables
    from trialfuse.api.saved import load
    from trialfuse.reading.options import checked

    written = {"separator": separator, "decimal": decimal, "encoding": encoding, "sheet": sheet}
    reading = checked(written | {"catalog": catalog, "date_format": date_format})
    workbook = output is not None and output.suffix.lower() == ".xlsx"
    request, most_rows = (
        Request(do, level, probabilities, id, time),
        _SHEET_ROWS if workbook else None,
    )
    parts = prediction_tables(load(model), rows, request, reading, most_rows)
    if output is None:
        _print(parts)
    elif workbook:
        from trialfuse.report.workbook import write_workbook

        write_workbook({"predictions": pd.concat(parts)}, output)
    else:
        write_parts(parts, output)


def _print(parts: Iterable["pd.DataFrame"]) -> None:
    """Only once every row is done, so that a late fault leaves no half of a table."""
    from trialfuse.report.layout import plain

    with tempfile.TemporaryFile() as file:
        write_csv(parts, file, plain)
        file.seek(0)
        shutil.copyfileobj(io.TextIOWrapper(file, "utf-8"), sys.stdout)
