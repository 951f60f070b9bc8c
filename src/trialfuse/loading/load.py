"""From a user's files and frames to the typed tables."""

from typing import Any

from trialfuse.errors import InputError
from trialfuse.loading.inspection import Inspection, inspect_sources
from trialfuse.tables.roles import Roles
from trialfuse.tables.table import Dataset

_MOST_ERRORS = 10


def load_dataset(observational: Any, trial: Any, roles: Roles) -> Dataset:
    """Read, type and check one table or two. Each is a path or a pandas, Polars or Arrow frame."""
    return accepted(inspect_sources(observational, trial, roles))


def accepted(inspection: Inspection) -> Dataset:
    if inspection.dataset is None:
        errors = inspection.findings.errors
        if len(errors) > _MOST_ERRORS:
            errors[_MOST_ERRORS:] = [f"`check` lists all {len(errors):,} faults."]
        raise InputError("\n".join(errors))
    return inspection.dataset
