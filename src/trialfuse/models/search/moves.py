"""The chains' proposals, which are learned from what all the chains have seen so far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, drawn_from, logit, logsumexp
from trialfuse.models.search.climb import Peak
from trialfuse.models.search.space import Space

_STRAY = 0.05  # changes in a proposal to terms that seem settled, which lets chains doubt them
_MOST_PARTS = 8
_LINKED = 0.2  # the correlation from which terms are changed together
_LEARNED_JUMPS = 128


@dataclass(frozen=True)
class Guess:
    """A guess at the posterior, under which terms are independent given their main effects, as in
    Griffin, Łatuszyński and Steel (2021). Where many terms are weak, a subset's size varies more
    than that allows, and the prior's scale with it. So it is a mixture, with parts by size."""

    space: Space
    chances: Floats  # (parts, terms)
    log_shares: Floats  # (parts, scales)

    @staticmethod
    def of(space: Space, states: Mask, chances: Floats, scale_chances: Floats) -> "Guess":
        """From draws of subsets, with each one's conditional chances of terms and of scales."""
        sizes = states[:, : space.main_count].sum(axis=1)
        pooled = chances[:, : space.main_count].mean(axis=0)
        count = int(np.clip(1.5 * sizes.var() / (1 + pooled @ (1 - pooled)), 1, _MOST_PARTS))
        parts = np.array_split(np.argsort(sizes, kind="stable"), count)
        terms, scales = (
            np.array([values[part].mean(axis=0) for part in parts])
            for values in (chances, scale_chances)
        )
        least = _STRAY / len(space)
        return Guess(space, np.clip(terms, least, 1 - least), np.log(scales + _STRAY**2))

    @cached_property
    def _odds(self) -> tuple[Floats, Floats, Floats]:
        shares = self.log_shares - logsumexp(self.log_shares)[:, None]
        return logit(self.chances).T, np.log1p(-self.chances).T, shares.T

    def _log_joint(self, states: Mask, allowed: Mask, scales: Ints) -> Floats:
        odds, absent, shares = self._odds
        return states @ odds + allowed @ absent + shares[scales]

    def propose(
        self, states: Mask, scales: Ints, boldness: float, rng: np.random.Generator
    ) -> tuple[Mask, Ints, Floats]:
        """Subsets, scales, and the log of Hastings' ratio. A term is in if a uniform number lies
        below its part's chance. Those numbers, and the part, are each redrawn with the chance
        `boldness`. That is reversible for the guess, so only its errors cause a rejection."""
        allowed, count = self.space.allowed(states), len(states)
        before = self._log_joint(states, allowed, scales)
        draws, shares = rng.random(states.shape), np.where(allowed, boldness, 1.0)
        chances, kept = self.chances, states
        if len(chances) > 1:
            part = drawn_from(before, rng)
            moving = rng.random(count) < boldness
            other = np.where(moving, rng.integers(len(chances), size=count), part)
            scales = np.where(other == part, scales, drawn_from(self.log_shares[other], rng))
            own, chances = chances[part], chances[other]
            kept = own + (~states - own) * rng.random(states.shape) < chances
        proposed = np.where(draws < shares, draws < shares * chances, kept)
        proposed &= (allowed := self.space.allowed(proposed))
        after = self._log_joint(proposed, allowed, scales)
        return proposed, scales, np.logaddexp.reduce(before, 1) - np.logaddexp.reduce(after, 1)


def learned_jumps(seen: Mask, errors: Floats, rng: np.random.Generator) -> Mask:
    """(jumps, terms), from the subsets `seen`. Each takes a term, the more often the larger its
    error, and is how a subset with it and one without differ in the terms that go with it. So
    terms that help only together, or only apart, change together (as in ter Braak 2006)."""
    shares = seen.mean(axis=0)
    varying = np.flatnonzero((shares > 0) & (shares < 1))
    need = errors[varying] ** 4
    if not need.any():
        return seen[:0]
    scaled = (seen[:, varying] - shares[varying]) / np.sqrt(shares * (1 - shares))[varying]
    counts, jumps = rng.multinomial(_LEARNED_JUMPS, need / need.sum()), []
    for place in np.flatnonzero(counts):
        linked = np.zeros(len(shares), dtype=bool)
        linked[varying] = np.abs(scaled[:, place] @ scaled) > _LINKED * len(seen)
        inside = seen[:, varying[place]]
        one, other = (rng.choice(np.flatnonzero(side), counts[place]) for side in (inside, ~inside))
        jumps.append((seen[one] ^ seen[other]) & linked)
    return np.vstack(jumps)


def swapped(space: Space, states: Mask, peak: Peak, rng: np.random.Generator) -> Mask:
    """A symmetric proposal: a jump, or an exchange within a group, refinements and all."""
    proposed, mains = states.copy(), space.main_count
    moves = rng.integers(len(peak.groups) + len(peak.jumps), size=len(states)) - len(peak.groups)
    proposed[moves >= 0] ^= peak.jumps[moves[moves >= 0]]
    if not len(chains := np.flatnonzero(moves < 0)):
        return proposed
    groups, inside = peak.groups[moves[chains], :mains], states[chains, :mains]
    lots = np.array([groups & inside, groups & ~inside]) * rng.random(groups.shape)
    one, other = space.families[lots.argmax(axis=2)]
    both = (one >= 0) & (other >= 0) & lots.any(axis=2, keepdims=True).all(axis=0)
    chains, one, other = chains[np.nonzero(both)[0]], one[both], other[both]
    proposed[chains, one], proposed[chains, other] = states[chains, other], states[chains, one]
    return proposed
