"""The posterior over the subsets of a table's covariates: listed if they are few, else sampled.

Every evidence is exact and is computed once. The subsets that have been scored keep their exact
ratios, so the chains only have to find subsets, and to tell how much mass lies beyond them.
Inside the search a subset is an integer, with one bit for each covariate.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Mask, logsumexp, softmax
from trialfuse.models.counts.cells import MOST_POSSIBLE_CELLS, Subset, TableProblem, Tally
from trialfuse.models.search.chains import Sample
from trialfuse.models.search.space import ALWAYS, Space, size_prior

MOST_LISTED = 10
_MOST_PAIRED = 64  # covariates among which every pair is tried, for those that only act together
_CHAINS, _SWEEPS, _MOST_ROUNDS = 16, 8, 12
_TOLERANCE = 0.005


def table_space(covariates: Sequence[int], log_size_prior: Floats) -> Space:
    count, places = len(covariates), np.array(covariates, dtype=np.intp)
    kinds, parents = np.zeros(count, dtype=np.intp), np.full(count, ALWAYS)
    return Space(np.arange(count), places, kinds, parents, log_size_prior)


class _Heights(dict[int, float]):
    """Log posteriors up to a constant, computed when first asked for."""

    def __init__(self, space: Space, evidence: Callable[[Subset], float]) -> None:
        self.covariates, self.evidence = space.covariates.tolist(), evidence
        self.log_size_prior = space.log_size_prior.tolist()

    def __missing__(self, state: int) -> float:
        subset = tuple(c for bit, c in enumerate(self.covariates) if state >> bit & 1)
        self[state] = height = self.evidence(subset) + self.log_size_prior[len(subset)]
        return height

    def masks(self, states: Sequence[int]) -> Mask:
        width = len(self.covariates) // 8 + 1
        packed = np.frombuffer(b"".join(s.to_bytes(width, "little") for s in states), np.uint8)
        bits = np.unpackbits(packed.reshape(-1, width), axis=1, bitorder="little")
        return bits[:, : len(self.covariates)].astype(bool)

    def possible(self) -> tuple[list[int], Floats]:
        states = [state for state, height in self.items() if height > -math.inf]
        return states, np.array([self[state] for state in states])


def _climb(heights: _Heights, state: int) -> None:
    singles = [1 << bit for bit in range(len(heights.covariates))]
    pairs = itertools.combinations(singles if len(singles) <= _MOST_PAIRED else [], 2)
    neighbourhoods = singles, [one | other for one, other in pairs]
    while True:
        for moves in neighbourhoods:
            best = max([state, *(state ^ move for move in moves)], key=heights.__getitem__)
            if best != state:
                break
        else:
            return
        state = best


def _walk(heights: _Heights, state: int, rng: np.random.Generator) -> list[int]:
    """A chain's state after each sweep: a Gibbs update of every covariate, then one exchange."""
    bits, visits = range(len(heights.covariates)), []
    for thresholds in rng.logistic(size=(_SWEEPS, len(bits) + 1)).tolist():
        for bit in bits:
            if heights[state ^ 1 << bit] - heights[state] > thresholds[bit]:
                state ^= 1 << bit
        sides = [[bit for bit in bits if state >> bit & 1 == side] for side in (0, 1)]
        if all(sides):
            other = state ^ sum(1 << side[rng.integers(len(side))] for side in sides)
            state = other if heights[other] - heights[state] > thresholds[-1] else state
        visits.append(state)
    return visits


def _sampled(heights: _Heights, rng: np.random.Generator) -> tuple[list[int], Floats, float, float]:
    """Subsets, their weights, the log of the total, and the error of an inclusion probability."""
    for start in (0, 2 ** len(heights.covariates) - 1):
        if heights[start] > -math.inf:
            _climb(heights, start)
    for round_ in range(_MOST_ROUNDS):
        known, values = heights.possible()
        chances, scored = softmax(values), set(known)
        picks = rng.choice(len(known), _CHAINS, p=chances)
        visits = [state for pick in picks for state in _walk(heights, known[pick], rng)]
        fresh = np.array([state not in scored for state in visits])
        seen = np.where(fresh[:, None], heights.masks(visits), chances @ heights.masks(known))
        spread = seen.reshape(_CHAINS, _SWEEPS, -1).mean(axis=1).std(axis=0, ddof=1).max()
        error = max(float(spread), 1 / len(visits)) / math.sqrt(_CHAINS)
        progress.advance("Searching subsets", round_ + 1, _MOST_ROUNDS)
        if round_ and error <= _TOLERANCE:
            break
    progress.advance("Searching subsets", 1, 1)
    found = [state for state in visits if state not in scored]
    counts = {state: found.count(state) for state in found}
    covered = max(len(visits) - len(found), 1)
    weights = np.append(covered * chances, list(counts.values()))
    log_total = float(logsumexp(values)) + math.log(weights.sum() / covered)
    return [*known, *counts], weights / weights.sum(), log_total, error


def posterior_over(space: Space, evidence: Callable[[Subset], float], seed: int) -> Sample:
    """`evidence` takes some of the space's covariates, and is -inf for a subset that is barred."""
    heights = _Heights(space, evidence)
    if len(space) > MOST_LISTED:
        states, weights, log_total, error = _sampled(heights, np.random.default_rng(seed))
    else:
        for state in range(2 ** len(space)):
            heights[state]
            progress.advance("Scoring subsets", state + 1, 2 ** len(space))
        states, values = heights.possible()
        weights, log_total, error = softmax(values), float(logsumexp(values)), 0.0
    masks = heights.masks(states)
    log_evidence = np.array([heights[state] for state in states]) - space.log_prior(masks)
    return Sample(masks, log_evidence, weights, weights @ masks, log_total, error)


@dataclass(frozen=True)
class TableSearch:
    problem: TableProblem
    space: Space
    sample: Sample

    @property
    def log_posterior(self) -> Floats:
        return self.sample.log_evidence + self.space.log_prior(self.sample.states)

    def subset(self, state: Mask) -> Subset:
        return with_always(self.problem, self.space.covariates[state].tolist())


def with_always(problem: TableProblem, covariates: Sequence[int]) -> Subset:
    return tuple(sorted([*covariates, *problem.dataset.schema.always]))


def search_tables(tally: Tally) -> TableSearch:
    """The posterior over the subsets of one table's covariates.

    A subset whose occupied cells average under two people is barred. Such a table predicts
    nothing and so fits anything, and with many covariates their sheer number would win.
    """
    problem, most_cells = tally.problem, tally.table.weights.sum() / 2
    free = np.setdiff1d(np.flatnonzero(tally.measured), problem.dataset.schema.always).tolist()

    def evidence(chosen: Subset) -> float:
        subset = tally.within(with_always(problem, chosen))
        if problem.possible_cells(subset) > MOST_POSSIBLE_CELLS:
            return -math.inf
        cells, value = tally.count(subset)
        return -math.inf if chosen and len(cells.keys) > most_cells else value

    space = table_space(free, size_prior(len(free)))
    return TableSearch(problem, space, posterior_over(space, evidence, problem.options.seed))
