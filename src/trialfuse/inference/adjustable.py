"""The trial's covariates as the anchored estimate may use them."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from trialfuse.arrays import Ints
from trialfuse.tables.table import Schema, Table

_FALSE_ALARMS = 0.02


def lopsided_gaps(trial: Table) -> Ints:
    """The covariates that are missing more often in one arm than randomization explains. Their
    gaps were made after it, so adjusting for them would adjust for a consequence of treatment."""
    blank = np.isnan(trial.values)
    gappy = np.flatnonzero(blank.any(axis=1) & ~blank.all(axis=1))
    if not len(gappy):
        return gappy
    members = (trial.arm == np.unique(trial.arm)[:, None]) * trial.weights
    sizes, gaps = members.sum(axis=1), blank[gappy] @ members.T
    rates = gaps.sum(axis=1, keepdims=True) / sizes.sum()
    errors = np.sqrt(rates * (1 - rates) * sizes * (1 - sizes / sizes.sum()))
    tests = len(gappy) * (len(sizes) if len(sizes) > 2 else 1)
    limit = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * tests))
    return gappy[(np.abs(gaps - rates * sizes) - 0.5 > limit * errors).any(axis=1)]


def adjustable(schema: Schema, trial: Table, people: Table | None = None) -> Table:
    """The trial, or other `people`, without the covariates that have `lopsided_gaps`, and with
    values far from the trial's drawn in, so that none can swamp an arm's mean residual."""
    people = trial if people is None else people
    numeric = np.flatnonzero([not column.is_factor for column in schema.covariates])
    ordered = np.sort(trial.values[numeric])
    known = (~np.isnan(ordered)).sum(axis=1)[:, None]
    outer = np.ceil(0.03 * known).astype(np.intp) * (known > 4)
    low, high = (np.take_along_axis(ordered, at, axis=1) for at in (outer, known - 1 - outer))
    room, values = np.where(high > low, high - low, np.inf), people.values.copy()
    values[numeric] = np.clip(values[numeric], low - room, high + room)
    values[lopsided_gaps(trial)] = np.nan
    return replace(people, values=values)
