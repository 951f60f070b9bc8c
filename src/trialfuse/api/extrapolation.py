"""A word of caution for predictions far outside the fitted data."""

from collections import Counter

import numpy as np

from trialfuse.errors import warn
from trialfuse.fusion.predictive import Draws
from trialfuse.results.fit import FitRecord
from trialfuse.saving.recalibrated import Recalibrated
from trialfuse.tables.table import Table
from trialfuse.tables.view import View

_FAR = 10.0  # standard deviations


def far_rows(record: FitRecord, people: Table) -> Counter[str]:
    """By covariate."""
    if record.sources:
        ours, found = record.description.schema.covariates, Counter[str]()
        for fit in record.by_source.values():
            found |= far_rows(fit, View.between(ours, fit.description.schema.covariates)(people))
        return found
    fused = record.predictor.fused
    posterior = fused.posterior if isinstance(fused, Recalibrated) else fused
    if not isinstance(posterior, Draws):  # a table model knows only its own levels
        return Counter()
    basis, columns = posterior.basis, record.description.schema.covariates
    found = Counter()
    for place in posterior.covariates.tolist():
        far = np.abs(people.values[place] - basis.centres[place]) > _FAR * basis.spreads[place]
        if far.any() and not columns[place].is_factor:
            found[columns[place].name] = int(far.sum())
    return found


def warn_of_extrapolation(far: Counter[str]) -> None:
    for name, rows in far.items():
        warn(
            f"In {rows:,} of the new rows, {name!r} is over {_FAR:g} standard deviations from its "
            "fitted mean. Their predictions are extrapolations: check the units and any "
            "missing-value code.",
            stacklevel=4,
        )
