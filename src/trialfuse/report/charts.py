"""The three kinds of chart that most plots are: rows of intervals, rows of bars, and bands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from trialfuse.arrays import Floats
from trialfuse.report.drawing import (
    FONT,
    GREY,
    INK,
    SMALL,
    WIDTH,
    Panel,
    Series,
    inches,
    shortened,
    told_apart,
    wrapped,
)
from trialfuse.report.layout import chance, plain

MOST_BANDS = 3  # more would hide each other
_WIDEST_LABEL = 1.95  # inches


@dataclass(frozen=True)
class Row:
    """A labelled row of a chart, with one mark for each series."""

    label: object
    marks: Sequence[tuple[Series, Sequence[float]]]  # a bar's length, or estimate, lower and upper
    detail: str = ""  # a second line, under the label
    bold: bool = False


def label_room(rows: Sequence[Row]) -> float:
    """The margin that the rows' labels need, in inches."""
    labels = (inches(plain(row.label)[:120], FONT, row.bold) for row in rows)
    details = (inches(row.detail, SMALL) for row in rows)
    return min(max(0.3, *labels, *details), _WIDEST_LABEL) + 0.2


def label_rows(axes: Axes, rows: Sequence[Row], left: bool) -> None:
    room = label_room(rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    tall = axes.bbox.height / axes.figure.dpi / max(len(rows), 1) > 0.36
    apart = told_apart([row.label for row in rows], _WIDEST_LABEL)
    for place, row in enumerate(rows):
        label = wrapped(row.label, _WIDEST_LABEL, FONT, row.bold)
        if not (len(label) == 2 and tall and not row.detail):
            label = [apart[place]]
        lines = [(text, FONT, INK, row.bold) for text in label]
        lines += [(row.detail, SMALL, GREY, False)] * bool(row.detail)
        for rise, (text, size, colour, bold) in zip(
            (6.5, -6.5) if lines[1:] else (0,), lines, strict=True
        ):
            axes.annotate(
                shortened(text, _WIDEST_LABEL, size, bold),
                (0, place),
                (-72 * (room - 0.06) if left else -7, rise),
                xycoords=("axes fraction", "data"),
                textcoords="offset points",
                ha="left" if left else "right",
                va="center",
                size=size,
                color=colour,
                weight="bold" if bold else "normal",
            )


def label_x(axes: Axes, text: str) -> None:
    """A label under the axes that stays inside the panel, and ticks that do not touch."""
    width = axes.bbox.width / axes.figure.dpi
    axes.set_xlabel(shortened(text, WIDTH - 0.4, SMALL))
    if inches(axes.get_xlabel(), SMALL) > width:
        axes.set_xlabel(axes.get_xlabel(), loc="right")
    if axes.get_xscale() == "linear":
        low, high = axes.get_xlim()
        grouped = low <= 0 or high >= 10_000  # a year has no comma
        axes.xaxis.set_major_formatter(
            "{x:,.10g}" if grouped else "{x:.10g}"
        )  # a power of ten set apart would hit the label
        longest = max(len(f"{tick:,.10g}") for tick in axes.get_xticks())
        axes.locator_params("x", nbins=round(np.clip(width / (0.085 * longest + 0.16), 2, 6)))


def span(values: Sequence[float] | Floats, log: bool = False) -> tuple[float, float]:
    """Limits with a little air around the finite values."""
    with np.errstate(divide="ignore", invalid="ignore"):
        known = np.log(np.ravel(values)) if log else np.ravel(values)
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    air = 0.07 * (high - low) or 0.1 * abs(high) or 1.0
    if log:
        return math.exp(max(low - air, -7.0)), math.exp(min(high + air, 7.0))
    return low - air, high + air


def _offsets(count: int, step: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * min(step, 0.75 / max(count, 1))


def intervals(axes: Axes, rows: Sequence[Row], limits: tuple[float, float]) -> None:
    """Points with their intervals. One that runs past the limits ends in an arrow."""
    axes.set_xlim(*limits)
    axes.grid(axis="x")
    label_rows(axes, rows, left=True)
    for place, row in enumerate(rows):
        heights = place + _offsets(len(row.marks), 0.3)
        for y, (series, (estimate, lower, upper)) in zip(heights, row.marks, strict=True):
            ends = np.clip([lower, upper], *limits)
            axes.plot(ends, [y, y], color=series.colour, lw=2.4 if row.bold else 1.6)
            axes.plot(estimate, y, color=series.colour, marker=series.marker, ms=6 + 2 * row.bold)
            for end, shown, arrow in zip((lower, upper), ends, "<>", strict=True):
                if end < limits[0] or end > limits[1]:
                    axes.plot(shown, y, color=series.colour, marker=arrow, ms=5, clip_on=False)


def chance_bars(axes: Axes, rows: Sequence[Row]) -> None:
    """Bars of probabilities. Each row's last bar has its value written beside it."""
    axes.set_xlim(0, 1.35)
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    axes.spines["bottom"].set_bounds(0, 1)
    axes.grid(axis="x")
    label_rows(axes, rows, left=False)
    for place, row in enumerate(rows):
        heights = place + _offsets(len(row.marks), 0.4)
        for y, (series, (share,)) in zip(heights, row.marks, strict=True):
            axes.barh(y, share, 0.66 / len(row.marks), color=series.colour)
        axes.text(share + 0.025, y, chance(share), va="center", size=SMALL, color=GREY)


def bands(axes: Axes, grid: Floats, lines: Sequence[tuple[Series, Floats]]) -> None:
    """Lines with their intervals, each (points, 3)."""
    axes.grid(axis="y")
    axes.margins(x=0)
    for series, (estimate, lower, upper) in ((series, values.T) for series, values in lines):
        if len(lines) <= MOST_BANDS:
            axes.fill_between(grid, lower, upper, color=series.colour, alpha=0.14, lw=0)
        axes.plot(grid, estimate, color=series.colour, ls=series.line, lw=2)


def forest_panel(
    title: str,
    subtitle: str,
    rows: Sequence[Row],
    legend: tuple[Series, ...],
    line: float | None = None,
) -> Panel:
    def draw(axes: Axes) -> None:
        values = [value for row in rows for _, mark in row.marks for value in mark]
        intervals(axes, rows, span(values + ([] if line is None else [line])))
        if line is not None:
            axes.axvline(line, color=GREY, ls="--", lw=1)
        label_x(axes, "")

    height, left = 0.2 + 0.38 * len(rows), label_room(rows)
    return Panel(title, subtitle, f"{title}. {subtitle}", draw, height, left, legend)
