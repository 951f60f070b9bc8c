"""Learning the covariates' joint distribution from a dataset: which rows, and how thoroughly."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Mask, systematic_sample
from trialfuse.missing.coding import fit_coding
from trialfuse.missing.joint import Joint, JointFitter, with_trial_covariates
from trialfuse.missing.noise import row_keys
from trialfuse.tables.table import Dataset, Table

_ROWS_IF_ONLY_FOR_PREDICTION = 2048
_CELLS = 2**21
_LEAST_ROWS = 8192


def learn_joint(dataset: Dataset, registered: Mask, wide: Collection[int]) -> Joint:
    """`registered` marks the covariates that the observational table has. A `wide` factor
    is held as a constant, the code after its last level, since a feature for each is too many."""
    schema, trial = dataset.schema, dataset.trial
    has_gaps = dataset.rows_with_gaps > 0
    limit = _ROWS_IF_ONLY_FOR_PREDICTION
    if has_gaps or (trial is not None and np.isnan(trial.values).any()):
        limit = max(_CELLS // len(registered), _LEAST_ROWS)
    table = _at_most(dataset.sample, limit)
    trial = table if trial is None or registered.all() else _at_most(trial, limit)
    sources = [table if known else trial for known in registered]
    levels = [len(column.levels) for column in schema.covariates]
    margins = [(source.values[index], source.weights) for index, source in enumerate(sources)]
    for index in wide:
        levels[index], margins[index] = 0, (np.full(1, float(levels[index])), np.ones(1))
    coding = fit_coding(levels, margins)
    fitter = JointFitter(table, schema, coding, registered)
    joint = fitter.joint(registered)
    if has_gaps and not schema.outcome.levels and joint.guide.is_sharp:
        joint = fitter.with_raw_guide(joint)
    if registered.all():
        return joint
    tried = np.array([column.in_trial for column in schema.covariates])
    in_trial = JointFitter(trial, schema, joint.coding, tried).joint(~registered)
    return with_trial_covariates(joint, in_trial, ~registered, registered & tried)


def _at_most(table: Table, count: int) -> Table:
    """A sample that does not depend on the order of the rows."""
    if len(table) <= count:
        return table
    order = np.argsort(row_keys(np.vstack([table.values, table.outcome, table.arm])))
    sample = table.take(order[systematic_sample(table.weights[order], count)])
    return replace(sample, weights=np.full(count, table.weights.sum() / count))
