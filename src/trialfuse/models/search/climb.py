"""Greedy ascent on a screen: to the best subset, and to its rivals."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.models.search.screen import Screen

_RIVAL_WINDOW = 9.0
_BARRIER = 2.0
_MOST_CHALLENGED = 128
_TWINS = 0.8  # the correlation below which one of two terms shows most of what both would


@dataclass(frozen=True)
class Peak:
    """The best subset found, and the ways to reach rivals that single changes cannot."""

    state: Mask  # (terms,)
    certain: Mask  # (terms,): main effects that nothing can replace, and settled products
    groups: Mask  # (groups, terms): main effects that can stand in for each other
    jumps: Mask  # (jumps, terms): terms to change together

    def given_certain(self) -> "Peak":
        rest = ~self.certain
        return Peak(self.state[rest], self.certain[rest], self.groups[:, rest], self.jumps[:, rest])


def _gains(screen: Screen, states: Mask) -> tuple[Floats, Floats]:
    """What changing each term gains, refinements going with their main effect; and the odds."""
    space = screen.space
    odds = screen.log_odds(states)
    carried = np.where(states, odds, np.maximum(odds, 0.0) * ~space.allowed(states))
    total = odds + space.over_refinements(carried)
    return np.where(space.allowed(states), np.where(states, -total, total), -np.inf), odds


def _changed(screen: Screen, state: Mask, changes: Mask, odds: Floats) -> Mask:
    states = state ^ changes
    allowed = screen.space.allowed(states)
    return (states | (~screen.space.allowed(state[None]) & (odds > 0))) & allowed


def climb(screen: Screen, state: Mask, banned: int | None = None) -> tuple[Mask, float]:
    """Try the best 1, 2, 4, ... changes together, until none helps."""
    height = float(screen.log_posterior(state[None])[0])
    while len(state):
        gains, odds = (found[0] for found in _gains(screen, state[None]))
        if banned is not None:
            gains[banned] = -np.inf
        # The scale is held fixed in the gains, so a change that nearly helps may really do so.
        hopeful = min(int(np.sum(gains > -1.0)), 8 + state.sum())
        if not hopeful:
            break
        rank = np.argsort(np.argsort(-gains, kind="stable"))
        counts = np.minimum(2 ** np.arange(int(hopeful - 1).bit_length() + 1), hopeful)
        tried = _changed(screen, state, rank < counts[:, None], odds)
        heights = screen.log_posterior(tried)
        if heights.max() <= height + 1e-6:
            break
        state, height = tried[heights.argmax()], float(heights.max())
    return state, height


def _with_twins_changed(screen: Screen, state: Mask) -> tuple[Mask, Floats]:
    """Two nearly equal columns may matter only by their difference, which no single change shows.
    Gives the rivals that take or drop such a pair, and their heights."""
    space, gains = screen.space, _gains(screen, state[None])[0][0]
    terms = np.flatnonzero(gains > -np.inf)
    firsts = np.array([space.columns_of_terms[term][0] for term in terms], dtype=np.intp)
    places = screen.model.family.own_count + firsts * screen.model.family.predictors
    information = screen.whole.information[0].take(places, 0).take(places, 1)
    roots = np.sqrt(np.abs(np.diagonal(information))) + 1e-300
    one, other = np.nonzero(np.abs(information) > _TWINS * roots * roots[:, None])
    likeness = np.abs(information[one, other]) / roots[one] / roots[other]
    pairs = terms[np.column_stack([one, other])[np.argsort(-likeness, kind="stable")]]
    pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & (state[pairs[:, 0]] == state[pairs[:, 1]])]
    if not len(pairs := pairs[gains[pairs].max(axis=1) < -_BARRIER][:_MOST_CHALLENGED]):
        return state[None][:0], np.empty(0)
    rivals = state ^ (np.arange(len(state)) == pairs[..., None]).any(axis=1)
    rivals &= space.allowed(rivals)
    heights = screen.log_posterior(np.vstack([state, rivals]))
    barred = heights[1:] - heights[0] > gains[pairs].max(axis=1) + _BARRIER
    return rivals[barred], heights[1:][barred]


def survey(screen: Screen, state: Mask) -> Peak:
    """Leave out each main effect in turn, and see what takes its place."""
    space = screen.space
    state, height = climb(screen, state)
    members = np.flatnonzero(state[: space.main_count])[:_MOST_CHALLENGED]
    rivals, heights = _with_twins_changed(screen, state)
    if (heights > height + 1e-3).any():
        return survey(screen, rivals[heights.argmax()])
    certain, groups = np.zeros(len(state), dtype=bool), []
    jumps = list(rivals[heights > height - _RIVAL_WINDOW] ^ state)
    certain[space.main_count :] = space.log_odds > 2 * _RIVAL_WINDOW
    if len(members):
        without = state & (np.arange(len(state)) != members[:, None])
        without &= space.allowed(without)
        losses = height - screen.log_posterior(without)
        gains = _gains(screen, np.vstack([state, without]))[0]
        outsiders = ~state & (space.kinds == 0)
        for member, start, loss, gain in zip(members, without, losses, gains[1:], strict=True):
            heirs = outsiders & (gain > 0) & (gain > gains[0] + 2.0)
            if loss - 1.5 * gain[heirs].sum() > _RIVAL_WINDOW:
                certain[member] = True
            if certain[member] or not heirs.any():
                continue
            # Where a rival can be added and the member then dropped, single changes suffice.
            barred = (gains[0] < -_BARRIER) & (loss > _BARRIER)
            group = heirs & barred & (gain > min(loss, gain[member]) - _RIVAL_WINDOW)
            if group.any():
                groups.append(group | (np.arange(len(state)) == member))
            rival, rival_height = climb(screen, start, banned=member)
            if rival_height > height + 1e-3:
                return survey(screen, rival)
            if rival_height > height - _RIVAL_WINDOW and (rival ^ state).sum() > 2:
                jumps.append(rival ^ state)
    ways = [np.array(masks, bool).reshape(-1, len(state)) for masks in (groups, jumps)]
    return Peak(state, certain & ~np.vstack(ways).any(axis=0), *ways)
