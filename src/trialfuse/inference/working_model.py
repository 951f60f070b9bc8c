"""The working model m, which makes the scores precise. Their validity does not rest on it.

It is a regression on the trial: on the observational table's prognosis, and under ridges on the
covariates and on their products with the arms, so each arm has its own slopes, shrunk together.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, contrasts, sums_by
from trialfuse.models.likelihood import predictors
from trialfuse.models.ridge import LEVEL_SCALE, MOST_FITTED_ROWS, MOST_SLOPES, Ridge, fit_ridge
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Family

_MOST_SLOPES_BY_ARM = 60
_ROWS_AT_ONCE = 8192
_MOST_CLUSTERS = 64  # that get a level each; more cannot be mistaken for a covariate's effect
_CALIBRATION_SCALE = 0.5  # of the prognosis's slope, around one
# Prior log odds that the covariates add nothing, with a prognosis and without; and that the arms
# share their slopes.
_NOTHING_BEYOND_PROGNOSIS, _NOTHING_PREDICTS, _SHARED_SLOPES = 1.0, -2.0, 1.0


@dataclass(frozen=True)
class Regressors:
    """What is known of some people before treatment."""

    covariates: Floats  # (columns, rows): standardized, the most promising first
    prognosis: Floats  # (arms, predictors, rows), centred; no predictors if there is none

    def take(self, rows: Ints | slice) -> "Regressors":
        return Regressors(self.covariates[:, rows], self.prognosis[..., rows])

    def __len__(self) -> int:
        return self.covariates.shape[1]


@dataclass(frozen=True)
class _Columns:
    """The arms; the prognosis, as its mean over arms and each arm's departure from it; the
    clusters; the covariates; and the leading ones times the arms.

    The clusters' own levels predict nobody. They only keep a covariate that differs between a few
    clusters from being taken for a strong one.
    """

    arm_codes: Floats  # (arms, arms): the intercept, then contrasts about the trial's shares
    prognostic: int  # predictors of the prognosis that are used
    clusters: int
    shared: int  # covariate columns
    by_arm: int

    def matrix(self, known: Regressors, arm: Ints, cluster: Ints | int = -1) -> Floats:
        codes, prognosis = self.arm_codes.take(arm, axis=1), known.prognosis[:, : self.prognostic]
        common, own = prognosis.mean(axis=0), np.take_along_axis(prognosis, arm[None, None], 0)[0]
        varying = np.vstack([common, known.covariates])[: self.by_arm]
        products = (varying[:, None] * codes[1:]).reshape(-1, len(arm))
        shared, padding = known.covariates[: self.shared], np.zeros(len(arm))
        levels = (cluster == np.arange(self.clusters)[:, None]) + padding
        return np.vstack([codes, common, own - common, levels, shared, products, padding])


@dataclass(frozen=True)
class WorkingModel:
    columns: _Columns
    ridge: Ridge

    @property
    def own(self) -> Floats:
        return self.ridge.mode[:, : self.ridge.family.own_count]

    def responses(self, linear: Floats) -> Floats:
        """(arms, outputs, rows), from each arm's linear predictors."""
        return self.ridge.family.responses(linear[:, None], self.own, range(len(linear)))[:, 0]

    def predict(self, known: Regressors) -> Floats:
        return self.responses(self.linear(known))

    def linear(self, known: Regressors, point: Floats | None = None) -> Floats:
        """(arms, predictors, rows)."""
        family, at = self.ridge.family, self.ridge.mode if point is None else point

        def under(arm: int, part: Regressors) -> Floats:
            matrix = self.columns.matrix(part, np.full(len(part), arm))[:-1]
            return predictors(family, at, matrix)[0][0]

        firsts, arms = range(0, len(known), _ROWS_AT_ONCE), range(len(self.columns.arm_codes))
        parts = (known.take(slice(first, first + _ROWS_AT_ONCE)) for first in firsts)
        return np.concatenate([[under(arm, part) for arm in arms] for part in parts], axis=2)


def _columns(family: Family, known: Regressors, shares: Floats, clusters: int) -> _Columns:
    arms, width = len(shares), family.predictors
    codes = contrasts(arms).T
    prognostic = width if known.prognosis.shape[1] == width and 2 * width**2 <= MOST_SLOPES else 0
    return _Columns(
        np.vstack([np.ones(arms), codes - (codes @ shares)[:, None]]),
        prognostic,
        clusters if clusters * width <= _MOST_CLUSTERS else 0,
        min(len(known.covariates), MOST_SLOPES // width),
        min(prognostic + len(known.covariates), _MOST_SLOPES_BY_ARM // (width * (arms - 1))),
    )


def _uneven_leverage(
    model: WorkingModel, known: Regressors, weights: Floats, units: Ints
) -> Floats:
    """(arms,): the share of a fold's pull on each arm's level that must be taken out. The scores
    estimate that level anew and allow for a leverage of 1/n each, which is all of it in a linear
    model. On another link a unit's leverage follows the slope w of its response in the linear
    predictor, which leaves 1 - (E w)² / E w²."""
    linear, step = model.linear(known), 0.01
    slopes = np.abs(model.responses(linear + step) - model.responses(linear)).sum(axis=1)
    slopes = (
        sums_by(units, weights * slopes, units.max() + 1)[:, units]
        / np.bincount(units, weights)[units]
    )
    mean, square = np.average([slopes, slopes**2], axis=2, weights=weights)
    return (square - mean**2) / np.maximum(square, 1e-300)


def cross_fit(
    family: Family,
    known: Regressors,
    outcome: Floats,
    arm: Ints,
    weights: Floats,
    folds: Ints,
    cluster: Ints | None = None,
) -> tuple[WorkingModel, Floats]:
    """The model, and (arms, predictors, rows): each row's linear predictors without that row's
    fold. Rows of weight zero are only predicted."""
    arms, width = len(known.prognosis), family.predictors
    fitted = np.flatnonzero(weights > 0)
    if len(fitted) > MOST_FITTED_ROWS:
        fitted = np.random.default_rng(0).choice(fitted, MOST_FITTED_ROWS, replace=False)
    fitted = fitted[np.argsort(folds[fitted], kind="stable")]
    shares = np.bincount(arm[fitted], weights[fitted], arms) / weights[fitted].sum()
    columns = _columns(family, known, shares, 0 if cluster is None else int(cluster.max()) + 1)
    matrix = columns.matrix(
        known.take(fitted), arm[fitted], -1 if cluster is None else cluster[fitted]
    )
    block = Block(matrix, outcome[..., fitted], weights[fitted])

    ones = np.eye(width)[: columns.prognostic]
    ridge = fit_ridge(
        family,
        block,
        np.vstack([np.zeros((arms, width)), ones, ones]),
        np.repeat([LEVEL_SCALE, _CALIBRATION_SCALE], [arms, 2 * len(ones)]),
        [
            (columns.clusters, 0.0),
            (columns.shared, _NOTHING_BEYOND_PROGNOSIS if len(ones) else _NOTHING_PREDICTS),
            (columns.by_arm * (arms - 1), _SHARED_SLOPES),
        ],
    )
    model, taken = WorkingModel(columns, ridge), np.ones(ridge.mode.shape)
    own, units = family.own_count, np.arange(len(fitted)) if cluster is None else cluster[fitted]
    uneven = _uneven_leverage(model, known.take(fitted), block.weights, units)
    taken[:, :own], taken[:, own : own + arms * width] = 0.0, shares @ uneven
    predicted = np.empty((arms, width, len(known)))
    for fold in np.flatnonzero(np.bincount(folds)):
        held, point = slice(*np.searchsorted(folds[fitted], [fold, fold + 1])), ridge.mode.copy()
        if held.stop > held.start:
            part = replace(block, matrix=matrix[:, held], outcome=block.outcome[..., held])
            point += taken * (ridge.without(replace(part, weights=block.weights[held])) - point)
        rows = np.flatnonzero(folds == fold)
        predicted[..., rows] = model.linear(known.take(rows), point)
    return model, predicted
