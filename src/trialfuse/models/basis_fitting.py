"""Fixing a basis from the tables: its centres, scales, knots and codes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, contrasts
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.models import splines
from trialfuse.models.basis import Basis
from trialfuse.tables.limits import wide_factors
from trialfuse.tables.margins import Margins, moments
from trialfuse.tables.table import Dataset, Table


def _numeric_scaling(dataset: Dataset) -> tuple[Floats, Floats]:
    def scaling(found: Margins) -> tuple[Floats, Floats]:
        centres, spreads = found.covariates.centres.copy(), found.covariates.spreads
        # Half the range scales a two-valued column as a factor is scaled, however it is spelled.
        for covariate, values in found.pairs.items():
            spreads[covariate] = np.ptp(values) / 2 if len(values) else 0.0
            if half := spreads[covariate]:
                rarer = (1 - abs(centres[covariate] - values.mean()) / half) / 2
                # The mean and the range would spell out a value that few people have.
                if round(rarer * found.covariates.totals[covariate], 6) < FEWEST_PEOPLE:
                    spreads[covariate] = step = 2.0 ** np.round(np.log2(half))
                    centres[covariate] = step * np.round(centres[covariate] / step)
        return centres, spreads

    centres, spreads = scaling(dataset.margins)
    flat = ~(spreads > 1e-12 * np.abs(centres))
    if flat.any() and dataset.trial is not None:
        pooled = scaling(dataset.margins + dataset.trial.margins(dataset.schema))
        centres, spreads = np.where(flat, pooled, (centres, spreads))
    return centres, np.where(spreads > 0, spreads, 1.0)


def _shares(people: Floats) -> Floats:
    return people / people.sum() if people.any() else np.full(len(people), 1 / len(people))


def _centred(code: Floats, shares: Floats) -> Floats:
    return code - (code @ shares)[:, None]


def _expected_from_shared(basis: Basis, trial: Table) -> Floats:
    main, owners = basis.main_with_gaps(trial.values, np.nan)
    found = moments(main, trial.weights)
    centres, spreads = found.centres, np.where(found.spreads > 0, found.spreads, 1.0)
    scaled = np.nan_to_num((main - centres[:, None]) / spreads[:, None])
    lone = np.isin(owners, basis.trial_only)
    weighted = scaled[~lone] * trial.weights
    # A ridge of one row per column keeps a small trial from fitting noise.
    gram = weighted @ scaled[~lone].T + len(weighted) * np.eye(len(weighted))
    slopes = np.zeros((lone.sum(), len(owners)))
    slopes[:, ~lone] = np.linalg.solve(gram, weighted @ scaled[lone].T).T
    slopes *= spreads[lone, None] / spreads
    return np.column_stack([centres[lone] - slopes @ centres, slopes])


def with_expectations(basis: Basis, trial: Table | None) -> Basis:
    """The basis with `expected` learned for its present codes."""
    if not len(basis.trial_only) or trial is None:
        return basis
    return replace(basis, expected=_expected_from_shared(basis, trial))


def build_basis(
    dataset: Dataset,
    *,
    curved: Collection[int] = (),
    modifying: Collection[int] = (),
    standardized: bool = True,
    shrunk: bool = True,
) -> Basis:
    """A basis with splines for those of `curved` that can have one, and interactions for
    `modifying`. If `shrunk`, a wide factor has a column of zeros, which `LevelEffects` fills."""
    schema, table = dataset.schema, dataset.sample
    columns, arms = schema.covariates, schema.arm_count
    centres, spreads = _numeric_scaling(dataset)
    arm_shares = _shares(dataset.margins.arms)

    wide = wide_factors(schema) if shrunk else []
    unlearned: dict[int, Floats] = {
        index: np.zeros((1, len(columns[index].levels) + 1)) for index in wide
    }
    codes = dict(unlearned)
    for index, column in enumerate(columns):
        if (count := len(column.levels)) and index not in unlearned:
            shares = _shares(dataset.margins.levels[index])
            symmetric = _centred(contrasts(count).T * np.sqrt(count / max(count - 1, 1)), shares)
            codes[index] = symmetric if standardized else np.eye(count)[1:]
    if standardized:
        arm_codes = _centred(contrasts(arms).T / np.sqrt(2.0), arm_shares)
    else:
        arm_codes = np.delete(np.eye(arms), schema.control, axis=0)

    weights = None if np.all(table.headcounts == 1) else table.headcounts
    grids = {
        index: (grid - centres[index]) / spreads[index]
        for index in sorted(curved)
        if index not in codes
        and (grid := splines.quantile_grid(table.values[index], weights)) is not None
    }
    basis = Basis(
        centres=centres,
        spreads=spreads,
        codes=codes,
        arm_codes=arm_codes,
        arm_shares=arm_shares,
        curved=np.array(list(grids), dtype=np.intp),
        curves=splines.fit_splines(list(grids.values())),
        modifying=np.array(sorted(modifying) if arms > 1 else [], dtype=np.intp),
        standardized=standardized,
        trial_only=np.flatnonzero([not column.in_observational for column in columns]),
        expected=np.zeros((0, 0)),
        level_errors=unlearned,
    )
    return with_expectations(basis, dataset.trial)
