"""All that a saved model may hold, under names that outlast a move or a renaming of the class.

A change to these, to their fields or to what a field means needs a new FORMAT, and a migration
from the last one.
"""

from trialfuse.analyses.sensitivity.assumed_bias import BiasLine, BiasRecord
from trialfuse.analyses.subgroups.benefit import Benefit, Subgroups
from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.checks.populations import Populations
from trialfuse.column import Column
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.predictive import Draws
from trialfuse.fusion.recalibration import Recalibrated
from trialfuse.fusion.table_draws import DirichletTable, TableDraws
from trialfuse.fusion.verdict import Comparison, Verdict
from trialfuse.missing.coding import Coding
from trialfuse.missing.joint import Guide, Joint
from trialfuse.missing.model import GapModel
from trialfuse.missing.normal import Normal
from trialfuse.models.basis import Basis
from trialfuse.models.counts.cells import Cells
from trialfuse.models.splines import Splines
from trialfuse.options import Options
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.categorical import Multinomial
from trialfuse.outcomes.continuous import Linear
from trialfuse.outcomes.ordinal import ProportionalOdds
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.results.boundary import BoundaryRecord, SearchDiagnostics
from trialfuse.results.description import Description
from trialfuse.results.fit import FindImb, FitRecord
from trialfuse.tables.table import Finding, RowCount, Schema

FORMAT = 1

RECORDS: dict[str, type] = {
    "fit": FitRecord,
    "options": Options,
    "adaptive prior": AdaptivePrior,
    "normal prior": NormalPrior,
    # The data
    "description": Description,
    "schema": Schema,
    "column": Column,
    **{f"{kind} outcome": outcome for kind, outcome in OUTCOMES.items()},
    "row count": RowCount,
    "finding": Finding,
    "populations": Populations,
    # The posterior
    "predictor": Predictor,
    "regression draws": Draws,
    "recalibrated draws": Recalibrated,
    "design": Basis,
    "splines": Splines,
    "binary": Logistic,
    "ordinal": ProportionalOdds,
    "categorical": Multinomial,
    "continuous": Linear,
    "table draws": TableDraws,
    "dirichlet table": DirichletTable,
    "cells": Cells,
    # Missing covariates
    "gap model": GapModel,
    "gap joint": Joint,
    "gap coding": Coding,
    "gap normal": Normal,
    "gap guide": Guide,
    # What was found
    "boundary": BoundaryRecord,
    "search diagnostics": SearchDiagnostics,
    "verdict": Verdict,
    "bias comparison": Comparison,
    "findimb": FindImb,
    "curve": Curve,
    "benefit": Benefit,
    "subgroups": Subgroups,
    "sensitivity": BiasRecord,
    "sensitivity line": BiasLine,
    "validation": ValidationRecord,
}

SUMMARIES = (
    "adjustment_sets",
    "benefits",
    "boundary_findings",  # the fit's own go on to those of the trial and the model
    "curves",
    "findimb",
    "influential",
    "sensitivity",
    "subgroups",
    "validation",
)
