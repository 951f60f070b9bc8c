"""What an observational model expects of people, and what it leaves of its own table's rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, softmax
from trialfuse.fusion.predictive import Draws, Predictive, over_gaps
from trialfuse.fusion.table_draws import TableDraws
from trialfuse.inference.censoring import Censoring
from trialfuse.models.noise_shape import NoiseShape
from trialfuse.models.rows import Purpose, in_slices
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.product_limit import ALWAYS, FollowUp, Span
from trialfuse.tables.table import Table

PointModel = Draws | TableDraws
Observed = Callable[[PointModel, Table], Floats]  # (outputs, rows): y
_ROWS_AT_ONCE = 4096
_TABLES = 64  # draws that pick the tables of counts whose means are averaged


@dataclass(frozen=True)
class GapDoubt:
    """What a regression knows of its own table's gaps."""

    # Its points are a fit, and then that fit moved by each of the independent errors that gaps add.
    draws: Draws
    noise: NoiseShape | None


def point_model(posterior: Predictive) -> PointModel:
    """A regression at its mean coefficients, or the leading tables of counts."""
    if isinstance(posterior, TableDraws):
        return posterior.thinned(_TABLES)
    assert isinstance(posterior, Draws)
    return replace(posterior, points=posterior.points.mean(axis=0, keepdims=True))


def responses_at(model: Draws, people: Table, arms: Sequence[int]) -> Floats:
    """(arms, points, outputs, rows): at just the model's points, averaged over gaps."""
    own = model.points[:, : model.family.own_count]

    def complete(values: Floats) -> Floats:
        eta = model.predictors_at(model.points, values, arms)
        return model.family_at(values, arms).responses(eta, own, arms)

    parts = (over_gaps(part, model.covariates, model.gaps, complete) for part in in_slices(people))
    return np.concatenate(list(parts), axis=3)


def expected(model: PointModel, people: Table, arms: Sequence[int]) -> Floats:
    """(arms, outputs, rows): m(a, x), averaged over gaps."""
    if isinstance(model, TableDraws):
        return model.means(people, arms)
    return responses_at(model, people, arms)[:, 0]


def _log_likelihoods(model: PointModel, rows: Table, arm: int) -> Floats:
    if isinstance(model, TableDraws):
        return np.log(model.means(rows, [arm])[0, rows.outcome.astype(np.intp), range(len(rows))])
    eta = model.predictors_at(model.points, rows.values, [arm])[0]
    own = model.points[:, : model.family.own_count]
    return model.family_at(rows.values, [arm]).log_likelihood(rows.outcome_columns, eta, own)[0]


def _groups(model: PointModel, table: Table) -> Iterator[tuple[PointModel, int, Ints]]:
    """Some rows of one arm, with a model whose remainder never saw them."""
    folds = model.held_out(table) if isinstance(model, Draws) else [(model, slice(None))]
    for held_out, fold in folds:
        rows = np.arange(len(table))[fold]
        for arm in np.flatnonzero(np.bincount(table.arm[rows])).tolist():
            own = rows[table.arm[rows] == arm]
            for first in range(0, len(own), _ROWS_AT_ONCE):
                yield held_out, arm, own[first : first + _ROWS_AT_ONCE]


def _completed(
    model: PointModel,
    table: Table,
    arm: int,
    purpose: Purpose,
    needed: Ints,
    noise: NoiseShape | None,
) -> tuple[Ints, Table, Floats]:
    """The places of the rows, once for each completion; those completions; and their shares."""
    rows, shares = np.arange(len(table)), np.ones(len(table))
    if not np.isnan(table.values[needed].sum()):
        return rows, table, shares
    found = model.gaps.complete(table, purpose, needed.tolist())
    gappy, whole = found.rows.repeat(found.values.shape[2]), np.delete(rows, found.rows)
    copies = replace(table.take(gappy), values=found.values.reshape(len(table.values), -1))
    if noise and isinstance(model, Draws):
        logs = noise.log_densities(model.basis, copies)
    else:
        logs = _log_likelihoods(model, copies, arm)
    logs = found.log_weights + logs.reshape(len(found.rows), -1)
    shares = np.append(shares[whole], softmax(logs))
    return np.append(whole, gappy), table.take(whole).stack(copies), shares


def completed_parts(
    model: PointModel,
    table: Table,
    purpose: Purpose,
    needed: Ints | None = None,
    noise: NoiseShape | None = None,
) -> Iterator[tuple[PointModel, Ints, Floats, Table]]:
    """In parts of one arm: a model whose remainder never saw them, rows' places, shares and values.

    A row with gaps in the model's or the `needed` covariates stands once for each completion, by
    its posterior share given the arm and outcome. So a covariate with gaps still adjusts.
    """
    needed = model.covariates if needed is None else np.union1d(needed, model.covariates)
    if noise:
        fitted = noise.pilot.basis.covariates_in(noise.pilot.columns[None])[0]
        needed = np.union1d(needed, np.flatnonzero(fitted))
    for held_out, arm, rows in _groups(model, table):
        places, part, shares = _completed(held_out, table.take(rows), arm, purpose, needed, noise)
        yield held_out, rows[places], shares, part


def uncensored(family: Family, model: PointModel, rows: Table) -> Floats:
    return family.observed(rows.outcome_columns)


def transformed(
    censoring: Censoring,
    columns: Floats,
    assigned: Ints,
    model: PointModel,
    rows: Table,
    span: Span = ALWAYS,
) -> Floats:
    """What stands in for the censored outcomes of some rows of one treatment, from what happened
    within a `span`. Their censoring depends on the `columns` and the arms `assigned`."""
    assert isinstance(model, Draws)
    values, arms = np.nan_to_num(rows.values), [rows.arm[0]]
    family, eta = model.family_at(values, arms), model.predictors_at(model.points, values, arms)
    assert isinstance(family, Hazards)
    follow_up, own = FollowUp.of(rows.outcome_columns), model.points[:, : family.own_count]
    return censoring.completed(family, follow_up.within(span), columns, eta[0, 0], own, assigned)
