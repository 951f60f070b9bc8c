"""A policy, and what the trial says that it is worth."""

from collections.abc import Callable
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
from trialfuse.arrays import Floats
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Table

_SHARES = np.arange(1, 11) / 10  # of the people, along the Qini curve
_LIMITS, GAINS = ["estimate", "lower", "upper"], ["gain", "gain_lower", "gain_upper"]
_Ranked = tuple[Ranking, Ranking, Queue]  # the typical people, a fold's, and the first as a queue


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
    def steps(self) -> list[Step]:
        return learn_in_sequence(self.folds, self._typical)

    @cached_property
    def _valuer(self) -> Valuer:
        return Valuer(self.folds.scores, np.any([step.rows for step in self.steps], axis=0))

    def _rankings(
        self, terms: Terms, typical: Floats, own: Floats, values: Floats
    ) -> tuple[tuple[Group, ...], Ranking, Ranking]:
        """A model's tree, and how that or the model ranks the typical people and some others."""
        schema = self.record.description.schema
        typical, own = (_worth(self.record, each, terms.costs) for each in (typical, own))
        if terms.depth is None:
            return (), Ranking.of(typical, schema.control), Ranking.of(own, schema.control)
        groups = grow_tree(schema, self._typical, typical, terms)
        return groups, tree_ranking(groups, self._typical.values), tree_ranking(groups, values)

    def _chances(self, ranking: Ranking, treated: Floats) -> Floats:
        schema = self.record.description.schema
        return ranking.spread(treated, schema.arm_count, schema.control)

    def _shares(self, typical: Ranking, treated: Floats) -> Floats:
        return np.average(self._chances(typical, treated), axis=1, weights=self._typical.weights)

    def _by_fold(self, terms: Terms) -> list[_Ranked]:
        found, values = [], self.folds.scores.trial.values
        for step in self.steps:
            _, typical, own = self._rankings(terms, step.typical, step.own, values[:, step.rows])
            found.append((typical, own, Queue.of(typical.priority, self._typical.weights)))
        return found

    def _beside_chance(
        self, folds: list[_Ranked], treated: Callable[[Ranking, Queue], Floats]
    ) -> Floats:
        """(2, arms, rows): the chances of each arm under each fold's rule, and under a lottery
        with the same shares."""
        scores = self.folds.scores
        chances = np.zeros((2, scores.design.arms, len(scores.trial)))
        for step, (typical, own, queue) in zip(self.steps, folds, strict=True):
            chances[0][:, step.rows] = self._chances(own, treated(own, queue))
            chances[1][:, step.rows] = self._shares(typical, treated(typical, queue))[:, None]
        return chances

    def _targeting(self, costs: tuple[float, ...]) -> Targeting:
        """The area is the gain over chance, averaged over all shares (Yadlowsky and others 2021).
        Over those, a person is treated as often as they are ahead of others."""
        valuer, sign, spent = self._valuer, _sign(self.record), np.array(costs)
        folds = self._by_fold(Terms(costs))
        nobody = np.eye(len(costs))[:, [self.record.description.schema.control]]
        rows = [[0.0] * 5]
        for share in _SHARES:
            ranked, lottery = self._beside_chance(folds, partial(served, share=share))
            by_chance = valuer.plain_gain(lottery - nobody, sign, spent)
            rows.append([share, *valuer.gain(ranked - nobody, sign, spent)[0], by_chance])
            progress.advance("Valuing the policy", len(rows) - 1, len(_SHARES))
        ranked, lottery = self._beside_chance(
            folds, lambda ranking, queue: 1 - queue.places(ranking.priority).mean(axis=0)
        )
        (area, lower, upper), p_value = valuer.gain(ranked - lottery, sign, spent)
        curve = pd.DataFrame(rows, columns=["share", *_LIMITS, "chance"])
        return Targeting(curve, (float(area), float(lower), float(upper)), float(p_value))

    def value(self, terms: Terms) -> tuple[pd.DataFrame, Floats]:
        """The frame of values, and the shares of the arms under the folds' rules."""
        valuer, costs = self._valuer, np.array(terms.costs)
        arms = self.record.description.schema.treatment
        assert arms is not None
        treated = partial(treated_within, budget=terms.budget)
        policy, lottery = self._beside_chance(self._by_fold(terms), treated)
        alike = (np.broadcast_to(arm[:, None], policy.shape) for arm in np.eye(len(costs)))
        rows = [
            [
                *valuer.value(rule),
                costs @ rule @ valuer.weights,
                *valuer.gain(policy - rule, _sign(self.record), costs)[0],
            ]
            for rule in (policy, *alike, lottery)
        ]
        frame = pd.DataFrame(rows, columns=[*_LIMITS, "cost", *GAINS])
        frame.loc[0, GAINS] = np.nan
        frame.insert(0, "rule", ["policy", *(f"everyone {arm}" for arm in arms.levels), "chance"])
        frame.insert(4, "arm", pd.Series([None, *arms.levels, None], dtype=object))
        return frame, policy @ valuer.weights

    @cached_property
    def _fitted(self) -> Floats:
        return _predicted(self.record, self._typical)

    def describe(self, terms: Terms) -> PolicyRecord:
        value, people = self.value(terms)[0], self._typical
        groups, ranking, _ = self._rankings(terms, self._fitted, self._fitted, people.values)
        treated = treated_within(ranking, Queue.of(ranking.priority, people.weights), terms.budget)
        if terms.costs not in self._targetings:
            self._targetings[terms.costs] = self._targeting(terms.costs)
        return PolicyRecord(
            terms=terms,
            groups=groups,
            shares=tuple(self._shares(ranking, treated).tolist()),
            folds=len(self.folds),
            people=float(self._valuer.among @ self.folds.scores.trial.weights),
            value=value,
            targeting=self._targetings[terms.costs],
        )
