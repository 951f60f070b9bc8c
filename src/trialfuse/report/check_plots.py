"""Plots of the checks of a model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trialfuse.analyses.model_checks.prior_draws import Implied
from trialfuse.analyses.sensitivity.priors import SensitivityRecord, prior_name
from trialfuse.report import charts
from trialfuse.report.charts import forest_panel
from trialfuse.report.check_text import extremes_sentence, first_measure, table_title
from trialfuse.report.drawing import BLUE, GREY, INK, SKY, VERMILLION, Panel, Series
from trialfuse.report.layout import capitalized

_MOST_PANELS = 12
_ESTIMATES = {"anchored": Series("anchored", BLUE), "fused": Series("fused", VERMILLION, "s")}
_MODEL, _DATA = Series("expected, 95% interval", SKY), Series("observed", INK, "x")
_SLOPE, _COMMON = Series("slope, 95% interval", BLUE), Series("common slope", GREY, "", "--")


def _histogram(implied: Implied, top: float, chance: str, axes: Axes) -> None:
    edges = np.linspace(0, 1, len(implied.shares) + 1)
    axes.stairs(implied.shares, edges, fill=True, color=BLUE)
    axes.set(xlim=(0, 1), ylim=(0, 1.05 * top), ylabel="Share")
    charts.label_x(axes, capitalized(chance))


def prior_panels(chance: str, implied: Sequence[Implied]) -> list[Panel]:
    top = max(each.shares.max() for each in implied)
    return [
        Panel(
            prior_name(each.prior),
            extremes_sentence(each),
            f"Histogram of the {chance}. {extremes_sentence(each)}",
            partial(_histogram, each, top, chance),
            height=1.5,
        )
        for each in implied
    ]


def _interval(row: pd.Series, middle: str) -> list[float]:
    return [row[middle], row["lower"], row["upper"]]


def sensitivity_panels(record: SensitivityRecord) -> list[Panel]:
    inclusion, panels = record.inclusion, []
    moving = (inclusion.max(axis=1) - inclusion.min(axis=1)).nlargest(2).index
    for name in moving:
        rows = [charts.Row(prior, [(_SLOPE, [p])]) for prior, p in inclusion.loc[name].items()]
        text, draw = "The probability that it matters.", partial(charts.chance_bars, rows=rows)
        panels.append(Panel(name, text, text, draw, 0.3 * len(rows), charts.label_room(rows)))
    if len(record.effects):
        effects = first_measure(record.effects)
        keys = [key for key in ("measure", "arm", "level") if key in effects]
        for (measure, *labels), these in effects.groupby(keys, sort=False):
            rows = [
                charts.Row(
                    prior,
                    [
                        (_ESTIMATES[r["estimator"]], _interval(r, "estimate"))
                        for _, r in two.iterrows()
                    ],
                )
                for prior, two in these.groupby("prior", sort=False)
            ]
            title = (
                f"{str(measure).replace('_', ' ').capitalize()}, arm {', '.join(map(str, labels))}"
            )
            panels.append(forest_panel(title, "With 95% intervals.", rows, (*_ESTIMATES.values(),)))
    return panels[:_MOST_PANELS]


def predictive_panels(checks: pd.DataFrame) -> list[Panel]:
    """A panel for each arm's levels and for its risk groups; if they are many, the worst."""
    grouped = checks["quantity"].where(checks["risk_group"] != "all", "")
    parts = list(checks.groupby(["table", "arm", grouped], sort=False, dropna=False))
    worst = np.argsort([these["p_value"].min() for _, these in parts], kind="stable")
    panels = []
    for (key, arm, quantity), these in (parts[place] for place in np.sort(worst[:_MOST_PANELS])):
        rows = [
            charts.Row(
                row["risk_group" if quantity else "quantity"],
                [(_MODEL, _interval(row, "expected")), (_DATA, [row["observed"]] * 3)],
                bold=row["misfit"],
            )
            for _, row in these.iterrows()
        ]
        title = table_title(key).capitalize() + ("" if pd.isna(arm) else f", arm {arm}")
        subtitle = f"By risk group: {quantity}." if quantity else "The share at each level."
        panels.append(forest_panel(title, subtitle, rows, (_MODEL, _DATA)))
    return panels


def odds_panels(tests: pd.DataFrame, slopes: pd.DataFrame) -> list[Panel]:
    """The terms with the strongest evidence against proportional odds."""
    ranked = tests.sort_values(["p_value", "statistic"], ascending=[True, False]).merge(slopes)
    panels = []
    for (key, term), these in list(ranked.groupby(["table", "term"], sort=False))[:_MOST_PANELS]:
        rows = [
            charts.Row(r["cut"], [(_SLOPE, _interval(r, "slope"))]) for _, r in these.iterrows()
        ]
        common, p_value = these[["common", "p_adjusted"]].iloc[0]
        subtitle = f"By cut, in the {table_title(key)}. Adjusted p-value {p_value:.3f}."
        panels.append(forest_panel(str(term), subtitle, rows, (_SLOPE, _COMMON), common))
    return panels
