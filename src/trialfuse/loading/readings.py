"""How each column was read, in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.columns.dates import CLOCK
from trialfuse.loading.inspection import Inspection

_SHOWN_LEVELS = 4


@dataclass(frozen=True)
class Reading:
    column: str
    role: str  # outcome, treatment, covariate, set aside or refused
    type: str
    observational: str = ""
    trial: str = ""


def readings(inspection: Inspection) -> list[Reading]:
    """One for each column that has a role, even if it could not be used."""
    faults = [found for found in inspection.findings if found.severity == "error"]
    refused = dict.fromkeys(name for found in faults for name in found.columns)
    typed: list[tuple[str, str, Column, Sequence[Floats]]] = []
    if outcome := inspection.outcome:
        for role, column in {"outcome": outcome.column, **outcome.further}.items():
            kind = outcome.kind if role == "outcome" else _type(column)
            typed.append((role, kind, column, [each[role] for each in inspection.outcome_columns]))
    if inspection.arms:
        typed.append(("treatment", f"{len(inspection.arms[0].levels)} arms", *inspection.arms))
    for place, column in enumerate(inspection.covariates):
        role = "set aside" if place in inspection.aside else "covariate"
        role = "refused" if column.name in refused else role
        typed.append((role, _type(column), column, [each[place] for each in inspection.values]))
    found = {
        column.name: Reading(column.name, role, kind, *(_summary(column, v) for v in values))
        for role, kind, column, values in typed
    }
    if inspection.sampled:
        found = {
            name: replace(reading, observational=f"{reading.observational} (in a sample)")
            for name, reading in found.items()
        }
    ids = [name for each in inspection.findings if each.code == "id" for name in each.columns]
    for name in (*refused, *ids):
        found.setdefault(name, Reading(name, "refused" if name in refused else "set aside", ""))
    return list(found.values())


def _type(column: Column) -> str:
    if column.is_factor:
        return f"{len(column.levels)} level{'s' * (len(column.levels) > 1)}"
    if column.date_format == CLOCK:
        return "time, in hours"
    return "date, in years" if column.date_format else "number"


def _summary(column: Column, values: Floats) -> str:
    gaps = np.isnan(values)
    known = values[~gaps]
    if not len(known):
        return "absent"
    if column.is_factor:
        counts = np.bincount(known[known >= 0].astype(int), minlength=len(column.levels))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_SHOWN_LEVELS])
        parts = [f"{str(column.levels[place])[:20]}: {counts[place]}" for place in shown]
        text = ", ".join(parts + ["..."] * (len(counts) > len(shown)))
    else:
        low, high, median = (f"{n:.6g}" for n in (known.min(), known.max(), np.median(known)))
        text = f"{low} to {high}, median {median}"
    return text + (f"; {gaps.sum()} missing" if gaps.any() else "")
