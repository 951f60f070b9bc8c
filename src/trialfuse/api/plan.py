"""Planning a trial from the observational table alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialfuse.analyses.planning.record import PlanRecord
from trialfuse.analyses.planning.simulation import plan_trial
from trialfuse.api.plots import figure_of
from trialfuse.api.result import Result
from trialfuse.keywords import takes
from trialfuse.options import Options, Planning, PlanOptions, narrowed
from trialfuse.report.plan_text import plan_paragraphs, plan_text
from trialfuse.results.description import Description

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """What trials of each size would find. Monte Carlo errors are in the `NAME_error` columns."""

    record: PlanRecord
    description: Description

    @property
    def table(self) -> pd.DataFrame:
        """With the effect and no bias: size, estimator, power, width, saved, detectable_bias."""
        return self.record.table.copy()

    @property
    def errors(self) -> pd.DataFrame:
        """size, effect, bias, estimator, coverage and, with no effect, false_positives."""
        return self.record.errors.copy()

    @property
    def verdicts(self) -> pd.DataFrame:
        """size, effect, bias, and the shares of conflict, consistent and wrong_verdict."""
        return self.record.verdicts.copy()

    @property
    def needed(self) -> pd.DataFrame:
        """The size that gives 80% power, unadjusted and anchored."""
        return self.record.needed.copy()

    @property
    def bounds(self) -> pd.DataFrame:
        """By `max_bias`: the `size` that gives 80% power, the people `saved` on the anchored
        analysis, and the worst `false_positives` within the bound and at the biases tried."""
        return self.record.bounds.copy()

    def plot(self) -> "Figure":
        from trialfuse.report.plan_plots import plan_panels

        return figure_of(plan_panels(self.record, self.description.schema))

    def __str__(self) -> str:
        return plan_text(self.record, self.description)

    def _contents(self) -> dict[str, Any]:
        answer = plan_paragraphs(self.record, self.description.schema)
        found = {"answer": answer, **vars(self.record)}
        return vars(found.pop("protocol")) | found


@dataclass(frozen=True)
class PlanArguments(PlanOptions):
    observational: Any
    """The observational table, as a path or a data frame."""


@takes(PlanArguments)
def plan(given: PlanArguments) -> Plan:
    """Simulate two-arm trials among people like those of an observational table.

    Without `treatment`, everyone in the table is taken to be untreated, and `effect` is needed.
    `strata` names covariates to randomize within: by their levels, or by a number's thirds.

    Examples
    --------
    >>> import trialfuse as tf
    >>> registry = tf.simulate("sepsis", observational_rows=2000).observational
    >>> roles = {"treatment": "steroids", "outcome": "died", "covariates": ["age", "lactate"]}
    >>> power = tf.plan(registry, **roles, effect=-0.1, sizes=[200], runs=10, workers=1).table
    """
    options, planning = narrowed(given, Options), narrowed(given, Planning)
    return Plan(*plan_trial(given.observational, options, planning))
