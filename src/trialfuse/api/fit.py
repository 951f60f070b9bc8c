"""The main job: an observational table and a trial, analysed together."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialfuse.analyses.effects.conclusions import with_conclusions
from trialfuse.analyses.fitting import adjustment_frame, describe_fit
from trialfuse.analyses.rare_levels import without_rare_levels
from trialfuse.analyses.search import analyse
from trialfuse.analyses.sources import analyse_sources, describe_sources, stacked
from trialfuse.analyses.summaries import Summaries
from trialfuse.api.boundary import Boundary, boundary_contents
from trialfuse.api.effects import effects_of
from trialfuse.api.plots import FitViews
from trialfuse.api.predictions import FitPredictions
from trialfuse.api.result import Result
from trialfuse.caching import known
from trialfuse.errors import InputError
from trialfuse.files import paths_among, protecting
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.hypotheses import prior_weights
from trialfuse.fusion.verdict import Verdict
from trialfuse.keywords import takes
from trialfuse.loading.joint import JointDataset
from trialfuse.loading.sources import LONE, open_sources
from trialfuse.options import Combination, Options, narrowed
from trialfuse.report.answer import answer
from trialfuse.report.fit_text import boundary_test, fit_text
from trialfuse.report.source_text import sources_frame
from trialfuse.results.description import Description
from trialfuse.results.fit import FindImb, FitRecord
from trialfuse.results.labels import Labels
from trialfuse.tables.table import Dataset

if TYPE_CHECKING:
    from trialfuse.api.comparison import Comparison
    from trialfuse.api.model_checks import PosteriorCheck, ProportionalOddsCheck
    from trialfuse.api.plots import Names
    from trialfuse.api.policy import Policy
    from trialfuse.api.priors import Priors, PriorSensitivity
    from trialfuse.api.validation import BiasSensitivity, Validation
    from trialfuse.graph.graph import Graph


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result, FitPredictions, FitViews):
    """What the two tables say. Print it for the answer in plain words."""

    record: FitRecord
    boundary: Boundary
    """The covariates that matter, from the observational table or from a trial alone."""
    summaries: Summaries
    """What the report adds. It leads to the rows, unless the model was loaded."""

    @property
    def description(self) -> Description:
        return self.record.description

    def with_rows(self) -> Analysis:
        return self.summaries.with_rows()

    @property
    def verdict(self) -> Verdict | None:
        """Whether the observational table agrees with the trial about the treatment. None for a
        trial alone, and the least favourable of several sources'."""
        return self.record.judged

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Each source's, by name. A lone table without a name is "observational"."""
        return {name: each.verdict for name, each in self.record.by_source.items()}

    @property
    def sources(self) -> pd.DataFrame:
        """By source: its rows and verdict, the bias that decides that with 95% limits, and its
        share in the predictions."""
        return sources_frame(self.record)

    @property
    def hypotheses(self) -> pd.DataFrame:
        """The posterior over subsets and degrees of bias: covariates, hypothesis, probability.
        Several sources each have their own, told apart by `source`."""
        return self.record.hypotheses.copy()

    @property
    def modifiers(self) -> tuple[str, ...]:
        """The covariates that the answer names as changing the effect, from both tables. They
        change it both on the model's scale, such as the odds ratio, and as a difference."""
        return self.record.boundary.modifiers

    @property
    def relative_modifiers(self) -> tuple[str, ...]:
        """Those that change the effect on the model's scale, but not plainly as a difference."""
        return self.record.boundary.relative_modifiers

    @property
    def borrowed(self) -> float:
        """The further trial patients that would make the anchored interval as narrow as the fused
        one. Zero if that is no narrower."""
        return self.record.borrowed

    @property
    def population(self) -> str:
        """The people that effects are averaged over."""
        return self.record.population

    @property
    def arm_means(self) -> pd.DataFrame:
        """By estimator, each arm's share of each level, or its mean, with 95% limits."""
        return self.record.arm_means.copy()

    @property
    def medians(self) -> pd.DataFrame:
        """Of a time to an event, by the trial's arms and without adjustment: arm, people, events,
        the median time without any event (estimate, lower, upper; infinite if it is not reached),
        restricted_mean and restricted_mean_error."""
        if self.record.medians is None:
            raise InputError("Medians are of a time to an event. Name its `event` column.")
        return self.record.medians.copy()

    @property
    def adjustment_sets(self) -> pd.DataFrame:
        """The published CFS test of the boundary's subsets: covariates, log_bayes_factor,
        accepted. A large boundary has its subsets searched, not listed."""
        if sources := self.summaries.sources:
            return stacked({name: each.adjustment_sets for name, each in sources.items()})
        return self.summaries.adjustment_sets.copy()

    @property
    def findimb(self) -> FindImb:
        """The published FindIMB's conclusions, whichever `borrowing` was chosen."""
        return self.summaries.findimb

    def _boundary_test(self) -> pd.Series:
        if not known(self.summaries, "adjustment_sets"):
            test = self.summaries.with_both_tables().backend.adjustment_test(boundary_only=True)
            return adjustment_frame(self.description.schema, test).iloc[0]
        return boundary_test(self.adjustment_sets)

    @property
    def tests(self) -> pd.DataFrame:
        """Of the anchored headline: whether the arms differ, whether each is non-inferior, and by
        covariate whether subgroups differ. test, of, statistic (F), df, denominator_df, p_value."""
        return self.summaries.tests.copy()

    def effects(
        self,
        by: Sequence[str] | str | None = None,
        population: Any = "trial",
        against: Any = None,
        confidence: float = 0.95,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """Each arm against the control: estimator, arm, measure, estimate, lower, upper,
        standard_error (of the log, for a ratio) and p_value. `anchored` is the headline.

        Parameters
        ----------
        by
            One covariate or several, by whose levels or thirds the people are split.
        population
            "trial" (everyone randomized), "observational", "compliers", or a table of people.
            For other people than the trial's, `unreached` is the share that it has nobody like.
        against
            The reference arm, in place of the control.
        confidence
            The level of the intervals.
        measure
            One measure, such as "risk_ratio", in place of all.

        Examples
        --------
        >>> import trialfuse as tf
        >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
        >>> fit = tf.fit(sim.observational, sim.trial, **sim.roles)
        >>> effects = fit.effects(by="sex", population="observational", confidence=0.9)
        """
        return effects_of(
            self.summaries, self._people, by, population, against, confidence, measure
        )

    def verify(self, subsets: int = 5) -> pd.DataFrame:
        """The leading subsets scored again by SMC, with the differences."""
        return self.boundary.verify(subsets)

    def validate(self, folds: int | None = None) -> "Validation":
        """Cross-validation on the trial's rows, by default in five folds: whether borrowing
        helped, calibration and, given `better`, the value of treating by `benefit`."""
        from trialfuse.api.validation import validate

        return validate(self.summaries, folds)

    def policy(
        self,
        cost: float | Mapping[Any, float] = 0,
        budget: float | None = None,
        depth: int | None = None,
    ) -> "Policy":
        """Whom to give which arm, and what the trial says that this is worth. It needs `better`.

        Parameters
        ----------
        cost
            Of giving one person another arm than the control, in the units of `predict`; or a
            dictionary by arm, in which an arm that is left out is free.
        budget
            The largest share of people who can get another arm than the control.
        depth
            From 1 to 3: a tree of that depth, which prints as sentences, in place of a ranking.

        Examples
        --------
        >>> import trialfuse as tf
        >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
        >>> fit = tf.fit(sim.observational, sim.trial, **sim.roles, better="lower")
        >>> arms = fit.policy(budget=0.3, depth=2).assign(sim.trial)
        """
        from trialfuse.api.policy import policy

        return policy(self.summaries, self._needed(), cost, budget, depth)

    def sensitivity(self, biases: Any = None) -> "BiasSensitivity":
        """The fused effect under each assumed bias of the observational table, in the outcome's
        units, and under each bound on it; with those at which the conclusion changes."""
        from trialfuse.api.validation import sensitivity

        return sensitivity(self.summaries, biases)

    def prior_sensitivity(self, priors: "Priors" = None) -> "PriorSensitivity":
        """The analysis again under other `priors`: by default its own, at 0.1 to 10 times the
        scale."""
        from trialfuse.api.priors import prior_sensitivity

        return prior_sensitivity(
            self.summaries.with_one_source().dataset, self.record.options, priors
        )

    def posterior_check(self) -> "PosteriorCheck":
        """Posterior predictive checks of both tables, by arm, level and risk group."""
        from trialfuse.api.model_checks import check_fit

        return check_fit(self.summaries.with_one_source())

    def check_proportional_odds(self, covariates: "Names" = None) -> "ProportionalOddsCheck":
        """In each table, the slopes by cut of the treatment and the `covariates`, by default the
        boundary's, with tests."""
        from trialfuse.api.model_checks import check_fit_odds

        return check_fit_odds(self.summaries.with_one_source(), self.record.boundary, covariates)

    def compare(self, graph: "Graph | str") -> "Comparison":
        """Where a causal graph and the data disagree: on the Markov boundary, on adjustment, and
        on the other independences that it implies."""
        from trialfuse.api.comparison import compare

        return compare(self.record, self.summaries.analysis, graph, self._boundary_test())

    def save(
        self, path: str | os.PathLike[str], *, validate: bool = True, small_cells: bool = False
    ) -> Path:
        """Write the model and its summaries, without the rows, to one file for `load`.

        `validate=False` leaves out the cross-validation, unless it is already done.
        `small_cells=True` allows a model whose predictions need a count, level or recoded value
        of fewer than five people. Without it such a model is refused.
        """
        from trialfuse.saving.fits import write_fit

        # A loaded model holds all that its file did, so it may take that file's place.
        with protecting(self.inputs if self.summaries.analysis else ()):
            return write_fit(self.summaries, self.boundary.description, path, validate, small_cells)

    def _published(self) -> tuple[pd.Series | None, FindImb | None]:
        """What the answer quotes of the published tests, which are of one source."""
        if self.description.alone or self.record.sources:
            return None, None
        chosen = self.record.options.borrowing == "findimb"
        return self._boundary_test(), self.findimb if chosen else None

    def __str__(self) -> str:
        return fit_text(
            self.record, self.summaries.modifiers, self.summaries.arms, *self._published()
        )

    def _contents(self) -> dict[str, Any]:
        record, (test, findimb) = self.record, self._published()
        return {
            "answer": answer(record, self.summaries.modifiers),
            "population": record.population,
            "effects": record.effects,
            "arm_means": record.arm_means,
            **({} if record.medians is None else {"medians": record.medians}),
            "tests": self.summaries.tests,
            "verdict": record.judged,
            "verdicts": self.verdicts,
            "sources": self.sources,
            "borrowed": record.borrowed,
            "modifiers": self.modifiers,
            "relative_modifiers": self.relative_modifiers,
            "boundary": boundary_contents(record.boundary),
            "hypotheses": record.hypotheses,
            "boundary_adjustment_test": test,
            "findimb": findimb,
        }


def fit_dataset(
    dataset: Dataset, options: Options, inputs: tuple[Path, ...] = (), name: str = LONE
) -> Fit:
    """`name` is that of a lone source."""
    analysis: Analysis
    if isinstance(dataset, JointDataset):
        analysis, boundaries = analyse_sources(dataset, options)
        record, searched = describe_sources(analysis, boundaries), None
        sources = {
            n: Summaries(record.sources[n].fit, each) for n, each in analysis.members.items()
        }
    else:
        analysis, found = analyse(dataset, options)
        record = describe_fit(analysis, Description.of(dataset), found.record)
        record, searched, sources = replace(record, source_name=name), found.searched, {}
    findings = (*record.description.findings, *Labels(dataset.schema).unused())
    record = replace(record, description=replace(record.description, findings=findings))
    record = without_rare_levels(with_conclusions(record, analysis), dataset)
    boundary = Boundary(record.boundary, record.description, searched, inputs=inputs)
    return Fit(record, boundary, Summaries(record, analysis, sources=sources), inputs=inputs)


def _for_trial_alone(options: Options) -> Options:
    for name, default in vars(Combination()).items():
        if getattr(options, name) not in (default, "none"):
            raise InputError(f"`{name}` needs an observational table. Give one, or leave it out.")
    return replace(options, borrowing="none")


@dataclass(frozen=True)
class FitArguments(Options):
    observational: Any
    """The observational table, as a path or a data frame; or several, in a dictionary by name;
    or those stacked with the trial, with `source`; or None, for a trial alone."""
    trial: Any = None
    """The randomized trial, as a path or a data frame."""


@takes(FitArguments)
def fit(given: FitArguments) -> Fit:
    """Analyse an observational table together with a randomized trial of the same treatment.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
    >>> fit = tf.fit(
    ...     sim.observational, sim.trial, treatment="steroids", outcome="died", covariates="all"
    ... )
    >>> effects = fit.effects()
    """
    options = narrowed(given, Options)
    if options.treatment is None:
        raise InputError("Name the treatment column with `treatment`.")
    if given.trial is None and options.source is None:
        raise InputError(
            "Give the trial as a second table, or name with `source` the column that tells its"
            " rows from the observational ones. For a trial alone, pass None first."
        )
    if given.observational is None:
        options = _for_trial_alone(options)
    prior_weights(options)
    inputs = paths_among(given.observational, given.trial, options.catalog)
    dataset, names = open_sources(given.observational, given.trial, options)
    return fit_dataset(dataset, options, inputs, names[0])
