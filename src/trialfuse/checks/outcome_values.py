"""The checks of a covariate's values, for the outcome. What would only warn of a covariate stops
here, since one wrong outcome moves the answer itself."""

from collections.abc import Mapping, Sequence

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.checks.follow_up import vet_time_units, vet_undeclared_censoring
from trialfuse.checks.outliers import far_row
from trialfuse.column import Label
from trialfuse.columns.gap_codes import ask_about_gaps, gap_codes
from trialfuse.outcomes.outcome import NonNegative
from trialfuse.reading.notes import marked_as_totals
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import Schema, Table

_ENOUGH, _SMALL = 20, 100  # rows
_FAR = 4.0  # half a covariate's: some 12 standard deviations in a bell curve

catalogue(
    {
        "other_units.outcome": (
            "The outcome {column!r} has hardly any values in common between the two tables. Check"
            " that both measure the same thing."
        ),
    }
)
# Populations alone differ by up to threefold in real pairs of tables; weeks and days by seven.
_OTHER_UNITS = 5.0


def vet_outcome(
    schema: Schema, tables: Sequence[Table], raws: Sequence[RawTable], findings: Findings
) -> None:
    name = schema.outcome.name
    if name in schema.roles.trusted:
        return
    vet_undeclared_censoring(schema, tables, raws, findings)
    trust = f"pass trusted=[{name!r}]."
    for table, raw in zip(tables, raws, strict=True):
        numbers = _numbers(schema, table)
        if numbers is None:
            continue
        if total := _total_row(raw, numbers):
            row, label = total
            message = (
                f"{raw.cell(name, row)}, which is marked {label!r} and so seems to be no person."
            )
            findings.refuse("total_row", f"{message} Remove such rows, or {trust}", name)
        elif schema.outcome.levels:  # their codes were questioned as they were read
            continue
        elif codes := _gap_codes(numbers):
            row = int(np.isclose(numbers, float(codes[-1]), atol=0, rtol=1e-6).argmax())
            message = f"{raw.cell(name, row)}, unlike its other values."
            findings.refuse("missing_code", f"{message} {ask_about_gaps(name, codes)}", name)
        elif schema.outcome.is_censored:  # the horizon bounds what a far time can do
            continue
        elif (far := _far_row(table, tables)) is not None:
            findings.refuse(
                "outlier",
                f"{raw.cell(name, far)}, far beyond its other values. Mend the cell, remove the "
                f"row if it is a total, or declare a gap in `missing`. If it is sound, {trust}",
                name,
            )
    # A time to an event, or a count over an exposure, grows with the length of follow-up.
    if len(tables) == 2 and schema.outcome.is_censored:
        vet_time_units(name, tables, findings)
    if len(tables) == 2 and not schema.outcome.levels and tables[0].outcome_columns.ndim == 1:
        _vet_units(name, tables, findings)
    exposure = schema.roles.exposure
    if len(tables) == 2 and exposure and exposure not in schema.roles.trusted:
        _vet_exposure_units(exposure, tables, findings)


def vet_blank_outcomes(
    schema: Schema, columns: Sequence[Mapping[str, Floats]], titles: list[str], findings: Findings
) -> None:
    """Blanks count as lost outcomes, but files often leave one where nothing happened."""
    outcome, name = schema.outcome, schema.outcome.name
    for own, title in zip(columns, titles, strict=True):
        blank = np.isnan(values := own["outcome"])
        if blank.sum() < _ENOUGH or name in schema.roles.trusted:
            continue
        if outcome.is_censored:
            spared, struck = own["event"] == 0, own["event"] > 0
            if 2 * blank[spared].sum() <= spared.sum() or 4 * blank[struck].sum() > struck.sum():
                continue
            mend = "for most of the censored, who would be left out. Give when each was last seen"
        elif isinstance(outcome, NonNegative):
            seen, rows = np.unique(values[~blank], return_counts=True)
            # Counts that start at their commonest value, one, have lost their zeros.
            cut_off = outcome.is_whole and seen[:1].tolist() == [1] and rows.argmax() == 0
            if 0 in seen or not (cut_off or blank.mean() > 0.5):
                continue
            mend = f"in {blank.sum():,} rows, and never 0. If a blank means none, pass"
            mend += f" recode={{{name!r}: {{'': 0}}}}"
        else:
            continue
        unknown = f"if those outcomes are unknown, pass trusted=[{name!r}]."
        message = f"The outcome {name!r} of {title} is blank {mend}; {unknown}"
        findings.refuse("blank_outcome", message, name)
        return


def _numbers(schema: Schema, table: Table) -> Floats | None:
    levels = schema.outcome.levels
    if any(isinstance(level, str) for level in levels):
        return None
    return np.array(levels, float)[table.outcome.astype(int)] if levels else table.outcome


def _far_row(table: Table, tables: Sequence[Table]) -> int | None:
    """A small table cannot show how long its tail is, so then the other table's helps."""
    helpers = [other for other in tables if other is not table and len(table) < _SMALL]
    centred = [each.outcome - np.median(each.outcome) for each in (table, *helpers)]
    for values in (centred[0], np.concatenate(centred))[: len(centred)]:
        if (far := far_row(values, _FAR)) and far[0] < len(table):
            return far[0]
    return None


def _gap_codes(outcome: Floats) -> list[Label]:
    """Also a few zeros well below a measurement that is never small, such as a blood pressure."""
    distinct, counts = np.unique(outcome, return_counts=True)
    rare_zero = len(distinct) > _ENOUGH and distinct[0] == 0 and counts[0] <= 0.05 * len(outcome)
    apart = rare_zero and 2 * distinct[1] > distinct[-1] - distinct[1]
    return gap_codes(distinct, counts) or ([0] if apart else [])


def _total_row(raw: RawTable, outcome: Floats) -> tuple[int, str] | None:
    """A row marked as a total or mean: among ids or numbers, or with the sum or the mean of the
    rows above it."""
    for place, rows, among_ids in marked_as_totals(raw):
        above = outcome[: rows[0]]
        adds_up = len(above) > 2 and np.ptp(above) > 0 and outcome[rows[0]] not in above
        sums = [above.sum(), above.sum() / max(len(above), 1)]
        if among_ids or (adds_up and np.isclose(outcome[rows[0]], sums, rtol=1e-3).any()):
            return int(rows[0]), str(raw.frame.iloc[rows[0], place])
    return None


def _vet_exposure_units(name: str, tables: Sequence[Table], findings: Findings) -> None:
    """Longer follow-up brings more events at the same rate. Smaller units bring a lower rate."""
    exposures = [float(np.average(t.extras["exposure"], weights=t.weights)) for t in tables]
    events = [(table.outcome @ table.weights + 1) / table.weights.sum() for table in tables]
    longer = int(np.argmax(exposures))
    stretch = exposures[longer] / max(exposures[1 - longer], 1e-300)
    if stretch > _OTHER_UNITS * max(events[longer] / events[1 - longer], 1.0):
        findings.refuse(
            "other_units",
            f"The exposure {name!r} averages {exposures[0]:.3g} in the observational table and "
            f"{exposures[1]:.3g} in the trial, and the events do not differ to match. Give both "
            f"the same units or, if they have them, pass trusted=[{name!r}].",
            name,
        )


def _vet_units(name: str, tables: Sequence[Table], findings: Findings) -> None:
    """Other units scale both the size and the spread of the values; bias only shifts them."""
    sizes, spreads, ranges = [], [], []
    for table in tables:
        rows = np.flatnonzero(table.outcome)  # zero is the same in any units
        rows = rows[:: 1 + len(rows) // 20_000]
        if len(rows) < _ENOUGH:
            return
        outcome, arm = table.outcome[rows], table.arm[rows]
        centres = {code: np.median(outcome[arm == code]) for code in np.unique(arm).tolist()}
        within = outcome - np.array([centres.get(code, 0.0) for code in range(arm.max() + 1)])[arm]
        sizes.append(np.median(np.abs(outcome)))
        spreads.append(np.quantile(np.abs(within), 0.8))
        ranges.append(np.quantile(outcome, [0.05, 0.95]))
    larger = int(np.argmax(sizes))
    apart = max(low for low, _ in ranges) > min(high for _, high in ranges)
    factor = 1.5 if apart else _OTHER_UNITS
    if (
        sizes[larger] > factor * sizes[1 - larger]
        and spreads[larger] > factor * spreads[1 - larger]
    ):
        findings.refuse(
            "other_units",
            f"The outcome {name!r} is typically {sizes[0]:.3g} in size in the observational table "
            f"and {sizes[1]:.3g} in the trial, and its spread differs likewise. Give both the same "
            f"units or, if they have them, pass trusted=[{name!r}].",
            name,
        )
    elif apart:
        findings.warn("other_units.outcome", name)
