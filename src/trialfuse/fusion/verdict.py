"""Whether the observational table agrees with the trial about the treatment."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.fusion.effects import Estimators
from trialfuse.inference.intervals import SamplingError

VerdictLabel = Literal["consistent", "conflict", "inconclusive"]
_Z = NormalDist().inv_cdf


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


@dataclass(frozen=True)
class Verdict:
    """`consistent` if every 90% interval lies within the margin; otherwise `conflict` if some 95%
    interval excludes zero; otherwise `inconclusive`."""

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


def _trial_size(
    margin: float, error: SamplingError, other_variance: float, size: float
) -> int | None:
    room = (margin / (2 * _Z(0.95))) ** 2 - other_variance
    return int(np.ceil(size * error.variance / room)) if room > 0 else None


def judge(estimators: Estimators, expected: Floats, margin: float | None) -> Verdict:
    """`expected` (arms, outputs, rows) is the observational model's mean for the trial's rows."""
    schema, means = estimators.schema, estimators.anchored
    assert schema.treatment is not None
    trial, labels = means.trial, schema.treatment.levels
    present = np.flatnonzero(~np.isnan(estimators.observational[0, :, 0])).tolist()
    base = schema.control if schema.control in present else present[0]
    pairs: list[tuple[int, int | None]] = [(arm, base) for arm in present if arm != base]
    pairs = pairs or [(base, None)]
    scores = schema.outcome.scores
    levels = list(zip(schema.outcome.levels, np.eye(len(means.observed)), strict=False))
    quantities = levels if scores is None else [(None, scores)]

    estimates, shares = means.estimate()
    # Both estimates average over the same people, so who they are adds no error to the bias.
    centre = np.average(expected, axis=2, weights=trial.weights)[..., None]
    shares = shares - (expected - centre) / trial.weights.sum()
    coverage = 1 - 0.05 / (len(pairs) * len(quantities))
    comparisons = []
    for (arm, against), (level, weights) in ((p, q) for p in pairs for q in quantities):
        arms, signs = ([arm], [1.0]) if against is None else ([arm, against], [1.0, -1.0])
        gradient = np.outer(signs, weights)
        draws = np.tensordot(estimators.observational[:, arms], gradient, 2)
        error = SamplingError.of(np.tensordot(gradient, shares[arms], 2), trial.arm, trial.weights)
        if schema.kind != "continuous":  # with few events the residuals understate the error
            spread = weights**2 @ expected[arms] - (weights @ expected[arms]) ** 2
            floor = np.sum(np.average(spread, axis=1, weights=trial.weights) / means.sizes[arms])
            error = error.plus(max(float(floor) - error.variance, 0.0))
        values = weights @ means.observed
        deviation = np.sqrt(np.cov(values, aweights=trial.weights, ddof=0))
        limit = margin or 0.1 * float(deviation) or 0.01
        total = error.plus(float(draws.var()))
        bias = float(draws.mean() - np.sum(gradient * estimates[arms]))
        wide, narrow = total.half_width(coverage), total.half_width(0.9)
        if means.sizes[arms].min() < 2:  # one person says nothing of an arm's spread
            wide = narrow = np.inf
        comparisons.append(
            Comparison(
                labels[arm],
                None if against is None else labels[against],
                level,
                bias,
                total.variance**0.5,
                bias - wide,
                bias + wide,
                bias - narrow,
                bias + narrow,
                limit,
                detectable=wide + _Z(0.8) * total.variance**0.5,
                trial_size_needed=_trial_size(
                    limit, error, float(draws.var()), trial.weights.sum()
                ),
            )
        )
    label: VerdictLabel = "inconclusive"
    if all(-c.margin <= c.lower_90 and c.upper_90 <= c.margin for c in comparisons):
        label = "consistent"
    elif any(c.lower > 0 or c.upper < 0 for c in comparisons):
        label = "conflict"
    return Verdict(label, tuple(comparisons))
