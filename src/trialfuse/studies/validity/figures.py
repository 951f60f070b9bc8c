"""The validity study's main figures: means and worst cells, with their Monte Carlo errors."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from trialfuse.studies.validity.grid import SCENARIOS
from trialfuse.studies.validity.rivals import REGRESSIONS

_RIVALS = (*REGRESSIONS, "findimb", "boosting")


@dataclass(frozen=True)
class Figure:
    estimate: float
    error: float
    where: str = ""

    def root(self) -> "Figure":
        return Figure(self.estimate**0.5, self.error / (2 * self.estimate**0.5), self.where)


Line = tuple[str, Figure]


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
    for rival in _RIVALS:
        if f"{rival}_loss" in runs and runs[f"{rival}_loss"].notna().any():
            yield f"{prefix}: loss over {rival}", ratio(scaled, "trialfuse_loss", f"{rival}_loss")


def _headline(runs: pd.DataFrame) -> Iterator[Line]:
    cells, errors = ["scenario", "bias"], ("anchored_squared_error", "adjusted_squared_error")
    yield "Coverage of the headline", ratio(runs, "headline_covered")
    yield "Coverage of the headline, lowest", _extremes(runs, cells, "headline_covered")[0]
    scaled = _scaled(runs, "scenario", "_squared_error", errors[1])
    yield "Its RMSE over the adjusted trial's", ratio(scaled, *errors).root()
    yield "Its RMSE over the adjusted trial's, highest", _extremes(runs, cells, *errors)[1].root()
    yield "Conflict without bias", ratio(runs, "conflict")
    highest = _extremes(runs[runs["bias"] == 0], ["scenario"], "conflict")[1]
    yield "Conflict without bias, highest", highest


def _sweep(runs: pd.DataFrame) -> Iterator[Line]:
    def where(name: str) -> pd.Series:
        return runs["scenario"].map(lambda scenario: getattr(SCENARIOS[scenario], name))

    for name in ("predictions", "benefits"):
        lowest = _extremes(runs[where("right_form")], ["bias"], f"{name}_covered")[0]
        yield f"Right form: coverage of {name}, lowest", lowest
    losses, errors = ("trialfuse_loss", "trial_ridge_loss"), "_squared_error"
    sound = runs[
        (runs["bias"] == 0)
        & (where("registry_ratio") == 25)
        & where("can_be_sound")
        & where("right_form")
    ]
    scaled = _scaled(sound, "scenario", "_loss", losses[1])
    yield "Sound registry: loss over trial_ridge", ratio(scaled, *losses)
    effects = (f"fused{errors}", f"trial{errors}")
    scaled = _scaled(sound, "scenario", errors, effects[1])
    yield "Sound registry: fused RMSE over the trial's", ratio(scaled, *effects).root()
    yield from _averages(runs, "scenario", "All biases")
    highest = _extremes(runs, ["scenario", "bias"], *losses)[1]
    yield "All biases: loss over trial_ridge, highest", highest


def _verdict(runs: pd.DataFrame) -> Iterator[Line]:
    cells, large = ["family", "trial_rows"], runs["trial_rows"] == runs["trial_rows"].max()
    unbiased, grossest = runs["margins"] == 0, runs["margins"] == runs["margins"].max()
    highest = _extremes(runs[runs["margins"] > 1], [*cells, "margins"], "consistent")[1]
    yield "Consistent past the margin, highest", highest
    yield "Conflict without bias, in whole fits", ratio(runs[unbiased], "conflict")
    for label, chosen in (("consistent", unbiased), ("conflict", grossest)):
        lowest = _extremes(runs[large & chosen], cells, label)[0]
        yield f"Large trial: {label} where it is due, lowest", lowest


def _modifier(runs: pd.DataFrame) -> Iterator[Line]:
    cells = ["family", "modification"]
    yield "One modifier: found, lowest", _extremes(runs, cells, "found")[0]
    for rival in ("trial_ridge", "trial_search"):
        highest = _extremes(runs, cells, "benefit_squared_error", f"{rival}_squared_error")[1]
        yield f"One modifier: RMSE of benefit over {rival}, highest", highest.root()


def _real(runs: pd.DataFrame) -> Iterator[Line]:
    lowest = _extremes(runs, ["trial"], "headline_covered")[0]
    yield "Real trials: coverage of the headline, lowest", lowest
    yield from _averages(runs, "trial", "Real trials")
    highest = _extremes(runs, ["trial", "selection"], "trialfuse_loss", "trial_ridge_loss")[1]
    yield "Real trials: loss over trial_ridge, highest", highest


_READERS = {
    "headline": _headline,
    "sweep": _sweep,
    "verdict": _verdict,
    "modifier": _modifier,
    "real": _real,
}


def figures(runs: pd.DataFrame) -> pd.DataFrame:
    """From a validity study's `runs`: each figure's estimate, its Monte Carlo error, and where an
    extreme was found."""
    parts = dict(list(runs[runs["failure"].isna()].groupby("experiment")))
    found = {
        name: asdict(figure)
        for experiment, reader in _READERS.items()
        if experiment in parts
        for name, figure in reader(parts[experiment])
    }
    return pd.DataFrame.from_dict(found, orient="index").rename_axis("figure")
