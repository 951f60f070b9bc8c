"""The validity study's figures, each beside its target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialfuse.studies.validity.grid import SCENARIOS
from trialfuse.studies.validity.rivals import REGRESSIONS

_HALVED = ("trial_ridge", "pooling", "findimb")


@dataclass(frozen=True)
class Figure:
    estimate: float
    error: float
    where: str = ""

    def root(self) -> "Figure":
        return Figure(self.estimate**0.5, self.error / (2 * self.estimate**0.5), self.where)


Line = tuple[str, Figure, str, float]  # what is measured, and the bound that it is held to


def ratio(runs: pd.DataFrame, measure: str, base: str | None = None) -> Figure:
    """A measure's mean, or its ratio to another's on the same runs. Cells may share a seed, so the
    independent units are the run numbers."""
    pair = pd.DataFrame({"top": runs[measure], "bottom": runs[base] if base else 1.0})
    top, bottom = pair.astype(float).dropna().groupby(runs["run"]).sum().to_numpy().T
    estimate = top.sum() / bottom.sum()
    spread = pd.Series(top - estimate * bottom).std()
    return Figure(float(estimate), float(spread * np.sqrt(len(top)) / bottom.sum()))


def _extremes(
    runs: pd.DataFrame, by: list[str], measure: str, base: str | None = None
) -> tuple[Figure, Figure]:
    """The lowest and the highest cell."""
    figures = [
        replace(ratio(cell, measure, base), where="; ".join(map("{} {}".format, by, key)))
        for key, cell in runs.groupby(by, sort=False)
    ]
    return min(figures, key=lambda f: f.estimate), max(figures, key=lambda f: f.estimate)


def _scaled(runs: pd.DataFrame, by: str, suffix: str, base: str) -> pd.DataFrame:
    """Measures in units of the mean of `base` in their group, so that each group counts alike."""
    unit = runs.groupby(by)[base].transform("mean")
    return runs.assign(**{name: runs[name] / unit for name in runs if name.endswith(suffix)})


def _averages(runs: pd.DataFrame, by: str, prefix: str) -> Iterator[Line]:
    scaled = _scaled(runs, by, "_loss", "trial_ridge_loss")
    for rival in (*REGRESSIONS, "findimb", "boosting"):
        if f"{rival}_loss" in runs and runs[f"{rival}_loss"].notna().any():
            figure = ratio(scaled, "trialfuse_loss", f"{rival}_loss")
            yield f"{prefix} mean loss / {rival}", figure, "<=", 0.5 if rival in _HALVED else 1


def _headline(runs: pd.DataFrame) -> Iterator[Line]:
    cells = ["scenario", "bias"]
    lowest = _extremes(runs, cells, "headline_covered")[0]
    yield "1 headline coverage, lowest", lowest, ">=", 0.93
    highest = _extremes(runs, cells, "anchored_squared_error", "adjusted_squared_error")[1]
    yield "1 headline RMSE / adjusted, highest", highest.root(), "<=", 1.03
    yield "4 conflict without bias, mean", ratio(runs, "conflict"), "<=", 0.05
    highest = _extremes(runs[runs["bias"] == 0], ["scenario"], "conflict")[1]
    yield "4 conflict without bias, highest", highest, "<=", 0.05


def _sweep(runs: pd.DataFrame) -> Iterator[Line]:
    def where(name: str) -> pd.Series:
        return runs["scenario"].map(lambda scenario: getattr(SCENARIOS[scenario], name))

    for name in ("predictions", "benefits"):
        lowest = _extremes(runs[where("right_form")], ["bias"], f"{name}_covered")[0]
        yield f"1 coverage of {name}, lowest", lowest, ">=", 0.9
    losses, errors = ("trialfuse_loss", "trial_ridge_loss"), "_squared_error"
    sound = runs[
        (runs["bias"] == 0)
        & (where("registry_ratio") == 25)
        & where("can_be_sound")
        & where("right_form")
    ]
    scaled = _scaled(sound, "scenario", "_loss", losses[1])
    yield "2 loss / trial_ridge, mean", ratio(scaled, *losses), "<=", 0.1
    yield "2 loss / trial_ridge, highest", _extremes(sound, ["scenario"], *losses)[1], "<=", 0.1
    effects = (f"fused{errors}", f"trial{errors}")
    scaled = _scaled(sound, "scenario", errors, effects[1])
    yield "2 fused RMSE / trial, mean", ratio(scaled, *effects).root(), "<=", 0.5
    highest = _extremes(sound, ["scenario"], *effects)[1]
    yield "2 fused RMSE / trial, highest", highest.root(), "<=", 0.5
    wide, cells = runs[(where("covariates") >= 8) & where("shared_slopes")], ["scenario", "bias"]
    yield "3 loss / trial_ridge, highest with p >= 8", _extremes(wide, cells, *losses)[1], "<=", 1
    yield "3 loss / trial_ridge, highest", _extremes(runs, cells, *losses)[1], "<=", 2
    yield from _averages(runs, "scenario", "3")


def _verdict(runs: pd.DataFrame) -> Iterator[Line]:
    cells, large = ["family", "trial_rows"], runs["trial_rows"] == runs["trial_rows"].max()
    unbiased, grossest = runs["margins"] == 0, runs["margins"] == runs["margins"].max()
    highest = _extremes(runs[runs["margins"] > 1], [*cells, "margins"], "consistent")[1]
    yield "4 consistent past the margin, highest", highest, "<=", 0.05
    yield "4 conflict without bias, whole fits", ratio(runs[unbiased], "conflict"), "<=", 0.05
    for label, chosen in (("consistent", unbiased), ("conflict", grossest)):
        yield (
            f"4 {label} reached, lowest",
            _extremes(runs[large & chosen], cells, label)[0],
            ">=",
            0.9,
        )


def _modifier(runs: pd.DataFrame) -> Iterator[Line]:
    cells = ["family", "modification"]
    yield "modifier found, lowest", _extremes(runs, cells, "found")[0], ">=", 0.9
    for rival in ("trial_ridge", "trial_search"):
        highest = _extremes(runs, cells, "benefit_squared_error", f"{rival}_squared_error")[1]
        yield f"benefit RMSE / {rival}, highest", highest.root(), "<=", 0.5


def _real(runs: pd.DataFrame) -> Iterator[Line]:
    lowest = _extremes(runs, ["trial"], "headline_covered")[0]
    yield "real: headline coverage, lowest", lowest, ">=", 0.93
    highest = _extremes(runs, ["trial", "selection"], "trialfuse_loss", "trial_ridge_loss")[1]
    yield "real: loss / trial_ridge, highest", highest, "<=", 1
    yield from _averages(runs, "trial", "real:")


_READERS = {
    "headline": _headline,
    "sweep": _sweep,
    "verdict": _verdict,
    "modifier": _modifier,
    "real": _real,
}


def targets(runs: pd.DataFrame) -> pd.DataFrame:
    """From a validity study's `runs`: each figure's estimate, Monte Carlo error, target, whether
    the estimate meets it, and where an extreme was found."""
    rows = [
        (
            name,
            figure.estimate,
            figure.error,
            f"{side} {bound:g}",
            figure.estimate <= bound if side == "<=" else figure.estimate >= bound,
            figure.where,
        )
        for experiment, part in runs[runs["failure"].isna()].groupby("experiment")
        for name, figure, side, bound in _READERS[str(experiment)](part)
    ]
    frame = pd.DataFrame(rows, columns=["figure", "estimate", "error", "target", "met", "where"])
    return frame.sort_values("figure", key=lambda names: names.str[0], kind="stable").set_index(
        "figure"
    )
