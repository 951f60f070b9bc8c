"""The published methods for the regression families: the CFS test and FindIMB.

Both keep to the observational boundary B, each covariate with the terms that it has there.
They are secondary results, so their cost is bounded, and the test says what it left out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, sigmoid
from trialfuse.fusion.adaptive import search_components
from trialfuse.fusion.backend import (
    IDENTIFIABLE,
    NOT_IDENTIFIABLE,
    AdjustmentTest,
    HypothesisPosterior,
)
from trialfuse.fusion.predictive import Components, Draws, draw
from trialfuse.models.cost import fit_seconds
from trialfuse.models.evidence import Budget, needs_correction
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.models.regression import Regression
from trialfuse.models.search.posterior import Search, search_subsets
from trialfuse.models.search.space import Space, subsets_of
from trialfuse.outcomes.bent import carried

MOST_ENUMERATED = 10
_MOST_SEARCHED = 64
_CLOSE_CALL = 8.0  # a log Bayes factor beyond this keeps its sign whatever Laplace's error
_ALL_SAMPLED = 4  # covariates, up to which even the clear calls are sampled
_AT_ONCE = 32
# In the seconds of `cost`. The boundary's own test is printed with the answer, so it gets least.
_FITTING_SECONDS, _SAMPLING_SECONDS, _BOUNDARY_SECONDS = 3.0, 4.0, 1.0


def subsets_to_test(count: int, leading: Mask | None) -> Mask:
    """All subsets of a small boundary, the whole first. Of a large one: the whole, the empty set,
    the whole less each covariate, and the `leading` ones by the trial's own evidence."""
    if leading is None:
        return (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 0
    fixed = np.vstack([np.ones(count, bool), np.zeros(count, bool), ~np.eye(count, dtype=bool)])
    states = np.vstack([fixed, leading[:_MOST_SEARCHED]])
    return states[np.sort(np.unique(states, axis=0, return_index=True)[1])]


def findimb_posterior(
    whole: Mask, log_identifiable: float, subsets: Mask, shares: Floats, log_rest: float
) -> HypothesisPosterior:
    """Eq. 5.4: (B, identifiable) against every (Z ⊆ B, not), all with one prior weight.

    `log_identifiable` is log P(De | Do, B). `log_rest` is the log of the sum of P(De | Z), and
    `shares` are the parts of that sum.
    """
    odds = np.array([log_identifiable - log_rest])
    return HypothesisPosterior(
        np.vstack([whole, subsets]),
        [IDENTIFIABLE, *[NOT_IDENTIFIABLE] * len(subsets)],
        np.append(sigmoid(odds), sigmoid(-odds) * shares),
    )


@dataclass
class _Subset:
    """One subset's log P(Do, De), log P(Do) and log P(De), all under the one prior."""

    columns: Ints
    evidences: Floats
    rough: dict[int, Fits]  # those for which Laplace's approximation is in doubt

    @property
    def log_bayes_factor(self) -> float:
        return float(self.evidences @ [1, -1, -1])


@dataclass(frozen=True)
class Published:
    problem: Problem
    boundary: Ints  # its columns
    observational: Search

    @cached_property
    def _space(self) -> Space:
        return subsets_of(self.problem.basis, self.boundary, self.problem.dataset.schema.always)

    @cached_property
    def _on_trial(self) -> Search:
        return search_subsets(self.problem.trial, self._space, self.problem.options)

    def _starts(self, columns: Ints) -> Floats:
        screen = self.observational.screen
        return carried(screen.fit(columns).means, screen.model.family, self.problem.model.family)

    def _covariates(self, states: Mask) -> Mask:
        return self.problem.basis.covariates_in(self._space.columns(states))

    @property
    def _regressions(self) -> tuple[Regression, ...]:
        return self.problem.pooled, self.problem.observational, self.problem.trial

    def _fitted(self, states: Mask) -> list[_Subset]:
        """By Laplace's approximation."""
        problem, columns = self.problem, self._space.columns(states)
        known = problem.observational.fit(columns, self._starts(columns))
        fits = (problem.pooled.fit(columns, known.means), known, problem.trial.fit(columns))
        rough = [
            place
            for place, regression in enumerate(self._regressions)
            if needs_correction(regression, fits[place], problem.options)
        ]
        values = np.array([each.log_evidence for each in fits]).T
        return [
            _Subset(these, values[index], {place: fits[place].only(index) for place in rough})
            for index, these in enumerate(columns)
        ]

    def _sample(self, subsets: list[_Subset], seconds: float, beyond: float = _CLOSE_CALL) -> None:
        """Replace rough evidences by true ones, the closest calls first, while time lasts."""
        budget, options = Budget(seconds), self.problem.options
        for done, subset in enumerate(sorted(subsets, key=lambda s: abs(s.log_bayes_factor))):
            progress.advance("Sampling adjustment sets", done, len(subsets))
            if abs(subset.log_bayes_factor) >= beyond:
                subset.rough = {}
            values = subset.evidences.copy()
            for place, fits in subset.rough.items():
                with progress.listening(None):
                    found = budget.evidence(
                        self._regressions[place], subset.columns, (fits, 0), options, 0.03
                    )
                if found is None:  # the errors of Laplace's three values partly cancel: keep all
                    break
                values[place] = found.log_value
            else:
                subset.evidences, subset.rough = values, {}
        progress.advance("Sampling adjustment sets", 1, 1)

    @cached_property
    def _whole(self) -> _Subset:
        whole, options = self._fitted(np.ones((1, len(self._space)), bool)), self.problem.options
        named = options.engine != "auto" or getattr(options, "borrowing", None) == "findimb"
        self._sample(whole, np.inf if named else _BOUNDARY_SECONDS)
        return whole[0]

    def _affordable_subsets(self) -> Mask:
        count, problem = len(self._space), self.problem
        most = _FITTING_SECONDS / (2 * fit_seconds(problem.pooled, len(self.boundary)))
        # Of all the subsets, the average one has half the columns.
        halves = _FITTING_SECONDS / (2 * fit_seconds(problem.pooled, len(self.boundary) // 2 + 1))
        if count <= MOST_ENUMERATED and 2**count <= halves:
            return subsets_to_test(count, None)
        leading = np.empty((0, count), dtype=bool)
        if most > count + 2:
            leading = self._on_trial.sample.states[np.argsort(-self._on_trial.log_posterior)]
        return subsets_to_test(count, leading)[: max(int(most), 2)]

    def adjustment_test(self, boundary_only: bool) -> AdjustmentTest:
        count, others = len(self._space), []
        states = np.ones((1, count), dtype=bool) if boundary_only else self._affordable_subsets()
        for first in range(1, len(states), _AT_ONCE):
            others += self._fitted(states[first : first + _AT_ONCE])
            progress.advance("Testing adjustment sets", first + _AT_ONCE, len(states))
        seconds = _SAMPLING_SECONDS if self.problem.options.engine == "auto" else np.inf
        self._sample(others, seconds, np.inf if count <= _ALL_SAMPLED else _CLOSE_CALL)
        subsets = [self._whole, *others]
        return AdjustmentTest(
            self._covariates(states),
            np.array([subset.log_bayes_factor for subset in subsets]),
            np.array([bool(subset.rough) for subset in subsets]),
        )

    @cached_property
    def over_hypotheses(self) -> HypothesisPosterior:
        sample, (pooled, known, _) = self._on_trial.sample, self._whole.evidences
        return findimb_posterior(
            self.problem.basis.covariates_in(self.boundary[None]),
            pooled - known,
            self._covariates(sample.states),
            sample.weights,
            sample.log_total + len(self._space) * np.log(2.0),
        )

    def averaged_prediction(self) -> Draws:
        problem, columns = self.problem, self.boundary[None]
        identifiable = self.over_hypotheses.probabilities[:1]
        pooled = problem.pooled.fit(columns, self._starts(columns))
        alone = search_components(self._on_trial, problem, on_trial=True, count=64)
        rest = Components(
            alone.columns, alone.means, alone.precisions, alone.weights * (1 - identifiable)
        )
        found = draw(problem, [Components.of(columns, pooled, identifiable), rest])
        return replace(found, misfit=None, tails=None)  # as published, it trusts its form
