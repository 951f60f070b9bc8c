"""Whether the tables agree, in plain words."""

import math

from trialfuse.fusion.hypotheses import HYPOTHESES, prior_weights
from trialfuse.report.borrowing_text import (
    rejected,
)
from trialfuse.report.layout import about
from trialfuse.report.wording import (
    amount,
    arm_name,
    compared,
    control_name,
    difference_row,
    limits_in_words,
    quantity,
)
from trialfuse.results.fit import FitRecord

_STRONG_EVIDENCE = 10  # a fall in a probability, by Jeffreys's scale


def verdict_sentences(record: FitRecord, source: str = "") -> str:
    """`source` names one of several, whose own `record` this is."""
    label, found = record.verdict.label, record.verdict.leading
    margin = amount(record, found.margin)
    data = f"data of “{source}”" if source else "observational data"
    opening = {
        "conflict": f"The {data} conflict with the trial, so do not read them causally.",
        "consistent": f"The {data} are consistent with the trial.",
        "inconclusive": f"Whether the {data} agree with the trial is inconclusive.",
    }[label]
    if found.against is None:
        opening += " They hold one arm only, so their own effect is not estimable."
    other_scale = record.description.schema.outcome.headline.is_ratio  # than the headline's
    limits = f"95% interval: {limits_in_words(record, found.lower, found.upper)}"
    if label == "consistent":
        limits = f"90% interval: {limits_in_words(record, found.lower_90, found.upper_90)}"
    gap = (
        f"Their estimate of {compared(record, found)} is"
        f" {amount(record, abs(found.bias), unit=not other_scale)}"
        f" {'higher' if found.bias > 0 else 'lower'} than the trial's anchored estimate"
        f"{f', in {quantity(record)}' * other_scale}"
        f" ({limits})."
    )
    if other_scale and control_name(record) == arm_name(record, found.against):
        theirs, ours = (
            amount(record, difference_row(record, name, found.arm).estimate, True, False)
            for name in ("observational", "anchored")
        )
        gap += f" On that scale the two effects are {theirs} and {ours}."
    closing = {
        "conflict": "Hidden confounding, or different people or measurements, could cause this.",
        "consistent": f"A bias larger than the margin, {margin}, is ruled out.",
        "inconclusive": "Biases outside that interval are ruled out; those inside it are not.",
    }[label]
    if rejected(record) and source:
        closing += " They are set aside: predictions take nothing about the treatment from them."
    elif rejected(record):
        closing += " Predictions therefore take the treatment's effect from the trial alone."
    elif _differ_otherwise(record):
        closing += (
            " That is about this average only: the tables do differ in some other way, such as how"
            " the covariates act or how much the outcome varies."
        )
    return f"{opening} {gap} {closing}"


def limit_sentences(record: FitRecord) -> str:
    found = record.verdict.leading
    if not math.isfinite(found.detectable):
        return "With only one person in an arm, this trial could have missed any bias."
    smaller = found.margin if record.verdict.label == "consistent" else math.inf
    detectable = amount(record, min(found.detectable, smaller))
    text = f"This trial could easily have missed a bias smaller than {detectable}."
    if record.verdict.label != "inconclusive":
        return text
    goal = f"To show that any bias is within {amount(record, found.margin)}"
    if found.trial_size_needed is None:
        return f"{text} {goal} would take more observational data as well as a larger trial."
    return f"{text} {goal} would take a trial of about {about(found.trial_size_needed)} people."


def _differ_otherwise(record: FitRecord) -> bool:
    """Whether the trial tells against one set of parameters, though the verdict sees no gap."""
    same = record.hypotheses["probability"][record.hypotheses["hypothesis"] == HYPOTHESES[0].name]
    prior = prior_weights(record.options)[0] * (record.options.borrowing == "adaptive")
    return record.verdict.label != "conflict" and same.sum() < prior / _STRONG_EVIDENCE
