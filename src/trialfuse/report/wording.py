"""Names and units that the plots, the tables and the page share."""

import math
from collections.abc import Sequence

from trialfuse.analyses.subgroups.curves import followed_level
from trialfuse.arrays import Floats
from trialfuse.report.answer import amount, in_percent, quantity
from trialfuse.report.layout import number, rounded
from trialfuse.results.fit import FitRecord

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


def percent(share: float) -> str:
    """A whole percentage that never rounds to none, and says all only if that is so."""
    if 1e-9 < share < 0.005 or 0.995 <= share < 1 - 1e-9:
        return "under 1%" if share < 0.5 else "over 99%"
    return "all" if share > 0.995 else f"{share:.0%}"
