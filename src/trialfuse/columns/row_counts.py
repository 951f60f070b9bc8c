"""Which rows can be used, and saying what became of the others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.columns.factors import OTHER_ARM
from trialfuse.columns.names import OBSERVATIONAL, TRIAL
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import RowCount, Schema, Table

catalogue(
    {
        "repeated_rows": (
            "Left out {rows:#row} of the observational table that the trial also has, so that "
            "nobody counts twice."
        ),
        "no_outcome": "Left out {rows:#row} of {table} without {column!r}.",
        "no_outcome.by_arm": (
            "Left out {rows:#row} of {table} without {column!r} ({arms:each=%d in arm %r})."
        ),
        "no_outcome.kept": (
            "In {table}, {column!r} is missing in {rows:#row} ({arms:each=%d in arm %r}). They are "
            "kept: the effect is over everyone randomized, if outcomes are missing at random given "
            "the covariates and the arm."
        ),
        "no_treatment": "Left out {rows:#row} of {table} without {column!r}.",
        "no_weight": "Left out {rows:#row} of {table} with a weight of zero.",
        "gaps": "Kept {rows:#row} of {table} with gaps in covariates.",
    }
)


class KeyRows:
    """Which of a table's rows can be used, and why the others cannot."""

    def __init__(self, columns: Mapping[str, Floats], arm: Floats, weights: Floats) -> None:
        """`columns` holds the "outcome" and its further columns. A gap in any is one in all."""
        self.further = {role: values for role, values in columns.items() if role != "outcome"}
        outcome = columns["outcome"]
        for values in self.further.values():
            outcome = np.where(np.isnan(values), np.nan, outcome)
        self.outcome, self.arm, self.weights = outcome, arm, weights
        self.treated: Mask = (arm >= 0) & (weights > 0)
        self.usable: Mask = self.treated & ~np.isnan(outcome)

    def table(self, values: Floats, rows: Mask) -> Table:
        extras = {role: column[rows] for role, column in self.further.items()}
        arm = self.arm[rows].astype(np.intp)
        return Table(self.outcome[rows], arm, values, self.weights[rows], extras)

    def count(self, table: Table, arms: int, measured: Sequence[bool], repeated: int) -> RowCount:
        def by_arm(arm: Any) -> tuple[int, ...]:
            return tuple(np.bincount(arm.astype(int), minlength=arms).tolist())

        people = self.weights > 0
        return RowCount(
            read=len(self.arm),
            used=len(table),
            used_by_arm=by_arm(table.arm),
            without_outcome_by_arm=by_arm(self.arm[self.treated & ~self.usable]),
            without_treatment=int((np.isnan(self.arm) & people).sum()),
            repeated_from_trial=repeated,
            with_gaps=table.rows_with_gaps(measured),
            without_weight=int((~people).sum()),
            in_arms_not_in_trial=int(((self.arm == OTHER_ARM) & people).sum()),
        )


def report_repeats(count: int, rows: int, findings: Findings) -> None:
    if count == rows:
        message = f"Every row of {OBSERVATIONAL} is also in {TRIAL}. Pass two different tables."
        findings.refuse("repeated_rows", message)
    else:
        findings.warn("repeated_rows", rows=count)


def report_rows(title: str, count: RowCount, schema: Schema, findings: Findings) -> None:
    if lost := sum(count.without_outcome_by_arm):
        name = schema.outcome.name
        if schema.treatment:
            arms = list(zip(count.without_outcome_by_arm, schema.treatment.levels, strict=True))
            key = "no_outcome.kept" if title == TRIAL else "no_outcome.by_arm"
            findings.warn(key, name, rows=lost, table=title, arms=arms)
        else:
            findings.warn("no_outcome", name, rows=lost, table=title)
    if (rows := count.without_treatment) and schema.treatment:
        findings.warn("no_treatment", schema.treatment.name, rows=rows, table=title)
    if count.without_weight:
        findings.note("no_weight", rows=count.without_weight, table=title)
    if count.with_gaps:
        findings.note("gaps", rows=count.with_gaps, table=title)
