"""What a study found, as frames, text and plots."""

import os
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trialfuse.studies.experiment import Experiment, Study
from trialfuse.studies.journal import Run
from trialfuse.studies.summary import Line, Measured, lines_of, shown, varying

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 100


@dataclass(frozen=True, repr=False)
class StudyResult:
    """Print it for the tables. `summary` and `runs` hold the same as frames."""

    study: Study
    records: Sequence[Run]
    resumed: int
    """How many runs came from the results file."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each cell and measure.

        Columns: `experiment`, the settings, `measure`, `estimate`, its Monte Carlo `error` and 95%
        interval (`lower`, `upper`), `runs` that gave it, `published`, and runs that `failed`.
        """
        frames = [
            (
                {"experiment": part.name, **line.settings},
                {"measure": name, **asdict(estimate), "failed": line.failed},
            )
            for part, lines in self._tables
            for line in lines
            for name, estimate in line.measures.items() or [(None, _NOTHING)]
        ]
        return _side_by_side(frames)

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run: `experiment`, settings, `run`, `seed`, `failure`, measures."""
        cells = {part.name: part.cells for part in self.study.experiments}
        return _side_by_side(
            [
                (
                    {"experiment": run.experiment, **cells[run.experiment][run.cell]},
                    {"run": run.run, "seed": run.seed, "failure": run.failure, **run.measures},
                )
                for run in self.records
            ]
        )

    @property
    def cpu_seconds(self) -> float:
        """Processor time inside the runs, simulation included, over all workers and sittings."""
        return sum(run.cpu_seconds for run in self.records)

    @property
    def totals(self) -> dict[str, int]:
        """The work that the runs counted, such as `subset_evidences`."""
        return {
            name: round(sum(run.measures.get(name, 0) for run in self.records))
            for name in self.study.counted
        }

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A panel for each experiment and measure; `path` may end in .svg, .png or .pdf."""
        from trialfuse.studies.plots import plot_tables

        return plot_tables(self._tables, path)

    def __repr__(self) -> str:
        blocks = [_table(part, lines) for part, lines in self._tables]
        if self.study.conclusions and not (found := self.study.conclusions(self.runs)).empty:
            blocks.append(_markdown(found.round(3).reset_index()))
        failures = Counter(run.failure for run in self.records if run.failure)
        notes = [
            f"{count:,} failed and are left out: {why}" for why, count in failures.most_common(5)
        ]
        work = "".join(f"; {n:,} {name.replace('_', ' ')}" for name, n in self.totals.items())
        notes += [
            *self.study.notes,
            f"± is one Monte Carlo standard error. {len(self.records):,} runs took "
            f"{self.cpu_seconds:,.1f} s of CPU{work}.",
        ]
        return "\n\n".join(blocks + [textwrap.fill(shown(note), _WIDTH) for note in notes])

    @cached_property
    def _tables(self) -> list[tuple[Experiment, list[Line]]]:
        tables = []
        for part in self.study.experiments:
            if runs := [run for run in self.records if run.experiment == part.name]:
                tables.append((part, lines_of(part, runs, self.study.counted)))
        return tables


_NOTHING = Measured(np.nan, np.nan, np.nan, np.nan, 0, np.nan)


def _side_by_side(rows: list[tuple[dict[str, object], dict[str, object]]]) -> pd.DataFrame:
    settings, found = (pd.DataFrame(half) for half in zip(*rows, strict=True))
    clashes = {name: f"{name}_setting" for name in settings if name in found}
    return settings.rename(columns=clashes).join(found)


def _markdown(frame: pd.DataFrame) -> str:
    """A table that reads in a terminal, and can go into the manual as it is."""
    header, *rows = [
        [shown(cell) for cell in row] for row in (frame, *frame.itertuples(index=False))
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _table(experiment: Experiment, lines: list[Line]) -> str:
    settings = varying(experiment.cells)
    names = dict.fromkeys(name for line in lines for name in line.measures)
    table = pd.DataFrame(
        {name: [_figure(line.measures.get(name)) for line in lines] for name in names}
    )
    if any(line.failed for line in lines):
        table["failed"] = [line.failed for line in lines]
    heading = textwrap.fill(shown(f"{experiment.name}: {experiment.title}".rstrip(": ")), _WIDTH)
    table = table.rename(columns=shown)
    if not settings:
        return f"{heading}\n{table.iloc[0].to_string()}"
    labels = [[shown(line.settings.get(name)) for name in settings] for line in lines]
    table.index = pd.MultiIndex.from_tuples(labels, names=map(shown, settings))
    table = table.T if len(names) > max(len(lines), 4) else table
    return f"{heading}\n{table.to_string(line_width=_WIDTH + 20)}"


def _figure(found: Measured | None) -> str:
    if found is None:
        return "-"
    # Two digits of the error decide how many the estimate deserves.
    known = 0 < found.error < np.inf
    digits = int(np.clip(1 - np.floor(np.log10(found.error)), 0, 6)) if known else 3
    text = f"{found.estimate:.{digits}f}"
    text += f" ± {found.error:.{digits}f}" if np.isfinite(found.error) else ""
    return text if np.isnan(found.published) else f"{text} (published {found.published:.6g})"
