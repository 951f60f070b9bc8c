"""The answer in plain words: sentences that a clinician can read."""

import math
from typing import Any

from trialfuse.fusion.hypotheses import HYPOTHESES, prior_weights
from trialfuse.fusion.verdict import Comparison
from trialfuse.report.borrowing_text import assumption, from_format_1, width_change
from trialfuse.report.design_text import design_sentences, randomization
from trialfuse.report.layout import listing, number, rounded
from trialfuse.report.text import boundary_sentence
from trialfuse.results.fit import FitRecord, Leader
from trialfuse.results.thresholds import worst_acceptable

_STRONG_EVIDENCE = 10  # a fall in a probability, by Jeffreys's scale


def in_percent(record: FitRecord) -> bool:
    return record.description.schema.outcome.in_percent


def scale(record: FitRecord) -> float:
    """What the outcome is multiplied by when it is shown."""
    return 100.0 if in_percent(record) else 1.0


def _typical_error(record: FitRecord) -> float:
    """Of a difference between arms."""
    if record.judged:
        return record.judged.leading.standard_error
    return math.sqrt(2) * record.arm_means["standard_error"].max()


def estimators_in(record: FitRecord) -> list[str]:
    """The headline's first. A trial alone has no fused or observational estimate."""
    return list(record.effects["estimator"].unique())


def model_name(record: FitRecord) -> str:
    return "model" if record.description.alone else "fused model"


def amount(record: FitRecord, value: float, signed: bool = False, unit: bool = True) -> str:
    """A value in the outcome's units, with the decimals that the trial's precision supports."""
    schema, error = record.description.schema, _typical_error(record) * scale(record)
    places = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else 2
    size = rounded(value * scale(record), max(places, int(in_percent(record))))
    return "+" * int(signed and value > 0) + size + schema.outcome.unit * unit


def _about(count: float) -> str:
    """Two significant digits."""
    return f"{round(count, 1 - int(math.log10(max(count, 10)))):,.0f}"


def _limits(record: FitRecord, lower: float, upper: float) -> str:
    """An interval in words, since `lowers by 8 (-13 to -4)` reads as a double negative."""
    if not math.isfinite(upper - lower):
        return "unbounded"
    low, high = (amount(record, abs(limit), unit=False) for limit in (lower, upper))
    if lower < 0 < upper:
        return f"{low} lower to {high} higher"
    return f"{low} to {high} higher" if upper > 0 else f"{high} to {low} lower"


def arm_name(record: FitRecord, label: object) -> str:
    treatment = record.description.schema.treatment
    assert treatment is not None
    stated = treatment.having(label)
    is_phrase = any(" " in str(level) for level in treatment.levels)  # and so speaks for itself
    return f"“{label}”" if is_phrase and stated.endswith(f" = {label}") else stated


def control_name(record: FitRecord) -> str:
    schema = record.description.schema
    return arm_name(record, schema.arm_labels[schema.control])


def quantity(record: FitRecord, level: object = None) -> str:
    """What a difference is a difference in. An unordered outcome needs its `level`."""
    return record.description.schema.outcome.quantity(level)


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
    if row.estimate == 0:
        return f"does not change {subject} (95% interval: {_limits(record, row.lower, row.upper)})"
    outcome = record.description.schema.outcome
    unit = not outcome.unit.endswith(f"scale of {outcome.name}")  # which the subject has named
    return (
        f"{'raises' if row.estimate > 0 else 'lowers'} {subject} by"
        f" {amount(record, abs(row.estimate), unit=unit)}"
        f" (95% interval: {_limits(record, row.lower, row.upper)})"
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


def _difference(record: FitRecord, estimator: str, arm: object) -> Any:
    """The row of an ordered outcome's effect on the scale of predictions and biases."""
    rows, name = record.effects, record.description.schema.outcome.difference().name
    rows = rows[(rows["estimator"] == estimator) & (rows["measure"] == name) & (rows["arm"] == arm)]
    return next(rows.itertuples())


def _as_difference(record: FitRecord, arm: object) -> str:
    if not record.description.schema.outcome.headline.is_ratio:
        return ""
    return (
        f" As a difference, it {_difference_phrase(record, _difference(record, 'anchored', arm))}."
    )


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


def compared(record: FitRecord, found: Comparison) -> str:
    outcome = record.description.schema.outcome.column
    level = "" if found.level is None else f" for {outcome.having(found.level)}"
    if found.against is None:
        return f"the outcome under {arm_name(record, found.arm)}{level}"
    against = arm_name(record, found.against)
    other = "" if against == control_name(record) else f" against {against}"
    return f"the effect of {arm_name(record, found.arm)}{other}{level}"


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
    limits = f"95% interval: {_limits(record, found.lower, found.upper)}"
    if label == "consistent":
        limits = f"90% interval: {_limits(record, found.lower_90, found.upper_90)}"
    gap = (
        f"Their estimate of {compared(record, found)} is"
        f" {amount(record, abs(found.bias), unit=not other_scale)}"
        f" {'higher' if found.bias > 0 else 'lower'} than the trial's anchored estimate"
        f"{f', in {quantity(record)}' * other_scale}"
        f" ({limits})."
    )
    if other_scale and control_name(record) == arm_name(record, found.against):
        theirs, ours = (
            amount(record, _difference(record, name, found.arm).estimate, True, False)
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
    return f"{text} {goal} would take a trial of about {_about(found.trial_size_needed)} people."


def borrowing_sentences(record: FitRecord) -> str:
    if record.options.borrowing == "none":
        return "Nothing was borrowed: predictions come from the trial alone."
    bound, change = record.options.max_bias, width_change(record)
    if assumed := assumption(record):
        opening = f"The fused estimate assumes {assumed}."
    elif record.options.borrowing == "anchored":
        return "No effect was borrowed, so the fused estimate is the anchored one."
    elif bound is None:
        opening = "The fused interval holds whatever the bias of the observational data."
    else:
        vouched = f"{number(bound * scale(record))}{record.description.schema.outcome.unit}"
        opening = f"The fused interval of the difference holds if the bias is at most {vouched}."
    if not change:
        return f"{opening} Here it is as wide as the anchored one."
    several = any(len(each.verdict.comparisons) > 1 for each in record.by_source.values())
    gain = (
        f"Here {'its intervals are on average' if several else 'it is'} {abs(change)}%"
        f" {'narrower' if change < 0 else 'wider'} than the anchored one{'s' * several}"
    )
    if change < 0 and record.borrowed >= 1.5 and not from_format_1(record):
        gain += f", which is worth about {_about(record.borrowed)} more trial patients"
    return f"{opening} {gain}."


def rejected(record: FitRecord) -> bool:
    """Whether the verdict kept the observational table's effects out of the predictions."""
    adaptive = record.options.borrowing == "adaptive" and not from_format_1(record)
    anchored = {hypothesis.name for hypothesis in HYPOTHESES if hypothesis.anchored}
    could = record.hypotheses["hypothesis"][record.hypotheses["probability"] > 0].isin(anchored)
    return adaptive and record.verdict.label == "conflict" and bool(could.any())


def _differ_otherwise(record: FitRecord) -> bool:
    """Whether the trial tells against one set of parameters, though the verdict sees no gap."""
    same = record.hypotheses["probability"][record.hypotheses["hypothesis"] == HYPOTHESES[0].name]
    prior = prior_weights(record.options)[0] * (record.options.borrowing == "adaptive")
    return record.verdict.label != "conflict" and same.sum() < prior / _STRONG_EVIDENCE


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


def scale_note(record: FitRecord) -> str:
    return record.description.schema.outcome.scale_note
