"""The Markov boundary: which covariates matter for the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.boundary import distinct_rows
from trialfuse.analyses.search import Searched, find_boundary
from trialfuse.api.naming import known_covariates
from trialfuse.api.plots import BoundaryViews
from trialfuse.api.regress import DRAWS, Posterior, posterior_of
from trialfuse.api.result import Result
from trialfuse.errors import InputError
from trialfuse.files import paths_among
from trialfuse.keywords import takes
from trialfuse.loading.streaming import open_dataset
from trialfuse.models.evidence import true_evidence
from trialfuse.options import EngineName, SearchOptions, narrowed
from trialfuse.report.text import boundary_text
from trialfuse.results.boundary import BoundaryRecord, SearchDiagnostics
from trialfuse.results.description import Description


@dataclass(frozen=True, repr=False, eq=False)
class Boundary(Result, BoundaryViews):
    """The posterior over subsets of covariates. The treatment is in every subset."""

    record: BoundaryRecord
    description: Description
    searched: Searched | None = None

    @property
    def covariates(self) -> tuple[str, ...]:
        """The most probable subset, without the treatment."""
        return self.record.covariates

    @property
    def inclusion(self) -> pd.Series:
        """The posterior probability that each covariate matters."""
        return self.record.terms["inclusion"]

    @property
    def terms(self) -> pd.DataFrame:
        """By covariate, the probability that it matters, curves, and modifies the effect."""
        return self.record.terms.copy()

    @property
    def modifiers(self) -> tuple[str, ...]:
        """The covariates that modify the treatment's effect in the best model, on its scale."""
        return self.record.modifiers

    @property
    def curved(self) -> tuple[str, ...]:
        """The covariates that act along a curve in the best model."""
        return self.record.curved

    @property
    def pairs(self) -> pd.DataFrame:
        """The pairs of covariates that act together, likeliest first: first, second, probability,
        and the probability that together they modify the effect."""
        return self.record.pairs.copy()

    @property
    def spread(self) -> pd.DataFrame:
        """The treatment and the covariates that change a continuous outcome's spread, or whose
        slope differs between an ordinal outcome's cuts or with the time to an event: covariate,
        probability, and whether that is the only way in which it acts."""
        return self.record.spread.copy()

    @property
    def models(self) -> pd.DataFrame:
        """The leading subsets, likeliest first: covariates, log_evidence, probability."""
        return self.record.models.copy()

    @property
    def diagnostics(self) -> SearchDiagnostics:
        return self.record.diagnostics

    @property
    def converged(self) -> bool:
        return self.record.diagnostics.converged

    def _regressions(self) -> Searched:
        if self.searched is None:
            raise InputError(
                "This needs the rows and a regression family. A saved model holds no rows, a"
                " table model has no coefficients, and several sources each have their own: fit a"
                " regression on one observational table."
            )
        return self.searched

    def posterior(
        self,
        covariates: Sequence[str] | None = None,
        *,
        engine: EngineName | None = None,
        draws: int = DRAWS,
    ) -> Posterior:
        """Draws for any subset, by default the best, with the curves and interactions that the
        search prefers for it."""
        searched = self._regressions()
        problem, names = searched.problem, list(self.record.terms.index)
        wanted = set(known_covariates(self.covariates if covariates is None else covariates, names))
        ranks = [set(subset) == wanted for subset in self.record.models["covariates"]]
        if any(ranks):
            columns = searched.columns(ranks.index(True))
        else:
            owned = np.isin(problem.basis.owners, [-1, *map(names.index, wanted)])
            columns = np.flatnonzero(owned & (problem.basis.kinds <= 0))
        options = replace(problem.options, engine=engine or problem.options.engine)
        options.validate()
        return posterior_of(problem, columns, options, draws)

    def verify(self, subsets: int = 5) -> pd.DataFrame:
        """The leading subsets' log evidences beside SMC's, with SMC's error and the difference."""
        searched = self._regressions()
        regression, sample = searched.problem.observational, searched.search.sample
        options = replace(searched.problem.options, engine="smc")
        leaders = searched.leaders[: max(subsets, 1)]
        groups = distinct_rows(np.vstack([sample.states, leaders]))[1]
        rows = []
        for rank, group in enumerate(groups[len(sample.states) :]):
            columns = searched.columns(rank)
            with progress.listening(None):
                smc = true_evidence(
                    regression, columns, (regression.fit(columns[None]), 0), options, 0.03
                )
            used = sample.log_evidence[np.argmax(groups == group)]
            subset = self.record.models["covariates"].iloc[rank]
            rows.append((subset, used, smc.log_value, smc.error, used - smc.log_value))
            progress.advance("Verifying by SMC", rank + 1, len(leaders))
        names = ["covariates", "log_evidence", "smc_log_evidence", "smc_error", "difference"]
        return pd.DataFrame(rows, columns=names)

    def __str__(self) -> str:
        return boundary_text(self.record, self.description)

    def _contents(self) -> dict[str, Any]:
        return boundary_contents(self.record)


def boundary_contents(record: BoundaryRecord) -> dict[str, Any]:
    return {
        "covariates": record.covariates,
        "inclusion": record.terms["inclusion"],
        "modifiers": record.modifiers,
        "curved": record.curved,
        "pairs": record.pairs,
        "spread": record.spread,
        "terms": record.terms.reset_index(),
        "models": record.models.head(20),
        "diagnostics": record.diagnostics,
    }


@dataclass(frozen=True)
class BoundaryArguments(SearchOptions):
    data: Any
    """The table, as a path or a data frame."""


@takes(BoundaryArguments)
def markov_boundary(given: BoundaryArguments) -> Boundary:
    """The posterior over subsets of the `covariates` for predicting `outcome`.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
    >>> boundary = tf.markov_boundary(sim.observational, outcome="died", covariates="all")
    >>> chances = boundary.inclusion
    """
    options = narrowed(given, SearchOptions)
    dataset = open_dataset(given.data, None, options)
    found = find_boundary(dataset, options)
    inputs = paths_among(given.data, options.catalog)
    return Boundary(found.record, Description.of(dataset), found.searched, inputs=inputs)
