"""What the fused estimate assumes and what it bought, in plain words."""

from trialfuse.fusion.effects import width_ratio
from trialfuse.fusion.hypotheses import fuses_by_posterior
from trialfuse.results.fit import FitRecord

_ASSUMPTIONS = {
    "adaptive": "that any bias the trial cannot see is probably small",
    "anchored": "nothing about the treatment in the observational data",
    "pooled": "that the observational data have no bias at all",
    "findimb": "that the observational data are either unbiased or useless",
    "none": "nothing about the observational data",
}


def from_format_1(record: FitRecord) -> bool:
    """Its fused and observational intervals are posterior ones, whatever its `borrowing`."""
    return "p_value" not in record.effects


def assumption(record: FitRecord) -> str | None:
    """What a fused interval assumes that is a posterior's. None for the others."""
    borrowing = record.options.borrowing
    if fuses_by_posterior(record.options):
        return _ASSUMPTIONS["pooled" if borrowing == "adaptive" else borrowing]
    return _ASSUMPTIONS[borrowing] if from_format_1(record) else None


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
    return f"the anchored estimate, steered by {source}; it holds under any bias"


def width_change(record: FitRecord) -> int:
    """By how many percent the printed fused intervals are wider than the anchored ones."""
    outcome, bounded = record.description.schema.outcome, record.options.max_bias is not None
    return round(100 * (width_ratio(record.effects, outcome, bounded) - 1))
