"""A time to an event by arm, in words."""

import math

import pandas as pd

from trialfuse.report.layout import number
from trialfuse.report.wording import arm_name
from trialfuse.results.fit import FitRecord


def _time(value: float) -> str:
    return number(value, 4) if math.isfinite(value) else "not reached"


def medians_table(record: FitRecord) -> tuple[str, pd.DataFrame]:
    """Its title, and its cells as text."""
    assert record.medians is not None
    rows = [
        (
            arm_name(record, row["arm"]),
            f"{row['people']:,}",
            f"{row['events']:,}",
            _time(row["estimate"]),
            f"{_time(row['lower'])} to {_time(row['upper'])}" * math.isfinite(row["lower"]),
            _time(row["restricted_mean"]),
        )
        for row in record.medians.to_dict("records")
    ]
    names = ["arm", "people", "events", "median", "95% interval", "restricted mean"]
    column = record.description.schema.outcome.column
    name = column.unit or column.name
    title = f"The time without any event ({name}) in the trial's arms, without adjustment"
    return title, pd.DataFrame(rows, columns=names)
