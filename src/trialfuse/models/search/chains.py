"""An informed stochastic search on a screen, for spaces too large to list.

Many Metropolis-Hastings chains advance together. A step proposes to redraw every term at once,
each from its own conditional odds, damped until about half the proposals are accepted. Other
steps swap terms that stand in for each other. The chains run until they agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, logsumexp, sigmoid, softmax, softplus
from trialfuse.models.cost import factoring_seconds, product_seconds
from trialfuse.models.search.climb import Peak
from trialfuse.models.search.screen import Screen
from trialfuse.models.search.space import Space

_CHAINS = 32
_WARM_UP, _ROUND, _MOST_STEPS = 5, 6, 4000
_NEIGHBOURS = 100
_WORTH_SPARING, _MOST_LAYERED = 10, 1500  # columns; coordinates
_MOST_REMEMBERED_TERMS = 40
_MOST_MET_OFTEN, _MOST_CONDITIONALS = 0.3, 2**23  # a share of the visits; values
_FACTORINGS = 2  # what scoring a subset at its live scales and inverting it are worth
_LONG_SECONDS, _MOST_SECONDS = 1.0, 6.0  # at the tolerance below; a rough search gets less
_FULL_TOLERANCE = 0.007


@dataclass(frozen=True)
class Sample:
    """Distinct subsets that stand for a posterior."""

    states: Mask  # (subsets, terms)
    log_evidence: Floats  # (subsets,)
    weights: Floats  # (subsets,), summing to one
    inclusion: Floats  # (terms,)
    log_total: float  # the evidence of the whole space
    error: float  # the largest standard error of an inclusion probability; zero if listed
    # (subsets, terms): each term's chance given the others, where no subset is met often
    conditionals: Floats | None = None


@dataclass(frozen=True)
class _Chains:
    states: Mask
    log_posterior: Floats
    odds: Floats  # (chains, terms): a main effect's are summed over its refinements
    conditional: Floats  # (chains, terms): each term's probability given all the others

    def accept(self, other: "_Chains", these: Mask) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[these] = theirs[these]


class _Scorer:
    """Scores subsets on a screen, and counts the seconds (see `cost`). In a space of few terms the
    chains keep meeting the same subsets, so it remembers them."""

    def __init__(self, screen: Screen) -> None:
        self.screen, self.space, self.seconds = screen, screen.space, 0.0
        self._known: dict[tuple[bytes, int], Floats] = {}

    def _remembered(self, states: Mask, scales: Ints, score: Callable[[Ints], Floats]) -> Floats:
        if len(self.space) > _MOST_REMEMBERED_TERMS:
            return score(np.arange(len(states)))
        keys = list(zip(map(np.ndarray.tobytes, states), scales.tolist(), strict=True))
        if new := {key: place for place, key in enumerate(keys) if key not in self._known}:
            self._known.update(zip(new, score(np.array(list(new.values()))), strict=True))
        return np.array([self._known[key] for key in keys])

    def by_scale(self, states: Mask) -> Floats:
        return self._remembered(
            states, np.full(len(states), -1), lambda these: self.screen.by_scale(states[these])
        )

    def log_odds(self, states: Mask, scales: Ints) -> Floats:
        def score(these: Ints) -> Floats:
            model = self.screen.model
            size = (
                self.space.column_masks(states[these]).sum(axis=1).max() * model.family.predictors
            )
            each = _FACTORINGS * factoring_seconds(size) + product_seconds(
                size**2 * model.size / 2 + 40 * size * model.size
            )
            self.seconds += len(these) * each
            return self.screen.log_odds(states[these], scales[these])

        return self._remembered(states, scales, score)


def _evaluate(screen: _Scorer, states: Mask, rng: np.random.Generator) -> _Chains:
    space, by_scale = screen.space, screen.by_scale(states)
    odds = screen.log_odds(states, (by_scale + rng.gumbel(size=by_scale.shape)).argmax(axis=1))
    conditional = sigmoid(odds)
    if space.main_count < len(space):
        conditional = np.where(space.over_refinements(states) > 0, 1.0, conditional)
        conditional *= space.allowed(states)
        odds = odds + space.over_refinements(softplus(odds))
    return _Chains(states, logsumexp(by_scale) + space.log_prior(states), odds, conditional)


def _chances(space: Space, chains: _Chains, boldness: float, tilt: Floats) -> Floats:
    """The chance that each term is in the proposal, given that its main effect is."""
    target = sigmoid(np.clip(chains.odds + tilt, -30.0, 30.0))
    damped = (1 - boldness) * chains.states + boldness * target
    return np.where(space.allowed(chains.states), damped, target)


def _log_chance(space: Space, chances: Floats, states: Mask) -> Floats:
    return (np.log(np.where(states, chances, 1 - chances)) * space.allowed(states)).sum(axis=1)


def _swapped(space: Space, states: Mask, peak: Peak, rng: np.random.Generator) -> Mask:
    """A symmetric proposal: a jump, or an exchange within a group, refinements and all."""
    proposed = states.copy()
    moves = rng.integers(len(peak.groups) + len(peak.jumps), size=len(states))
    for chain, move in enumerate(moves.tolist()):
        state = proposed[chain]
        if move >= len(peak.groups):
            state ^= peak.jumps[move - len(peak.groups)]
            continue
        inside, outside = (np.flatnonzero(peak.groups[move] & side) for side in (state, ~state))
        if len(inside) and len(outside):
            one = space.families[inside[rng.integers(len(inside))]]
            other = space.families[outside[rng.integers(len(outside))]]
            both = (one >= 0) & (other >= 0)
            state[one[both]], state[other[both]] = state[other[both]], state[one[both]]
    valid = np.isfinite(space.log_prior(proposed))
    return np.where(valid[:, None], proposed, states)


def _log_total(states: Mask, log_posterior: Floats, visits: Ints, inclusion: Floats) -> float:
    """The normalizing constant, from how often each half of the chains meets the other's subsets
    or, where they hardly meet, by reciprocal importance sampling (Gelfand and Dey 1994)."""
    halves = np.split(visits, 2, axis=1)
    met = [np.isin(one, other).mean() for one, other in (halves, halves[::-1])]
    if min(met) > 0.1:
        known = [logsumexp(log_posterior[np.unique(half)]) for half in halves]
        return float(np.logaddexp(*known) - np.log(sum(met)))
    chance = np.clip(inclusion, 1e-9, 1 - 1e-9)
    log_guess = states @ np.log(chance / (1 - chance)) + np.log1p(-chance).sum()
    return float(np.log(visits.size) - logsumexp((log_guess - log_posterior)[visits.ravel()]))


def _step(
    screen: _Scorer, chains: _Chains, peak: Peak, boldness: float | None, rng: np.random.Generator
) -> float:
    """Redraw the terms or, without a `boldness`, swap some. Returns the share accepted."""
    space = screen.space
    if boldness is None:
        proposal = _evaluate(screen, _swapped(space, chains.states, peak, rng), rng)
        balance: Floats | float = 0.0
    else:
        # Tilting all main effects together lets a subset's size move in long strides.
        stride = min(1.0, 4.0 / np.sqrt(space.main_count + 1))
        tilt = stride * rng.standard_normal((_CHAINS, 1)) * (space.kinds == 0)
        chances = _chances(space, chains, boldness, tilt)
        drawn = rng.random(chances.shape) < chances
        proposal = _evaluate(screen, drawn & space.allowed(drawn), rng)
        back = _log_chance(space, _chances(space, proposal, boldness, -tilt), chains.states)
        balance = back - _log_chance(space, chances, proposal.states)
    ratio = proposal.log_posterior - chains.log_posterior + balance
    accepted = -rng.exponential(size=_CHAINS) < ratio
    chains.accept(proposal, accepted)
    return float(accepted.mean())


class _Register:
    """The distinct subsets met, numbered."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self.log_posteriors: list[float] = []
        self.conditionals: list[Floats] = []

    def enter(self, states: Mask, log_posteriors: Floats, conditionals: Floats) -> list[int]:
        numbers = []
        rows = zip(np.packbits(states, axis=1), log_posteriors, conditionals, strict=True)
        for packed, value, conditional in rows:
            numbers.append(self._numbers.setdefault(packed.tobytes(), len(self._numbers)))
            if numbers[-1] == len(self.log_posteriors):
                self.log_posteriors.append(value)
                self.conditionals.append(conditional.astype(np.float16))
        return numbers

    def states(self, terms: int) -> Mask:
        packed = np.frombuffer(b"".join(self._numbers), np.uint8).reshape(len(self._numbers), -1)
        return np.unpackbits(packed, axis=1, count=terms).astype(bool)


def _neighbours(screen: Screen, chains: _Chains) -> Mask:
    """The first chain's subset, and the likeliest of those that differ from it in one term."""
    state = chains.states[0]
    doubt = np.abs(chains.conditional[0] - state)
    terms = np.argsort(-doubt, kind="stable")[: min(_NEIGHBOURS, int(np.sum(doubt > 1e-5)))]
    states = state ^ (np.arange(len(state)) == np.append(-1, terms)[:, None])
    return states[np.isfinite(screen.space.log_prior(states))]


def _run(screen: Screen, peak: Peak, tolerance: float, rng: np.random.Generator) -> Sample:
    space, register = screen.space, _Register()
    scorer = _Scorer(screen)
    most_seconds = max(_MOST_SECONDS * (_FULL_TOLERANCE / tolerance) ** 2, _LONG_SECONDS / 2)
    chains = _evaluate(scorer, np.tile(peak.state, (_CHAINS, 1)), rng)
    near = _neighbours(screen, chains)
    register.enter(near, screen.log_posterior(near), 1.0 * near)
    swapping = np.vstack([peak.groups, peak.jumps]).any(axis=0)
    sums, visits = np.zeros(chains.odds.shape), []
    boldness, error, warm_up = 0.7, np.inf, _WARM_UP * (1 + len(peak.groups) + len(peak.jumps))

    for step in range(1, _MOST_STEPS + 1):
        if swapping.any() and step % 2:
            _step(scorer, chains, peak, None, rng)
        else:
            change = (_step(scorer, chains, peak, boldness, rng) - 0.5) * min(1.0, _WARM_UP / step)
            boldness = float(np.clip(boldness * np.exp(change), 0.02, 0.95))
        if scorer.seconds > most_seconds / 2:  # half the time is the most that warming up gets
            warm_up = min(warm_up, step - 1)
        if (kept := step - warm_up) <= 0:
            continue
        visits.append(register.enter(chains.states, chains.log_posterior, chains.conditional))
        sums += chains.conditional
        if kept % _ROUND == 0:
            error = max(float((sums / kept).std(axis=0, ddof=1).max() / np.sqrt(_CHAINS)), 1e-12)
            # A long run's error is itself well estimated, and needs less of a safety margin.
            long = kept >= 16 * _ROUND or scorer.seconds > _LONG_SECONDS
            if error <= tolerance * (1.3 if long else 1.0) or scorer.seconds > most_seconds:
                break
            progress.advance("Searching subsets", (tolerance / error) ** 2, 1)
            # Chains that started at the peak need longer to forget it when they mix slowly.
            if kept == 2 * _ROUND and step < 8 * _ROUND and error > 4 * tolerance:
                warm_up, sums, visits = step, np.zeros(sums.shape), []
    progress.advance("Searching subsets", 1, 1)

    states, visited = register.states(len(space)), np.array(visits)
    log_posterior, inclusion = np.array(register.log_posteriors), sums.sum(axis=0) / visited.size
    log_total = _log_total(states, log_posterior, visited, inclusion)
    # Near the peak, and among subsets that are visited often, exact ratios beat counts.
    weights = np.bincount(visited.ravel(), minlength=len(states)) / visited.size
    exact = log_posterior - log_total > np.log(5 / visited.size)
    exact[: len(near)] = True
    weights[exact] = weights[exact].sum() * softmax(log_posterior[exact])
    inclusion = np.where(swapping, weights @ states, inclusion)
    log_evidence = log_posterior - space.log_prior(states)
    diffuse = weights[exact].sum() < _MOST_MET_OFTEN and states.size <= _MOST_CONDITIONALS
    conditionals = np.array(register.conditionals, dtype=float) if diffuse else None
    return Sample(states, log_evidence, weights, inclusion, log_total, error, conditionals)


def sample_subsets(
    screen: Screen, peak: Peak, tolerance: float, rng: np.random.Generator
) -> Sample:
    """Run until no inclusion probability has a standard error above `tolerance`, or time is up."""
    spared = len(screen.space.columns_added_by(peak.certain))
    if spared < _WORTH_SPARING or screen.model.size > _MOST_LAYERED or peak.certain.all():
        return _run(screen, peak, tolerance, rng)
    found = _run(screen.given(peak.certain), peak.given_certain(), tolerance, rng)

    def widened(values: Any) -> Any:
        whole = np.ones((*values.shape[:-1], len(peak.state)), values.dtype)
        whole[..., ~peak.certain] = values
        return whole

    return replace(
        found,
        states=widened(found.states),
        inclusion=widened(found.inclusion),
        conditionals=None if found.conditionals is None else widened(found.conditionals),
    )
