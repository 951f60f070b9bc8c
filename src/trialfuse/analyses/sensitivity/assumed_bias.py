"""The effect if the observational table's bias were known, or known to be within a bound.

Less that bias, the observational estimate is a second unbiased one, and is weighed with the
anchored one by precision. So the effect is a straight line in the bias, and equals the anchored
estimate at the bias that the trial measures.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.bounded import TwoEstimates
from trialfuse.fusion.effects import without_empty_level
from trialfuse.fusion.verdict import Comparison, judge
from trialfuse.inference.intervals import Interval, Student, side_of_zero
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
    averaged: TwoEstimates | None = None  # for bounds; None if an interval is unbounded

    def at(self, biases: Floats) -> Floats:
        """(biases, 3): the effect with 95% limits."""
        centres = self.unbiased + self.slope * biases[:, None]
        return np.clip(centres + self.half_width * np.array([0, -1, 1]), -self.reach, self.reach)

    def conclusion(self, bias: float = 0.0) -> str:
        effect = self.unbiased + self.slope * bias
        return side_of_zero(effect - self.half_width, effect + self.half_width)

    @property
    def turning_points(self) -> tuple[float, ...]:
        """The biases at which a limit of the interval is zero, the nearest to no bias first."""
        edges = (-self.half_width, self.half_width) if self.slope else ()
        return tuple(sorted(((edge - self.unbiased) / self.slope for edge in edges), key=abs))

    def ruled_out(self, bias: float) -> bool:
        return not self.measured.lower <= bias <= self.measured.upper

    def contradicted(self, bound: float) -> bool:
        return self.measured.contradicts(bound)

    @property
    def largest_bound(self) -> float:
        """On the bias, up to which the conclusion without any bias survives."""
        return self.averaged.largest_bound if self.averaged else np.nan


@dataclass(frozen=True, eq=False)
class BiasRecord:
    lines: tuple[BiasLine, ...]
    table: pd.DataFrame
    """arm, level (if unordered), bias, estimate, lower, upper, conclusion, ruled_out."""
    untouched: tuple[Label, ...]  # arms that the observational table lacks, with the control


def _half_width(interval: Interval) -> float:
    lower, upper = interval.limits()
    return (upper - lower) / 2


def _lines(record: FitRecord, analysis: Analysis, arm: int) -> Iterator[BiasLine]:
    schema, scores, sides = record.description.schema, analysis.scores, analysis.sides
    labels, outcome, means = schema.arm_labels, schema.outcome, sides.anchored
    if not (present := [each for each in (arm, schema.control) if each in sides.arms]):
        return
    first, against = present[0], schema.control if len(present) == 2 else None
    biased = labels[first], None if against is None else labels[against]
    # The verdict's own comparisons, then those that it would make of a table of only these arms.
    comparisons = record.verdict.comparisons
    comparisons += judge(schema, scores, sides.only(present), record.options.margin).comparisons

    for level, weights in outcome.quantities:
        measured = next(c for c in comparisons if (c.arm, c.against, c.level) == (*biased, level))
        headline = means.compare(outcome.difference(level), arm, schema.control)
        bias = sides.bias(first, against, level)
        seen, tried = _half_width(bias.first) ** 2, _half_width(bias.second) ** 2
        weight = 1 - seen / max(seen + tried, 1e-300)  # of the observational estimate
        # No borrowing removes the error of who the trial's people are, or of an arm that only
        # the trial has.
        if against is None:
            rest = _half_width(means.level(arm + schema.control - first, weights))
        else:
            people = sides.modelled
            rest = _half_width(Student.of((people[arm] - people[against]).dot(weights)))
        slope = -weight if first == arm else weight
        both = analysis.fused(sides).differences(outcome.difference(level), arm, schema.control)
        yield BiasLine(
            labels[arm],
            level,
            measured,
            (headline.estimate, *headline.limits()),
            headline.estimate - slope * measured.bias,
            slope,
            float(np.sqrt(weight * seen + rest**2)),
            outcome.widest_change,
            TwoEstimates.of(*both) if both else None,
        )


def _round_biases(line: BiasLine) -> Floats:
    """Round values that span no bias, those that the trial allows, and a turning point nearby."""
    measured = line.measured
    allowed = np.clip([measured.lower, measured.upper], -line.reach, line.reach)
    ends = [0.0, *allowed[np.isfinite(allowed)]]
    ends += [point for point in line.turning_points[:1] if abs(point) < 4 * np.ptp(ends)]
    return _round_values(min(ends), max(ends), measured.margin)


def _round_values(low: float, high: float, otherwise: float) -> Floats:
    rough = (float(high - low) or otherwise) / _STEPS
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough)
    places = np.arange(np.floor(low / step), np.floor(high / step) + 2)
    return np.array([float(f"{place * step:.12g}") for place in places])


def _frame(rows: list[tuple[object, ...]], assumed: str, refuted: str) -> pd.DataFrame:
    names = ["arm", "level", assumed, "estimate", "lower", "upper", "conclusion", refuted]
    return without_empty_level(pd.DataFrame(rows, columns=names))


def bound_table(lines: Sequence[BiasLine], bounds: Floats | None = None) -> pd.DataFrame:
    """By default up to three anchored errors, where the interval is nearly the anchored one."""
    rows: list[tuple[object, ...]] = []
    for line in lines:
        if both := line.averaged:
            usual = _round_values(0.0, 3 * both.errors[0].mean(), line.measured.margin)
            for bound in (usual if bounds is None else bounds).tolist():
                estimate, lower, upper = np.clip(both.within(bound), -line.reach, line.reach)
                found = estimate, lower, upper, side_of_zero(lower, upper), line.contradicted(bound)
                rows.append((line.arm, line.level, bound, *found))
    return _frame(rows, "max_bias", "contradicted")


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
    rows: list[tuple[object, ...]] = []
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
    return _frame(rows, "bias", "ruled_out")


def describe_bias(record: FitRecord, analysis: Analysis) -> BiasRecord:
    schema = record.description.schema
    by_arm = {
        schema.arm_labels[arm]: list(_lines(record, analysis, arm)) for arm in schema.treated_arms
    }
    lines = tuple(line for found in by_arm.values() for line in found)
    return BiasRecord(lines, bias_table(lines), tuple(a for a in by_arm if not by_arm[a]))
