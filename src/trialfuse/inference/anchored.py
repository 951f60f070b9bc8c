"""From a trial's rows to its scores, which give the anchored estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Column
from trialfuse.inference.adjustable import adjustable
from trialfuse.inference.allocation import with_allocation
from trialfuse.inference.censored_scores import CensoredScores, TrialFollowUp
from trialfuse.inference.design import Design
from trialfuse.inference.folds import cross_fitting_folds
from trialfuse.inference.scores import Scores
from trialfuse.inference.working_model import Regressors, WorkingModel, cross_fit
from trialfuse.models.basis_fitting import build_basis
from trialfuse.models.chances import fitted_chances
from trialfuse.models.problem import outcome_family
from trialfuse.models.ridge import MOST_SLOPES
from trialfuse.outcomes.binary import Binary
from trialfuse.outcomes.categorical import Categorical
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.frailty import FrailHazards
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.outcome import Outcome
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.tables.table import Dataset, Table

# Strata get a column each if they are few and large. Centring takes care of the others, and a
# column would only predict each unit by the noise of its few neighbours.
_MOST_STRATA, _FEWEST_UNITS = 20, 10


@dataclass(frozen=True)
class _Dealt:
    """The trial's rows in the order of their folds."""

    design: Design  # as declared
    known: Regressors
    folds: Ints
    rows: Ints  # their places among all who were randomized


@dataclass(frozen=True)
class Anchoring:
    dataset: Dataset
    prognosis: Floats | None  # (arms, predictors, rows) of all who were randomized
    ranking: Ints  # the covariates, the most promising first
    frailties: tuple[float, ...] = ()  # by cause, if the search found hazard ratios to fade

    def _covariates(self, people: Table) -> Floats:
        """Main effects, standardized as in the trial. A gap takes the mean, which uses
        neither arm nor outcome."""
        schema, trial = self.dataset.schema, self.dataset.randomized
        own = adjustable(schema, trial)
        basis = build_basis(Dataset(schema, own, None, {}))
        main, owners = basis.main_with_gaps(own.values, 0.0)
        order = np.argsort(np.argsort(self.ranking)[owners], kind="stable")
        kept = order[np.count_nonzero(main, axis=1)[order] > 0][:MOST_SLOPES]
        if people is not trial:
            main = basis.main_with_gaps(adjustable(schema, trial, people).values, 0.0)[0]
        return main[kept]

    def regressors(self, people: Table, prognosis: Floats | None) -> Regressors:
        """Of any people, on the trial's scales."""
        trial, covariates = self.dataset.randomized, self._covariates(people)
        strata = np.unique(trial.extras.get("stratum", []))
        units = Design(trial, self.dataset.schema.arm_count).copies.sum()
        if 1 < len(strata) <= min(_MOST_STRATA, units / _FEWEST_UNITS):
            own, theirs = (
                np.equal.outer(strata, t.extras.get("stratum", -1 + 0 * t.arm))
                for t in (trial, people)
            )
            centred = (theirs - own.mean(axis=1, keepdims=True)) * theirs.any(axis=0)
            covariates = np.vstack([covariates, 2 * centred])
        if prognosis is None or self.prognosis is None:
            return Regressors(covariates, np.empty((self.dataset.schema.arm_count, 0, len(people))))
        centres = np.average(self.prognosis, axis=2, weights=trial.weights)
        return Regressors(covariates, prognosis - centres[..., None])

    @cached_property
    def _dealt(self) -> _Dealt:
        trial, arms = self.dataset.randomized, self.dataset.schema.arm_count
        known = self.regressors(trial, self.prognosis)
        if known.prognosis.shape[1]:
            key = known.prognosis.mean(axis=0)[0]
        else:  # any order will do that the covariates alone decide
            key = np.sqrt(np.arange(len(known.covariates)) + 2) @ known.covariates
        table, rows, folds = cross_fitting_folds(trial, arms, key)
        return _Dealt(Design(table, arms), known.take(rows), folds, rows)

    @cached_property
    def _design(self) -> Design:
        """The declared one, with what the covariates show of the allocation."""
        declared = self._dealt.design
        table = with_allocation(self.dataset.schema, declared.table)
        return declared if table is declared.table else Design(table, declared.arms)

    @property
    def known(self) -> Regressors:
        """Of the rows of `scores`."""
        return self._dealt.known

    @cached_property
    def _predictive(self) -> Floats:
        return predictive_columns(self.known)

    def _seen(self, seen: Floats) -> Floats:
        """[seen] / ρ, with outcomes missing at random given the covariates and the arm."""
        trial = self._dealt.design.table
        for arm in np.unique(trial.arm[seen == 0]):
            rows = np.flatnonzero(trial.arm == arm)
            chances = fitted_chances(
                seen[rows].astype(np.intp), self._predictive[:, rows], trial.weights[rows]
            )
            seen[rows] /= chances[-1]
        return seen

    def _scores(
        self, outcome: Outcome, family: Family, values: Floats, known: Regressors
    ) -> tuple[Scores, WorkingModel]:
        """`values` are those of the dealt rows, and NaN where they are not seen."""
        design, folds = self._dealt.design, self._dealt.folds
        trial, seen = design.table, ~np.isnan(np.atleast_2d(values)[0])
        values = np.where(seen, values, values[..., seen.argmax(), None])
        model, linear = cross_fit(
            family, known, values, trial.arm, trial.weights * seen, folds, design.cluster
        )
        rest = self._seen(1.0 * seen), model.responses(linear), design
        if not isinstance(family, Hazards):
            return Scores(outcome, self._design, family.observed(values) * seen, *rest), model
        rows, columns = replace(FollowUp.of(values), arms=trial.arm), self._predictive
        eta = np.take_along_axis(linear, trial.arm[None, None], 0)[0]
        follow_up = TrialFollowUp(family, rows, trial.weights * seen, columns, eta, model.own)
        observed = follow_up.by_horizon.completed(family, rows, columns, eta, model.own) * seen
        return CensoredScores(outcome, self._design, observed, *rest, follow_up=follow_up), model

    def fitted_on(self, known: Regressors) -> tuple[Scores, WorkingModel]:
        values, family = self._dealt.design.table.outcome_columns, outcome_family(self.dataset)
        if self.frailties:
            family = FrailHazards.like(family, variances=self.frailties)
        return self._scores(self.dataset.schema.outcome, family, values, known)

    @cached_property
    def scores(self) -> Scores:
        return self.fitted_on(self.known)[0]

    @property
    def places(self) -> Ints:
        """Of all who were randomized, among the rows of `scores`."""
        return np.unique(self._dealt.rows, return_index=True)[1]

    @cached_property
    def taken(self) -> Scores:
        """Of the treatment received, as an outcome whose levels are the arms."""
        arms, received = self.dataset.schema.arm_count, self._dealt.design.table.extras["received"]
        outcome = (Binary if arms == 2 else Categorical)(Column("received", tuple(range(arms))))
        known = replace(self.known, prognosis=self.known.prognosis[:, :0])
        return self._scores(outcome, outcome.family(), received, known)[0]


def predictive_columns(known: Regressors) -> Floats:
    """What a model of chances should balance: the prognosis, standardized, and the covariates."""
    prognosis = known.prognosis.mean(axis=0)[:3]
    spreads = np.maximum(prognosis.std(axis=1, keepdims=True), 1e-9)
    return np.vstack([prognosis / spreads, known.covariates])
