"""The flow of participants, and what each arm's people were like."""

import pandas as pd

from trialfuse.analyses.participants import MISSING, OTHER, QUARTILES
from trialfuse.analyses.summaries import Summaries
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.report.html import Block, Cell, Flow, Folded, Grid, Text
from trialfuse.report.layout import measured
from trialfuse.report.wording import arm_name, with_unit
from trialfuse.results.fit import FitRecord

_OPEN_COVARIATES = 5
_WITHHELD = "–"
_ARM_FACTS = {"clusters": "in {:,.0f} clusters", "as_assigned": "{:,.0f} took it as assigned"}


def _flow(record: FitRecord, arms: pd.DataFrame) -> Flow:
    """A model of format 1 has no `arms`."""
    count, schema = record.description.counts["trial"], record.description.schema
    noun = "rows" if count.people or schema.roles.weights else "people"
    randomized = count.used + sum(count.without_outcome_by_arm)
    steps = [[f"{randomized:,} {noun} randomized", *[record.population] * (noun == "rows")]]
    if left_out := count.read - randomized:
        steps.insert(0, [f"{count.read:,} rows read", f"{left_out:,} had no arm or no weight"])
    branches = []
    for place, arm in enumerate(schema.arm_labels):
        used, lost = count.used_by_arm[place], count.without_outcome_by_arm[place]
        facts = [
            text.format(arms[name][place]) for name, text in _ARM_FACTS.items() if name in arms
        ]
        given = [arm_name(record, arm), f"{used + lost:,} assigned", *facts]
        seen = f"{used:,} {'followed up' if schema.outcome.is_censored else 'with an outcome'}"
        branches.append([given, [seen, *[f"{lost:,} without an outcome"] * bool(lost)]])
    return Flow(steps, branches)


def _cell(row: pd.Series) -> Cell:
    if row["group"] is None:
        median, *quartiles = map(measured, row[QUARTILES])
        return _WITHHELD if pd.isna(row["median"]) else (median, "({} to {})".format(*quartiles))
    return _WITHHELD if pd.isna(row["people"]) else f"{row['people']:,.0f} ({row['share']:.0%})"


def _is_level(group: object) -> bool:
    return not (isinstance(group, tuple) or group in (None, OTHER, MISSING))


def _levels(group: object) -> str:
    pooled = group if isinstance(group, tuple) else (group,)
    return " or ".join(str(each) if _is_level(each) else str(each)[1:-1] for each in pooled)


def _rows(record: FitRecord, name: str, frame: pd.DataFrame) -> list[list[Cell]]:
    """The first of two levels goes without saying."""
    groups, rows = list(dict.fromkeys(frame["group"])), []
    is_pair = len(groups) == 2 and all(_is_level(group) for group in groups)
    for group in groups[is_pair:]:
        title = with_unit(record, name) if group is None else f"{name}: {_levels(group)}"
        rows.append([title, *(_cell(row) for _, row in frame.iterrows() if row["group"] == group)])
    return rows


def _baseline(record: FitRecord, baseline: pd.DataFrame) -> list[Block]:
    parts = [_rows(record, str(n), each) for n, each in baseline.groupby("covariate", sort=False)]
    header = ["Characteristic", *(arm_name(record, arm) for arm in dict.fromkeys(baseline["arm"]))]
    first, rest = (
        [row for part in some for row in part]
        for some in (parts[:_OPEN_COVARIATES], parts[_OPEN_COVARIATES:])
    )
    caption = "At baseline: the median (quartiles), or the number (percent)"
    blocks: list[Block] = [Grid(caption, header, first)]
    if rest:
        more = len(parts) - _OPEN_COVARIATES
        blocks.append(Folded(f"More characteristics ({more})", [Grid(caption, header, rest)]))
    if any(_WITHHELD in row for row in first + rest):
        note = f"A dash withholds a count under {FEWEST_PEOPLE}, or one that would give it away."
        blocks.append(Text(note, "note"))
    return blocks


def participant_blocks(found: Summaries) -> list[Block]:
    baseline = _baseline(found.record, found.baseline) if len(found.baseline) else []
    return [_flow(found.record, found.arms), *baseline]
