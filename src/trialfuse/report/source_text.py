"""Several sources side by side."""

import pandas as pd

from trialfuse.report.layout import table
from trialfuse.report.text import count_sentence
from trialfuse.report.wording import with_interval
from trialfuse.results.fit import FitRecord

_COLUMNS = ["source", "rows", "verdict", "bias", "lower", "upper", "share"]


def source_heading(name: str) -> str:
    return f"The source “{name}”, alone with the trial"


def sources_frame(record: FitRecord) -> pd.DataFrame:
    rows = [
        (
            name,
            fit.description.counts["observational"].used,
            fit.verdict.label,
            (found := fit.verdict.leading).bias,
            found.lower,
            found.upper,
            record.sources[name].share if record.sources else 1.0,
        )
        for name, fit in record.by_source.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def sources_table(record: FitRecord) -> str:
    if not record.sources:
        return ""
    frame = sources_frame(record)
    biases = [with_interval(record, row) for row in frame[["bias", "lower", "upper"]].to_numpy()]
    shown = frame[["source", "rows", "verdict"]].assign(
        rows=frame["rows"].map("{:,}".format),
        bias=biases,
        share=frame["share"].map("{:.0%}".format),
    )
    unit = record.description.schema.outcome.unit
    title = f"Each source's bias{f' ({unit.strip()})' * bool(unit)} with its 95% interval"
    return table(f"{title}, and its share in the predictions", shown)


def source_counts(record: FitRecord) -> list[str]:
    """What became of each source's rows."""
    return [
        count_sentence(
            f"Source “{name}”", each.fit.description.counts["observational"], each.fit.description
        )
        for name, each in record.sources.items()
    ]
