"""All that a report shows. None of it is anyone's row."""

from dataclasses import dataclass

import pandas as pd

from trialfuse.analyses.sensitivity.assumed_bias import BiasRecord
from trialfuse.analyses.subgroups.benefit import Benefit, Subgroups
from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.results.fit import FindImb, FitRecord


@dataclass(frozen=True)
class Summaries:
    record: FitRecord
    curves: tuple[Curve, ...]
    modifiers: tuple[Curve, ...]
    benefits: tuple[Benefit, ...]
    subgroups: tuple[Subgroups, ...]
    adjustment_sets: pd.DataFrame
    findimb: FindImb
    sensitivity: BiasRecord
    validation: ValidationRecord | str  # or why there is none
