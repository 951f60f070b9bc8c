"""Plots of the treatment's effect: overall, by outcome level, by person and by subgroup."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from trialfuse.analyses.subgroups.benefit import Benefit, Subgroups
from trialfuse.report import charts
from trialfuse.report.answer import headline_rows
from trialfuse.report.charts import Row
from trialfuse.report.drawing import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    SMALL,
    VERMILLION,
    Panel,
    Series,
)
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import percent
from trialfuse.report.wording import (
    ESTIMATOR_TITLES,
    amount,
    arm_name,
    control_name,
    difference_unit,
    estimators_in,
    followed,
    in_percent,
    model_name,
    quantity,
    scale,
    with_interval,
    with_unit,
)
from trialfuse.results.fit import FitRecord

ESTIMATOR_SERIES = {
    name: Series(title, colour, marker)
    for (name, title), colour, marker in zip(
        ESTIMATOR_TITLES.items(), (BLUE, GREEN, GREY, VERMILLION), "Dos^", strict=True
    )
}


def _against(record: FitRecord, arm: object) -> str:
    return f"{arm_name(record, arm)} against {control_name(record)}"


def _leading_estimators(record: FitRecord) -> list[str]:
    return [name for name in estimators_in(record) if name in ("anchored", "fused")]


def _good_side(record: FitRecord) -> str:
    if record.options.better is None or not record.description.schema.outcome.is_ordered:
        return ""
    return (
        f" {'Left' if record.options.direction == 'lower' else 'Right'} of the line is a benefit."
    )


def _forest(
    rows: Sequence[Row], limits: tuple[float, float], unit: str, ratio: bool, axes: Axes
) -> None:
    if ratio:
        axes.set_xscale("log")
        reach = limits[1] / limits[0]
        steps = (1.0,) if reach > 30 else (1.0, 2.0, 5.0)
        axes.xaxis.set_major_locator(
            ticker.MaxNLocator(4, steps=[1, 2, 5])
            if reach < 5
            else ticker.LogLocator(subs=steps, numticks=5)
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    axes.axvline(float(ratio), color=INK, lw=0.8)
    charts.intervals(axes, rows, limits)
    charts.label_x(axes, unit)


@for_readers
def effect_panels(record: FitRecord) -> list[Panel]:
    """For each arm, a forest plot of the estimates of its headline effect."""
    schema = record.description.schema
    headline = schema.outcome.headline
    ratio, times = headline.is_ratio, 1.0 if headline.is_ratio else scale(record)
    shown = {name: ESTIMATOR_SERIES[name] for name in estimators_in(record)}
    by_arm = list(zip(*(headline_rows(record, name) for name in shown), strict=True))
    values = np.array([[(r.estimate, r.lower, r.upper) for r in estimates] for estimates in by_arm])
    limits = charts.span(np.append(values * times, float(ratio)), log=ratio)
    unit = headline.name.replace("_", " ").capitalize() if ratio else difference_unit(record)
    panels = []
    for estimates, numbers in zip(by_arm, values, strict=True):
        rows = [
            Row(
                series.label + " (headline)" * (name == "anchored"),
                [(series, found * times)],
                with_interval(record, found, ratio),
                bold=name == "anchored",
            )
            for (name, series), found in zip(shown.items(), numbers, strict=True)
        ]
        subject = (
            f"Ratio of {schema.outcome.ratio_subject}"
            if ratio
            else f"Change in {quantity(record, getattr(estimates[0], 'level', None))}"
        )
        panels.append(
            Panel(
                _against(record, estimates[0].arm),
                f"{subject}, with 95% intervals.{_good_side(record)}",
                f"Forest plot. {unit}: " + "; ".join(f"{r.label} {r.detail}" for r in rows),
                partial(_forest, rows, limits, unit, ratio),
                height=0.525 * len(rows),
                left=charts.label_room(rows),
            )
        )
    return panels


def _stacked(rows: Sequence[Row], axes: Axes) -> None:
    charts.label_rows(axes, rows, left=False)
    for place, row in enumerate(rows):
        start = 0.0
        for series, (share,) in row.marks:
            axes.barh(place, 100 * share, 0.7, left=start, color=series.colour, ec="white", lw=0.8)
            if share > 0.08:
                ink = "white" if np.dot(to_rgb(series.colour), (0.3, 0.6, 0.1)) < 0.47 else "black"
                middle, text = start + 50 * share, f"{100 * share:.0f}"
                axes.text(middle, place, text, ha="center", va="center", size=SMALL, color=ink)
            start += 100 * share
    axes.set_xlim(0, 100)
    charts.label_x(axes, "Percent of people")


@for_readers
def level_panels(record: FitRecord) -> list[Panel]:
    """Each arm's share of each outcome level, by the anchored and by the fused estimate."""
    schema = record.description.schema
    levels, arms = schema.outcome.levels, schema.arm_labels
    if not levels:
        return []
    shades = [to_hex(shade) for shade in colormaps["Blues"](np.linspace(0.15, 1, len(levels)))]
    if not schema.outcome.is_ordered and len(levels) <= len(COLOURS):
        shades = list(COLOURS[: len(levels)])
    series = [Series(str(v), c, "s") for v, c in zip(levels, shades, strict=True)]
    panels = []
    for name in _leading_estimators(record):
        means = record.arm_means[record.arm_means["estimator"] == name]
        table = means["estimate"].to_numpy().reshape(len(arms), len(levels), 1)
        rows = [
            Row(arm_name(record, arm), list(zip(series, shares, strict=True)))
            for arm, shares in zip(arms, table, strict=True)
        ]
        shown = (
            f"{row.label}: " + ", ".join(f"{s.label} {share:.0%}" for s, (share,) in row.marks)
            for row in rows
        )
        panels.append(
            Panel(
                f"{ESTIMATOR_TITLES[name]} estimate",
                f"The levels of {schema.outcome.name} if everyone were in that arm.",
                "Stacked bars. " + "; ".join(shown),
                partial(_stacked, rows),
                height=0.45 * len(arms),
                left=charts.label_room(rows),
                legend=tuple(series),
            )
        )
    return panels


def _histogram(
    record: FitRecord, benefit: Benefit, limits: tuple[float, float], axes: Axes
) -> None:
    edges = benefit.edges * scale(record)
    axes.bar(edges[:-1], 100 * benefit.shares, np.diff(edges), align="edge", color=GREEN)
    axes.axvline(0, color=INK, lw=0.8)
    axes.set(xlim=limits, ylabel="Percent of people")
    axes.grid(axis="y")
    charts.label_x(axes, difference_unit(record))


@for_readers
def benefit_panels(record: FitRecord, benefits: Sequence[Benefit]) -> list[Panel]:
    """For each arm, a histogram of the effects that are estimated for the trial's people."""
    limits = charts.span(np.append([each.edges for each in benefits], 0.0) * scale(record))
    return [
        Panel(
            f"Each person's estimated effect of {arm_name(record, benefit.arm)}",
            f"Change in {followed(record)}.{_good_side(record)}"
            + " No modifier was found, so its shape is only the model's."
            * (not (record.boundary.modifiers or record.options.tabulated)),
            "Histogram. " + benefit_sentence(record, benefit),
            partial(_histogram, record, benefit, limits),
            height=1.5,
        )
        for benefit in benefits
    ]


def benefit_sentence(record: FitRecord, benefit: Benefit) -> str:
    first, median, last = benefit.deciles
    low, high = (amount(record, value, True, False) for value in (first, last))
    typical = amount(record, median, True, in_percent(record))
    spread = (
        f"by about {typical} for nearly everyone"
        if low == high
        else f"by {typical} for the typical person, and by {low} to {high} for eight people in ten"
    )
    words = ["a rise", "a fall"]
    if _good_side(record):
        words = ["a benefit", "a harm"][:: 1 if record.options.direction == "higher" else -1]
    shares = zip(words, (benefit.surely_higher, benefit.surely_lower), strict=True)
    sure = [f"{word} for {percent(share)}" for word, share in shares if share > 0]
    certainty = (
        f"People's own 95% intervals show {' and '.join(sure)} of them."
        if sure
        else "No one's own 95% interval rules out an effect of zero."
    )
    return (
        f"The {model_name(record)} expects {arm_name(record, benefit.arm)} to change"
        f" {followed(record)} {spread}. {certainty}"
    )


@for_readers
def subgroup_panels(
    record: FitRecord, subgroups: Sequence[Subgroups], most_arms: int | None = None
) -> list[Panel]:
    """For each way to split the trial and each arm, the effect in each group, on one scale."""
    columns = ["estimate", "lower", "upper"]
    every = np.concatenate(
        [[0.0], *(s.effects[columns].to_numpy(float).ravel() for s in subgroups)]
    )
    limits, side, panels = charts.span(every * scale(record)), _good_side(record), []
    for split in subgroups:
        baseline = "baseline risk" if in_percent(record) else "expected outcome"
        title = f"By {with_unit(record, split.covariate or baseline)}"
        note = "" if split.covariate else f" Ranked by {followed(record)} under the control."
        if split.left_out:
            note += f" Not shown: {split.left_out:,} people in small groups or without a value."
        for arm, effects in islice(split.effects.groupby("arm", sort=False), most_arms):
            rows, spoken = [], []
            for label, group in effects.groupby("group", sort=False):
                pairs = list(zip(group["estimator"], group[columns].to_numpy(), strict=True))
                marks = [(ESTIMATOR_SERIES[name], found * scale(record)) for name, found in pairs]
                rows.append(Row(label, marks, f"{group['people'].iloc[0]:,} people"))
                spoken += [f"{label}, {name} {with_interval(record, v)}" for name, v in pairs]
            panels.append(
                Panel(
                    title,
                    f"Effect of {arm_name(record, arm)}, with 95% intervals.{side}{note}",
                    f"Forest plot. {difference_unit(record)}: {'; '.join(spoken)}",
                    partial(_forest, rows, limits, difference_unit(record), False),
                    height=0.48 * len(rows),
                    left=charts.label_room(rows),
                    legend=tuple(series for series, _ in marks) * (len(marks) > 1),
                )
            )
    return panels
