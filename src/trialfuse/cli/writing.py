"""Writing a table to a file."""

from pathlib import Path
from typing import TYPE_CHECKING

from trialfuse.files import TABLE_ENDINGS, replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """CSV or Parquet, by the ending."""
    with replacing(path, *TABLE_ENDINGS) as scratch:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            texts = table.select_dtypes(exclude=["number", "bool"])
            table = table.assign(**{name: texts[name].map(inert) for name in texts})
            table.rename(columns=inert).to_csv(scratch, index=False)


def inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
