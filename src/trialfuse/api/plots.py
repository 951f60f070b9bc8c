"""How results are shown: plots, the report, notebooks and workbooks.

What draws or writes is imported on use, since matplotlib alone takes longer than a fit.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.api.naming import known_covariates
from trialfuse.errors import InputError
from trialfuse.files import REPORT_ENDINGS, protecting, replacing
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.results.posterior import PosteriorRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trialfuse.analyses.subgroups.curves import Curve
    from trialfuse.report.drawing import Panel
    from trialfuse.results.fit import FitRecord

Names = Sequence[str] | str | None


def figure_of(panels: Sequence[Panel], otherwise: str = "") -> Figure:
    from trialfuse.report.drawing import figure_of

    if not panels:
        raise InputError(f"There is nothing to plot: {otherwise}.")
    return figure_of(panels)


def _inclusion(record: BoundaryRecord, description: Description) -> Figure:
    from trialfuse.report.covariate_plots import inclusion_panel

    return figure_of(
        [inclusion_panel(record, description)] if len(record.terms) else [], "no covariate was used"
    )


@dataclass(frozen=True, repr=False, eq=False)
class Tabled(ABC):
    inputs: tuple[Path, ...] = field(default=(), kw_only=True)
    """The files that the result was read from. It writes over none of them."""

    if TYPE_CHECKING:

        @property
        def description(self) -> Description: ...

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]: ...

    def tables(self) -> dict[str, pd.DataFrame]:
        """The results as frames, by name."""
        from trialfuse.report import frames as tables

        return self._tables() | tables.data_tables(self.description)

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write `tables()` as a workbook. Names and values from the data are stored as text."""
        from trialfuse.report.workbook import write_workbook

        with protecting(self.inputs):
            write_workbook(self.tables(), path)


class PosteriorViews(Tabled):
    record: PosteriorRecord

    def plot_trace(self, terms: Names = None) -> Figure:
        """Each term's draws in order, a colour for each chain."""
        from trialfuse.report.posterior_plots import trace_panels

        return figure_of(trace_panels(self.record, terms))

    def plot_posterior(self, terms: Names = None) -> Figure:
        """Each term's posterior, with its mean and 95% interval."""
        from trialfuse.report.posterior_plots import posterior_panels

        return figure_of(posterior_panels(self.record, terms))

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"terms": self.record.summary().reset_index()}

    def _repr_html_(self) -> str:
        from trialfuse.report.notebook import posterior_html

        return posterior_html(self.record, self.description)


class BoundaryViews(Tabled):
    record: BoundaryRecord

    def plot_inclusion(self) -> Figure:
        """The probability that each of the leading covariates matters."""
        return _inclusion(self.record, self.description)

    def _tables(self) -> dict[str, pd.DataFrame]:
        from trialfuse.report import frames as tables

        return tables.boundary_tables(self.record)

    def _repr_html_(self) -> str:
        from trialfuse.report.notebook import boundary_html

        return boundary_html(self.record, self.description)


class FitViews(Tabled):
    record: FitRecord
    summaries: Summaries

    def _curves(self, names: Sequence[str] | str) -> tuple[Curve, ...]:
        every = [column.name for column in self.description.schema.covariates]
        return self.summaries.curves_along(known_covariates(names, every))

    def _by_source(self, draw: Callable[[FitRecord], Sequence[Panel]]) -> list[Panel]:
        from trialfuse.report.source_plots import for_each_source

        return for_each_source(self.record, draw)

    def complete_summaries(self, validate: bool = True) -> Summaries:
        """All that the report needs from the rows."""
        skipped = {} if validate else {"validation": Unavailable("It was not asked for.")}
        return self.summaries.completed(**skipped)

    def report(
        self, path: str | os.PathLike[str] = "report.html", *, validate: bool = True
    ) -> Path:
        """Write one HTML file that works offline and holds no one's row, and return its path.

        `validate=False` leaves out the cross-validation, which is its slowest part.
        """
        from trialfuse.report.fit_page import fit_page
        from trialfuse.report.html import page_html

        with protecting(self.inputs), replacing(path, *REPORT_ENDINGS) as scratch:
            page = fit_page(self.complete_summaries(validate))
            scratch.write_text(page_html(page), encoding="utf-8")
        return Path(path).expanduser()

    def plot_effects(self) -> Figure:
        """For each arm, a forest plot of the estimates."""
        from trialfuse.report.effect_plots import effect_panels

        return figure_of(effect_panels(self.record))

    def plot_inclusion(self) -> Figure:
        """The probability that each of the leading covariates matters."""
        return _inclusion(self.record.boundary, self.description)

    def plot_curves(self, covariates: Names = None) -> Figure:
        """The outcome under each arm along each covariate, by default the influential ones."""
        from trialfuse.report.covariate_plots import curve_panels

        found = self._curves(covariates or self.summaries.influential)
        return figure_of(
            curve_panels(self.record, found), "no covariate matters; name one to see it"
        )

    def plot_modifiers(self, covariates: Names = None) -> Figure:
        """Each arm's effect along each covariate: by default those that may modify it, or if none
        does, the most influential."""
        from trialfuse.report.covariate_plots import curve_panels

        found = self.summaries
        names = covariates or [each.covariate for each in found.modifiers] or found.influential
        panels = curve_panels(self.record, self._curves(names), change=True)
        return figure_of(panels, "no covariate matters; name one to see it")

    def plot_bias(self) -> Figure:
        """The observational table's bias, against the margin and what could have been detected."""
        from trialfuse.report.agreement_plots import bias_panel

        return figure_of(self._by_source(lambda fit: [bias_panel(fit)]))

    def plot_hypotheses(self) -> Figure:
        """The weight of each hypothesis of bias, before and after the trial."""
        from trialfuse.report.agreement_plots import hypothesis_panel

        panels = (
            [] if self.description.alone else self._by_source(lambda fit: [hypothesis_panel(fit)])
        )
        return figure_of(panels, "there is no observational table")

    def plot_overlap(self) -> Figure:
        """How far the people of the two tables resemble each other."""
        from trialfuse.report.agreement_plots import overlap_panels

        panels = self._by_source(overlap_panels)
        return figure_of(panels, "the tables share no covariate")

    def plot_benefit(self) -> Figure:
        """For each arm, a histogram of the effects that are estimated for the trial's people."""
        from trialfuse.report.effect_plots import benefit_panels

        return figure_of(benefit_panels(self.record, self.summaries.benefits))

    def plot_subgroups(self) -> Figure:
        """The anchored and the fused effect by prognosis, and by the leading covariates."""
        from trialfuse.analyses.subgroups import benefit
        from trialfuse.report.effect_plots import subgroup_panels

        panels = subgroup_panels(self.record, self.summaries.subgroups)
        return figure_of(panels, f"no split gives two groups of {benefit.SMALLEST_GROUP} people")

    def plot_survival(self) -> Figure:
        """Kaplan-Meier or incidence curves of both tables, with numbers at risk, beside the
        model's."""
        from trialfuse.report.source_plots import titled
        from trialfuse.report.survival_plots import survival_panels

        panels = survival_panels(self.record, self.summaries.follow_up)
        for name, each in self.summaries.sources.items():
            panels += titled(name, survival_panels(each.record, each.follow_up)[1:])
        return figure_of(panels, "it needs a time to an `event`, and five people in an arm")

    def plot_levels(self) -> Figure:
        """Each arm's share of each outcome level."""
        from trialfuse.report.effect_plots import level_panels

        return figure_of(level_panels(self.record), "a continuous outcome has no levels")

    def _tables(self) -> dict[str, pd.DataFrame]:
        from trialfuse.report import frames as tables

        return tables.fit_tables(self.complete_summaries())

    def _repr_html_(self) -> str:
        from trialfuse.report.notebook import fit_html

        return fit_html(self.record, self.summaries.modifiers, self.summaries.arms)
