"""Learning the covariates' joint distribution from a dataset: which rows, and how thoroughly."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Ints, Mask, systematic_sample
from trialfuse.disclosure import FEWEST_PEOPLE, tally
from trialfuse.missing.coding import fit_coding
from trialfuse.missing.joint import Joint, JointFitter, with_trial_covariates
from trialfuse.missing.noise import row_keys
from trialfuse.missing.tails import COMPLETIONS, skewed_with_gaps, with_hidden_tails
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
    levels = [0 if i in wide else len(column.levels) for i, column in enumerate(schema.covariates)]
    table = _without_rare_levels(_at_most(dataset.sample, limit), levels)
    if trial is None or registered.all():
        trial = table
    else:
        trial = _without_rare_levels(_at_most(trial, limit), levels)
    sources = [table if known else trial for known in registered]
    margins = [(source.values[index], source.headcounts) for index, source in enumerate(sources)]
    for index in wide:
        unknown = float(len(schema.covariates[index].levels))
        margins[index] = np.full(FEWEST_PEOPLE, unknown), np.ones(FEWEST_PEOPLE)
    coding = fit_coding(levels, margins)
    fitter = JointFitter(table, schema, coding, registered)
    joint = fitter.joint(registered)
    skewed = skewed_with_gaps(coding, table, registered)
    if skewed.any() and fitter.em.is_cheap and np.isinf(schema.outcome.range).all():
        most = max(_CELLS // (COMPLETIONS * len(coding.owners)), _LEAST_ROWS)
        people = _people(table, min(max(round(table.weights.sum()), len(table)), most))
        joint = with_hidden_tails(fitter.with_raw_guide(joint), people, schema, registered, skewed)
    elif has_gaps and not schema.outcome.levels and joint.guide.is_sharp:
        joint = fitter.with_raw_guide(joint)
    if registered.all():
        return joint
    tried = np.array([column.in_trial for column in schema.covariates])
    in_trial = JointFitter(trial, schema, joint.coding, tried).joint(~registered)
    return with_trial_covariates(joint, in_trial, ~registered, registered & tried)


def _at_most(table: Table, count: int) -> Table:
    return table if len(table) <= count else _people(table, count)


def _people(table: Table, count: int) -> Table:
    """A sample that does not depend on the order of the rows."""
    order = np.argsort(_keys(table))
    sample = table.take(order[systematic_sample(table.weights[order], count)])
    return sample.as_sample(table.weights.sum())


def _without_rare_levels(table: Table, levels: list[int]) -> Table:
    """The people of rare levels, dealt out among the others by their shares. A level's
    covariances are the mean of its people's rows, so a rare one's would be as good as a row."""
    values = table.values
    for place in np.flatnonzero(levels):
        codes, people = tally(table.values[place], table.headcounts)
        common = people >= FEWEST_PEOPLE
        rows = np.flatnonzero(np.isin(table.values[place], codes[~common]))
        if not len(rows):
            continue
        if not common.any():  # as many levels as the people can fill, in equal shares
            common[: max(int(people.sum()) // (2 * FEWEST_PEOPLE), 1)] = True
            people = np.ones(len(codes))
        rows = rows[np.argsort(_keys(table.take(rows)))]
        values = values.copy() if values is table.values else values
        values[place, rows] = codes[common][systematic_sample(people[common], len(rows))]
    return replace(table, values=values)


def _keys(table: Table) -> Ints:
    return row_keys(np.vstack([table.values, table.outcome, table.arm]))
