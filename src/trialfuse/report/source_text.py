"""Several sources side by side."""

import pandas as pd

from trialfuse.report.layout import table
from trialfuse.report.text import count_sentence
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
    title = "Each source's bias with its 95% interval, and its share in the predictions"
    return table(title, sources_frame(record), share=2) if record.sources else ""


def source_counts(record: FitRecord) -> list[str]:
    """What became of each source's rows."""
    return [
        count_sentence(
            f"Source “{name}”", each.fit.description.counts["observational"], each.fit.description
        )
        for name, each in record.sources.items()
    ]
