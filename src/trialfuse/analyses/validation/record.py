"""How held-out predictions fared in the trial: their loss, calibration and value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from trialfuse.analyses.policy.record import GAINS, PolicyMaker
from trialfuse.analyses.policy.terms import checked_terms, why_no_policy
from trialfuse.analyses.subgroups.curves import followed_weights
from trialfuse.analyses.validation.held_out import hold_out
from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import Student
from trialfuse.inference.scores import Scores

_MOST_GROUPS, _SMALLEST_GROUP = 5, 20
_FLAT = 1e-4  # of the outcome's variance; predictions that vary less have no slope


@dataclass(frozen=True, eq=False)
class ValidationRecord:
    folds: int
    people: float
    loss: str  # its name
    losses: pd.DataFrame
    """method, loss, and its excess over the fused loss: excess, standard_error, lower, upper."""
    calibration: pd.DataFrame
    """By group of the fused prediction: people, predicted, observed, lower, upper."""
    calibration_by_arm: pd.DataFrame
    """The same, by arm."""
    slope: tuple[float, float, float]
    """Of the outcome on the prediction within an arm, with 95% limits. One is ideal."""
    policies: pd.DataFrame | None
    """policy, arm, share (whom the rule gives that arm), the mean outcome (estimate, lower,
    upper), and what treating by benefit gains on it (gain, gain_lower, gain_upper)."""


@dataclass(frozen=True)
class _Judge:
    """Means over the people with an outcome, weighted so that each arm stands for everyone."""

    scores: Scores
    followed: Floats  # turns a response into the one number that calibration is about

    @cached_property
    def people(self) -> Floats:
        """(rows,): those with an outcome."""
        return self.scores.trial.weights * (self.scores.seen > 0)

    @cached_property
    def weights(self) -> Floats:
        """(rows,): for each of a row's people, adding up to one. A rate counts by its exposure."""
        trial, exposures = self.scores.trial, self.scores.relative_exposures
        weights = (
            self.scores.shares() * exposures * np.bincount(trial.arm, trial.weights)[trial.arm]
        )
        return weights / (weights @ trial.weights)

    def mean(self, values: Floats, among: Mask | float = 1.0) -> Estimate:
        return self.scores.design.mean(values, among * self.weights / self.scores.design.weights)

    def _of_unseen_levels(self, predicted: Floats, rival: Floats, mean: float) -> Estimate:
        """Zero, with the error of one person at each level that nobody in an arm had. Without it
        a trial with no events would be sure which of two risks is right."""
        outcome, trial, misses = self.scores.outcome, self.scores.trial, [0.0]
        for arm in range(self.scores.design.arms * bool(outcome.levels)):
            weights = (trial.arm == arm) * self.people * self.weights
            for level in np.eye(outcome.outputs)[self.scores.observed @ weights == 0, :, None]:
                change = outcome.losses(level, rival) - outcome.losses(level, predicted) - mean
                misses.append(np.average((self.weights * change) ** 2, weights=weights) ** 0.5)
        return Estimate.of_errors(np.array(misses))

    def losses(self, predicted: dict[str, Floats]) -> pd.DataFrame:
        outcome, observed, fused = self.scores.outcome, self.scores.observed, predicted["fused"]
        rows, ours = [], outcome.losses(observed, fused)
        for method, rival in predicted.items():
            theirs = outcome.losses(observed, rival)
            change = self.mean(theirs - ours)
            excess = Student.of(change + self._of_unseen_levels(fused, rival, float(change.value)))
            loss = theirs @ (self.weights * self.people)
            rows.append((method, loss, excess.estimate, excess.standard_error, *excess.limits()))
        names = ["method", "loss", "excess", "standard_error", "lower", "upper"]
        return pd.DataFrame(rows, columns=names)

    def calibration(self, predicted: Floats, groups: Ints) -> pd.DataFrame:
        outcome, design, rows = self.scores.outcome, self.scores.design, []
        for inside in (groups == group for group in np.unique(groups[self.people > 0])):
            shares = self.weights * inside / (self.weights * inside @ self.people)
            mean = self.mean(self.scores.observed, inside)[None]
            mean = replace(mean, value=np.clip(mean.value, *outcome.range))
            sizes = 1 / np.array([design.by_unit(shares) ** 2 @ design.copies])
            found = ArmMeans(outcome, mean, sizes).level(0, self.followed)
            expected = predicted @ (shares * self.people)
            rows.append((self.people @ inside, expected, found.estimate, *found.limits()))
        return pd.DataFrame(rows, columns=["people", "predicted", "observed", "lower", "upper"])

    def slope(self, predicted: Floats, cells: Ints) -> tuple[float, float, float]:
        """Within folds, since across them a fold's predictions fall as its own outcomes rise."""
        weights, observed = self.weights * self.people, self.followed @ self.scores.observed
        sizes = np.maximum(np.bincount(cells, weights), 1e-300)
        x, y = (v - (np.bincount(cells, weights * v) / sizes)[cells] for v in (predicted, observed))
        freedom = self.people.sum() - len(np.unique(cells)) - 1
        if weights @ x**2 <= _FLAT * (weights @ y**2) or not weights @ y**2 or freedom < 1:
            return np.nan, np.nan, np.nan
        moments = self.mean(np.array([x * y, x * x]))
        found = Student.of(moments.through(lambda both: both[..., 0] / both[..., 1]))
        return found.estimate, *found.limits()


def _groups(predicted: Floats, weights: Floats) -> Ints:
    """Runs of rising predictions, each of enough people to be a summary."""
    order = np.argsort(predicted, kind="stable")
    wanted = max(weights.sum() / _MOST_GROUPS - 0.5, _SMALLEST_GROUP)
    groups, reached = np.zeros(len(order), dtype=np.intp), np.cumsum(weights[order])
    rising = np.flatnonzero(np.diff(predicted[order]) > 0)  # equal predictions stay together
    start = 0.0
    while len(rising := rising[reached[rising] >= start + wanted]):
        start = reached[rising[0]]
        if reached[-1] - start < max(wanted / 2, _SMALLEST_GROUP):
            break
        groups[order[rising[0] + 1 :]] += 1
    return groups


def _policies(maker: PolicyMaker) -> pd.DataFrame | None:
    """The policy without a cost or a budget, beside each single arm."""
    schema, options = maker.record.description.schema, maker.record.options
    if why_no_policy(schema, options):
        return None
    value, _, shares = maker.value(checked_terms(schema, options))
    named = value.iloc[:-1].assign(
        policy=["by benefit", *["everyone"] * len(shares)], share=[np.nan, *shares]
    )
    return named[["policy", "arm", "share", "estimate", "lower", "upper", *GAINS]]


def describe_validation(maker: PolicyMaker) -> ValidationRecord:
    """In the `maker`'s folds."""
    folds = maker.folds
    schema, arm = maker.record.description.schema, folds.scores.trial.arm
    judge, predicted = _Judge(folds.scores, followed_weights(maker.record)), hold_out(folds)
    fused = judge.followed @ predicted["fused"]
    by_arm = judge.calibration(fused, arm)
    by_arm.insert(0, "arm", pd.Series(schema.arm_labels, dtype=object))
    return ValidationRecord(
        folds=len(folds),
        people=float(judge.people.sum()),
        loss=schema.outcome.loss_name,
        losses=judge.losses(predicted),
        calibration=judge.calibration(fused, _groups(fused, judge.people)),
        calibration_by_arm=by_arm,
        slope=judge.slope(fused, folds.fold * schema.arm_count + arm),
        policies=_policies(maker),
    )
