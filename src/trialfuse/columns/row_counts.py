"""Which rows can be used, and saying what became of the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.columns.arms import OBSERVATIONAL, OTHER_ARM, TRIAL
from trialfuse.tables.findings import Findings
from trialfuse.tables.spelling import counted, listed
from trialfuse.tables.table import RowCount, Schema, Table


class KeyRows:
    """Which of a table's rows can be used, and why the others cannot."""

    def __init__(self, outcome: Floats, arm: Floats, weights: Floats) -> None:
        self.outcome, self.arm, self.weights = outcome, arm, weights
        self.treated: Mask = (arm >= 0) & (weights > 0)
        self.usable: Mask = self.treated & ~np.isnan(outcome)

    def table(self, values: Floats) -> Table:
        rows = self.usable
        return Table(self.outcome[rows], self.arm[rows].astype(np.intp), values, self.weights[rows])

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
        findings.warn(
            "repeated_rows",
            f"Left out {counted(count, 'row')} of {OBSERVATIONAL} that {TRIAL} also has, "
            "so that nobody counts twice.",
        )


def report_rows(title: str, count: RowCount, schema: Schema, findings: Findings) -> None:
    if lost := sum(count.without_outcome_by_arm):
        message = f"Left out {counted(lost, 'row')} of {title} without {schema.outcome.name!r}"
        if schema.treatment:
            pairs = zip(schema.treatment.levels, count.without_outcome_by_arm, strict=True)
            message += f" ({', '.join(f'{n:,} in arm {listed([arm])}' for arm, n in pairs)})"
        findings.warn("no_outcome", f"{message}.", schema.outcome.name)
    if count.without_treatment and schema.treatment:
        rows, name = counted(count.without_treatment, "row"), schema.treatment.name
        findings.warn("no_treatment", f"Left out {rows} of {title} without {name!r}.", name)
    if count.without_weight:
        rows = counted(count.without_weight, "row")
        findings.note("no_weight", f"Left out {rows} of {title} with a weight of zero.")
    if count.with_gaps:
        rows = counted(count.with_gaps, "row")
        findings.note("gaps", f"Kept {rows} of {title} with gaps in covariates.")
