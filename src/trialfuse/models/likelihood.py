"""The passes over a block of rows, for any family and for several subsets at once.

A point holds the family's own parameters, then the coefficients by column and by predictor.
"""

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp
from trialfuse.engines.newton import Quadratic, times
from trialfuse.models.rows import Block
from trialfuse.outcomes.family import Derivatives, Family, LevelCovariance, LogLinked

_CACHED_VALUES = 1 << 17  # about what the processor's inner caches hold


def predictors(family: Family, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """Linear predictors (batch, predictors, rows) and own parameters. `matrix` is
    (columns, rows), or (batch, columns, rows) where each point has columns of its own."""
    own, width = points[:, : family.own_count], family.predictors
    coefficients = points[:, family.own_count :].reshape(len(points), -1, width).mT
    if matrix.ndim == 3:
        return coefficients @ matrix, own
    eta = coefficients.reshape(-1, len(matrix)) @ matrix
    return eta.reshape(len(points), width, -1), own


def in_block(
    family: Family, points: Floats, matrix: Floats, block: Block
) -> tuple[Floats, Floats, Floats | None]:
    """`predictors` from some of a block's columns. Then, if it has `log_chances`, their slopes
    in each treatment's predictors, as `LogLinked.pooled` gives them."""
    eta, own = predictors(family, points, matrix)
    if block.offset is not None:
        eta += block.offset
    if block.log_chances is None:
        return eta, own, None
    assert isinstance(family, LogLinked)
    parts = eta.reshape(*eta.shape[:2], *block.log_chances.shape)
    eta, slopes = family.pooled(parts, block.log_chances)
    return eta, own, slopes


def _derivatives(
    family: Family, points: Floats, matrix: Floats, block: Block
) -> tuple[Derivatives, Floats]:
    """With the predictors' slopes in the coefficients, which are `matrix` (batch, columns, rows)
    unless means are pooled. Their own curvature then multiplies a score, and is left out. Several
    pooled predictors each have their own slopes: (batch, predictors, coefficients, rows)."""
    eta, own, slopes = in_block(family, points, matrix, block)
    if slopes is not None:
        matrix = matrix.reshape(*matrix.shape[:2], *slopes.shape[3:])
        matrix = np.einsum("bctr,bpqtr->bpcqr", matrix, slopes)
        matrix = matrix.reshape(len(eta), *eta.shape[1:2] * (eta.shape[1] > 1), -1, eta.shape[2])
    return family.derivatives(block.outcome, eta, own), matrix


def mixed(family: Family, block: Block, values: Floats) -> tuple[Floats, Floats]:
    """The summed log likelihood, and the weight that each completion has in its derivatives."""
    counted = block.weights * family.worth
    if block.log_shares is None:
        return values @ counted, counted
    if block.anchor:
        found = block.anchor.at(values)
        return found.value @ counted, (found.shares * counted).reshape(values.shape)
    joint = values.reshape(len(values), *block.log_shares.shape) + block.log_shares
    by_row = logsumexp(joint, axis=1)
    weights = np.exp(joint - by_row[:, None]) * counted
    return by_row @ counted, weights.reshape(values.shape)


def log_likelihoods(family: Family, columns: Ints, points: Floats, block: Block) -> Floats:
    """(draws,): one subset at many points."""
    matrix, family = block.matrix[columns], family.at(block.matrix)
    step = max(4, _CACHED_VALUES // (8 * family.predictors * matrix.shape[1]))
    parts = []
    for first in range(0, len(points), step):
        eta, own, _ = in_block(family, points[first : first + step], matrix, block)
        parts.append(mixed(family, block, family.log_likelihood(block.outcome, eta, own))[0])
    return np.concatenate(parts)


def _gradient(matrix: Floats, rows: Derivatives, weights: Floats) -> Floats:
    if matrix.ndim == 4:
        return times(row_scores(matrix, rows), weights)
    linear = (matrix @ (rows.score * weights[..., None, :]).mT).reshape(len(matrix), -1)
    if rows.own_score is None:
        return linear
    return np.concatenate([times(rows.own_score, weights), linear], axis=1)


def value_and_gradient(family: Family, columns: Ints, point: Floats, block: Block) -> Floats:
    """(1 + k,): the log likelihood of one subset at one point, then its gradient."""
    matrix, family = block.matrix[columns][None], family.at(block.matrix)
    rows, matrix = _derivatives(family, point[None], matrix, block)
    value, weights = mixed(family, block, rows.value)
    return np.append(value, _gradient(matrix, rows, weights))


def mean_gradient(family: Family, points: Floats, block: Block) -> Floats:
    """(all coordinates,): the log likelihood's gradient, averaged over points."""
    family = family.at(block.matrix)
    eta, own, slopes = in_block(family, points, block.matrix, block)
    rows = family.derivatives(block.outcome, eta, own)
    weights = np.broadcast_to(mixed(family, block, rows.value)[1], rows.value.shape)[:, None]
    scores = rows.score * weights
    if slopes is not None:
        scores = np.einsum("bpr,bpqtr->bqtr", scores, slopes).reshape(*scores.shape[:2], -1)
    linear = (block.matrix @ scores.mean(axis=0).T).ravel()
    if rows.own_score is None:
        return linear
    return np.append((rows.own_score * weights).sum(axis=2).mean(axis=0), linear)


def _pooled_information(own: int, slopes: Floats, rows: Derivatives, weights: Floats) -> Floats:
    """Of predictors that share no curvature, as the parts of an amount."""
    weights = weights[..., None, :]
    scaled = slopes * np.sqrt(np.abs(rows.curvature_diagonal()) * weights)[:, :, None]
    information = np.pad((scaled @ scaled.mT).sum(axis=1), ((0, 0), (own, 0), (own, 0)))
    if rows.cross_curvature is not None:
        cross = (rows.cross_curvature.swapaxes(1, 2) * weights[..., None, :]) @ slopes.mT
        information[:, :own, own:] = cross.sum(axis=1)
        information[:, own:, :own] = cross.sum(axis=1).mT
    if rows.own_curvature is not None:
        information[:, :own, :own] = rows.own_curvature(weights[..., 0, :])
    return information


def information_of(family: Family, matrix: Floats, rows: Derivatives, weights: Floats) -> Floats:
    if isinstance(rows.curvature, LevelCovariance):
        return rows.curvature.information(matrix, weights)
    own, width = family.own_count, family.predictors
    if matrix.ndim == 4:
        return _pooled_information(own, matrix, rows, weights)
    size = own + matrix.shape[1] * width
    information = np.zeros((len(matrix), size, size))
    for first in range(width):
        these = slice(own + first, None, width)
        root = np.sqrt(np.abs(rows.curvature[:, first, first]) * weights)
        scaled = matrix * root[:, None]
        information[:, these, these] = scaled @ scaled.mT
        for second in range(first):
            those = slice(own + second, None, width)
            cross = (matrix * (rows.curvature[:, first, second] * weights)[:, None]) @ matrix.mT
            information[:, these, those] = information[:, those, these] = cross
        if rows.cross_curvature is not None:
            cross = (rows.cross_curvature[:, :, first] * weights[..., None, :]) @ matrix.mT
            information[:, :own, these], information[:, these, :own] = cross, cross.mT
    if rows.own_curvature is not None:
        information[:, :own, :own] = rows.own_curvature(weights)
    return information


def row_scores(matrix: Floats, rows: Derivatives) -> Floats:
    """(batch, coordinates, rows)."""
    if matrix.ndim == 4:
        scores = np.einsum("bpcr,bpr->bcr", matrix, rows.score)
    else:
        scores = matrix[:, :, None] * rows.score[:, None]
        scores = scores.reshape(len(matrix), -1, matrix.shape[2])
    return scores if rows.own_score is None else np.concatenate([rows.own_score, scores], axis=1)


def _lost_information(matrix: Floats, rows: Derivatives, weights: Floats, block: Block) -> Floats:
    """What the gaps cost: the variance of the score over completions (Louis 1982)."""
    batch, people, scores = len(matrix), len(block.weights), row_scores(matrix, rows)
    by_completion = scores.reshape(*scores.shape[:2], -1, people)
    shares = weights.reshape(batch, -1, people)
    if block.anchor:
        shares = block.anchor.at(rows.value).doubts * shares.sum(axis=1, keepdims=True)
        weights = shares.reshape(weights.shape)
    shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-300)
    by_completion -= np.einsum("bkcr,bcr->bkr", by_completion, shares)[:, :, None]
    scores *= np.sqrt(weights)[:, None]
    return scores @ scores.mT


def lost_information(family: Family, columns: Ints, point: Floats, block: Block) -> Floats:
    """(k, k): the same for one subset at one point."""
    if block.log_shares is None:
        return np.zeros((len(point), len(point)))
    family = family.at(block.matrix)
    rows, matrix = _derivatives(family, point[None], block.matrix[columns][None], block)
    return _lost_information(matrix, rows, mixed(family, block, rows.value)[1], block)[0]


def expansions(family: Family, columns: Ints, points: Floats, block: Block) -> Quadratic:
    """Second-order expansions of the log likelihood: subset `columns[i]` around `points[i]`."""
    result, family = Quadratic.zeros(*points.shape), family.at(block.matrix)
    padding, own = len(block.matrix) - 1, family.own_count
    widths = (columns != padding).sum(axis=1)
    values_per_row = columns.shape[1] * family.predictors + 3 * own
    step = max(1, _CACHED_VALUES // (values_per_row * block.matrix.shape[1]))
    for first in range(0, len(points), step):
        part = slice(first, first + step)
        width = widths[part].max()
        size = own + width * family.predictors
        whole = step == 1 and width == padding
        matrix = block.matrix[None, :padding] if whole else block.matrix[columns[part, :width]]
        at = points[part, :size]
        rows, matrix = _derivatives(family, at, matrix, block)
        value, weights = mixed(family, block, rows.value)
        information = information_of(family, matrix, rows, weights)
        if block.log_shares is not None:
            information -= _lost_information(matrix, rows, weights, block)
        found = Quadratic.around(at, value, _gradient(matrix, rows, weights), information)
        result.constant[part], result.linear[part, :size] = found.constant, found.linear
        result.information[part, :size, :size] = found.information
    return result
