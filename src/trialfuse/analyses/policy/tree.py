"""A shallow tree that keeps most of a ranking's worth, in conditions that people can read.

Each split is the best one given the best splits just below it, so a tree of two levels is exact
over its candidates (Zhou, Athey and Wager 2023).
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.analyses.policy.ranking import Queue, Ranking, treated_within
from trialfuse.analyses.policy.terms import DEEPEST, Terms
from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.disclosure import FEWEST_PEOPLE, shared_quantiles, tally
from trialfuse.tables.table import Schema, Table

# Eight covariates fill the deepest tree. With cuts 4% apart, the pairs of them take milliseconds.
_MOST_COVARIATES, _CUTS = 8, np.arange(1, 25) / 25
_MOST_LEVELS = 12  # that a sentence names; the rest of a factor's stay together
_SMALLEST_GROUP = 0.02  # of the people
_WORTH_A_SPLIT = 0.01  # of what the ranking gains on a single arm
# Of the budget's cutoff. A tree's groups are coarse, so the best price lies only near it.
_PRICES = (1.5, 1.25, 1.1, 1.0, 0.9, 0.7, 0.4, 0.0)


@dataclass(frozen=True)
class Condition:
    """A covariate is among `levels` or, without any, above `threshold`; unless it is `negated`."""

    covariate: int
    unknown: float  # the value that a gap counts as
    threshold: float = 0.0
    levels: tuple[int, ...] = ()
    negated: bool = False

    def holds(self, values: Floats) -> Mask:
        own = np.nan_to_num(values[self.covariate], nan=self.unknown)
        return (np.isin(own, self.levels) if self.levels else own > self.threshold) != self.negated


@dataclass(frozen=True)
class Group:
    conditions: tuple[Condition, ...]
    arm: int
    priority: float  # the arm's mean gain on the control, after costs
    share: float  # of the trial's people


def tree_ranking(groups: tuple[Group, ...], values: Floats) -> Ranking:
    arm, priority = np.zeros(values.shape[1], np.intp), np.zeros(values.shape[1])
    for group in groups:
        inside = np.ones(len(arm), bool)
        for condition in group.conditions:
            inside &= condition.holds(values)
        arm[inside], priority[inside] = group.arm, group.priority
    return Ranking(arm, priority)


def _rounded_up(cuts: Floats) -> list[float]:
    """To the fewest digits that keep each below the next, so that what is printed is exact."""
    digits = -np.floor(np.log10(np.diff(cuts)) + 1e-6).astype(int)
    pairs = zip(cuts.tolist(), digits.tolist(), strict=False)
    return [round(float(np.ceil(cut * 10.0**d - 1e-6)) / 10.0**d, d) + 0.0 for cut, d in pairs]


def _of_number(place: int, people: Table) -> list[Condition]:
    values, shares = people.values[place], [*_CUTS, 1.0]
    quantiles = shared_quantiles(values, shares, people.headcounts)
    distinct, median = np.unique(quantiles), quantiles[len(_CUTS) // 2]
    if distinct.tolist() == [0, 1] and np.isin(values[~np.isnan(values)], distinct).all():
        return [Condition(place, float(median), levels=(1,))]  # a flag reads best as one
    cuts = _rounded_up(distinct)
    unknown = [*cuts, float(f"{median:.6g}")][np.searchsorted(distinct, median)]
    return [Condition(place, unknown, cut) for cut in dict.fromkeys(cuts)]


def _of_factor(place: int, people: Table, gains: Floats) -> list[Condition]:
    """Runs of the common levels, from either end of their order by an arm's mean gain."""
    values = people.values[place]
    levels, sizes = tally(values, people.headcounts)
    common = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
    named = levels[common[sizes[common] >= FEWEST_PEOPLE]].astype(int)
    members = (values == named[:, None]) * people.weights
    orders = named[np.argsort(gains @ members.T / members.sum(axis=1), axis=1)].tolist()
    runs = {
        tuple(sorted(order[::way][:count]))
        for order in orders
        for way in (1, -1)
        for count in range(1, len(named) + (len(named) < len(levels)))
    }
    shortest_first = sorted(runs, key=lambda run: (len(run), run))
    return [Condition(place, float(named[0]), levels=run) for run in shortest_first]


def _candidates(schema: Schema, people: Table, gains: Floats) -> list[Condition]:
    """On the covariates along which the gains' running sum strays farthest."""
    centred = (gains - np.average(gains, 1, people.weights)[:, None]) * people.weights
    known = np.flatnonzero(~np.isnan(people.values).all(axis=1)).tolist()
    strays = [np.abs(centred[:, people.values[at].argsort()].cumsum(1)).max() for at in known]
    found: list[Condition] = []
    for place in (known[at] for at in np.argsort(strays)[::-1][:_MOST_COVARIATES]):
        is_factor = schema.covariates[place].is_factor
        found += _of_factor(place, people, gains) if is_factor else _of_number(place, people)
    return found


@dataclass(frozen=True)
class _Grower:
    conditions: list[Condition]
    holding: Floats  # (conditions, rows)
    totals: Floats  # (1 + arms, rows): each row's people, then their gain under each arm
    fewest: float  # people in a group
    penalty: float  # of a split

    def _leaf(self, sums: Floats, prices: Floats) -> Floats:
        """The worth of groups with these (1 + arms, ...) sums, each under its best arm."""
        worth = (sums[1:] - np.multiply.outer(prices, sums[0])).max(axis=0)
        return np.where(sums[0] >= self.fewest, worth, -np.inf)

    def _split(self, whole: Floats, parts: Floats, prices: Floats) -> Floats:
        return self._leaf(parts, prices) + self._leaf(whole - parts, prices) - self.penalty

    def pairs(self, inside: Mask) -> Floats:
        """(1 + arms, conditions, conditions): the sums over those for whom both hold."""
        holding = self.holding[:, inside]
        return np.array([(holding * row) @ holding.T for row in self.totals[:, inside]])

    def grow(
        self, inside: Mask, depth: int, prices: Floats, pairs: Floats | None = None
    ) -> list[tuple[tuple[Condition, ...], Mask]]:
        if not (depth and self.conditions):
            return [((), inside)]
        whole, parts = self.totals @ inside[:, None], (self.totals * inside) @ self.holding.T
        worth = self._split(whole, parts, prices)
        if depth > 1:
            pairs = self.pairs(inside) if pairs is None else pairs
            sides = (parts, pairs), (whole - parts, parts[:, None] - pairs)
            worth = np.full(len(self.conditions), -self.penalty)
            for side, below in sides:
                split = self._split(side[..., None], below, prices).max(axis=1)
                worth += np.maximum(self._leaf(side, prices), split)
        best = int(np.argmax(worth >= worth.max() - 1e-6 * self.penalty))
        if not worth[best] > self._leaf(whole, prices)[0]:
            return [((), inside)]
        holds = self.holding[best] > 0
        return [
            ((replace(self.conditions[best], negated=negated), *path), members)
            for negated in (False, True)
            for path, members in self.grow(inside & (holds != negated), depth - 1, prices)
        ]


def _within_budget(groups: list[Group], control: int, budget: float) -> tuple[Group, ...]:
    """In order of priority. Those whom the budget never reaches get the control, and a split that
    then decides nothing is undone."""
    served, rest, reached = [], {}, 0.0
    for group in sorted(groups, key=lambda group: -group.priority):
        if group.arm != control and reached < budget - 1e-9:
            served.append(group)
        else:
            rest[group.conditions] = group.share
        reached += group.share
    for length in range(DEEPEST, 0, -1):
        for path in [path for path in rest if len(path) == length and path[-1].negated]:
            if (other := (*path[:-1], replace(path[-1], negated=False))) in rest:
                rest[path[:-1]] = rest.pop(path) + rest.pop(other)
    return *served, *(Group(path, control, 0.0, share) for path, share in rest.items())


def grow_tree(schema: Schema, people: Table, worth: Floats, terms: Terms) -> tuple[Group, ...]:
    """The groups, in the order in which a budget serves them. `worth` is (arms, rows), after costs.

    Under a budget each treatment has a price, the cutoff of the ranking that fills it.
    """
    control, weights, everyone = schema.control, people.weights, np.ones(len(people), bool)
    gains, treats = worth - worth[control], np.arange(len(worth)) != control
    cutoff = Queue.of(Ranking.of(worth, control).priority, weights).cutoff(terms.budget)
    priced = gains - cutoff * treats[:, None]
    at_stake = priced.max(axis=0) @ weights - (priced @ weights).max()
    conditions = _candidates(schema, people, gains[treats])
    grower = _Grower(
        conditions,
        np.array([each.holds(people.values) for each in conditions], float).reshape(
            -1, len(people)
        ),
        np.vstack([weights, gains * weights]),
        max(FEWEST_PEOPLE, _SMALLEST_GROUP * weights.sum()),
        _WORTH_A_SPLIT * at_stake + 1e-9 * float(np.abs(worth).max() * weights.sum()),
    )
    pairs = grower.pairs(everyone)

    def at(price: float) -> tuple[Group, ...]:
        groups = []
        for path, inside in grower.grow(everyone, terms.depth or 0, price * treats, pairs):
            means = np.average(gains, axis=1, weights=weights * inside)
            arm = int(np.argmax(means - price * treats + 1e-300 * ~treats))
            share = float(np.average(inside, weights=weights))
            groups.append(Group(path, arm, float(means[arm]), share))
        return _within_budget(groups, control, terms.budget or 1.0)

    def value(groups: tuple[Group, ...]) -> float:
        ranking = tree_ranking(groups, people.values)
        treated = treated_within(ranking, Queue.of(ranking.priority, weights), terms.budget)
        return float(treated * ranking.priority @ weights - grower.penalty * len(groups))

    return max(map(at, dict.fromkeys(cutoff * share for share in _PRICES)), key=value)


def covariates_of(groups: tuple[Group, ...]) -> Ints:
    places = [each.covariate for group in groups for each in group.conditions]
    return np.unique(np.array(places, dtype=np.intp))
