"""Plots of cross-validation, and of the effect under an assumed bias."""

import numpy as np
from matplotlib.axes import Axes

from trialfuse.analyses.sensitivity.assumed_bias import BiasLine, BiasRecord
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.fusion.bounded import TwoEstimates
from trialfuse.report import charts
from trialfuse.report.bias_text import bound_sentences, leading_lines, line_sentences
from trialfuse.report.charts import forest_panel
from trialfuse.report.drawing import BLUE, FAINT, GREEN, GREY, PALE, Panel, Series
from trialfuse.report.labels import for_readers
from trialfuse.report.policy_plots import gain_panel
from trialfuse.report.validation_text import METHOD_TITLES, calibration_sentences
from trialfuse.report.wording import (
    arm_name,
    compared,
    difference_unit,
    followed,
    in_percent,
    quantity,
    scale,
)
from trialfuse.results.fit import FitRecord

_MARK = Series("estimate", BLUE)
_FUSED, _ANCHORED = Series("fused, 95% interval", GREEN, "", "-"), Series("anchored", BLUE)
_RULED_OUT, _TURN = (
    Series("ruled out by the trial", PALE, "s"),
    Series("conclusion changes", GREY, "", ":"),
)


def _loss_panel(found: ValidationRecord) -> Panel:
    rows = [
        charts.Row(
            METHOD_TITLES[row["method"]].removeprefix("the ").replace(" table", "").capitalize(),
            [(_MARK, [row["excess"], row["lower"], row["upper"]])],
        )
        for row in found.losses.iloc[1:].to_dict("records")
    ]
    subtitle = f"Held-out {found.loss} above this fit's, with 95% intervals."
    return forest_panel("Did borrowing help?", subtitle, rows, (), 0.0)


def _calibration_panel(record: FitRecord, found: ValidationRecord) -> Panel:
    values = found.calibration[["predicted", "observed", "lower", "upper"]].to_numpy()
    predicted, observed, lower, upper = values.T * scale(record)

    def draw(axes: Axes) -> None:
        limits, unit = charts.span(values * scale(record)), ", %" * in_percent(record)
        axes.plot(limits, limits, color=GREY, ls="--", lw=1)
        axes.vlines(predicted, lower, upper, color=BLUE)
        axes.plot(predicted, observed, "o", color=BLUE)
        axes.set(xlim=limits, ylim=limits, ylabel=f"Observed{unit}")
        charts.label_x(axes, f"Predicted{unit}")

    subtitle = f"By group of held-out predictions: {followed(record)}, with 95% intervals."
    return Panel("Calibration", subtitle, calibration_sentences(record, found), draw)


@for_readers
def validation_panels(record: FitRecord, found: ValidationRecord) -> list[Panel]:
    panels = [] if record.description.alone else [_loss_panel(found)]
    panels.append(_calibration_panel(record, found))
    if found.policies is not None:
        rows = found.policies.iloc[1:].to_dict("records")
        rivals = ((f"Everyone {arm_name(record, row['arm'])}", row) for row in rows)
        panels.append(gain_panel(record, "One arm for all, against treating by benefit", rivals))
    return panels


def _bias_panel(record: FitRecord, found: BiasRecord, line: BiasLine) -> Panel:
    tabulated, measured = found.table.loc[found.table["arm"] == line.arm, "bias"], line.measured
    grid, times = np.linspace(*charts.span([*tabulated, 0.0, measured.bias]), 50), scale(record)

    def draw(axes: Axes) -> None:
        for start, end in ((grid[0], measured.lower), (measured.upper, grid[-1])):
            if start < end:
                axes.axvspan(start * times, end * times, color=FAINT, lw=0, zorder=0)
        axes.axhline(0, color=GREY, lw=1)
        charts.bands(axes, grid * times, [(_FUSED, line.at(grid) * times)])
        estimate, *limits = np.array(line.anchored) * times
        axes.plot([measured.bias * times] * 2, limits, color=BLUE)
        axes.plot(measured.bias * times, estimate, "o", color=BLUE)
        for point in line.turning_points:
            axes.axvline(point * times, color=GREY, ls=":")
        axes.set(xlim=grid[[0, -1]] * times, ylabel=difference_unit(record))
        charts.label_x(axes, "Assumed bias: observational minus true")

    return Panel(
        f"The effect of {arm_name(record, line.arm)}, if the bias were known",
        f"On {quantity(record, line.level)}. The bias is in {compared(record, measured)}.",
        line_sentences(record, line),
        draw,
        legend=(_FUSED, _ANCHORED, _RULED_OUT, _TURN),
    )


@for_readers
def bias_panels(record: FitRecord, found: BiasRecord) -> list[Panel]:
    return [_bias_panel(record, found, line) for line in leading_lines(record, found)]


def _bound_panel(record: FitRecord, line: BiasLine, both: TwoEstimates) -> Panel:
    largest, times = line.largest_bound, scale(record)
    reach = max(3 * both.errors[0].mean(), 1.2 * largest if np.isfinite(largest) else 0.0)
    grid, least = np.linspace(0.0, reach, 25), max(line.measured.lower, -line.measured.upper)

    def draw(axes: Axes) -> None:
        if least > 0:
            axes.axvspan(0, least * times, color=FAINT, lw=0, zorder=0)
        axes.axhline(0, color=GREY, lw=1)
        charts.bands(axes, grid * times, [(_FUSED, np.array([*map(both.within, grid)]) * times)])
        if np.isfinite(largest):
            axes.axvline(largest * times, color=GREY, ls=":")
        axes.set(xlim=(0, reach * times), ylabel=difference_unit(record))
        charts.label_x(axes, "The largest bias that is vouched for")

    return Panel(
        f"The effect of {arm_name(record, line.arm)}, if the bias were bounded",
        f"On {quantity(record, line.level)}. Each interval holds for every bias up to its bound.",
        bound_sentences(record, line),
        draw,
        legend=(_FUSED, _RULED_OUT, _TURN),
    )


@for_readers
def bound_panels(record: FitRecord, found: BiasRecord) -> list[Panel]:
    lines = leading_lines(record, found)
    return [_bound_panel(record, line, line.averaged) for line in lines if line.averaged]
