"""Saving a fit, and opening it again."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialfuse.api.boundary import Boundary
from trialfuse.api.fit import Fit
from trialfuse.columns.names import plain_roles
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.options import Options
from trialfuse.results.fit import FitRecord
from trialfuse.saving.archive import check_model_path, read_model, write_model
from trialfuse.saving.privacy import disclosure, without_cells
from trialfuse.saving.schema import SUMMARIES


class SavedFit(Fit):
    """A fit without its rows. Where a summary could not be computed, it holds the reason."""

    def _kept(self, name: str, describe: Callable[[FitRecord, Analysis], Any]) -> Any:
        if isinstance(found := super()._kept(name, describe), str):
            raise InputError(found)
        return found


def write_fit(fit: Fit, path: str | os.PathLike[str], validate: bool) -> str | None:
    """Save, and return what the user should know of the file's contents."""
    check_model_path(path)
    validation = fit.complete_summaries(validate).validation
    if not validate:
        validation = "The model was saved without cross-validation. Fit it again to get one."
    found = {"curves": (), "validation": validation} | fit.summaries
    found["boundary_findings"] = fit.boundary.description.anonymous().findings
    options = plain_roles(fit.record.options)
    assert isinstance(options, Options)
    record = without_cells(replace(fit.record, options=options))
    write_model(record, {name: found[name] for name in SUMMARIES}, path)
    return disclosure(record)


def save(fit: Fit, path: str | os.PathLike[str], validate: bool) -> Path:
    if caution := write_fit(fit, path, validate):
        warnings.warn(caution, stacklevel=3)
    return Path(path).expanduser()


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. It predicts, prints and reports as the fit did; what
    needs the rows raises `InputError`."""
    record, summaries = read_model(path)
    searched = replace(record.description, findings=summaries.pop("boundary_findings"))
    return SavedFit(record, Boundary(record.boundary, searched), None, summaries)
