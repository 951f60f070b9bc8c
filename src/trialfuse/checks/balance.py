"""Covariates that differ between the trial's arms by more than its randomization explains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import erfc

from trialfuse.arrays import Floats, Ints
from trialfuse.checks.design import codes_of, randomized_units
from trialfuse.checks.suspects import indicators, leading_levels, people_by_level
from trialfuse.column import Column
from trialfuse.columns.identifiers import group_codes
from trialfuse.columns.numeric import FEW_VALUES
from trialfuse.tables.findings import Findings, Severity, catalogue
from trialfuse.tables.table import Schema, Table

# Chances that a sound trial shows such an imbalance in any covariate.
_WARNS, _STOPS = 0.01, 1e-9
# A trusted covariate is taken to have set the allocation on this little evidence: modelling the
# chance of an arm on a baseline covariate costs next to nothing where it was not needed.
_SUSPECTED = 0.2
_MOST_UNITS = 20_000  # in which a difference of a tenth of a standard deviation has z = 7
_FEWEST_UNITS = 5  # on each side of a comparison, for its score to be near normal

_IMBALANCE = (
    "Column {column!r} differs between the trial's arms by more than randomization explains "
    "(corrected p = {chance:.1g}). That has three possible causes. If the chance of each arm "
    "depended on it, keep it, and name the design in `strata`, `probability` or `cluster`, or pass "
    "trusted=[{column!r}] to have that chance estimated. If people who dropped out are not in the "
    "table, keep it, and put their rows back with a blank outcome. Only if it was measured after "
    "treatment, `exclude` it: in the other two cases that would bias the answer."
)
catalogue(
    {
        "post_treatment.causes": _IMBALANCE,
        "post_treatment.larger_trial": (
            f"{_IMBALANCE} Check too that the tables are not swapped: the observational one comes "
            "first."
        ),
        "allocating": "The chance of each arm is taken to depend on {columns:list}.",
    }
)


def vet_balance(schema: Schema, trial: Table, larger: bool, findings: Findings) -> tuple[int, ...]:
    """The places of the covariates on which allocation may have depended. `trial` holds everyone
    who was randomized, and may be `larger` than the observational table."""
    chances, comparisons = imbalance(schema.covariates, trial, schema.arm_count)
    judged = {name for found in findings if found.severity == "error" for name in found.columns}
    allocating = []
    for place in np.flatnonzero(chances < _SUSPECTED).tolist():
        name, corrected = schema.covariates[place].name, chances[place] * comparisons
        if name in schema.roles.trusted:
            allocating.append(place)
        elif corrected < _WARNS and name not in judged:
            allocating.append(place)
            severity: Severity = "error" if corrected < _STOPS else "warning"
            key = "post_treatment.larger_trial" if larger else "post_treatment.causes"
            findings.add(severity, key, name, chance=max(corrected, 1e-300))
    if "probability" in trial.extras:  # which leaves nothing to estimate
        return ()
    if allocating and not findings.errors:
        findings.note("allocating", *(schema.covariates[place].name for place in allocating))
    return tuple(allocating)


def imbalance(columns: Sequence[Column], trial: Table, arms: int) -> tuple[Floats, int]:
    """Each covariate's least p-value against the declared randomization, and how many were taken.

    Each arm is compared with the rest, within strata, among the units that were randomized. The
    score is the sum of r (x - its stratum's mean), where r has mean zero whatever x is. Its
    variance is the larger of the design's and the sandwich: one outlier in a small arm inflates
    the first z, and a rare level the second.
    """
    trial = _thinned(trial)
    levels = leading_levels(columns, partial(_lopsidedness, trial, arms))
    values, owners = _terms(columns, trial.values, levels)
    # Levels that were passed over for being better balanced were compared all the same.
    terms = len(owners) + sum(len(columns[at].levels) - len(kept) for at, kept in levels.items())
    units = randomized_units(trial)
    if "cluster" in trial.extras:
        clusters = codes_of(trial, "cluster")
        values = _means(values, ~np.isnan(values) * trial.weights, clusters, np.nan)
    strata, weights = codes_of(units, "stratum"), ~np.isnan(values) * units.weights
    centred = np.nan_to_num(values - _means(values, weights, strata)[:, strata])
    centred[np.abs(centred) <= 1e-12 * np.abs(values)] = 0  # the rounding error of a mean
    sizes = _sums(weights, strata)[:, strata]
    squares = weights * centred**2
    largest = np.zeros(len(columns))
    for arm in range(arms if arms > 2 else 1):
        own = units.arm == arm
        if (chance := units.extras.get("probability")) is None:
            share = _means(np.broadcast_to(own, values.shape), weights, strata)[:, strata]
            residual, variance = own - share, share * (1 - share) * sizes / np.maximum(sizes - 1, 1)
        else:
            residual = np.where(own, 1, -1 / (arms - 1)) / chance
            variance = (
                1 / (chance * (1 - chance)) if arms == 2 else np.mean(residual**2, keepdims=True)
            )
        spread = np.maximum((squares * variance).sum(axis=1), (squares * residual**2).sum(axis=1))
        enough = (np.minimum(weights @ own, weights @ ~own) >= _FEWEST_UNITS) & (spread > 0)
        scores = np.abs((weights * centred * residual).sum(axis=1))[enough]
        np.maximum.at(largest, owners[enough], scores / np.sqrt(spread[enough]))
    return erfc(largest / np.sqrt(2)), max(1, terms * (arms if arms > 2 else 1))


def _lopsidedness(trial: Table, arms: int, place: int, count: int) -> Floats:
    """(levels,): Pearson's chi-squared of each level's arms against the whole trial's."""
    people = people_by_level(trial.values[place] * arms + trial.arm, trial.weights, count * arms)
    people = people.reshape(count, arms)
    expected = np.outer(people.sum(axis=1), people.sum(axis=0)) / max(people.sum(), 1e-9)
    return ((people - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=1)


def _terms(columns: Sequence[Column], values: Floats, kept: dict[int, Ints]) -> tuple[Floats, Ints]:
    """Numbers and levels. A few numbers may be codes, as of sites, so they are levels too."""
    terms, owners = indicators(values, kept)
    distinct = (np.diff(np.sort(values[:, :200], axis=1), axis=1) > 0).sum(axis=1) + 1
    parts = [(terms, owners)]
    for place in np.flatnonzero((distinct > 2) & (distinct <= FEW_VALUES)).tolist():
        row = values[place]
        codes = np.unique(row[~np.isnan(row)])
        if not columns[place].is_factor and len(codes) <= FEW_VALUES:
            levels = np.where(np.isnan(row), np.nan, row == codes[:, None])
            parts.append((levels, np.full(len(codes), place)))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _thinned(trial: Table) -> Table:
    """Of a large trial, a random part that keeps small strata, such as pairs, whole."""
    if len(trial) <= _MOST_UNITS:
        return trial
    strata, rng = codes_of(trial, "stratum"), np.random.default_rng(0)
    small = strata.max() > _MOST_UNITS / 100
    draws = rng.random(strata.max() + 1)[strata] if small else rng.random(len(trial))
    part = trial.take(draws <= np.partition(draws, _MOST_UNITS)[_MOST_UNITS])
    groups = [role for role in ("stratum", "cluster") if role in part.extras]
    codes = {role: group_codes([part.extras[role]]).astype(float) for role in groups}
    return replace(part, extras={**part.extras, **codes})


def _sums(values: Floats, groups: Ints) -> Floats:
    """(terms, groups) from (terms, rows)."""
    if not groups.any():
        return values.sum(axis=1, keepdims=True)
    return values @ sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))


def _means(values: Floats, weights: Floats, groups: Ints, empty: float = 0.0) -> Floats:
    totals, sums = _sums(weights, groups), _sums(np.nan_to_num(values) * weights, groups)
    return np.divide(sums, totals, out=np.full(totals.shape, empty), where=totals > 0)
