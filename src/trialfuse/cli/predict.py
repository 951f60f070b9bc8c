"""The `predict` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from trialfuse.cli.outputs import Writes
from trialfuse.cli.writing import inert, write_table
from trialfuse.files import TABLE_ENDINGS

if TYPE_CHECKING:
    import pandas as pd

_SHEET_ROWS = 2**20 - 1
Level = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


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
    probabilities: Annotated[bool, Parameter(negative=())] = False,
    id: str | None = None,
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
    probabilities
        Add the chance of every outcome level.
    id
        A column of the rows to carry over.
    """
    from trialfuse.api.predictions import Request, prediction_table
    from trialfuse.api.saved import load

    sheet = output is not None and output.suffix.lower() == ".xlsx"
    request = Request(do, level, probabilities, id)
    table = prediction_table(load(model), rows, request, _SHEET_ROWS if sheet else None)
    if output is None:
        _print(table)
    elif sheet:
        from trialfuse.report.workbook import write_workbook

        write_workbook({"predictions": table}, output)
    else:
        write_table(table, output)


def _print(table: "pd.DataFrame") -> None:
    from trialfuse.report.layout import plain

    def text(value: object) -> str:
        return plain(inert(value))

    table = table.rename(columns=text)
    if table.iloc[:, 0].dtype.kind not in "iu":
        table.isetitem(0, table.iloc[:, 0].map(text, na_action="ignore"))
    table.to_csv(sys.stdout, index=False, lineterminator="\n")
