"""The fusion of two tables of counts, in closed form.

Under every hypothesis the trial's prior is the vague one plus a share of the observational counts:
all of them for the same parameters, none if the tables are unrelated, and for a bias as many as
would know an arm's level as closely as that bias allows.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Mask, contrasts, softmax
from trialfuse.errors import InputError
from trialfuse.fusion.backend import AdjustmentTest, Fusion, HypothesisPosterior
from trialfuse.fusion.hypotheses import HYPOTHESES, UNRELATED, Hypothesis, prior_weights
from trialfuse.fusion.published import MOST_ENUMERATED, findimb_posterior, subsets_to_test
from trialfuse.fusion.table_draws import TableDraws, draw_tables
from trialfuse.models.counts.cells import Cells, Subset, TableProblem
from trialfuse.models.counts.search import (
    TableSearch,
    posterior_over,
    search_tables,
    table_space,
)
from trialfuse.options import Options
from trialfuse.tables.table import Table

# The others keep some parameters and free the rest, which no share of the counts can express.
_NAMES = ("same parameters", "mild bias", "strong bias", UNRELATED.name)
_SAME = HYPOTHESES[0]
_MOST_CANDIDATES, _WINDOW = 256, 25.0  # of the subsets that each table puts forward

_Pair = tuple[Subset, Hypothesis]


def table_priors(options: Options) -> dict[Hypothesis, float]:
    """The hypotheses that have any prior probability."""
    for name, weight in options.hypothesis_weights.items():
        if weight and name not in _NAMES:
            raise InputError(
                f"The table family has no hypothesis {name!r}. It has: {', '.join(_NAMES)}."
            )
    if options.borrowing == "anchored":
        return {UNRELATED: 1.0}
    lacking = {each.name: 0.0 for each in HYPOTHESES if each.name not in _NAMES}
    stated = replace(options, hypothesis_weights={**lacking, **options.hypothesis_weights})
    return {h: p for h, p in zip(HYPOTHESES, prior_weights(stated).tolist(), strict=True) if p}


def _leading(search: TableSearch) -> list[Subset]:
    heights = search.log_posterior
    order = np.argsort(-heights, kind="stable")[:_MOST_CANDIDATES]
    order = order[heights[order] > heights.max() - _WINDOW]
    return [search.subset(state) for state in search.sample.states[order]]


@dataclass(frozen=True)
class TableBackend:
    search: TableSearch
    options: Options
    boundary: Subset
    design_effect: float  # of the observational table's clusters
    _counted: dict[Subset, tuple[Cells, float]] = field(default_factory=dict)

    @property
    def problem(self) -> TableProblem:
        return self.search.problem

    def _known(self, subset: Subset) -> tuple[Cells, float]:
        if subset not in self._counted:
            self._counted[subset] = self.problem.observational.count(subset, with_doubt=True)
        return self._counted[subset]

    def _masks(self, subsets: list[Subset]) -> Mask:
        masks = np.zeros((len(subsets), len(self.problem.sizes) - 1), dtype=bool)
        for mask, subset in zip(masks, subsets, strict=True):
            mask[list(subset)] = True
        return masks

    @cached_property
    def observational(self) -> TableDraws:
        def table_of(place: int) -> tuple[Subset, Cells]:
            subset = self.search.subset(self.search.sample.states[place])
            return subset, self._known(subset)[0]

        return draw_tables(self.problem, self.search.sample.weights, table_of)

    @property
    def frailties(self) -> tuple[float, ...]:
        return ()

    def inclusive(self) -> None:
        return None

    @property
    def gap_doubt(self) -> None:
        return None

    def prognosis(self, people: Table) -> Floats:
        dataset = self.problem.dataset
        present = np.array(dataset.counts["observational"].used_by_arm) > 0
        chances = self.observational.thinned(64).means(people, range(len(present)))
        chances[~present] = chances[present].mean(axis=0)
        if not dataset.schema.outcome.is_ordered:
            return np.sqrt(2.0) * contrasts(self.problem.levels).T @ np.log(chances)
        below, above = chances.cumsum(axis=1)[:, :-1], chances[:, ::-1].cumsum(axis=1)[:, -2::-1]
        return np.log(above / below).mean(axis=1, keepdims=True)

    @cached_property
    def _information(self) -> Floats:
        """(arms,): what the observational table knows of each arm's level, on the logit scale."""
        cells = self._known(())[0].at(np.arange(self.problem.sizes[-1]))
        shares = softmax(np.log(cells.counts + 0.5))
        return cells.counts.sum(axis=1) * (1 - (shares**2).sum(axis=1)) / 2

    def _borrowed(self, subset: Subset, hypothesis: Hypothesis) -> Cells:
        variance = hypothesis.level**2 + hypothesis.effect**2 / 2  # of one arm's level
        cells = self._known(subset)[0]
        shares = 1 / (self.design_effect + variance * self._information)
        return cells.times(shares[cells.keys % len(shares)])

    def _trial_evidence(self, subset: Subset, hypothesis: Hypothesis) -> float:
        """log P(De | Do, subset, hypothesis)."""
        trial = self.problem.trial
        if hypothesis is UNRELATED:
            return trial.count(trial.within(subset))[1]
        return trial.count(subset, self._borrowed(subset, hypothesis))[1]

    def _draws(self, pairs: list[_Pair], weights: Floats) -> TableDraws:
        def table_of(place: int) -> tuple[Subset, Cells]:
            (subset, hypothesis), trial = pairs[place], self.problem.trial
            if hypothesis is UNRELATED:
                return trial.within(subset), trial.count(trial.within(subset), with_doubt=True)[0]
            known = self._borrowed(subset, hypothesis)
            return subset, known.plus(trial.count(subset, known, with_doubt=True)[0])

        return draw_tables(self.problem, weights, table_of)

    def _related(self, subsets: list[Subset], hypothesis: Hypothesis) -> Floats:
        """log P(subset | Do) + log P(De | Do, subset, hypothesis)."""
        always = len(self.problem.dataset.schema.always)
        priors = self.search.space.log_size_prior[[len(subset) - always for subset in subsets]]
        evidences = [self._known(s)[1] + self._trial_evidence(s, hypothesis) for s in subsets]
        return priors + evidences - self.search.sample.log_total

    def fuse(self) -> Fusion:
        if self.options.borrowing == "findimb":
            found = self.findimb()
            return Fusion(self._draws(self._published, found.probabilities), None, found)
        priors, trial = table_priors(self.options), self.problem.trial
        alone = search_tables(trial)
        kept = np.flatnonzero(alone.sample.weights > 1e-9)
        unrelated = [(trial.within(alone.subset(s)), UNRELATED) for s in alone.sample.states[kept]]
        anchored = self._draws(unrelated, alone.sample.weights[kept])

        proposed = map(self.problem.observational.within, _leading(self.search) + _leading(alone))
        subsets, pairs, log_weights = sorted(set(proposed)), [], []
        for hypothesis, prior in priors.items():
            if hypothesis is UNRELATED:
                pairs += unrelated
                values: Floats = np.log(alone.sample.weights[kept]) + alone.sample.log_total
            else:
                pairs += [(subset, hypothesis) for subset in subsets]
                values = self._related(subsets, hypothesis)
            log_weights.append(values + np.log(prior))
        weights = softmax(np.concatenate(log_weights))
        masks = self._masks([subset for subset, _ in pairs])
        over_hypotheses = HypothesisPosterior(
            masks, [hypothesis.name for _, hypothesis in pairs], weights
        )
        fused = anchored if list(priors) == [UNRELATED] else self._draws(pairs, weights)
        guard = anchored if UNRELATED in priors and len(priors) > 1 else None
        return Fusion(fused, guard, over_hypotheses)

    @cached_property
    def _within_boundary(self) -> TableSearch:
        """The trial's posterior over the boundary's subsets, all with one prior weight."""
        always = self.problem.dataset.schema.always
        free = [covariate for covariate in self.boundary if covariate not in always]
        space = table_space(free, np.zeros(len(free) + 1))
        sample = posterior_over(
            space,
            lambda chosen: self._trial_evidence(tuple(sorted((*chosen, *always))), UNRELATED),
            self.options.seed,
        )
        return TableSearch(self.problem, space, sample)

    @cached_property
    def _published(self) -> list[_Pair]:
        search = self._within_boundary
        alone = [(search.subset(state), UNRELATED) for state in search.sample.states]
        return [(self.boundary, _SAME), *alone]

    def findimb(self) -> HypothesisPosterior:
        sample, masks = self._within_boundary.sample, self._masks([s for s, _ in self._published])
        pooled = self._trial_evidence(self.boundary, _SAME)
        return findimb_posterior(masks[:1], pooled, masks[1:], sample.weights, sample.log_total)

    def adjustment_test(self, boundary_only: bool = False) -> AdjustmentTest:
        subsets = [self.boundary]
        if not boundary_only:
            search, leading = self._within_boundary, None
            if len(search.space) > MOST_ENUMERATED:
                leading = search.sample.states[np.argsort(-search.log_posterior, kind="stable")]
            subsets = list(map(search.subset, subsets_to_test(len(search.space), leading)))
        factors = [
            self._trial_evidence(subset, _SAME) - self._trial_evidence(subset, UNRELATED)
            for subset in subsets
        ]
        return AdjustmentTest(self._masks(subsets), np.array(factors))
