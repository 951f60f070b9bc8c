"""What simulated trials of each size found, with Monte Carlo errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.options import Protocol

ESTIMATORS = ("trial", "anchored", "fused")
POWER = 0.8
_VERDICTS = ("conflict", "consistent", "wrong_verdict")


class Scenario(NamedTuple):
    effect: float
    bias: float


Runs = Mapping[Scenario, pd.DataFrame]  # a row for each run, and a column for each "size name"


@dataclass(frozen=True, eq=False)
class PlanRecord:
    arm: Label | None  # None if the observational table has no treated
    level: Label | None  # of an unordered outcome
    effect: float  # to detect
    estimate: float  # the observational one
    baseline: float  # the control's risk or mean
    explained: float  # the cross-validated R², within arms
    protocol: Protocol
    strata: tuple[str, ...]
    runs: int  # of each scenario
    refused: int  # runs whose simulated data could not be analysed
    table: pd.DataFrame
    """With the effect and no bias: size, estimator, power, width, saved, detectable_bias."""
    errors: pd.DataFrame
    """size, effect, bias, estimator, coverage, false_positives (with no effect)."""
    verdicts: pd.DataFrame
    """size, effect, bias, conflict, consistent, wrong_verdict."""
    needed: pd.DataFrame
    """estimator, size: the trial that has 80% power, whatever the bias."""
    max_bias: float | None  # the bound under which the fused analysis was simulated
    bounds: pd.DataFrame
    """max_bias, size, saved, false_positives, false_positives_if_wrong."""


def size_for_power(unit_deviation: float, effect: float) -> float:
    """The normal approximation, for a standard error of `unit_deviation` / √size."""
    return ((NORMAL_95 + float(ndtri(POWER))) * unit_deviation / effect) ** 2


def _mean(name: str, values: Floats) -> dict[str, float]:
    return {name: values.mean(), f"{name}_error": values.std(ddof=1) / np.sqrt(len(values))}


def _share(name: str, values: Floats) -> dict[str, float]:
    """The error is Agresti and Coull's, which is not zero when every run agrees."""
    smoothed = (values.sum() + 2) / (len(values) + 4)
    error = np.sqrt(smoothed * (1 - smoothed) / (len(values) + 4))
    return {name: values.mean(), f"{name}_error": error}


def _saved(size: int, plain: Floats, widths: Floats) -> dict[str, float]:
    """The patients that an unadjusted trial would have to add for an interval as narrow."""
    ratio = (plain.mean() / widths.mean()) ** 2
    error = _mean("", 2 * ratio * (plain / plain.mean() - widths / widths.mean()))["_error"]
    return {"saved": size * (ratio - 1), "saved_error": size * error}


def power_table(runs: pd.DataFrame, sizes: Sequence[int]) -> pd.DataFrame:
    def of(size: int, name: str) -> Floats:
        return runs[f"{size} {name}"].to_numpy()

    return pd.DataFrame(
        {"size": size, "estimator": name}
        | _share("power", of(size, f"{name} rejects"))
        | _mean("width", of(size, f"{name} width"))
        | _saved(size, of(size, "trial width"), of(size, f"{name} width"))
        | _mean("detectable_bias", of(size, "detectable_bias"))
        for size in sizes
        for name in ESTIMATORS
    )


def error_table(runs: Runs, sizes: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {"size": size, **scenario._asdict(), "estimator": name}
        | _share("coverage", found[f"{size} {name} covers"].to_numpy())
        | (
            {}
            if scenario.effect
            else _share("false_positives", found[f"{size} {name} rejects"].to_numpy())
        )
        for size in sizes
        for scenario, found in runs.items()
        for name in ESTIMATORS
    )


def verdict_table(runs: Runs, sizes: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {"size": size, **scenario._asdict()}
        | {
            key: value
            for name in _VERDICTS
            for key, value in _share(name, found[f"{size} {name}"].to_numpy()).items()
        }
        for size in sizes
        for scenario, found in runs.items()
    )


def needed_table(table: pd.DataFrame, effect: float) -> pd.DataFrame:
    """From the widths at the largest size. The fused width does not fall as 1/√size."""
    rows = table[(table["size"] == table["size"].max()) & (table["estimator"] != "fused")]
    deviations = rows["width"] * np.sqrt(rows["size"]) / (2 * NORMAL_95)
    sizes = np.ceil([size_for_power(deviation, effect) for deviation in deviations])
    errors = 2 * sizes * (rows["width_error"] / rows["width"]).to_numpy()
    return pd.DataFrame({"estimator": ESTIMATORS[:2], "size": sizes, "size_error": errors})
