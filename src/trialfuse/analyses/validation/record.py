"""How held-out predictions fared in the trial: their loss, calibration and value."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialfuse.analyses.subgroups.curves import followed_weights
from trialfuse.analyses.validation.held_out import FOLDS, HeldOut, hold_out
from trialfuse.arrays import Floats, Ints
from trialfuse.column import Label
from trialfuse.fusion.analysis import Analysis
from trialfuse.inference.intervals import Student
from trialfuse.outcomes.outcome import Outcome
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Schema

_MOST_GROUPS, _SMALLEST_GROUP = 5, 20
_LEAST_CHANCE = 1e-12
# A fold's outcomes shape the other folds' rules, which can double a gain's variance. See the
# coverage in docs/your-own-data.md.
_LEARNED_RULE_WIDENING = 1.2
_LIMITS = ["estimate", "lower", "upper"]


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


def _limits(estimate: float, error: float, people: float) -> tuple[float, float, float]:
    return estimate, *Student(estimate, error if people > 1 else np.inf, people - 1).limits()


def _mean_and_error(values: Floats, weights: Floats, least: Floats | float) -> tuple[float, float]:
    """`least` is each value's variance as the model has it: few events understate the spread."""
    mean = float(np.average(values, weights=weights))
    variance = max(np.sum(weights * (values - mean) ** 2), np.sum(weights * least)) / weights.sum()
    return mean, float(np.sqrt(variance / max(weights.sum() - 1, 1e-9)))


def _mean(
    values: Floats, weights: Floats, least: Floats | float = 0.0
) -> tuple[float, float, float]:
    return _limits(*_mean_and_error(values, weights, least), weights.sum())


def _expected_variance(held: HeldOut, by_level: Floats) -> Floats:
    """(rows,): of a quantity that is `by_level` (levels, rows); zero without levels."""
    chances = held.under_own_arm("fused")
    if len(chances) == 1 or "event" in held.people.extras:
        return np.zeros(chances.shape[1])
    return (chances * (by_level - (chances * by_level).sum(axis=0)) ** 2).sum(axis=0)


def _losses(held: HeldOut, outcome: Outcome) -> pd.DataFrame:
    def by_level(method: str) -> Floats:
        predicted = held.under_own_arm(method)
        if not outcome.levels:
            return outcome.losses(held.observed, predicted)[None] * held.people.exposure_shares
        return -np.log(np.maximum(predicted, _LEAST_CHANCE))

    rows, weights, occurred = [], held.people.weights, held.observed if outcome.levels else 1.0
    for method in held.predicted:
        loss, change = by_level(method), by_level(method) - by_level("fused")
        least = _expected_variance(held, change)
        excess, error = _mean_and_error((change * occurred).sum(axis=0), weights, least)
        mean = np.average((loss * occurred).sum(axis=0), weights=weights)
        rows.append((method, mean, excess, error, *_limits(excess, error, weights.sum())[1:]))
    return pd.DataFrame(
        rows, columns=["method", "loss", "excess", "standard_error", "lower", "upper"]
    )


def _share(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """Wilson's interval, which holds with few events."""
    share, pull = float(np.average(values, weights=weights)), 1.959964**2 / weights.sum()
    centre, half = share + pull / 2, np.sqrt(pull * (share * (1 - share) + pull / 4))
    return share, (centre - half) / (1 + pull), (centre + half) / (1 + pull)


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


def _calibration(
    observed: Floats, predicted: Floats, weights: Floats, groups: Ints, shares: bool
) -> pd.DataFrame:
    rows = [
        (
            weights[these].sum(),
            np.average(predicted[these], weights=weights[these]),
            *(_share if shares else _mean)(observed[these], weights[these]),
        )
        for these in (groups == group for group in np.unique(groups))
    ]
    return pd.DataFrame(rows, columns=["people", "predicted", "observed", "lower", "upper"])


def _slope(
    observed: Floats, predicted: Floats, weights: Floats, strata: Ints
) -> tuple[float, float, float]:
    """Within folds, since across them a fold's predictions fall as its own outcomes rise."""
    sizes = np.maximum(np.bincount(strata, weights), 1e-300)
    x, y = (v - (np.bincount(strata, weights * v) / sizes)[strata] for v in (predicted, observed))
    spread, freedom = weights @ x**2, weights.sum() - len(np.unique(strata)) - 1
    if spread <= 1e-4 * (weights @ y**2) or not y.any() or freedom < 1:
        return np.nan, np.nan, np.nan
    slope = float(weights @ (x * y) / spread)
    variance = weights @ (x * (y - slope * x)) ** 2 / spread**2 * weights.sum() / freedom
    return _limits(slope, float(np.sqrt(variance)), freedom + 1)


def _policies(
    held: HeldOut, scores: Floats, labels: tuple[Label, ...], sign: float
) -> pd.DataFrame:
    """Doubly robust values. The arms' shares are the trial's own, so they hold if the model is
    wrong."""
    people, predicted = held.people, scores @ held.predicted["fused"]
    weights, everyone = people.weights, np.arange(len(people))
    sizes = np.bincount(people.arm, weights, len(labels))
    arms, inverse = np.flatnonzero(sizes), weights.sum() / sizes[people.arm]
    outcomes = predicted.copy()
    outcomes[people.arm, everyone] += inverse * (
        scores @ held.observed - predicted[people.arm, everyone]
    )
    noise = inverse**2 * _expected_variance(held, scores[:, None])
    chosen = arms[np.argmax(sign * predicted[arms], axis=0)]
    ruled, followed = outcomes[chosen, everyone], people.arm == chosen

    def gain(arm: int) -> tuple[float, float, float]:
        least = noise * (followed != (people.arm == arm))
        mean, error = _mean_and_error(sign * (ruled - outcomes[arm]), weights, least)
        return _limits(
            mean, error * (_LEARNED_RULE_WIDENING if np.ptp(chosen) else 1), weights.sum()
        )

    rows: list[tuple[object, ...]] = [
        ("by benefit", None, np.nan, *_mean(ruled, weights, noise * followed), *[np.nan] * 3)
    ]
    rows += [
        (
            "everyone",
            labels[arm],
            np.average(chosen == arm, weights=weights),
            *_mean(outcomes[arm], weights, noise * (people.arm == arm)),
            *gain(arm),
        )
        for arm in arms.tolist()
    ]
    names = ["policy", "arm", "share", *_LIMITS, "gain", "gain_lower", "gain_upper"]
    frame = pd.DataFrame(rows, columns=names)
    frame["arm"] = pd.Series([row[1] for row in rows], dtype=object)
    return frame


def score_held_out(
    held: HeldOut, schema: Schema, scores: Floats, better: str | None
) -> ValidationRecord:
    """`scores` turn a response into the one number that calibration and value follow."""
    assert schema.treatment is not None
    people, labels = held.people, schema.treatment.levels
    losses, fused = _losses(held, schema.outcome), held.under_own_arm("fused")
    if "exposure" in people.extras:  # a residual counts in proportion to its exposure
        held = replace(held, observed=fused + people.exposure_shares * (held.observed - fused))
    pairs = scores @ held.observed, scores @ fused, people.weights
    shares = schema.outcome.in_percent and bool(schema.outcome.levels)
    by_arm = _calibration(*pairs, people.arm, shares)
    by_arm.insert(0, "arm", pd.Series([labels[a] for a in np.unique(people.arm)], dtype=object))
    policies = None
    if better and schema.outcome.is_ordered:
        policies = _policies(held, scores, labels, 1.0 if better == "higher" else -1.0)
    return ValidationRecord(
        folds=int(held.folds.max()) + 1,
        people=float(people.weights.sum()),
        loss=schema.outcome.loss_name,
        losses=losses,
        calibration=_calibration(*pairs, _groups(*pairs[1:]), shares),
        calibration_by_arm=by_arm,
        slope=_slope(*pairs, held.folds * len(labels) + people.arm),
        policies=policies,
    )


def describe_validation(
    record: FitRecord, analysis: Analysis, folds: int = FOLDS
) -> ValidationRecord:
    schema, better = record.description.schema, record.options.direction
    return score_held_out(hold_out(analysis, folds), schema, followed_weights(record), better)
