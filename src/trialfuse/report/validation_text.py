"""Cross-validation in plain words."""

import math
from typing import Any

import pandas as pd

from trialfuse.analyses.policy.terms import why_no_policy
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import listing, number, page, paragraph, percent, table
from trialfuse.report.policy_text import gain_sentence
from trialfuse.report.wording import amount, arm_name, followed, in_percent, scale
from trialfuse.results.fit import FitRecord

METHOD_TITLES = {
    "fused": "this fit",
    "trial": "the trial alone",
    "pooled": "pooling",
    "observational": "the observational table alone",
}


def _against(row: Any) -> str:
    if row.lower > 0 or row.upper < 0:
        return "better than" if row.lower > 0 else "worse than"
    return "within noise of"


def borrowing_gain(found: ValidationRecord) -> str:
    """What the observational table bought for predictions. Empty if nothing was borrowed."""
    trial: Any = next((row for row in found.losses.itertuples() if row.method == "trial"), None)
    if trial is None:
        return ""
    excess, error = (
        100 * each / (trial.loss or 1) for each in (trial.excess, trial.standard_error)
    )
    opening = {
        "better than": "Borrowing helped",
        "worse than": "Borrowing hurt",
        "within noise of": "The trial cannot tell whether borrowing helped",
    }[_against(trial)]
    return (
        f"{opening}: the {found.loss} was {number(abs(excess), 2)}%"
        f" {'lower' if excess > 0 else 'higher'} than from the trial alone (standard error"
        f" {number(error, 2)}%)."
    )


def loss_sentences(found: ValidationRecord) -> str:
    rivals: dict[Any, Any] = {row.method: row for row in found.losses.iloc[1:].itertuples()}
    text = (
        f"Each of the trial's {found.people:,.0f} people was predicted without their own outcome,"
        f" in {found.folds} folds."
    )
    text += f" {borrowing_gain(found) or 'This fit borrows nothing.'}"
    rivals.pop("trial", None)
    others = [
        f"{_against(row)} {METHOD_TITLES[name]}"
        + f" (by {number(100 * abs(row.excess) / (row.loss or 1), 2)}%)"
        * ("noise" not in _against(row))
        for name, row in rivals.items()
    ]
    if others:
        text += f" Its predictions were {listing(others)}."
    if "observational" not in rivals and len(found.losses) > 1:
        text += " The observational table lacks an arm, so it is not scored alone."
    return text


def calibration_sentences(record: FitRecord, found: ValidationRecord) -> str:
    missed = [
        f"too {'high' if row['predicted'] > row['upper'] else 'low'} under"
        f" {arm_name(record, row['arm'])}, by"
        f" {amount(record, abs(row['predicted'] - row['observed']))}"
        for row in found.calibration_by_arm.to_dict("records")
        if not row["lower"] <= row["predicted"] <= row["upper"]
    ]
    level = listing(missed) or "within noise of what happened in each arm"
    text = f"On average, predictions of {followed(record)} were {level}."
    slope, lower, upper = found.slope
    if math.isnan(slope):
        return f"{text} They or the outcomes vary too little within an arm for a calibration slope."
    meaning = "" if lower <= 1 <= upper else f": they are too {'timid' if lower > 1 else 'extreme'}"
    return (
        f"{text} Their calibration slope is {slope:.2f} (95% interval: {lower:.2f} to {upper:.2f}),"
        f" where 1 is ideal{meaning}."
    )


def policy_sentences(record: FitRecord, found: ValidationRecord) -> str:
    if found.policies is None:
        return why_no_policy(record.description.schema, record.options)
    arms: list[Any] = found.policies.iloc[1:].to_dict("records")
    given = listing(
        [f"{arm_name(record, r['arm'])} to {percent(r['share'])}" for r in arms if r["share"]]
    )
    compared = [
        gain_sentence(record, _policy_name(record, row["arm"]), row)
        for row in arms
        if row["share"] < 1 - 1e-9
    ]
    return " ".join([f"Treating by predicted benefit gives {given} of these people.", *compared])


@for_readers
def validation_paragraphs(record: FitRecord, found: ValidationRecord) -> list[str]:
    return [
        loss_sentences(found),
        calibration_sentences(record, found),
        policy_sentences(record, found),
    ]


def _policy_name(record: FitRecord, arm: object) -> str:
    return "by benefit" if arm is None else f"everyone {arm_name(record, arm)}"


@for_readers
def validation_text(record: FitRecord, found: ValidationRecord) -> str:
    unit = ", in percent" * in_percent(record)
    losses = found.losses.assign(method=found.losses["method"].map(METHOD_TITLES))
    groups = (found.calibration * scale(record)).assign(people=found.calibration["people"])
    tables = [
        table(f"Held-out {found.loss} (lower is better), and its excess over this fit's", losses),
        table(f"Calibration: {followed(record)}{unit}, by group of predictions", groups, people=0),
    ]
    if found.policies is not None:
        values: pd.DataFrame = found.policies[["estimate", "lower", "upper"]] * scale(record)
        values.insert(0, "policy", [_policy_name(record, arm) for arm in found.policies["arm"]])
        tables.append(table(f"Value: {followed(record)}{unit}, under each policy", values))
    return page([*map(paragraph, validation_paragraphs(record, found)), *tables])
