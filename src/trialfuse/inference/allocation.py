"""The chance of each arm, where it depended on covariates and was not stated."""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.inference.adjustable import lopsided_gaps
from trialfuse.models.chances import fitted_chances
from trialfuse.tables.table import Schema, Table

_STEPS = np.arange(1, 10) / 10  # quantiles at which a number's ratio of allocation may jump


def _columns(values: Floats, is_factor: bool) -> Floats:
    if is_factor:
        return 2.0 * (values == np.unique(values)[:, None])
    values = np.where(np.isnan(values), np.nanmedian(values), values)
    line = (values - values.mean()) / (values.std() or 1.0)
    return np.vstack([line, 2.0 * (values > np.unique(np.quantile(values, _STEPS))[:, None])])


def with_allocation(schema: Schema, trial: Table) -> Table:
    """The `allocating` covariates as strata, if each combination of them has every arm, and
    otherwise as chances from a regression."""
    if not schema.allocating or "probability" in trial.extras:
        return trial
    # Gaps that arose after randomization would unbalance a covariate by themselves.
    if not (places := np.setdiff1d(schema.allocating, lopsided_gaps(trial)).tolist()):
        return trial
    values = np.vstack([trial.values[places], trial.extras.get("stratum", 0 * trial.arm)])
    strata = np.unique(np.nan_to_num(values, nan=np.inf), axis=1, return_inverse=True)[1].ravel()
    cells = len(np.unique(strata * schema.arm_count + trial.arm))
    if cells == (strata.max() + 1) * schema.arm_count and "cluster" not in trial.extras:
        return replace(trial, extras={**trial.extras, "stratum": 1.0 * strata})
    factors = [*(schema.covariates[place].is_factor for place in places), True]
    columns = np.vstack([_columns(*pair) for pair in zip(values, factors, strict=True)])
    columns -= columns.mean(axis=1, keepdims=True)
    chances = fitted_chances(trial.arm, columns, trial.weights)[trial.arm, np.arange(len(trial))]
    return replace(trial, extras={**trial.extras, "probability": chances})
