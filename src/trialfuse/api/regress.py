"""One Bayesian regression."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse.analyses.regression import describe_posterior
from trialfuse.api.plots import PosteriorViews
from trialfuse.api.result import Result
from trialfuse.arrays import Floats, Ints
from trialfuse.checked import checked_count
from trialfuse.errors import InputError
from trialfuse.files import paths_among
from trialfuse.keywords import takes
from trialfuse.loading.streaming import open_dataset
from trialfuse.models.evidence import true_evidence
from trialfuse.models.gap_error import gap_error
from trialfuse.models.problem import Problem, build_problem
from trialfuse.models.regression import SubsetDensity
from trialfuse.options import ModelOptions, narrowed
from trialfuse.report.text import posterior_text
from trialfuse.results.description import Description
from trialfuse.results.posterior import PosteriorRecord

if TYPE_CHECKING:
    from trialfuse.api.model_checks import PosteriorCheck, ProportionalOddsCheck

DRAWS = 4000


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Result, PosteriorViews):
    """The posterior of one regression, and its evidence."""

    record: PosteriorRecord
    description: Description
    problem: Problem  # with the rows, for the checks
    columns: Ints
    points: Floats  # the draws, in the basis's coordinates

    @property
    def log_evidence(self) -> float:
        """The log of the likelihood's integral over the prior."""
        return self.record.evidence.log_value

    @property
    def log_evidence_error(self) -> float:
        """Its Monte Carlo standard error: zero for a closed form, NaN for Laplace's method."""
        return self.record.evidence.error

    @property
    def engine(self) -> str:
        """The engine that ran."""
        return self.record.evidence.engine

    @property
    def diagnostics(self) -> dict[str, float]:
        """The engine's checks, such as Pareto k, R-hat, effective sample size and divergences."""
        return self.record.evidence.diagnostics

    @property
    def draws(self) -> pd.DataFrame:
        """Equally weighted draws: a column for each term, indexed by chain and draw."""
        chains, count, terms = self.record.evidence.draws.shape
        index = pd.MultiIndex.from_product([range(chains), range(count)], names=["chain", "draw"])
        return pd.DataFrame(self.record.evidence.draws.reshape(-1, terms), index, self.record.terms)

    def summary(self) -> pd.DataFrame:
        """By term, in the columns' own units: mode, mean, sd, and a 95% interval."""
        return self.record.summary()

    def to_arviz(self) -> Any:
        """The draws as ArviZ's DataTree. A term named like one of its axes ends in "(term)"."""
        import arviz_base

        draws = np.moveaxis(self.record.evidence.draws, 2, 0)
        names = [term.replace("/", "∕") for term in self.record.terms]  # a slash would be a path
        names = [f"{name} (term)" if name in ("chain", "draw") else name for name in names]
        return arviz_base.from_dict({"posterior": dict(zip(names, draws, strict=True))})

    def posterior_check(self) -> "PosteriorCheck":
        """Posterior predictive checks, by arm, level and risk group."""
        from trialfuse.api.model_checks import check_regression

        return check_regression(self.problem, self.columns, self.points)

    def check_proportional_odds(self) -> "ProportionalOddsCheck":
        """Each term's slope by cut, with tests."""
        from trialfuse.api.model_checks import check_regression_odds

        return check_regression_odds(self.problem, self.columns)

    def __str__(self) -> str:
        return posterior_text(self.record, self.description)

    def _contents(self) -> dict[str, Any]:
        return {
            "log_evidence": self.log_evidence,
            "log_evidence_error": self.log_evidence_error,
            "engine": self.engine,
            "diagnostics": self.diagnostics,
            "terms": self.summary().reset_index(),
        }


def posterior_of(problem: Problem, columns: Ints, options: ModelOptions, draws: int) -> Posterior:
    draws = checked_count("`draws`", draws, 100, 1_000_000)
    regression = problem.observational
    fits = regression.fit(columns[None], tolerance=1e-6)
    tolerance = 0.005 if regression.rows.count <= 5_000 else 0.015  # draws cost more with rows
    evidence = true_evidence(regression, columns, (fits, 0), options, tolerance, draws)
    mode = SubsetDensity(regression, columns).mode(fits.means[0])
    if error := gap_error(problem, columns, fits.means[0]):
        mode = mode + error.shift
        evidence = replace(evidence, draws=error.added_to(evidence.draws, options.seed))
    record = describe_posterior(problem, columns, mode, evidence)
    points = evidence.draws.reshape(-1, len(mode))
    return Posterior(record, Description.of(problem.dataset), problem, columns, points)


@dataclass(frozen=True)
class RegressArguments(ModelOptions):
    data: Any
    """The table, as a path or a data frame."""
    _: KW_ONLY
    draws: int = DRAWS
    """How many posterior draws the summary rests on."""


@takes(RegressArguments)
def regress(given: RegressArguments) -> Posterior:
    """Regress `outcome` on all the `covariates`, and on the `treatment` if there is one.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
    >>> posterior = tf.regress(sim.trial, outcome="died", treatment="steroids", covariates="all")
    >>> terms = posterior.summary()
    """
    options = narrowed(given, ModelOptions)
    if options.tabulated:
        raise InputError(
            "A table of counts has no coefficients to report. Leave out `family`, or use"
            " family='table' with `markov_boundary` or `fit`."
        )
    problem = build_problem(open_dataset(given.data, None, options), options)
    posterior = posterior_of(problem, np.arange(problem.basis.width), options, given.draws)
    return replace(posterior, inputs=paths_among(given.data, options.catalog))
