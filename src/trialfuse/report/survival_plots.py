"""Kaplan-Meier or incidence curves with their numbers at risk, beside the model's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trialfuse.analyses.survival_curves import STEPS_PER_TICK
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.outcomes.survival import Survival
from trialfuse.report.drawing import COLOURS, FAINT, GREY, SMALL, Panel, Series, shortened
from trialfuse.report.html import Beside, Block, Grid, Text
from trialfuse.report.labels import for_readers
from trialfuse.report.survival_text import medians_table
from trialfuse.report.wording import arm_name, model_name
from trialfuse.results.fit import FitRecord

_TITLES = {"trial": "The trial", "observational": "The observational table"}
_PLOT, _TICKS, _LINE = 1.8, 0.42, 0.19  # inches: the curves, their axis, a row of numbers at risk

Lines = list[tuple[Series, pd.DataFrame]]


def _count(people: float) -> str:
    if np.isnan(people):
        return f"<{FEWEST_PEOPLE}"
    return f"{people:,.0f}" if people < 1e5 else f"{people / 1e3:,.0f}k"


def _draw(
    outcome: Survival, lines: Lines, ticks: list[float], span: list[float], axes: Axes
) -> None:
    """The numbers at risk stand in room that the axes give up."""
    x, y, width, height = axes.get_position().bounds
    room = _LINE * (len(lines) + 1)
    axes.set_position(
        (x, y + height * room / (_PLOT + room), width, height * _PLOT / (_PLOT + room))
    )
    axes.axvline(outcome.horizon, color=FAINT, lw=3, zorder=0)
    axes.set(xlim=(0, span[0]), ylim=sorted(span[1:]), xticks=ticks)
    axes.set_xlabel(shortened(outcome.column.unit.capitalize() or outcome.name, 2.5, SMALL))
    axes.set_ylabel("Percent with it" if outcome.causes > 1 else "Percent without it")

    def write(text: str, time: float, row: int, colour: str, align: str = "center") -> None:
        place = (0, -72 * (_TICKS + _LINE * row))
        look: Any = {"ha": align, "va": "top", "size": SMALL, "color": colour}
        axes.annotate(text, (time, 0), place, ("data", "axes fraction"), "offset points", **look)

    write("At risk", 0, 0, GREY)
    for row, (series, curve) in enumerate(lines, start=1):
        axes.plot(curve["time"], curve["observed"], color=series.colour, lw=1.6)
        axes.plot(curve["time"], curve["model"], color=series.colour, lw=1.1, ls="--")
        for time, people in curve.set_index("time")["at_risk"].reindex(ticks).items():
            write(_count(people), time, row, series.colour)


@for_readers
def survival_panels(record: FitRecord, curves: pd.DataFrame) -> list[Panel]:
    """One for each table, on the same scales. With no competing event they fall from 100%."""
    outcome, treatment = record.description.schema.outcome, record.description.schema.treatment
    if not isinstance(outcome, Survival) or not len(curves) or treatment is None:
        return []
    shown = 100 * curves[["observed", "model"]]
    top = min(1.08 * shown.max().max() + 0.1, 100.0)
    span = [max(curves["time"].max(), outcome.horizon), 0.0, top]
    if outcome.causes == 1:
        shown, span[1:] = 100 - shown, (100.0, 100.0 - top)
    curves, panels = curves.assign(**shown), []
    ticks = np.unique(curves["time"])[::STEPS_PER_TICK].tolist()
    kind = "Cumulative incidence" if outcome.causes > 1 else "Kaplan-Meier curves"
    for name, table in curves.groupby("table", sort=False):
        lines = [
            (Series(arm_name(record, label), colour, "", "-"), table[table["arm"] == label])
            for label, colour in zip(treatment.levels, COLOURS, strict=False)
            if (table["arm"] == label).any()
        ]
        model = f"the {model_name(record)}" if name == "trial" else "its own model"
        ends = (
            f"{series.label}: {curve['observed'].iloc[-1]:.0f}% at {curve['time'].iloc[-1]:g}"
            for series, curve in lines
        )
        panels.append(
            Panel(
                _TITLES[str(name)],
                f"{kind} of {outcome.event}, without adjustment. Dashed: {model}.",
                f"{kind} of {outcome.event}. {'; '.join(ends)}.",
                partial(_draw, outcome, lines, ticks, span),
                _PLOT + _LINE * (len(lines) + 1),
                legend=tuple(series for series, _ in lines),
            )
        )
    return panels


def survival_blocks(record: FitRecord, curves: pd.DataFrame) -> list[Block]:
    if record.medians is None:
        return []
    title, cells = medians_table(record)
    note = (
        "The grey line is the horizon. Curves join a few round times, so that no one's own time"
        " shows, and stop where fewer than five people are at risk."
        + " The observational table's arms hold different people, so the gap between its curves is"
        " not the treatment's effect."
        * (len(curves) > 0 and curves["arm"][curves["table"] == "observational"].nunique() > 1)
        + f" Only the first {len(COLOURS)} arms are drawn." * (len(cells) > len(COLOURS))
    )
    grid = Grid(title, [name.capitalize() for name in cells], cells.to_numpy().tolist())
    return [Beside(survival_panels(record, curves)), Text(note, "note"), grid]
