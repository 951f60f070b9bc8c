"""Learning the remainder: a quick test for anything left, then one Newton step of boosting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints
from trialfuse.models.forests import FEWEST_ROWS, FOLDS, grow_forests
from trialfuse.models.learners import fit_learners
from trialfuse.models.remainder import Features, Remainder, Surface
from trialfuse.models.residuals import Residuals

_FEWEST_PEOPLE = 1000  # with fewer, trees cannot find what the terms did not
_MOST_COVARIATES, _MOST_INDICES, _MOST_SURFACES = 32, 4, 6
# The quick test's grids: for so many features at once, the cells along each and the leading
# features that are tried.
_GRIDS = ((1, 30, 36), (2, 6, 8), (3, 3, 6))
_FALSE_ALARMS = 0.02
_EARNED = 2.5  # standard errors by which a surface must lower the held-out loss


def features_of(found: Residuals, everything: bool) -> Features:
    basis, covariates = found.basis, found.leading(_MOST_COVARIATES)
    if everything:
        unusable = [*basis.trial_only, *basis.level_errors]
        covariates = np.setdiff1d(np.arange(len(basis.centres)), unusable)
    usable = ~np.isin(basis.owners[found.columns], list(basis.level_errors))
    columns, slopes = found.columns[usable], found.slopes[:, usable]
    fitted, table, ranks = slopes[0] @ found.matrix[columns], found.table, {}
    for factor in basis.codes.keys() & covariates.tolist():
        levels, count = table.values[factor].astype(np.intp), basis.codes[factor].shape[1]
        sums = np.bincount(levels, table.weights * (fitted - fitted.mean()), count)
        means = sums / (np.bincount(levels, table.weights, count) + FEWEST_ROWS)
        ranks[factor] = 1.0 * np.argsort(np.argsort(means, kind="stable"))
    arms = np.argsort(-basis.arm_shares, kind="stable")[: 1 + basis.modifies[columns].any()]
    predictors, arms = np.repeat(slopes, len(arms), axis=0), np.tile(arms, len(slopes))
    return Features(covariates, ranks, columns, predictors[:_MOST_INDICES], arms[:_MOST_INDICES])


def _cells(features: Floats, indices: int) -> Iterator[Ints]:
    """Grids over one, two and three features: each row's cell."""
    features = np.roll(features, indices, axis=0)[: _GRIDS[0][2]]
    few = features[:, :: 1 + features.shape[1] // 2000]
    finest = _GRIDS[0][1]
    edges = np.sort(few)[:, np.arange(1, finest) * few.shape[1] // finest]
    bins = np.array(list(map(np.searchsorted, edges, features)))
    for order, count, most in _GRIDS:
        coarse = bins[:most] * count // finest
        for chosen in combinations(coarse, order):
            cells = chosen[0]
            for more in chosen[1:]:
                cells = cells * count + more
            yield cells


def _something_left(grids: list[Ints], scores: Floats, variances: Floats, tests: int) -> bool:
    """Whether the scores' sums over some grid's cells are too large for chance. Their squares add
    to a chi-squared, made normal by its cube root (Wilson and Hilferty 1931)."""
    limit = -NormalDist().inv_cdf(_FALSE_ALARMS / (tests * len(grids)))
    for cells in grids:
        sums, spreads = np.bincount(cells, scores), np.bincount(cells, variances)
        used = spreads > 0
        if used.sum() > 1:
            mean, noise = np.mean(sums[used] ** 2 / spreads[used]), 2 / (9 * used.sum())
            if np.cbrt(mean) - 1 + noise > limit * np.sqrt(noise):
                return True
    return False


def learn_remainder(found: Residuals, learner: Any = None) -> Remainder | None:
    """The basis's remainder with new surfaces, or None if there are none. A user's `learner` is
    given every covariate, and is tried whatever the quick test says."""
    basis, weights, folds = found.basis, found.table.weights, found.folds
    too_few = learner is None and weights.sum() < _FEWEST_PEOPLE
    if too_few or np.bincount(folds, minlength=FOLDS).min() < FEWEST_ROWS:
        return None
    known = basis.remainder or Remainder(features_of(found, everything=learner is not None), ())
    read = known.features
    if not len(read.covariates):
        return None
    features = replace(basis, remainder=known).features(found.table.values)
    grids = list(_cells(features, len(read.arms)))
    fit = (
        partial(grow_forests, found.table.person_shares)
        if learner is None
        else partial(fit_learners, learner)
    )
    present = np.count_nonzero(basis.arm_shares)
    codes = range(basis.base_width if present > 1 else 1)
    tasks = [(code, at) for code in codes for at in range(len(found.scores))][:_MOST_SURFACES]
    scores, surfaces = found.scores.copy(), []
    for done, (code, predictor) in enumerate(tasks):
        column = found.matrix[code]
        score, curvature = scores[predictor] * column, found.curvatures[predictor] * column**2
        noise = weights * (score**2 + curvature) / 2
        if learner is None and not _something_left(grids, weights * score, noise, len(tasks)):
            continue
        progress.advance("Boosting the remainder", done, len(tasks))
        steadied = curvature + 1e-3 * curvature.mean()  # a sure row's Newton step has no bound
        models = fit(features, score / steadied, weights * steadied, folds)
        held_out = models.predict(features)[folds, np.arange(len(folds))]
        centre = float(np.average(held_out, weights=weights * steadied))
        held_out -= centre
        pull, information = (weights * score) @ held_out, (weights * curvature) @ held_out**2
        if pull > _EARNED * np.sqrt(max(information, (weights * score**2) @ held_out**2)):
            spread = float(np.sqrt(np.average(held_out**2, weights=weights)))
            surfaces.append(Surface(models, code, centre, spread))
            scores[predictor] -= (
                found.curvatures[predictor] * column * held_out * pull / information
            )
    progress.advance("Boosting the remainder", 1, 1)
    return Remainder(read, (*known.surfaces, *surfaces)) if surfaces else None
