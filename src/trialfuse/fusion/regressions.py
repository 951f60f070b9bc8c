"""The fusion of two tables for the regression families."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.fusion import adaptive
from trialfuse.fusion.backend import AdjustmentTest, Fusion, HypothesisPosterior
from trialfuse.fusion.bends import with_trial_bends
from trialfuse.fusion.fitted import GapDoubt
from trialfuse.fusion.hypotheses import HYPOTHESES, LEARNING, RELATED, UNRELATED, prior_weights
from trialfuse.fusion.predictive import Components, Draws, draw
from trialfuse.fusion.published import Published
from trialfuse.fusion.trial_tail import with_trial_worth
from trialfuse.loading.horizon import partly_seen
from trialfuse.models.basis import MAIN, PRODUCT
from trialfuse.models.gap_error import gap_doubt
from trialfuse.models.problem import Problem
from trialfuse.models.search.posterior import Search
from trialfuse.models.unseen import MOSTLY_ENTERED
from trialfuse.options import Options
from trialfuse.outcomes.frailty import frailties_of
from trialfuse.tables.table import Table

_NEGLIGIBLE = 7.0  # in log posterior weight
_IN_DOUBT = 0.1  # the probability from which a term cannot be ruled out


def _worth_searching(related: adaptive.Candidates, anchors: Floats) -> float:
    """The log evidence below which the trial alone cannot matter, even to the anchored
    posterior."""
    priors = anchors[[HYPOTHESES.index(hypothesis) for hypothesis in related.hypotheses]]
    with np.errstate(divide="ignore"):
        total = logsumexp(related.log_weights + np.log(priors / max(anchors[-1], 1e-300)))
    return float(total) - _NEGLIGIBLE


@dataclass(frozen=True)
class RegressionBackend:
    problem: Problem
    options: Options
    search: Search
    boundary: Ints  # its columns

    @cached_property
    def _searched(self) -> Components:
        return adaptive.search_components(self.search, self.problem, False)

    @cached_property
    def observational(self) -> Draws:
        return draw(self.problem, [self._searched], assigned=False)

    def inclusive(self) -> Draws | None:
        chances, search = self.search.sample.inclusion, self.search
        if not np.any((chances > _IN_DOUBT) & (chances < 1 - _IN_DOUBT)):
            return None
        state = chances[None] > _IN_DOUBT
        columns = search.space.columns(state & search.space.allowed(state))
        fits = search.fit(self.problem.observational, columns)
        return draw(self.problem, [Components.of(columns, fits, np.ones(1))], assigned=False)

    @cached_property
    def gap_doubt(self) -> GapDoubt | None:
        problem, columns = self.problem, self.boundary
        if not problem.dataset.rows_with_gaps:
            return None
        point = self.search.screen.fit(columns[None]).means[0]
        near, root = gap_doubt(problem, columns, point)
        points = np.vstack([near.point, near.point + root.T])
        draws = Draws(near.basis, near.family, problem.gaps, near.columns, points)
        return GapDoubt(draws, problem.noise)

    def prognosis(self, people: Table) -> Floats:
        return self.observational.mean_predictors(people)

    @property
    def frailties(self) -> tuple[float, ...]:
        return frailties_of(self.problem.model.family)

    @cached_property
    def published(self) -> Published:
        """The published methods keep to terms in one covariate each, and to the straight family."""
        basis = self.problem.basis
        members = np.flatnonzero(basis.covariates_in(self.boundary[None])[0])
        mains = np.flatnonzero((basis.kinds == MAIN) & np.isin(basis.owners, members))
        columns = np.union1d(mains, self.boundary[basis.kinds[self.boundary] < PRODUCT])
        return Published(self.problem.straight, columns, self.search)

    def adjustment_test(self, boundary_only: bool = False) -> AdjustmentTest:
        return self.published.adjustment_test(boundary_only)

    def findimb(self) -> HypothesisPosterior:
        return self.published.over_hypotheses

    def _with_trial_form(self) -> tuple[Problem, Search]:
        problem = with_trial_worth(self.problem, self.search, self.boundary)
        return with_trial_bends(problem, self.search, self.boundary)

    def fuse(self) -> Fusion:
        if self.options.borrowing == "findimb":
            return Fusion(self.published.averaged_prediction(), None, self.findimb())
        problem, search = self.problem.once("trial's form", self._with_trial_form)
        priors = prior_weights(self.options)
        anchors, wanted, parts = priors * ~LEARNING, list(compress(HYPOTHESES, priors)), []
        if related := [hypothesis for hypothesis in wanted if hypothesis in RELATED]:
            parts.append(adaptive.related(problem, search, related))
        if UNRELATED in wanted:
            worth = _worth_searching(parts[0], anchors) if parts else -np.inf
            parts.append(adaptive.unrelated(problem, worth))
        names = [hypothesis.name for part in parts for hypothesis in part.hypotheses]
        log_weights = np.concatenate([part.log_weights for part in parts])
        spans = partly_seen(problem.dataset, MOSTLY_ENTERED)

        def posterior(chances: Floats) -> tuple[Floats, Draws]:
            by_name = {h.name: chance for h, chance in zip(HYPOTHESES, chances, strict=True)}
            with np.errstate(divide="ignore"):
                weights = softmax(log_weights + np.log([by_name[name] for name in names]))
            shares = np.split(weights, [len(parts[0].log_weights)])
            mixture = [part.components(share) for part, share in zip(parts, shares, strict=False)]
            found = draw(problem, mixture)
            if spans and problem.doubts_its_form:
                found = found.with_unseen(np.array(spans), problem.typical_values)
            return weights, found

        weights, fused = posterior(priors)
        guard = posterior(anchors)[1] if anchors.any() and priors[LEARNING].any() else None
        covariates = np.vstack([problem.basis.covariates_in(part.columns) for part in parts])
        return Fusion(fused, guard, HypothesisPosterior(covariates, names, weights))
