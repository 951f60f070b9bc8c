"""Plots of a trial's plan, against its size."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trialfuse.analyses.planning.record import POWER, PlanRecord
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.report import charts
from trialfuse.report.drawing import BLUE, GREY, INK, VERMILLION, Panel, Series
from trialfuse.report.plan_text import ANALYSES, plan_amount
from trialfuse.report.wording import scale_of
from trialfuse.tables.table import Schema

_LOOKS = {"trial": (INK, "^", ":"), "anchored": (BLUE, "o", "-"), "fused": (VERMILLION, "s", "--")}
_SERIES = {name: Series(title, *_LOOKS[name]) for name, title in ANALYSES.items()}


def _by_size(
    title: str, subtitle: str, frame: pd.DataFrame, column: str, times: float, aim: float | None
) -> Panel:
    """`aim` is the line that a share is held to; other quantities have none."""
    parts = {str(name): rows for name, rows in frame.groupby("estimator", sort=False)}

    def draw(axes: Axes) -> None:
        for name, rows in parts.items():
            series, values = _SERIES[name], rows[column] * times
            look: dict[str, Any] = {
                "color": series.colour,
                "marker": series.marker,
                "ls": series.line,
            }
            bars = NORMAL_95 * times * rows[f"{column}_error"]
            axes.errorbar(rows["size"], values, bars, elinewidth=1, **look)
        axes.grid(axis="y")
        axes.set_ylim(0, None if aim is None else np.minimum(axes.get_ylim()[1], 104))
        if aim is not None:
            axes.axhline(aim * times, color=GREY, lw=1)
            axes.set(ylim=(0, max(axes.get_ylim()[1], 1.1 * aim * times)), ylabel="Percent")
        charts.label_x(axes, "People in the trial")

    legend = tuple(_SERIES[name] for name in parts) if len(parts) > 1 else ()
    return Panel(title, subtitle, f"{title}, by the trial's size. {subtitle}", draw, legend=legend)


def plan_panels(found: PlanRecord, schema: Schema) -> list[Panel]:
    table, times = found.table, scale_of(schema)
    unit = "In percentage points." if times > 1 else "In the outcome's units."
    goal = f"To detect {plan_amount(schema, found.effect)}, with no bias. Bars are 95% Monte Carlo."
    anchored = table[table["estimator"] == "anchored"]
    panels = [
        _by_size("Power", goal, table, "power", 100, POWER),
        _by_size("Width of the 95% interval", unit, table, "width", times, None),
        _by_size("Bias exposed four times in five", unit, anchored, "detectable_bias", times, None),
    ]
    null = found.errors[found.errors["effect"] == 0]
    for bias in null["bias"].unique():
        case = f"a bias of {plan_amount(schema, bias)}" if bias else "no bias"
        rows, subtitle = null[null["bias"] == bias], f"With no effect, and {case}."
        panels.append(_by_size("False positives", subtitle, rows, "false_positives", 100, 0.05))
    return panels
