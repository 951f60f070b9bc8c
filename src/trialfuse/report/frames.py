"""A fit's results as named frames, for a spreadsheet or for further work."""

from dataclasses import asdict

import pandas as pd

from trialfuse.analyses.sensitivity.assumed_bias import bound_table
from trialfuse.analyses.sources import stacked
from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.report.source_text import sources_frame
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description


def data_tables(description: Description) -> dict[str, pd.DataFrame]:
    counts = [{"table": table, **asdict(count)} for table, count in description.counts.items()]
    findings = [(each.severity, each.message) for each in description.anonymous().findings]
    return {
        "row_counts": pd.DataFrame(counts),
        "findings": pd.DataFrame(findings, columns=["severity", "message"]),
    }


def boundary_tables(record: BoundaryRecord) -> dict[str, pd.DataFrame]:
    return {"covariates": record.terms.reset_index(), "subsets": record.models.copy()}


def _curve_table(curves: tuple[Curve, ...], description: Description, change: bool) -> pd.DataFrame:
    schema = description.schema
    rows = [
        (curve.covariate, value, label, *limits)
        for curve in curves
        for arm, label in enumerate(schema.arm_labels)
        if not (change and arm == schema.control)
        for value, limits in zip(
            curve.values, (curve.effects if change else curve.means)[arm].tolist(), strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["covariate", "value", "arm", "estimate", "lower", "upper"])


def _validation_tables(found: ValidationRecord) -> dict[str, pd.DataFrame]:
    frames = {
        "validation": found.losses,
        "calibration": found.calibration,
        "policies": found.policies,
    }
    return {name: frame.copy() for name, frame in frames.items() if frame is not None}


def fit_tables(found: Summaries) -> dict[str, pd.DataFrame]:
    record, checked = found.record, found.validation
    splits = {split.covariate or "(prognosis)": split.effects for split in found.subgroups}
    subgroups = pd.concat(splits, names=["by"]).reset_index("by") if splits else pd.DataFrame()
    frames = {
        "effects": record.effects.copy(),
        "arm_means": record.arm_means.copy(),
        **boundary_tables(record.boundary),
        "curves": _curve_table(found.curves, record.description, change=False),
        "modifiers": _curve_table(found.modifiers, record.description, change=True),
        "subgroups": subgroups.reset_index(drop=True),
        "arms": found.arms.copy(),
        "baseline": found.baseline.copy(),
        "tests": found.tests.copy(),
        "dropout": found.dropout.copy(),
        **({} if isinstance(checked, Unavailable) else _validation_tables(checked)),
    }
    for policy in found.shown_policies[:1]:
        frames |= {"policy": policy.value.copy(), "qini": policy.targeting.curve.copy()}
    if record.medians is not None:
        frames |= {"medians": record.medians.copy(), "follow_up": found.follow_up.copy()}
    if not found.sources:
        return frames if record.description.alone else frames | _source_tables(found)
    each = {name: _source_tables(source) for name, source in found.sources.items()}
    for title in next(iter(each.values())):
        frames[title] = stacked({name: tables[title] for name, tables in each.items()})
    counts = {
        name: data_tables(fit.description)["row_counts"][:1]
        for name, fit in record.by_source.items()
    }
    return frames | {"sources": sources_frame(record), "source_rows": stacked(counts)}


def _source_tables(found: Summaries) -> dict[str, pd.DataFrame]:
    record, populations = found.record, found.record.populations
    return {
        "bias": pd.DataFrame(map(asdict, record.verdict.comparisons)),
        "hypotheses": record.hypotheses.copy(),
        "adjustment_sets": found.adjustment_sets.copy(),
        "sensitivity": found.sensitivity.table.copy(),
        "bounds": bound_table(found.sensitivity.lines),
        "populations": pd.DataFrame(
            {"covariate": populations.covariates, "difference": populations.differences}
        ),
    }
