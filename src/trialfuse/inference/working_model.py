"""Each arm's mean outcome from randomization alone, made precise by what predicts the outcome.

A working model is refitted on the trial, with the observational table's prognosis as a covariate
and the covariates themselves under a ridge. Each person is predicted without their own outcome.
Each arm's mean prediction is then corrected by its mean residual, so the estimate is valid
whether or not the working model, or the observational table, is right.
"""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, contrasts, logsumexp
from trialfuse.engines.newton import Quadratic, maximize, plus_diagonal, solve
from trialfuse.inference.adjustable import adjustable
from trialfuse.models.basis import build_basis
from trialfuse.models.likelihood import expansions, predictors
from trialfuse.models.model import Model
from trialfuse.models.priors import ScaleMixture
from trialfuse.models.problem import outcome_family
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Family
from trialfuse.tables.table import Dataset, Table

_FOLDS = 20
_MOST_COLUMNS = 200
_CALIBRATION_SCALE = 0.5  # of the prognosis's slope, around one
_RIDGE_SCALES = np.append(1e-3, 2.0 ** np.arange(-4.5, 4.1, 0.5))


@dataclass(frozen=True)
class ArmMeans:
    """Estimates of each arm's mean response, with what their errors are made of."""

    trial: Table
    observed: Floats  # (outputs, rows)
    predicted: Floats  # (arms, outputs, rows)

    def take(self, rows: Ints) -> "ArmMeans":
        return ArmMeans(self.trial.take(rows), self.observed[:, rows], self.predicted[:, :, rows])

    def unadjusted(self) -> "ArmMeans":
        return ArmMeans(self.trial, self.observed, np.zeros(self.predicted.shape))

    @property
    def membership(self) -> Floats:
        """(arms, rows): each row's weight in its own arm."""
        return (self.trial.arm == np.arange(len(self.predicted))[:, None]) * self.trial.weights

    @property
    def sizes(self) -> Floats:
        return self.membership.sum(axis=1)

    def estimate(self) -> tuple[Floats, Floats]:
        """The means (arms, outputs), and each person's share of their error (arms, outputs, rows).

        The variance of any combination is the weighted sum of its squared shares.
        """
        weights, sizes = self.trial.weights, np.maximum(self.sizes, 1e-9)[:, None, None]
        inside = (self.membership > 0)[:, None]
        residuals = (self.observed - self.predicted) * inside
        correction = (residuals @ weights)[..., None] / sizes
        average = (self.predicted @ weights)[..., None] / weights.sum()
        shares = (residuals - correction) * inside / np.sqrt(sizes * np.maximum(sizes - 1, 1e-9))
        return (average + correction)[..., 0], shares + (self.predicted - average) / weights.sum()


def _covariate_columns(dataset: Dataset, trial: Table, ranking: Ints) -> Floats:
    """Standardized main effects. A gap takes the mean, which uses neither arm nor outcome."""
    basis = build_basis(Dataset(dataset.schema, trial, None, {}))
    main, owners = basis.main_with_gaps(trial.values, 0.0)
    order = np.argsort(np.argsort(ranking)[owners], kind="stable")
    return main[np.sort(order[main[order].any(axis=1)][:_MOST_COLUMNS])]


def _into_folds(trial: Table, key: Floats) -> tuple[Ints, Table]:
    """Rows in the order in which they are dealt, balancing arms and prognosis over the folds.
    A row that stands for several people is split, since they would not all fall in one fold."""
    order = np.lexsort((trial.outcome, key, trial.arm))
    copies = np.minimum(np.ceil(trial.weights), _FOLDS).astype(np.intp)
    rows = np.repeat(order, copies[order])
    dealt = trial.take(rows)
    return rows, Table(dealt.outcome, dealt.arm, dealt.values, dealt.weights / copies[rows])


def _working_prior(family: Family, arms: int, scores: int, width: int) -> tuple[Model, Floats]:
    """The prior, and its precision times its mean: a score's slope is centred at one."""
    own, count = family.own_count, family.predictors
    deviations = np.tile(_RIDGE_SCALES[:, None], width + 1)
    deviations[:, :arms], deviations[:, arms : arms + scores] = 5.0, _CALIBRATION_SCALE
    precisions = np.pad(np.repeat(deviations**-2.0, count, axis=1), ((0, 0), (own, 0)))
    log_weights = -np.log(np.cosh(np.log(_RIDGE_SCALES / 0.3)))
    log_weights[0] = logsumexp(log_weights[1:]) + (1.0 if scores else -2.0)
    means = np.zeros((width, count))
    means[arms : arms + scores] = np.tile(np.eye(count), (scores // count, 1))
    pull = np.append(np.zeros(own), means.ravel() / _CALIBRATION_SCALE**2)
    return Model(family, ScaleMixture(precisions, log_weights)), pull


def anchored_means(dataset: Dataset, prognosis: Floats | None, ranking: Ints) -> ArmMeans:
    """`prognosis` is (arms, predictors, rows), or None to use the trial alone. `ranking` lists
    the covariates, the most promising first."""
    assert dataset.trial is not None
    family, arms = outcome_family(dataset), dataset.schema.arm_count
    covariates = _covariate_columns(dataset, adjustable(dataset.schema, dataset.trial), ranking)
    if prognosis is None:
        scores = np.empty((arms, 0, len(dataset.trial)))
    else:
        centred = (
            prognosis - np.average(prognosis, axis=2, weights=dataset.trial.weights)[..., None]
        )
        common = np.broadcast_to(centred.mean(axis=0), centred.shape)
        scores = np.concatenate([common, centred - common], axis=1)
    key = scores[0, 0] if scores.shape[1] else np.sqrt(np.arange(len(covariates)) + 2) @ covariates
    rows, trial = _into_folds(dataset.trial, np.round(key, 9))

    codes = np.vstack([np.ones(arms), contrasts(arms).T])
    by_arm = np.stack(
        [
            np.vstack(
                [
                    np.repeat(codes[:, [arm]], len(rows), 1),
                    scores[arm][:, rows],
                    covariates[:, rows],
                    np.zeros(len(rows)),
                ]
            )
            for arm in range(arms)
        ]
    )
    matrix = np.ascontiguousarray(by_arm[trial.arm, :, np.arange(len(rows))].T)
    columns = np.arange(len(matrix) - 1)[None]
    model, pull = _working_prior(family, arms, scores.shape[1], columns.size)
    coordinates = model.coordinates(columns)

    def likelihood(part: slice, at: Floats) -> Quadratic:
        block = Block(
            np.ascontiguousarray(matrix[:, part]), trial.outcome[part], trial.weights[part]
        )
        return expansions(family, columns, at, block)

    def expand(_: Ints, at: Floats) -> Quadratic:
        found = likelihood(slice(None), at) + model.own_prior(at)
        return Quadratic(found.constant, found.linear + pull, found.information)

    def ridge(_: Ints, found: Quadratic, __: Floats) -> Floats:
        likeliest = model.evidence_by_scale(found, coordinates).argmax(axis=1)
        return model.prior.precisions[likeliest][:, coordinates[0]]

    start, origin = np.zeros(coordinates.shape), family.start(trial.outcome, trial.weights)
    start[0, : len(origin)] = origin
    mode, _ = maximize(expand, start, ridge, tolerance=1e-3, most_steps=60)
    whole = expand(columns[0], mode)

    # One Newton step from the whole trial's mode takes each fold out.
    predicted = np.empty((arms, len(family.observed(trial.outcome[:1])), len(rows)))
    precision = ridge(columns[0], whole, mode)
    for fold in range(min(_FOLDS, len(rows))):
        part = slice(fold, None, _FOLDS)
        held = likelihood(part, mode)
        curvature = plus_diagonal(whole.information - held.information, precision + 1e-9)
        point = np.repeat(solve(curvature, whole.linear - held.linear), arms, axis=0)
        predicted[:, :, part] = family.response(*predictors(family, point, by_arm[:, :-1, part]))
    return ArmMeans(trial, family.observed(trial.outcome), predicted)
