"""A stochastic search on a screen, for spaces too large to list.

Many Metropolis-Hastings chains advance together, by steps that cost one small factorization each.
Once they have had time to forget where they were, a look gives every term's chance given the
others. The mean of those estimates its inclusion (Rao and Blackwell), and tunes the proposals.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, drawn_from, logsumexp, sigmoid, softmax, softplus
from trialfuse.models.cost import factoring_seconds, product_seconds
from trialfuse.models.search.climb import Peak
from trialfuse.models.search.moves import Guess, learned_jumps, swapped
from trialfuse.models.search.screen import Screen

_CHAINS = 32
_FEWEST_LOOKS = 7
_LONG_DRAWS, _MOST_DRAWS, _MOST_VALUES = 700, 20_000, 2**23  # that are kept; those times the terms
_WARM_UP = 0.2  # the share of the looks that is thrown away
_ACCEPTED = 0.25  # about the best rate for proposals that change many terms
_TURNOVER, _MOST_STEPS = 2.0, 12  # between looks: accepted redraws of each term; steps
_STEP_SECONDS = 0.001  # (see `cost`) below which the calls outweigh the arithmetic
_DECIDED = 0.5  # the share of a term's variance that the other terms explain
_NEIGHBOURS = 100
_WORTH_SPARING, _MOST_LAYERED = 10, 1500  # columns; coordinates
_MOST_MET_OFTEN = 0.3  # a share of the visits
_LONG_SECONDS, _MOST_SECONDS = 0.5, 10.0  # at the tolerance below; a rough search gets less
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


class _Look(NamedTuple):
    """(chains, ...), or several looks one after the other."""

    numbers: Ints  # of the subsets
    conditional: Floats  # each term's probability given all the others
    states: Mask
    summed: Floats  # as `conditional`, with a main effect's summed over its refinements
    scale_chances: Floats
    held: Floats  # the share of the steps since the last look in which each term was in

    def by_chain(self) -> Floats:
        """(chains, terms): estimates of inclusion. A term that the others nearly decide gains
        less from its conditional chances than from a count over all the steps."""
        chances = self.conditional.mean(axis=0)
        decided = self.conditional.var(axis=0) > _DECIDED * chances * (1 - chances)
        values = np.where(decided, self.held, self.conditional)
        return values.reshape(-1, _CHAINS, len(chances)).mean(axis=0)


class _Chains:
    """Each has a subset and a prior scale. They count their seconds (see `cost`), and remember
    the subsets that they have looked at, by number."""

    def __init__(self, screen: Screen, peak: Peak, leans: Floats, rng: np.random.Generator) -> None:
        self.leans = leans
        self.screen, self.space, self.peak, self.rng = screen, screen.space, peak, rng
        self.states = np.tile(peak.state, (_CHAINS, 1))
        self.boldness, self.rate, self.seconds, self._size = 0.7, 1.0, 0.0, 0
        self._numbers: dict[bytes, int] = {}
        self.by_scale: list[Floats] = []  # each subset's log posteriors
        self._odds: dict[tuple[int, int], Floats] = {}

    def _log_prior(self, states: Mask) -> Floats:
        return self.space.log_prior(states) + states @ self.leans

    def numbered(self, states: Mask) -> Ints:
        known = self._numbers
        keys = map(np.ndarray.tobytes, np.packbits(states, axis=1))
        numbers = np.array([known.setdefault(key, len(known)) for key in keys])
        distinct, firsts = np.unique(numbers, return_index=True)
        if len(new := states[firsts[distinct >= len(self.by_scale)]]):
            found = self.screen.by_scale(new) + self._log_prior(new)[:, None]
            self.by_scale.extend(found)
            self.seconds += found.size * factoring_seconds(self._size)
        return numbers

    def known_states(self) -> Mask:
        packed = np.frombuffer(b"".join(self._numbers), np.uint8).reshape(len(self._numbers), -1)
        return np.unpackbits(packed, axis=1, count=len(self.space)).astype(bool)

    def look(self) -> _Look:
        """It also draws the scales anew."""
        space, states = self.space, self.states
        self._size = self.screen.model.coordinates(space.columns(states)).shape[1]
        numbers = self.numbered(states)
        by_scale = np.array([self.by_scale[number] for number in numbers])
        self.scales = drawn_from(by_scale, self.rng)
        self.heights = by_scale[np.arange(len(states)), self.scales]
        keys = list(zip(numbers.tolist(), self.scales.tolist(), strict=True))
        if new := {key: chain for chain, key in enumerate(keys) if key not in self._odds}:
            these, size = list(new.values()), self._size
            found = self.screen.log_odds(states[these], self.scales[these]) + self.leans
            self._odds.update(zip(new, found, strict=True))
            products = product_seconds((size / 2 + 40) * size * self.screen.model.size)
            self.seconds += len(new) * (2 * factoring_seconds(size) + products)
        odds = np.array([self._odds[key] for key in keys])
        conditional = np.where(space.over_refinements(states) > 0, 1.0, sigmoid(odds))
        summed = sigmoid(odds + space.over_refinements(softplus(odds)))
        conditional *= space.allowed(states)
        return _Look(numbers, conditional, states.copy(), summed, softmax(by_scale), 1.0 * states)

    def multiply(self, factor: float) -> None:
        """Small subsets cost less than NumPy's calls do, so more chains come almost free. A copy
        is counted with its original in `by_chain`."""
        room = _STEP_SECONDS / (len(self.states) * factoring_seconds(self._size))
        these = np.tile(np.arange(len(self.states)), max(int(min(factor, room)), 1))
        self.states, self.scales = self.states[these], self.scales[these]
        self.heights = self.heights[these]

    def _step(self, proposed: Mask, scales: Ints, balance: Floats | float = 0.0) -> float:
        """Returns the share that is accepted."""
        log_prior, heights = self._log_prior(proposed), self.heights.copy()
        moved = (proposed != self.states).any(axis=1) | (scales != self.scales)
        heights[moved] = log_prior[moved]
        if (scored := moved & np.isfinite(log_prior)).any():
            heights[scored] += self.screen.at_scales(proposed[scored], scales[scored])
        self.seconds += scored.sum() * factoring_seconds(self._size)
        accepted = -self.rng.exponential(size=len(moved)) < heights - self.heights + balance
        self.states[accepted], self.heights[accepted] = proposed[accepted], heights[accepted]
        self.scales = np.where(accepted, scales, self.scales)
        return float(accepted.mean())

    def advance(self, guess: Guess, learned: Mask, tuning: float) -> _Look:
        """To the next look. `tuning` says how far the boldness may still change."""
        rng, peak, rates, held = self.rng, self.peak, [], []
        for step in range(min(int(_TURNOVER / (self.boldness * self.rate)) + 1, _MOST_STEPS)):
            rates.append(self._step(*guess.propose(self.states, self.scales, self.boldness, rng)))
            if len(peak.groups) + len(peak.jumps) and (step % 4 == 0 or not len(learned)):
                self._step(swapped(self.space, self.states, peak, rng), self.scales)
            if len(learned):
                jumps = learned[rng.integers(len(learned), size=len(self.states))]
                self._step(self.states ^ jumps, self.scales)
            held.append(self.states.copy())
        self.rate = max(float(np.mean(rates)), 0.01)
        change = np.exp(2 * tuning * (self.rate - _ACCEPTED))
        self.boldness = float(np.clip(self.boldness * change, 0.02, 1.0))
        return self.look()._replace(held=np.mean(held, axis=0))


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


def _neighbours(screen: Screen, state: Mask, conditional: Floats) -> Mask:
    """A subset, and the likeliest of those that differ from it in one term."""
    doubt = np.abs(conditional - state)
    terms = np.argsort(-doubt, kind="stable")[: min(_NEIGHBOURS, int(np.sum(doubt > 1e-5)))]
    states = state ^ (np.arange(len(state)) == np.append(-1, terms)[:, None])
    return states[np.isfinite(screen.space.log_prior(states))]


def _until_they_agree(chains: _Chains, seen: _Look, tolerance: float) -> tuple[_Look, float]:
    """The looks that count, and the largest standard error of a mean of conditional chances."""
    most_seconds = max(_MOST_SECONDS * (_FULL_TOLERANCE / tolerance) ** 2, _LONG_SECONDS)
    most_draws = min(_MOST_DRAWS, _MOST_VALUES // len(chains.space))
    fewest = _FEWEST_LOOKS if tolerance <= _FULL_TOLERANCE else _FEWEST_LOOKS // 2 + 1
    looks: list[_Look] = []
    learned, batch = seen.states[:0], 1
    while True:
        guess = Guess.of(chains.space, seen.states, seen.summed, seen.scale_chances)
        for _ in range(batch):
            looks.append(chains.advance(guess, learned, fewest / max(len(looks), fewest)))
        kept = looks[min(int(np.ceil(_WARM_UP * len(looks))), len(looks) - 1) :]
        seen = _Look(*map(np.concatenate, zip(*kept, strict=True)))
        errors = seen.by_chain().std(axis=0, ddof=1) / np.sqrt(_CHAINS)
        error = max(float(errors.max()), 1e-12)
        # A long run's error is itself well estimated, and needs less of a safety margin.
        long = len(seen.states) >= _LONG_DRAWS or chains.seconds > _LONG_SECONDS
        agreed = len(looks) >= fewest and error <= tolerance * (1.3 if long else 1.0)
        if agreed or chains.seconds > most_seconds or len(seen.states) >= most_draws:
            progress.advance("Searching subsets", 1, 1)
            return seen, error
        batch = min(len(looks), fewest - len(looks))
        if len(looks) >= fewest:
            progress.advance("Searching subsets", (tolerance / error) ** 2, 1)
            learned, batch = learned_jumps(seen.states, errors, chains.rng), 2 + len(looks) // 10
            chains.multiply((error / tolerance) ** 2)


def _run(chains: _Chains, tolerance: float) -> Sample:
    screen, peak = chains.screen, chains.peak
    at_peak = chains.look()
    near = chains.numbered(_neighbours(screen, peak.state, at_peak.conditional[0]))
    seen, error = _until_they_agree(chains, at_peak, tolerance)

    used, places = np.unique(np.append(near, seen.numbers), return_inverse=True)
    visited = places[len(near) :].reshape(-1, _CHAINS)
    states, log_posterior = chains.known_states()[used], logsumexp(np.array(chains.by_scale)[used])
    inclusion = seen.by_chain().mean(axis=0)
    log_total = _log_total(states, log_posterior, visited, inclusion)
    # Near the peak, and among subsets that are visited often, exact ratios beat counts.
    weights = np.bincount(visited.ravel(), minlength=len(states)) / visited.size
    exact = log_posterior - log_total > np.log(5 / visited.size)
    exact[: len(near)] = True
    weights[exact] = weights[exact].sum() * softmax(log_posterior[exact])
    log_evidence = log_posterior - screen.space.log_prior(states)
    sample = Sample(states, log_evidence, weights, inclusion, log_total, error)
    if weights[exact].sum() >= _MOST_MET_OFTEN:
        return sample
    by_subset = 1.0 * states
    by_subset[visited.ravel()] = seen.conditional
    return replace(sample, conditionals=by_subset)


def sample_subsets(
    screen: Screen, peak: Peak, tolerance: float, rng: np.random.Generator, leans: Floats | None
) -> Sample:
    """Run until no inclusion probability has a standard error above `tolerance`, or time is up.
    `leans` (terms,) are added to the log evidences of the subsets that hold them."""
    leans = np.zeros(len(screen.space)) if leans is None else leans
    spared = len(screen.space.columns_added_by(peak.certain))
    if spared < _WORTH_SPARING or screen.model.size > _MOST_LAYERED or peak.certain.all():
        return _run(_Chains(screen, peak, leans, rng), tolerance)
    rest = screen.given(peak.certain), peak.given_certain(), leans[~peak.certain]
    found = _run(_Chains(*rest, rng), tolerance)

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
