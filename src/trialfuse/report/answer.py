"""The answer in plain words: sentences that a clinician can read."""

import math
from collections.abc import Sequence
from typing import Any

from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.report.benefit_text import who_sentences
from trialfuse.report.borrowing_text import (
    borrowing_sentences,
    rejected,
)
from trialfuse.report.design_text import design_sentences, randomization
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import listing, number
from trialfuse.report.text import boundary_sentence
from trialfuse.report.verdict_text import limit_sentences, verdict_sentences
from trialfuse.report.wording import (
    amount,
    arm_name,
    control_name,
    difference_row,
    limits_in_words,
    quantity,
)
from trialfuse.results.fit import FitRecord, Leader
from trialfuse.results.thresholds import worst_acceptable


def headline_rows(record: FitRecord, estimator: str) -> list[Any]:
    """For each arm its headline effect; of an unordered outcome, the level that moves most."""
    effects = record.effects
    rows = effects[
        (effects["estimator"] == estimator) & (effects["measure"] == effects["measure"][0])
    ]
    anchored = effects[
        (effects["estimator"] == "anchored") & (effects["measure"] == effects["measure"][0])
    ]
    sizes = anchored["estimate"].abs().fillna(0.0).set_axis(rows.index)
    return list(rows.loc[sizes.groupby(rows["arm"], sort=False).idxmax()].itertuples())


def _effect_phrase(record: FitRecord, row: Any) -> str:
    outcome = record.description.schema.outcome
    if outcome.headline.is_ratio:
        estimate, lower, upper = (
            number(value).replace("inf", "infinity")
            for value in (row.estimate, row.lower, row.upper)
        )
        return (
            f"multiplies {outcome.ratio_subject} by {estimate} (95% interval: {lower} to {upper})"
        )
    return _difference_phrase(record, row)


def _difference_phrase(record: FitRecord, row: Any) -> str:
    subject = quantity(record, getattr(row, "level", None))
    limits = f"(95% interval: {limits_in_words(record, row.lower, row.upper)})"
    if row.estimate == 0:
        return f"does not change {subject} {limits}"
    outcome = record.description.schema.outcome
    unit = not outcome.unit.endswith(f"scale of {outcome.name}")  # which the subject has named
    return (
        f"{'raises' if row.estimate > 0 else 'lowers'} {subject} by"
        f" {amount(record, abs(row.estimate), unit=unit)} {limits}"
    )


def _judgement(record: FitRecord, row: Any) -> str:
    outcome, better = record.description.schema.outcome, record.options.direction
    nothing = float(outcome.headline.is_ratio)
    if not (row.lower > nothing or row.upper < nothing):
        return " The data are also compatible with no effect."
    if better is None or not outcome.is_ordered:
        return ""
    return f" That is a {'benefit' if (row.lower > nothing) == (better == 'higher') else 'harm'}."


def _noninferiority(record: FitRecord, row: Any) -> str:
    outcome = record.description.schema.outcome
    if (worst := worst_acceptable(record.options, outcome)) is None:
        return ""
    is_ratio = outcome.headline.is_ratio
    limit = math.exp(worst) if is_ratio else worst
    loss = f"a ratio of {number(limit)}" if is_ratio else f"a loss of {amount(record, abs(limit))}"
    if row.lower > limit if worst < 0 else row.upper < limit:
        return f" It is non-inferior: the interval rules out {loss}."
    return f" Non-inferiority is not shown: the interval does not rule out {loss}."


def _as_difference(record: FitRecord, arm: object) -> str:
    if not record.description.schema.outcome.headline.is_ratio:
        return ""
    row = difference_row(record, "anchored", arm)
    return f" As a difference, it {_difference_phrase(record, row)}."


def _leader_sentences(record: FitRecord, found: Leader) -> str:
    arms = record.description.schema.arm_count
    rank = "best" if record.options.better else "highest" if found.highest else "lowest"
    name, allowing = arm_name(record, found.arm), f"allowing for the choice among {arms} arms"
    opening = f"The {rank} arm for {quantity(record)}"
    if not found.rivals:
        return (
            f"{opening} is {name}, by {amount(record, found.lead)}. Every other is ruled out with"
            f" 95% confidence, {allowing}."
        )
    rivals = listing([arm_name(record, arm) for arm in found.rivals])
    doubt = f"{rivals} cannot" if len(found.rivals) < arms - 1 else "no other arm can"
    return (
        f"{opening} may be {name}, which leads by {amount(record, found.lead)}. That is not"
        f" settled: {doubt} be ruled out with 95% confidence, {allowing}."
    )


def _compliers(record: FitRecord) -> list[str]:
    if record.compliers is None:
        return []
    rows = record.compliers[record.compliers["estimator"] == "anchored"].dropna(subset="estimate")
    if not len(rows):
        return ["Being assigned the treatment did not make more people take it."]
    row = max(rows.itertuples(), key=lambda each: abs(each.estimate))
    return [
        f"Among compliers, who take whichever arm they are assigned, taking"
        f" {arm_name(record, row.arm)} {_difference_phrase(record, row)}. That assumes that"
        " assignment acts only through what is taken, and makes no one do the opposite."
    ]


def effect_paragraphs(record: FitRecord) -> list[str]:
    """The headline effect: one paragraph for two arms, and one more for each arm of several."""
    opening, rows = (
        f"Compared with {control_name(record)}, the best",
        headline_rows(record, "anchored"),
    )
    arms = [
        f"{arm_name(record, row.arm)} {_effect_phrase(record, row)}.{_judgement(record, row)}"
        + _noninferiority(record, row)
        for row in rows
    ]
    holds = ", so it holds even if the observational data are confounded"
    closing = (
        f"This is the average over {record.population}. It rests on {randomization(record)}"
        f"{'' if record.description.alone else holds}."
    )
    closing = " ".join([closing, *design_sentences(record)])
    if not record.description.schema.outcome.is_ordered:
        closing += " The level named is the one that moved most; its interval ignores that choice."
    if len(arms) == 1:
        other_scale = _as_difference(record, rows[0].arm)
        return [f"{opening} estimate is that {arms[0]}{other_scale} {closing}", *_compliers(record)]
    closing += " Each arm's own interval is not adjusted for the number of arms."
    leaders = [_leader_sentences(record, each) for each in record.leaders]
    return [*leaders, f"{opening} estimates are these.", *arms, closing]


def _source_paragraphs(record: FitRecord) -> list[str]:
    found = []
    for name, source in record.sources.items():
        share = f" Their share in the predictions is {source.share:.0%}"
        share += ", for how the covariates act." if rejected(source.fit) else "."
        shown = source.share >= 0.005 and record.options.borrowing != "none"
        found.append(verdict_sentences(source.fit, name) + share * shown)
    return found


def context_paragraphs(record: FitRecord) -> list[str]:
    """What the observational table adds, and how far it can be trusted."""
    if record.description.alone:
        return [
            boundary_sentence(record.boundary, record.description),
            "There is no observational table. The one table was read as a randomized trial, and"
            " predictions come from it alone.",
        ]
    return [
        boundary_sentence(record.boundary, record.description),
        *(_source_paragraphs(record) or [verdict_sentences(record), limit_sentences(record)]),
        borrowing_sentences(record),
    ]


@for_readers
def answer(record: FitRecord, curves: Sequence[Curve]) -> list[str]:
    """The opening paragraphs."""
    who = who_sentences(record, curves)
    return [*effect_paragraphs(record), who, *context_paragraphs(record)]
