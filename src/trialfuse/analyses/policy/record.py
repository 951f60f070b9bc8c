"""A policy, and what the trial says that it is worth.

No one is left to score the policy that was learned from everyone, so it is valued twice, with
opposite biases. The folds' rules are scored on people whom they never saw, but they knew less and
fall short of it. The policy itself is scored on those who taught it, which flatters it. The first
gives the estimate, and the limits span both intervals. They meet as the rule settles.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.folds import Folds
from trialfuse.analyses.policy.ranking import Queue, Ranking, served, treated_within
from trialfuse.analyses.policy.sequence import Step, learn_in_sequence, typical_people
from trialfuse.analyses.policy.terms import Terms
from trialfuse.analyses.policy.tree import Group, grow_tree, tree_ranking
from trialfuse.analyses.policy.values import Valuer
from trialfuse.arrays import Floats, Mask
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Table

_SHARES = np.arange(1, 11) / 10  # of the people, along the Qini curve
_LIMITS, GAINS = ["estimate", "lower", "upper"], ["gain", "gain_lower", "gain_upper"]


@dataclass(frozen=True)
class _Rule:
    """One model's, for the people on whom it is scored."""

    rows: Mask
    groups: tuple[Group, ...]
    own: Ranking  # of those rows
    typical: Ranking
    queue: Queue  # of the typical people


@dataclass(frozen=True, eq=False)
class Targeting:
    """Whether the ranking beats chance."""

    curve: pd.DataFrame
    """The Qini curve: the `share` treated from the top, its gain on treating nobody (estimate,
    lower, upper), and the gain of the same arms given by `chance`."""
    area: tuple[float, float, float]  # between those two lines, with 95% limits
    p_value: float  # two-sided; NaN if everyone is ranked alike


@dataclass(frozen=True, eq=False)
class PolicyRecord:
    terms: Terms
    groups: tuple[Group, ...]  # none for a ranking
    shares: tuple[float, ...]  # by arm: of the trial's people, whom the policy gives it
    folds: int
    people: float  # on whom it was valued
    value: pd.DataFrame
    """rule ("policy", "everyone ARM" or "chance"), the mean outcome (estimate, lower, upper), arm,
    the mean cost, and the policy's gain on that rule after costs (gain, gain_lower, gain_upper)."""
    targeting: Targeting


def _sign(record: FitRecord) -> float:
    return 1.0 if record.options.direction == "higher" else -1.0


def _worth(record: FitRecord, predicted: Floats, costs: tuple[float, ...]) -> Floats:
    return _sign(record) * predicted - np.array(costs)[:, None]


def _predicted(record: FitRecord, people: Table) -> Floats:
    """(arms, rows), as `predict` gives them."""
    schema = record.description.schema
    means = [record.predictor.means(people, arm) for arm in range(schema.arm_count)]
    return np.array(means) @ np.asarray(schema.outcome.scores)


def ranking_of(
    record: FitRecord, terms: Terms, groups: tuple[Group, ...], people: Table
) -> Ranking:
    """By the tree, or else by the whole fit."""
    if groups:
        return tree_ranking(groups, people.values)
    worth = _worth(record, _predicted(record, people), terms.costs)
    return Ranking.of(worth, record.description.schema.control)


def _spanning(found: Sequence[Floats], chosen: int) -> Floats:
    """Each is an estimate and its limits. One's estimate, within the limits of all."""
    _, lower, upper = np.transpose(found)
    return np.array([found[chosen][0], lower.min(), upper.max()])


@dataclass(frozen=True, eq=False)
class PolicyMaker:
    """It learns once, and serves any terms."""

    record: FitRecord
    folds: Folds
    _targetings: dict[tuple[float, ...], Targeting] = field(default_factory=dict)  # by costs

    @cached_property
    def _typical(self) -> Table:
        return typical_people(self.folds.analysis)

    @cached_property
    def _steps(self) -> list[Step]:
        return learn_in_sequence(self.folds, self._typical)

    @cached_property
    def _final(self) -> Step:
        everyone = np.ones(len(self.folds.scores.trial), bool)
        return Step.of(partial(_predicted, self.record), self.folds, everyone, self._typical)

    @cached_property
    def _valuers(self) -> list[Valuer]:
        """Of the folds' rules, and of the policy itself."""
        scored = np.any([step.rows for step in self._steps], axis=0), self._final.rows
        return [Valuer(self.folds.scores, rows) for rows in scored]

    def _rule(self, terms: Terms, step: Step) -> _Rule:
        schema, people = self.record.description.schema, self._typical
        worth = _worth(self.record, step.typical, terms.costs)
        if terms.depth is None:
            groups: tuple[Group, ...] = ()
            own = Ranking.of(_worth(self.record, step.own, terms.costs), schema.control)
            typical = Ranking.of(worth, schema.control)
        else:
            groups = grow_tree(schema, people, worth, terms)
            own = tree_ranking(groups, self.folds.scores.trial.values[:, step.rows])
            typical = tree_ranking(groups, people.values)
        return _Rule(step.rows, groups, own, typical, Queue.of(typical.priority, people.weights))

    def _rules(self, terms: Terms) -> list[list[_Rule]]:
        """The folds' rules, and then the policy itself."""
        return [[self._rule(terms, s) for s in steps] for steps in (self._steps, [self._final])]

    def _chances(self, ranking: Ranking, treated: Floats) -> Floats:
        schema = self.record.description.schema
        return ranking.spread(treated, schema.arm_count, schema.control)

    def _beside_chance(
        self, rules: list[list[_Rule]], treated: Callable[[Ranking, Queue], Floats]
    ) -> Floats:
        """(2, 2, arms, rows): the chances of each arm under the `rules`, and under lotteries with
        the same shares."""
        scores = self.folds.scores
        chances = np.zeros((2, len(rules), scores.design.arms, len(scores.trial)))
        for ranked, lottery, parts in zip(*chances, rules, strict=True):
            for rule in parts:
                ranked[:, rule.rows] = self._chances(rule.own, treated(rule.own, rule.queue))
                typical = self._chances(rule.typical, treated(rule.typical, rule.queue))
                lottery[:, rule.rows] = np.average(typical, 1, self._typical.weights)[:, None]
        return chances

    def _gain(self, changes: Floats, costs: Floats, chosen: int = 0) -> tuple[Floats, float]:
        """By both valuations of a change, and the p-value that goes with those limits."""
        if np.allclose(changes[1], 0.0, atol=1e-12):  # the policy is that very rule
            return np.zeros(3), np.nan
        pairs = zip(self._valuers, changes, strict=True)
        (first, p), (second, q) = (by.gain(each, _sign(self.record), costs) for by, each in pairs)
        if not (chosen or np.isfinite(second).all()) and first[1] < first[2]:
            second = np.zeros(3)  # it is that rule for all but a few, too few to have limits
        agree = first[0] * second[0] > 0
        return _spanning([first, second], chosen), max(p, q) if agree else 1.0

    def _targeting(self, costs: tuple[float, ...]) -> Targeting:
        """The area is the gain over chance, averaged over all shares (Yadlowsky and others 2021).
        Over those, a person is treated as often as they are ahead of others."""
        rules, spent = self._rules(Terms(costs)), np.array(costs)
        nobody = np.eye(len(costs))[:, [self.record.description.schema.control]]
        rows = [[0.0] * 5]
        for share in _SHARES:
            ranked, lottery = self._beside_chance(rules, partial(served, share=share)) - nobody
            by_chance = self._valuers[0].plain_gain(lottery[0], _sign(self.record), spent)
            rows.append([share, *self._gain(ranked, spent)[0], by_chance])
            progress.advance("Valuing the policy", len(rows) - 1, len(_SHARES))
        ranked, lottery = self._beside_chance(
            rules, lambda ranking, queue: 1 - queue.places(ranking.priority).mean(axis=0)
        )
        (area, lower, upper), p_value = self._gain(ranked - lottery, spent)
        curve = pd.DataFrame(rows, columns=["share", *_LIMITS, "chance"])
        return Targeting(curve, (float(area), float(lower), float(upper)), p_value)

    def value(self, terms: Terms) -> tuple[pd.DataFrame, tuple[Group, ...], Floats]:
        """The frame of values, the policy's tree, and the shares of the arms under the policy."""
        valuers, costs, rules = self._valuers, np.array(terms.costs), self._rules(terms)
        arms = self.record.description.schema.treatment
        assert arms is not None
        policy, lottery = self._beside_chance(rules, partial(treated_within, budget=terms.budget))
        # A policy that treats everyone alike has the estimate of that arm or lottery.
        chosen = int(np.allclose(policy[1], lottery[1]))

        def row(rule: Floats, value: Floats) -> list[float]:
            cost = costs @ rule[chosen] @ valuers[chosen].weights
            return [*value, cost, *self._gain(policy - rule, costs, chosen)[0]]

        def learned(rule: Floats) -> list[float]:
            return row(rule, _spanning(list(map(Valuer.value, valuers, rule)), chosen))

        alike = (np.broadcast_to(arm[:, None], policy.shape) for arm in np.eye(len(costs)))
        single = (row(rule, valuers[chosen].value(rule[0])) for rule in alike)
        rows = [learned(policy), *single, learned(lottery)]
        frame = pd.DataFrame(rows, columns=[*_LIMITS, "cost", *GAINS])
        frame.loc[0, GAINS] = np.nan
        frame.insert(0, "rule", ["policy", *(f"everyone {arm}" for arm in arms.levels), "chance"])
        frame.insert(4, "arm", pd.Series([None, *arms.levels, None], dtype=object))
        return frame, rules[1][0].groups, lottery[1, :, 0]

    def describe(self, terms: Terms) -> PolicyRecord:
        value, groups, shares = self.value(terms)
        if terms.costs not in self._targetings:
            self._targetings[terms.costs] = self._targeting(terms.costs)
        return PolicyRecord(
            terms=terms,
            groups=groups,
            shares=tuple(shares.tolist()),
            folds=len(self.folds),
            people=float(self._valuers[0].among @ self.folds.scores.trial.weights),
            value=value,
            targeting=self._targetings[terms.costs],
        )
