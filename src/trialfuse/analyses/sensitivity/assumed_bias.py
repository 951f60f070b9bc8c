"""The effect if the observational table's bias were known.

Less that bias, the observational estimate is a second unbiased one, and is weighed with the
anchored one by precision. So the effect is a straight line in the bias, and equals the anchored
estimate at the bias that the trial measures.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.effects import mean_responses
from trialfuse.fusion.verdict import Comparison, judge
from trialfuse.inference.intervals import SamplingError
from trialfuse.results.fit import FitRecord

_STEPS, _MOST_BIASES = 10, 1000


@dataclass(frozen=True)
class BiasLine:
    """One arm against the control. Biases are observational minus true, in the outcome's units."""

    arm: Label
    level: Label | None  # of an unordered outcome
    measured: Comparison  # what is biased, and the biases that the trial allows
    anchored: tuple[float, float, float]  # the headline, with 95% limits
    unbiased: float  # the effect if there is no bias
    slope: float  # its change per unit of bias
    half_width: float
    reach: float  # the largest effect that the outcome's scale allows

    def at(self, biases: Floats) -> Floats:
        """(biases, 3): the effect with 95% limits."""
        centres = self.unbiased + self.slope * biases[:, None]
        return np.clip(centres + self.half_width * np.array([0, -1, 1]), -self.reach, self.reach)

    def conclusion(self, bias: float = 0.0) -> str:
        effect = self.unbiased + self.slope * bias
        if abs(effect) <= self.half_width:
            return "unclear"
        return "higher" if effect > 0 else "lower"

    @property
    def turning_points(self) -> tuple[float, ...]:
        """The biases at which a limit of the interval is zero, the nearest to no bias first."""
        edges = (-self.half_width, self.half_width) if self.slope else ()
        return tuple(sorted(((edge - self.unbiased) / self.slope for edge in edges), key=abs))

    def ruled_out(self, bias: float) -> bool:
        return not self.measured.lower <= bias <= self.measured.upper


@dataclass(frozen=True, eq=False)
class BiasRecord:
    lines: tuple[BiasLine, ...]
    table: pd.DataFrame
    """arm, level (if unordered), bias, estimate, lower, upper, conclusion, ruled_out."""
    untouched: tuple[Label, ...]  # arms that the observational table lacks, with the control


def _comparisons(
    record: FitRecord, analysis: Analysis, expected: Floats, arms: list[int]
) -> Iterator[Comparison]:
    """The verdict's own, then those that it would make of a table that held only `arms`."""
    yield from record.verdict.comparisons
    draws = np.full(analysis.estimators.observational.shape, np.nan)
    draws[:, arms] = analysis.estimators.observational[:, arms]
    estimators = replace(analysis.estimators, observational=draws)
    yield from judge(estimators, expected, record.options.margin).comparisons


def _anchored(record: FitRecord, arm: Label, level: Label | None) -> tuple[float, float, float]:
    effects, kind = record.effects, record.description.schema.kind
    measure = "risk_difference" if kind in ("binary", "categorical") else "mean_difference"
    rows = effects[(effects["estimator"] == "anchored") & (effects["measure"] == measure)]
    row = next(r for r in rows.to_dict("records") if r["arm"] == arm and r.get("level") == level)
    return row["estimate"], row["lower"], row["upper"]


def _lines(record: FitRecord, analysis: Analysis, expected: Floats, arm: int) -> Iterator[BiasLine]:
    schema, means = record.description.schema, analysis.anchored
    assert schema.treatment is not None
    labels, trial, draws = schema.treatment.levels, means.trial, analysis.estimators.observational
    signs = np.eye(len(labels))[arm] - np.eye(len(labels))[schema.control]
    present = [a for a in (arm, schema.control) if not np.isnan(draws[0, a, 0])]
    if not present:
        return
    biased = labels[present[0]], labels[schema.control] if len(present) == 2 else None
    estimates, shares = means.estimate()
    # Who the trial's people are is an error of both estimates, which no borrowing removes.
    centre = np.average(expected, axis=2, weights=trial.weights)[..., None]
    own_shares = shares - (expected - centre) / trial.weights.sum()

    def error_of(parts: Floats) -> SamplingError:
        return SamplingError.of(parts, trial.arm, trial.weights)

    scores, levels = schema.outcome.scores, schema.outcome.levels
    each_level = zip(levels, np.eye(len(levels)), strict=True)
    for level, weights in each_level if scores is None else [(None, scores)]:
        measured = next(
            found
            for found in _comparisons(record, analysis, expected, present)
            if (found.arm, found.against, found.level) == (*biased, level)
        )
        observational = float((draws[:, present] @ weights @ signs[present]).var())
        total = max(measured.standard_error**2, 1e-300)
        weight = max(1 - observational / total, 0.0)  # of the observational estimate
        replaced = signs[present] @ (weights @ own_shares[present])
        error = error_of(signs @ (weights @ shares) - weight * replaced)
        unseen = max(weight * total - error_of(replaced).variance, 0.0)  # with few events
        variance = error.variance + (1 - weight) ** 2 * unseen + weight**2 * observational
        anchored = _anchored(record, labels[arm], level)
        half_width = replace(error, variance=variance).half_width()
        if len(present) == 1:  # the other arm keeps the headline's guard against few events
            headline = (anchored[2] - anchored[1]) / 2
            half_width = max(half_width, max(headline**2 - 1.96**2 * weight**2 * total, 0) ** 0.5)
        slope = -weight * float(signs[present[0]])
        yield BiasLine(
            labels[arm],
            level,
            measured,
            anchored,
            float(signs @ estimates @ weights) - slope * measured.bias,
            slope,
            half_width,
            float(np.ptp(weights)) if levels else np.inf,
        )


def _round_biases(line: BiasLine) -> Floats:
    """Round values that span no bias, those that the trial allows, and a turning point nearby."""
    measured = line.measured
    allowed = np.clip([measured.lower, measured.upper], -line.reach, line.reach)
    ends = [0.0, *allowed[np.isfinite(allowed)]]
    ends += [point for point in line.turning_points[:1] if abs(point) < 4 * np.ptp(ends)]
    rough = (float(np.ptp(ends)) or measured.margin) / _STEPS
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough)
    places = np.arange(np.floor(min(ends) / step), np.floor(max(ends) / step) + 2)
    return np.array([float(f"{place * step:.12g}") for place in places])


def checked_biases(biases: Sequence[float] | Floats) -> Floats:
    values = np.atleast_1d(np.asarray(biases, dtype=object))
    numeric = all(isinstance(v, Real) and -1e300 < float(v) < 1e300 for v in values)
    if not numeric or not 1 <= len(values) <= _MOST_BIASES:
        raise InputError(
            f"`biases` must be from 1 to {_MOST_BIASES:,} numbers in the outcome's units, such as"
            " [-0.05, 0, 0.05]."
        )
    return np.unique(values.astype(float))


def bias_table(lines: Sequence[BiasLine], biases: Floats | None = None) -> pd.DataFrame:
    rows = []
    for line in lines:
        grid = _round_biases(line) if biases is None else biases
        if biases is not None and np.abs(grid).max() > 2 * line.reach:
            raise InputError(
                f"This outcome cannot be biased by {np.abs(grid).max():g}. Give `biases` in its"
                " own units: five percentage points are 0.05."
            )
        rows += [
            (line.arm, line.level, bias, *effect, line.conclusion(bias), line.ruled_out(bias))
            for bias, effect in zip(grid.tolist(), line.at(grid).tolist(), strict=True)
        ]
    names = ["arm", "level", "bias", "estimate", "lower", "upper", "conclusion", "ruled_out"]
    frame = pd.DataFrame(rows, columns=names)
    return frame if frame["level"].notna().any() else frame.drop(columns="level")


def describe_bias(record: FitRecord, analysis: Analysis) -> BiasRecord:
    schema = record.description.schema
    assert schema.treatment is not None
    posterior, trial = analysis.backend.observational, analysis.anchored.trial
    expected = mean_responses(posterior, trial, schema.arm_count)
    by_arm = {
        label: list(_lines(record, analysis, expected, arm))
        for arm, label in enumerate(schema.treatment.levels)
        if arm != schema.control
    }
    lines = tuple(line for found in by_arm.values() for line in found)
    return BiasRecord(lines, bias_table(lines), tuple(a for a in by_arm if not by_arm[a]))
