"""The published methods for the regression families: the CFS test and FindIMB.

Both keep to the observational boundary B, each covariate with the terms that it has there.
"""

from dataclasses import dataclass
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
from trialfuse.models.evidence import needs_correction, true_evidence
from trialfuse.models.problem import Problem
from trialfuse.models.search.posterior import Search, search_subsets
from trialfuse.models.search.space import Space, subsets_of

MOST_ENUMERATED = 10
_ALWAYS_ENUMERATED, _MOST_WORK = 6, 2e7  # covariates; subsets times rows
_MOST_SEARCHED = 64
_CLOSE_CALL = 8.0


def subsets_to_test(count: int, leading: Mask | None) -> Mask:
    """All subsets of a small boundary, the whole first. Of a large one: the whole, the whole less
    each covariate, the empty set, and the `leading` ones by the trial's own evidence."""
    if leading is None:
        return (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 0
    fixed = np.vstack([np.ones(count, bool), ~np.eye(count, dtype=bool), np.zeros(count, bool)])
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

    def _covariates(self, states: Mask) -> Mask:
        return self.problem.basis.covariates_in(self._space.columns(states))

    def _evidences(self, states: Mask, every: bool) -> Floats:
        """(3, subsets): log P(Do, De), log P(Do) and log P(De), all under the one prior.

        Laplace's value is corrected where it is rough: for `every` subset, or for close calls.
        """
        problem, columns = self.problem, self._space.columns(states)
        known = problem.observational.fit(columns, self.observational.screen.fit(columns).means)
        fits = (problem.pooled.fit(columns, known.means), known, problem.trial.fit(columns))
        values = np.array([each.log_evidence for each in fits])
        close = np.abs(values[0] - values[1] - values[2]) < _CLOSE_CALL
        regressions = (problem.pooled, problem.observational, problem.trial)
        for row, regression, found in zip(values, regressions, fits, strict=True):
            if needs_correction(regression, found, problem.options):
                for index in np.flatnonzero(close | every).tolist():
                    with progress.listening(None):
                        row[index] = true_evidence(
                            regression, columns[index], (found, index), problem.options, 0.03
                        ).log_value
        return values

    @cached_property
    def _whole_evidences(self) -> Floats:
        return self._evidences(np.ones((1, len(self._space)), dtype=bool), every=False)

    def adjustment_test(self, boundary_only: bool) -> AdjustmentTest:
        count = len(self._space)
        if boundary_only:
            states, values = np.ones((1, count), dtype=bool), self._whole_evidences
        else:
            leading = None
            rows = self.problem.observational.rows
            work = 2**count * rows.count * (8 if rows.has_gaps else 1)
            if count > MOST_ENUMERATED or (count > _ALWAYS_ENUMERATED and work > _MOST_WORK):
                leading = self._on_trial.sample.states[np.argsort(-self._on_trial.log_posterior)]
            states, parts = subsets_to_test(count, leading), [self._whole_evidences]
            for first in range(1, len(states), 32):
                parts.append(self._evidences(states[first : first + 32], every=count <= 4))
                progress.advance("Testing adjustment sets", first + 32, len(states))
            values = np.hstack(parts)
        return AdjustmentTest(self._covariates(states), values[0] - values[1] - values[2])

    @cached_property
    def over_hypotheses(self) -> HypothesisPosterior:
        sample, (pooled, known, _) = self._on_trial.sample, self._whole_evidences[:, 0]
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
        pooled = problem.pooled.fit(columns, self.observational.screen.fit(columns).means)
        alone = search_components(self._on_trial, problem, on_trial=True, count=64)
        rest = Components(
            alone.columns, alone.means, alone.precisions, alone.weights * (1 - identifiable)
        )
        return draw(problem, [Components.of(columns, pooled, identifiable), rest])
