"""Results as the plain values that JSON holds."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.results.description import Description
from trialfuse.tables.findings import Finding


def plain_data(value: Any) -> Any:
    """Frames become lists of records. A number that is not finite becomes null."""
    if isinstance(value, pd.DataFrame):
        return plain_data(value.to_dict("records"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, Finding):
        shown = ("code", "severity", "message", "columns")
        return {name: plain_data(getattr(value, name)) for name in shown}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain_data(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain_data(item) for item in value]
    if isinstance(value, np.generic):
        return plain_data(value.item())
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def data_summary(description: Description) -> dict[str, Any]:
    schema = description.schema
    return {
        "outcome": schema.outcome.name,
        "family": description.family,
        "levels": schema.outcome.levels,
        "treatment": schema.treatment and schema.treatment.name,
        "arms": schema.treatment and schema.treatment.levels,
        "control": schema.treatment and schema.treatment.levels[schema.control],
        "rows": {table: count.used for table, count in description.counts.items()},
        "row_counts": description.counts,
        "findings": description.anonymous().findings,
    }
