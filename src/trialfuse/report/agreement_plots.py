"""Plots of the observational table against the trial: bias, hypotheses and overlap."""

import numpy as np
from matplotlib.axes import Axes

from trialfuse.checks.populations import Populations
from trialfuse.fusion.hypotheses import HYPOTHESES, prior_weights
from trialfuse.fusion.tables import table_priors
from trialfuse.fusion.verdict import Comparison
from trialfuse.report import charts
from trialfuse.report.borrowing_text import rejected
from trialfuse.report.charts import Row
from trialfuse.report.drawing import BLUE, GREY, INK, PALE, VERMILLION, Panel, Series
from trialfuse.report.fit_text import hypothesis_totals
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import chance
from trialfuse.report.wording import (
    amount,
    arm_name,
    compared,
    difference_unit,
    quantity,
    scale,
    with_interval,
)
from trialfuse.results.fit import FitRecord

_MOST_ROWS = 12
_LITTLE = 0.25  # of the probability, moved from some hypotheses to others
_BIAS, _MARGIN = Series("Bias", VERMILLION, "^"), Series("Margin", "#c5dff0", "s")
_DETECTABLE = Series("Detectable", GREY, "", ":")
_PRIOR, _POSTERIOR = Series("Before the trial", PALE, "s"), Series("After it", BLUE, "s")


def comparison_name(record: FitRecord, found: Comparison) -> str:
    arm = arm_name(record, found.arm)
    return arm if found.level is None else f"{found.level} ({arm})"


def leading_comparisons(record: FitRecord) -> list[Comparison]:
    """All of them, or of very many the deciding one and the largest."""
    verdict = record.verdict
    ranked = sorted(verdict.comparisons, key=lambda c: (c is not verdict.leading, -abs(c.bias)))
    return [each for each in verdict.comparisons if each in ranked[:_MOST_ROWS]]


@for_readers
def bias_panel(record: FitRecord) -> Panel:
    shown, factor = leading_comparisons(record), scale(record)
    limits = np.array([(c.bias, c.lower, c.upper) for c in shown])
    rows = [
        Row(comparison_name(record, c), [(_BIAS, found * factor)], with_interval(record, found))
        for c, found in zip(shown, limits, strict=True)
    ]
    reach = np.array([(c.margin, c.detectable) for c in shown]) * factor

    def draw(axes: Axes) -> None:
        for place, (found, (margin, detectable)) in enumerate(zip(shown, reach, strict=True)):
            top, bottom = place - 0.4, place + 0.4
            axes.fill_between([-margin, margin], top, bottom, color=_MARGIN.colour, lw=0)
            axes.vlines([-detectable, detectable], top, bottom, color=GREY, ls=":", lw=1.5)
            inner = [found.lower_90 * factor, found.upper_90 * factor]
            axes.plot(inner, [place] * 2, color=VERMILLION, lw=4, solid_capstyle="butt")
            axes.plot(found.bias * factor, place, "^", color=VERMILLION, mec="white", ms=11)
        axes.axvline(0, color=INK, lw=0.8, zorder=1.5)
        charts.intervals(axes, rows, charts.span(np.append(limits * factor, [reach, -reach])))
        charts.label_x(axes, difference_unit(record))

    every = len(record.verdict.comparisons)
    part = f" The leading {len(shown)} of {every:,} comparisons." if len(shown) < every else ""
    subject = "each level's chance" if shown[0].level is not None else quantity(record)
    spoken = (
        f"In {compared(record, c)}: {row.detail}, with a margin of {amount(record, c.margin)}"
        for c, row in zip(shown, rows, strict=True)
    )
    return Panel(
        "The bias of the observational table",
        f"Its estimate less the anchored one, for {subject}. Thick line: 90% interval. Thin line:"
        f" 95%. A bias beyond the dotted lines would be detected four times in five.{part}",
        "; ".join(spoken),
        draw,
        height=0.45 + 0.5 * len(rows),
        left=charts.label_room(rows),
        legend=(_BIAS, _MARGIN, _DETECTABLE),
    )


def _priors(record: FitRecord) -> dict[str, float]:
    if record.options.tabulated:
        return {each.name: prior for each, prior in table_priors(record.options).items()}
    return dict(zip((h.name for h in HYPOTHESES), prior_weights(record.options), strict=True))


def weighing_sentences(record: FitRecord) -> str:
    """What the weights are for, and how far the trial moved them."""
    text = "These hypotheses are about all of the model, where the verdict compares one average."
    if rejected(record):
        text += " After the conflict, predictions use only those in which the effect says nothing."
    else:
        text += " Predictions average over them."
    priors, totals = _priors(record), hypothesis_totals(record)
    if len(totals) < 2 or not all(name in priors for name in totals.index):
        return text
    gains = totals - [priors[name] for name in totals.index]
    if gains.clip(lower=0).sum() < _LITTLE:
        return f"{text} This trial moved the weights little, so they mostly show the prior."
    most = str(gains.idxmax())
    before, after = chance(priors[most]), chance(totals[most])
    return f"{text} This trial moved that of “{most}” from {before} to {after}."


def hypothesis_panel(record: FitRecord) -> Panel:
    totals, priors = hypothesis_totals(record), _priors(record)
    paired = all(name in priors for name in totals.index)
    rows = [
        Row(name, [*([(_PRIOR, [priors[name]])] if paired else []), (_POSTERIOR, [p])])
        for name, p in totals.items()
    ]

    def draw(axes: Axes) -> None:
        charts.chance_bars(axes, rows)
        axes.set_xlabel("Probability")

    return Panel(
        "The weight of each hypothesis",
        "How the two tables may differ, from not at all to wholly.",
        "Bar chart. " + "; ".join(f"{name} {chance(p)}" for name, p in totals.items()),
        draw,
        height=0.33 * max(len(rows), 2),
        left=charts.label_room(rows),
        legend=(_PRIOR, _POSTERIOR) if paired else (),
    )


def overlap_sentence(populations: Populations) -> str:
    if populations.auc is None:
        return "The tables share no covariate, so their people cannot be compared."
    if populations.auc < 0.55:
        return "The covariates can hardly tell the trial's people from the observational table's."
    return (
        f"Given one person from each table, the covariates pick out the trial's in"
        f" {populations.auc:.0%} of pairs. Near 50%, the two groups look alike; near 100%, they"
        " hardly overlap, and borrowing rests on the model's form."
    )


@for_readers
def overlap_panels(record: FitRecord) -> list[Panel]:
    """The score that tells the tables apart, and the covariates in which they differ most."""
    if not (populations := record.populations).covariates:
        return []
    tables = {
        Series("Observational", VERMILLION, "", "--"): np.array(populations.observational),
        Series("Trial", BLUE, "", "-"): np.array(populations.trial),
    }

    def scores(axes: Axes) -> None:
        for series, counts in tables.items():
            shares = 100 * counts / max(counts.sum(), 1)
            axes.stairs(shares, populations.edges, fill=True, color=series.colour, alpha=0.12)
            axes.stairs(shares, populations.edges, color=series.colour, ls=series.line, lw=1.6)
        axes.set(xlim=(0, 1), ylabel="Percent of the table")
        axes.grid(axis="y")
        charts.label_x(axes, "Likeness to the trial's people")

    pairs = zip(populations.covariates, populations.differences, strict=True)
    largest = sorted(pairs, key=lambda pair: -abs(pair[1]))[:8]
    rows = [Row(name, [(Series("", BLUE), [gap] * 3)]) for name, gap in largest]

    def differences(axes: Axes) -> None:
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(range(len(rows)), 0, [gap for _, gap in largest], color=BLUE, lw=1)
        charts.intervals(axes, rows, charts.span([-0.5, 0.5, *(gap for _, gap in largest)]))
        charts.label_x(axes, "Standard deviations")

    return [
        Panel(
            "Overlap of the two populations",
            "A score from the covariates that tells the tables apart.",
            "Two histograms. " + overlap_sentence(populations),
            scores,
            height=1.7,
            legend=tuple(tables),
        ),
        Panel(
            "The largest differences",
            "The trial's mean less the observational table's.",
            "In standard deviations: " + "; ".join(f"{n} {gap:+.2f}" for n, gap in largest),
            differences,
            height=0.24 * max(len(rows), 2),
            left=charts.label_room(rows),
        ),
    ]
