"""How often intervals hold the truth."""

from typing import Any

import pandas as pd


def covered(intervals: pd.DataFrame, truth: Any) -> float:
    """The share of rows whose `lower` and `upper` hold it."""
    return float(((intervals["lower"] <= truth) & (truth <= intervals["upper"])).mean())
