"""The effect under an assumed bias of the registry or of the drop-outs, in plain words."""

import numpy as np
import pandas as pd

from trialfuse.analyses.sensitivity.assumed_bias import BiasLine, BiasRecord
from trialfuse.analyses.subgroups.curves import followed_level
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import page, paragraph, table
from trialfuse.report.wording import (
    amount,
    arm_name,
    compared,
    in_percent,
    quantity,
    scale,
    with_interval,
)
from trialfuse.results.fit import FitRecord

_CONCLUSIONS = {"higher": "a rise", "lower": "a fall", "unclear": "no clear change"}


def leading_lines(record: FitRecord, found: BiasRecord) -> list[BiasLine]:
    """Of an unordered outcome, those of the level that treatment moves most."""
    return [line for line in found.lines if line.level == followed_level(record)]


def _turning(record: FitRecord, line: BiasLine) -> str:
    if not line.turning_points or abs(line.turning_points[0]) > 2 * line.reach:
        return "No possible bias changes that conclusion."
    point = line.turning_points[0]
    beyond = line.conclusion(point + np.sign(point) * 1e-6 * line.half_width / abs(line.slope))
    return (
        f"That becomes {_CONCLUSIONS[beyond]} at a bias of {amount(record, point, signed=True)},"
        f" which the trial {'rules out' if line.ruled_out(point) else 'does not rule out'}."
    )


def _allowed(record: FitRecord, line: BiasLine) -> str:
    ends = line.measured.lower, line.measured.upper
    lower, upper = amount(record, ends[0], True, False), amount(record, ends[1], True)
    text = f"The trial allows biases from {lower} to {upper}."
    if (first := line.conclusion(ends[0])) == line.conclusion(ends[1]):
        return f"{text} All of them give the same conclusion: {_CONCLUSIONS[first]}."
    return f"{text} They do not all give the same conclusion."


def line_sentences(record: FitRecord, line: BiasLine) -> str:
    effect = with_interval(record, line.at(np.zeros(1))[0])
    doubt = " which the trial rules out," * line.ruled_out(0.0)
    return (
        f"If the observational estimate of {compared(record, line.measured)} had no bias,{doubt}"
        f" {arm_name(record, line.arm)} would change {quantity(record, line.level)} by"
        f" {effect}{' percentage points' * in_percent(record)}: {_CONCLUSIONS[line.conclusion()]}."
        f" {_turning(record, line)} {_allowed(record, line)} The anchored estimate,"
        f" {with_interval(record, line.anchored)}, assumes nothing about the bias."
    )


@for_readers
def bias_paragraphs(record: FitRecord, found: BiasRecord) -> list[str]:
    return [line_sentences(record, line) for line in leading_lines(record, found)] + [
        f"The observational table holds neither {arm_name(record, arm)} nor the control, so no"
        " bias is assumed for that effect."
        for arm in found.untouched
    ]


def bound_sentences(record: FitRecord, line: BiasLine) -> str:
    subject = f"{quantity(record, line.level)} under {arm_name(record, line.arm)}"
    assert line.averaged is not None
    if np.isnan(bound := line.largest_bound):
        return f"Even with no bias at all, there would be no clear change in {subject}."
    change = _CONCLUSIONS["higher" if line.averaged.within(0.0)[0] > 0 else "lower"]
    if np.isinf(bound):
        return f"There is {change} in {subject} under every bound on the bias."
    if line.contradicted(bound):
        return (
            f"It would take a bound that the trial contradicts, {amount(record, bound)} or less, to"
            f" show {change} in {subject}."
        )
    return (
        f"There is {change} in {subject} if you can vouch that the bias is at most"
        f" {amount(record, bound)}, in either direction."
    )


@for_readers
def bound_paragraphs(record: FitRecord, found: BiasRecord) -> list[str]:
    return [bound_sentences(record, line) for line in leading_lines(record, found) if line.averaged]


def _table(record: FitRecord, title: str, frame: pd.DataFrame) -> str:
    shown = frame[frame["level"] == followed_level(record)] if "level" in frame else frame
    amounts = shown.columns.intersection(["bias", "max_bias", "estimate", "lower", "upper"])
    shown = shown.assign(**{name: shown[name] * scale(record) for name in amounts})
    title += ", with 95% limits" + ", in percentage points" * in_percent(record)
    return table(title, shown) if len(shown) else ""


@for_readers
def bias_text(record: FitRecord, found: BiasRecord, bounds: pd.DataFrame) -> str:
    known = "The fused effect if the bias (observational minus true) were known"
    return page(
        [
            *map(paragraph, bias_paragraphs(record, found)),
            _table(record, known, found.table),
            *map(paragraph, bound_paragraphs(record, found)),
            _table(record, "The fused effect if the bias were at most so large", bounds),
        ]
    )


@for_readers
def dropout_paragraphs(record: FitRecord, dropout: pd.DataFrame) -> list[str]:
    """For each arm, what the people without an outcome would have to be like."""
    level, paragraphs = followed_level(record), []
    shown = dropout[dropout["level"] == level] if "level" in dropout else dropout
    for arm, rows in shown.groupby("arm", sort=False) if len(shown) else ():
        ways = [
            f"{amount(record, abs(row.shift))} {'higher' if row.shift > 0 else 'lower'} in the"
            f" {row.share:.0%} who are missing under {arm_name(record, row.dropouts_of)}"
            + " (more than is possible)"
            * (not row.possible)
            for row in rows.itertuples()
            if np.isfinite(row.shift)
        ]
        if ways:
            paragraphs.append(
                f"Under {arm_name(record, arm)} the trial shows"
                f" {_CONCLUSIONS[rows['conclusion'].iloc[0]]}."
                f" For that to change, {quantity(record, level)} would have to be, beside that of"
                f" like people who stayed, {', or '.join(ways)}."
            )
    return paragraphs
