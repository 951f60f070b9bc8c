"""What is taken out of a fit before it is saved, and what is said of the rest."""

from dataclasses import replace

from trialfuse.results.fit import FitRecord


def without_cells(record: FitRecord) -> FitRecord:
    return replace(record, description=record.description.anonymous())


def disclosure(record: FitRecord) -> str | None:
    """A warning, if the file tells as much as rows or a column would."""
    if record.description.family == "table":
        return (
            "A table model holds the count of people for each combination of its covariates, arm"
            " and outcome. Its small cells are as good as rows: guard the file as you do the data."
        )
    return None
