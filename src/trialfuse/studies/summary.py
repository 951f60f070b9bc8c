"""Means over runs, with their Monte Carlo errors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trialfuse.digests import digest
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.inference.risks import OneRisk
from trialfuse.studies.experiment import Cell, Experiment
from trialfuse.studies.journal import Run

_SQUARED = "_squared_error"
AVERAGE = "mean"


@dataclass(frozen=True)
class Measured:
    """A measure in one cell: its value, Monte Carlo standard error and 95% interval."""

    estimate: float
    error: float
    lower: float
    upper: float
    runs: int
    published: float


@dataclass(frozen=True)
class Line:
    """A row of an experiment's table."""

    settings: Cell
    measures: dict[str, Measured]
    failed: int


def lines_of(experiment: Experiment, runs: Sequence[Run], skipped: Sequence[str]) -> list[Line]:
    """A line for each cell, then those that average over `experiment.averaged_over`."""
    by_cell = defaultdict(list)
    for run in runs:
        by_cell[run.cell].append(run)
    groups = [(cell, [place]) for place, cell in enumerate(experiment.cells)]
    if experiment.averaged_over:
        merged: dict[str, tuple[Cell, list[int]]] = {}
        for place, cell in enumerate(experiment.cells):
            settings: Cell = {**cell, experiment.averaged_over: AVERAGE}
            merged.setdefault(digest(settings), (settings, []))[1].append(place)
        groups += merged.values()
    names = [n for n in dict.fromkeys(n for run in runs for n in run.measures) if n not in skipped]
    lines = []
    for settings, places in groups:
        measures = {}
        for name in names:
            samples = [_sample(by_cell[place], name) for place in places]
            if all(samples):
                figures = experiment.published.get(name)
                published = np.array([figures[p] if figures else None for p in places], dtype=float)
                rooted = name.endswith(_SQUARED)
                label = name.removesuffix(_SQUARED) + "_rmse" if rooted else name
                measures[label] = _estimate(samples, rooted, float(published.mean()))
        failed = sum(run.failure is not None for place in places for run in by_cell[place])
        lines.append(Line(settings, measures, failed))
    return lines


def _sample(runs: Sequence[Run], name: str) -> list[float | bool]:
    values = (run.measures.get(name, np.nan) for run in runs)
    return [value for value in values if not np.isnan(value)]


def _estimate(samples: list[list[Any]], rooted: bool, published: float) -> Measured:
    """The mean of the cells' means. The cells are fixed, so only spread within them is error."""
    count = sum(map(len, samples))
    with np.errstate(invalid="ignore"):  # an endless interval has no spread
        mean = np.mean([np.mean(sample) for sample in samples])
        variances = [np.var(s, ddof=1) / len(s) if len(s) > 1 else np.nan for s in samples]
    error = np.sqrt(np.sum(variances)) / len(samples)
    lower, upper = mean - NORMAL_95 * error, mean + NORMAL_95 * error
    if all(isinstance(value, bool) for sample in samples for value in sample):
        lower, upper = OneRisk(mean, error, count).limits()  # which holds at a share of 0 or 1
        lower, upper = min(lower, mean), max(upper, mean)
    elif rooted:
        mean, lower, upper = np.sqrt(np.maximum([mean, lower, upper], 0))
        error = error / (2 * mean) if mean else error
    return Measured(float(mean), float(error), float(lower), float(upper), count, published)


def varying(cells: Sequence[Cell]) -> list[str]:
    """The settings that differ between cells."""
    names = dict.fromkeys(name for cell in cells for name in cell)
    return [name for name in names if len({digest(cell.get(name)) for cell in cells}) > 1]


def shown(value: Any) -> str:
    """A setting as one line of text."""
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value + 0.0:.10g}"  # never -0
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)
