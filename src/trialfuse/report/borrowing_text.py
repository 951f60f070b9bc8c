"""What the fused estimate assumes and what it bought, in plain words."""

from trialfuse.fusion.effects import width_ratio
from trialfuse.fusion.hypotheses import HYPOTHESES, fuses_by_posterior
from trialfuse.report.layout import about, number
from trialfuse.report.wording import (
    scale,
)
from trialfuse.results.fit import FitRecord

_ASSUMPTIONS = {
    "adaptive": "that any bias the trial cannot see is probably small",
    "anchored": "nothing about the treatment in the observational data",
    "pooled": "that the observational data have no bias at all",
    "findimb": "that the observational data are either unbiased or useless",
    "none": "nothing about the observational data",
}


def is_format_1(record: FitRecord) -> bool:
    """Its fused and observational intervals are posterior ones, whatever its `borrowing`."""
    return "p_value" not in record.effects


def assumption(record: FitRecord) -> str | None:
    """What a fused interval assumes that is a posterior's. None for the others."""
    borrowing = record.options.borrowing
    if fuses_by_posterior(record.options):
        return _ASSUMPTIONS["pooled" if borrowing == "adaptive" else borrowing]
    return _ASSUMPTIONS[borrowing] if is_format_1(record) else None


def fused_meaning(record: FitRecord) -> str:
    """For the key to the estimators."""
    tables, source = "both tables", "the observational table"
    if record.sources:
        tables, source = "all tables", "the sources"
    if assumed := assumption(record):
        return f"{tables}, assuming {assumed}"
    if record.options.borrowing != "adaptive":
        return "the anchored estimate again, since no effect is borrowed"
    if record.options.max_bias is not None:
        return f"{tables}; the difference holds up to the bias that was vouched for"
    return f"the anchored estimate, steered by {source}; its interval holds under any bias"


def width_change(record: FitRecord) -> int:
    """By how many percent the printed fused intervals are wider than the anchored ones."""
    outcome, bounded = record.description.schema.outcome, record.options.max_bias is not None
    return round(100 * (width_ratio(record.effects, outcome, bounded) - 1))


def rejected(record: FitRecord) -> bool:
    """Whether the verdict kept the observational table's effects out of the predictions."""
    adaptive = record.options.borrowing == "adaptive" and not is_format_1(record)
    anchored = {hypothesis.name for hypothesis in HYPOTHESES if hypothesis.anchored}
    could = record.hypotheses["hypothesis"][record.hypotheses["probability"] > 0].isin(anchored)
    return adaptive and record.verdict.label == "conflict" and bool(could.any())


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
    if change < 0 and record.borrowed >= 1.5 and not is_format_1(record):
        gain += f", which is worth about {about(record.borrowed)} more trial patients"
    return f"{opening} {gain}."
