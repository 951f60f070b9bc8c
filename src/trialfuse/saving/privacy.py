"""What is taken out of a fit before it is saved, and what is said of the rest."""

from dataclasses import replace

import numpy as np

from trialfuse.fusion.predictive import Draws, Predictive
from trialfuse.fusion.recalibration import Recalibrated
from trialfuse.fusion.table_draws import TableDraws
from trialfuse.missing.coding import KNOTS
from trialfuse.missing.model import GapModel
from trialfuse.results.fit import FitRecord
from trialfuse.tables.spelling import listed


def _without_outcomes(gaps: GapModel) -> GapModel:
    """The guides list outcomes that occurred, and no prediction reads them."""
    guide = replace(gaps.joint.guide, outcomes=np.empty(0), scores=np.empty(0))
    return replace(gaps, joint=replace(gaps.joint, guide=guide, raw_guide=None))


def _for_prediction(posterior: Predictive) -> Predictive:
    if isinstance(posterior, Recalibrated):
        return replace(posterior, posterior=_for_prediction(posterior.posterior))
    assert isinstance(posterior, Draws | TableDraws)
    return replace(posterior, gaps=_without_outcomes(posterior.gaps))


def without_cells(record: FitRecord) -> FitRecord:
    description, predictor = record.description, record.predictor
    return replace(
        record,
        description=description.anonymous(),
        predictor=replace(
            predictor,
            fused=_for_prediction(predictor.fused),
            guard=None if predictor.guard is None else _for_prediction(predictor.guard),
        ),
    )


def disclosure(record: FitRecord) -> str | None:
    """A warning, if the file tells as much as rows or a column would."""
    if record.description.family == "table":
        return (
            "A table model holds the count of people for each combination of its covariates, arm"
            " and outcome. Its small cells are as good as rows: guard the file as you do the data."
        )
    counts = record.description.counts
    exposed = [
        column.name
        for column in record.description.schema.covariates
        if not column.is_factor
        and counts["observational" if column.in_observational else "trial"].used <= len(KNOTS)
    ]
    if not exposed:
        return None
    return (
        f"The model holds {len(KNOTS)} quantiles of each numeric covariate. With so few rows, those"
        f" of {listed(exposed)} list many of the values, though not whose they are: guard the file"
        " as you do the data."
    )
