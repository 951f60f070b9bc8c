"""Plots of which covariates matter, and how."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.arrays import Floats
from trialfuse.report import charts
from trialfuse.report.charts import Row
from trialfuse.report.drawing import BLUE, COLOURS, GREY, INK, PALE, Panel, Series
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import capitalized, chance, number
from trialfuse.report.wording import (
    arm_name,
    control_name,
    difference_unit,
    followed,
    in_percent,
    scale,
    with_unit,
)
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.results.fit import FitRecord

_MOST_BARS = 25
_INSIDE, _OUTSIDE = Series("In the boundary", BLUE, "s"), Series("Not in it", PALE, "s")


def _inclusion(rows: Sequence[Row], axes: Axes) -> None:
    charts.chance_bars(axes, rows)
    axes.set_xlabel("Probability")


@for_readers
def inclusion_panel(record: BoundaryRecord, description: Description) -> Panel:
    """The `description` brings the labels."""
    ranked = record.terms["inclusion"].sort_values(ascending=False, kind="stable")
    shown = ranked.head(_MOST_BARS)
    rows = [
        Row(name, [(_INSIDE if name in record.covariates else _OUTSIDE, [p])])
        for name, p in shown.items()
    ]
    part = f" The leading {len(shown)} of {len(ranked):,}." if len(shown) < len(ranked) else ""
    return Panel(
        "Probability that each covariate matters",
        f"The boundary is the most probable set of covariates.{part}",
        "Bar chart. " + "; ".join(f"{name} {chance(p)}" for name, p in shown.items()),
        partial(_inclusion, rows),
        height=0.24 * max(len(rows), 2),
        left=charts.label_room(rows),
        legend=(_INSIDE, _OUTSIDE),
    )


def _arm_series(record: FitRecord, joined: bool) -> list[Series]:
    """The control is grey and dashed. The other arms differ in colour and in shape."""
    schema = record.description.schema
    looks = zip(cycle(COLOURS), cycle("oD^v"), cycle(["-", "-.", ":"]))
    series = []
    for arm, label in enumerate(schema.arm_labels):
        colour, marker, line = (GREY, "s", "--") if arm == schema.control else next(looks)
        name = arm_name(record, label)
        series.append(Series(name, colour, "", line) if joined else Series(name, colour, marker))
    return series


def _along(
    curve: Curve,
    lines: Sequence[tuple[Series, Floats]],
    unit: str,
    change: bool,
    shared: Floats,
    name: str,
) -> tuple[partial[None], float, float]:
    """How to draw a curve, with the height and the margin that it needs."""
    limits = charts.span(np.append(shared, [0.0] * change))
    rows = [
        Row(f"{value:g}" if isinstance(value, float) else value, [(s, v[place]) for s, v in lines])
        for place, value in enumerate(curve.values)
    ]

    def draw(joined: bool, axes: Axes) -> None:
        if change:
            (axes.axhline if joined else axes.axvline)(0, color=INK, lw=0.8)
        if joined:
            charts.bands(axes, np.array(curve.values, dtype=float), lines)
            axes.set(ylim=limits, ylabel=unit)
        else:
            charts.intervals(axes, rows, limits)
        charts.label_x(axes, name if joined else unit)

    if curve.continuous:
        return partial(draw, True), 1.7, 0.8
    return partial(draw, False), len(rows) * (0.14 + 0.13 * len(lines)), charts.label_room(rows)


def _spoken(curve: Curve, lines: Sequence[tuple[Series, Floats]], unit: str) -> str:
    places = (0, len(curve.values) // 2, -1) if curve.continuous else range(len(curve.values))
    labels = [number(float(v)) if curve.continuous else v for v in curve.values]
    parts = (
        f"{series.label}: " + ", ".join(f"{number(values[p, 0])} at {labels[p]}" for p in places)
        for series, values in lines
    )
    return f"{unit} by {curve.covariate}. {'; '.join(parts)}"


@for_readers
def curve_panels(record: FitRecord, curves: Sequence[Curve], change: bool = False) -> list[Panel]:
    """The outcome under each arm along each covariate, or with `change` each arm's effect. The
    panels share one scale, so that covariates can be compared."""
    schema = record.description.schema
    arms = [arm for arm in range(schema.arm_count) if not (change and arm == schema.control)]
    curves = [curve for curve in curves if curve.values]
    curves = sorted(curves, key=lambda curve: not curve.continuous)  # like beside like
    tables = [(c.effects if change else c.means)[arms] * scale(record) for c in curves]
    shared = np.concatenate([np.empty(0), *(table.ravel() for table in tables)])
    average = record.description.schema.outcome.average_name.capitalize()
    unit = difference_unit(record) if change else "Percent" if in_percent(record) else average
    subject = followed(record)
    subject = (
        f"Change in {subject} against {control_name(record)}" if change else capitalized(subject)
    )
    panels = []
    for curve, table in zip(curves, tables, strict=True):
        series = _arm_series(record, curve.continuous)
        lines = [(series[arm], values) for arm, values in zip(arms, table, strict=True)]
        draw, height, left = _along(
            curve, lines, unit, change, shared, with_unit(record, curve.covariate)
        )
        rarer = f" {curve.omitted:,} rarer levels are not shown." if curve.omitted else ""
        crowded = curve.continuous and len(lines) > charts.MOST_BANDS
        panels.append(
            Panel(
                f"The effect by {curve.covariate}" if change else curve.covariate,
                f"{subject}{'' if crowded else ', with 95% intervals'}.{rarer}",
                _spoken(curve, lines, unit),
                draw,
                height,
                left,
                tuple(each for each, _ in lines),
            )
        )
    return panels
