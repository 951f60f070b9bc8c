"""Whether the observational table agrees with the trial about the treatment."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.fusion.sides import Sides
from trialfuse.inference.intervals import Interval
from trialfuse.inference.scores import Scores
from trialfuse.tables.table import Schema

VerdictLabel = Literal["consistent", "conflict", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    """One bias: the observational minus the anchored estimate, without shrinkage."""

    arm: Label
    against: Label | None  # None where one arm's level is compared, not an effect
    level: Label | None  # of an unordered outcome
    bias: float
    standard_error: float
    lower: float  # of the 95% interval, widened for the number of comparisons
    upper: float
    lower_90: float
    upper_90: float
    margin: float
    detectable: float  # the bias that this trial would expose four times in five
    trial_size_needed: int | None  # to call no bias `consistent` nine times in ten; None if none

    def contradicts(self, max_bias: float) -> bool:
        """Whether the trial rules out every bias within this bound."""
        return self.lower > max_bias or self.upper < -max_bias


@dataclass(frozen=True)
class Verdict:
    """`consistent` if every 90% interval lies within the margin; otherwise `conflict` if some 95%
    interval excludes zero; otherwise `inconclusive`. Only a margin that the user chose excuses a
    bias that was detected."""

    label: VerdictLabel
    comparisons: tuple[Comparison, ...]

    @property
    def leading(self) -> Comparison:
        """The comparison that decides the label."""
        if self.label == "conflict":
            return max(self.comparisons, key=lambda c: abs(c.bias) / max(c.upper - c.lower, 1e-300))
        return max(self.comparisons, key=lambda c: max(-c.lower_90, c.upper_90) / c.margin)

    @property
    def bias(self) -> float:
        return self.leading.bias

    @property
    def margin(self) -> float:
        return self.leading.margin

    def __str__(self) -> str:
        return self.label


def least_favourable(verdicts: list[Verdict]) -> Verdict:
    order = ("conflict", "inconclusive", "consistent")
    return min(verdicts, key=lambda verdict: order.index(verdict.label))


def _trial_size(margin: float, seen: Interval, tried: Interval, people: float) -> int | None:
    """Two one-sided 5% tests both pass nine times in ten if the margin is 2 · z(0.95) errors."""
    room = (margin / (2 * ndtri(0.95))) ** 2 - seen.standard_error**2
    size = people * tried.standard_error**2 / room if room > 0 else np.inf
    return int(np.ceil(size)) if np.isfinite(size) else None


def _default_margin(scores: Scores, weights: Floats) -> float:
    """A tenth of the outcome's deviation, and at most what moves its log, or its log odds within
    its range, by a fifth. The two are equal at a risk of one half."""
    seen, values = scores.people.weights * (scores.seen > 0), weights @ scores.observed
    mean, outcome = np.average(values, weights=seen), scores.outcome
    low, high = outcome.range_of(weights)
    margin = 0.1 * float(np.sqrt(np.cov(values, aweights=seen, ddof=0)))
    if np.isfinite(low):
        margin = min(margin, 0.2 * (mean - low) * (1 - (mean - low) / (high - low)))
    return float(margin if margin > 1e-12 * abs(mean) else 0.1 / seen.sum())  # at half an event


def judge(schema: Schema, scores: Scores, sides: Sides, margin: float | None) -> Verdict:
    labels, quantities, present = schema.arm_labels, schema.outcome.quantities, sides.arms
    base = schema.control if schema.control in present else present[0]
    pairs: list[tuple[int, int | None]] = [(arm, base) for arm in present if arm != base]
    pairs = pairs or [(base, None)]
    confidence = 1 - 0.05 / (len(pairs) * len(quantities))  # Bonferroni
    comparisons = []
    for (arm, against), (level, weights) in ((p, q) for p in pairs for q in quantities):
        bias, limit = sides.bias(arm, against, level), margin or _default_margin(scores, weights)
        lower, upper = bias.limits(confidence)
        comparisons.append(
            Comparison(
                labels[arm],
                None if against is None else labels[against],
                level,
                bias.estimate,
                bias.standard_error,
                lower,
                upper,
                *bias.limits(0.9),
                limit,
                detectable=(upper - lower)
                / 2
                * float(1 + ndtri(0.8) / ndtri((1 + confidence) / 2)),
                trial_size_needed=_trial_size(
                    limit, bias.first, bias.second, scores.trial.weights.sum()
                ),
            )
        )
    within = all(-c.margin <= c.lower_90 and c.upper_90 <= c.margin for c in comparisons)
    label: VerdictLabel = "consistent" if within else "inconclusive"
    if any(c.lower > 0 or c.upper < 0 for c in comparisons) and not (within and margin):
        label = "conflict"
    return Verdict(label, tuple(comparisons))
