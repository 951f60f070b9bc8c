"""Names, amounts and units that the sentences, the plots and the tables share."""

import math
from collections.abc import Sequence
from typing import Any

from trialfuse.analyses.subgroups.curves import followed_level
from trialfuse.arrays import Floats
from trialfuse.fusion.verdict import Comparison
from trialfuse.report.layout import number, rounded
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Schema

ESTIMATOR_TITLES = {
    "anchored": "Anchored",
    "fused": "Fused",
    "trial": "Trial, unadjusted",
    "observational": "Observational",
}


def difference_unit(record: FitRecord) -> str:
    outcome = record.description.schema.outcome
    unit = f" ({outcome.column.unit})" * bool(outcome.column.unit)
    return (
        "Percentage points"
        if in_percent(record)
        else f"Difference in the {outcome.average_name}{unit}"
    )


def unit_of(record: FitRecord, covariate: str) -> str:
    return next((c.unit for c in record.description.schema.covariates if c.name == covariate), "")


def with_unit(record: FitRecord, covariate: str) -> str:
    """`Age (years)`."""
    return f"{covariate} ({unit})" if (unit := unit_of(record, covariate)) else covariate


def level_with_interval(
    record: FitRecord, values: Sequence[float] | Floats, as_chance: bool = False
) -> str:
    """An arm's outcome: `61.2% (54.9 to 67.1)`."""
    if math.isnan(values[0]):
        return number(values[0])
    estimate, lower, upper = (
        f"{100 * v:.1f}" if as_chance else amount(record, v, unit=False).replace("inf", "∞")
        for v in values
    )
    return f"{estimate}{'%' * (as_chance or in_percent(record))} ({lower}\u00a0to\u00a0{upper})"


def followed(record: FitRecord) -> str:
    """The one number that curves, subgroups and benefits follow, in words."""
    return quantity(record, followed_level(record))


def with_interval(
    record: FitRecord, values: Sequence[float] | Floats, ratio: bool = False, points: bool = False
) -> str:
    """`-4.1 (-9.0 to +0.8)`. `points` asks for percentage points whatever the outcome."""

    def shown(value: float) -> str:
        if ratio or not math.isfinite(value):
            return number(value).replace("inf", "∞")
        return (
            "+" * int(value > 0) + rounded(100 * value, 1)
            if points and not in_percent(record)
            else amount(record, value, True, False)
        )

    estimate, lower, upper = map(shown, values)
    # The interval moves to a new line whole, or not at all.
    return estimate if math.isnan(values[0]) else f"{estimate} ({lower}\u00a0to\u00a0{upper})"


def in_percent(record: FitRecord) -> bool:
    return record.description.schema.outcome.in_percent


def scale_of(schema: Schema) -> float:
    """What the outcome is multiplied by when it is shown."""
    return 100.0 if schema.outcome.in_percent else 1.0


def scale(record: FitRecord) -> float:
    return scale_of(record.description.schema)


def _typical_error(record: FitRecord) -> float:
    """Of a difference between arms."""
    if record.judged:
        return record.judged.leading.standard_error
    return math.sqrt(2) * record.arm_means["standard_error"].max()


def estimators_in(record: FitRecord) -> list[str]:
    """The headline's first. A trial alone has no fused or observational estimate."""
    return list(record.effects["estimator"].unique())


def model_name(record: FitRecord) -> str:
    return "model" if record.description.alone else "fused model"


def amount(record: FitRecord, value: float, signed: bool = False, unit: bool = True) -> str:
    """A value in the outcome's units, with the decimals that the trial's precision supports."""
    schema, error = record.description.schema, _typical_error(record) * scale(record)
    places = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else 2
    size = rounded(value * scale(record), max(places, int(in_percent(record))))
    return "+" * int(signed and value > 0) + size + schema.outcome.unit * unit


def limits_in_words(record: FitRecord, lower: float, upper: float) -> str:
    """An interval in words, since `lowers by 8 (-13 to -4)` reads as a double negative."""
    if not math.isfinite(upper - lower):
        return "unbounded"
    low, high = (amount(record, abs(limit), unit=False) for limit in (lower, upper))
    if lower < 0 < upper:
        return f"{low} lower to {high} higher"
    return f"{low} to {high} higher" if upper > 0 else f"{high} to {low} lower"


def arm_name(record: FitRecord, label: object) -> str:
    treatment = record.description.schema.treatment
    assert treatment is not None
    stated = treatment.having(label)
    is_phrase = any(" " in str(level) for level in treatment.levels)  # and so speaks for itself
    return f"“{label}”" if is_phrase and stated.endswith(f" = {label}") else stated


def control_name(record: FitRecord) -> str:
    schema = record.description.schema
    return arm_name(record, schema.arm_labels[schema.control])


def quantity(record: FitRecord, level: object = None) -> str:
    """What a difference is a difference in. An unordered outcome needs its `level`."""
    return record.description.schema.outcome.quantity(level)


def scale_note(record: FitRecord) -> str:
    return record.description.schema.outcome.scale_note


def difference_row(record: FitRecord, estimator: str, arm: object) -> Any:
    """The row of an ordered outcome's effect on the scale of predictions and biases."""
    rows, name = record.effects, record.description.schema.outcome.difference().name
    rows = rows[(rows["estimator"] == estimator) & (rows["measure"] == name) & (rows["arm"] == arm)]
    return next(rows.itertuples())


def compared(record: FitRecord, found: Comparison) -> str:
    outcome = record.description.schema.outcome.column
    level = "" if found.level is None else f" for {outcome.having(found.level)}"
    if found.against is None:
        return f"the outcome under {arm_name(record, found.arm)}{level}"
    against = arm_name(record, found.against)
    other = "" if against == control_name(record) else f" against {against}"
    return f"the effect of {arm_name(record, found.arm)}{other}{level}"
