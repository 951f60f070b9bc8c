"""Array types, and the small numerical functions that would otherwise cost an import of SciPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

LOG_TWO_PI = float(np.log(2 * np.pi))


def logsumexp(values: Floats, axis: int = -1) -> Floats:
    peak = np.max(values, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - peak).sum(axis=axis)) + np.squeeze(peak, axis)


def softmax(values: Floats, axis: int = -1) -> Floats:
    weights = np.exp(values - np.max(values, axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def softplus(values: Floats) -> Floats:
    """log(1 + e^x), without overflow."""
    return np.maximum(values, 0.0) + np.log1p(np.exp(-np.abs(values)))


def sigmoid(values: Floats) -> Floats:
    result = np.asarray(np.maximum(values, -700.0))
    np.exp(np.negative(result, out=result), out=result)
    result += 1.0
    return np.reciprocal(result, out=result)


def logit(risk: Floats) -> Floats:
    return np.log(risk) - np.log1p(-risk)


def contrasts(count: int) -> Floats:
    """An orthonormal basis (count, count - 1) of the vectors that sum to zero.

    An isotropic prior on its coefficients treats all levels alike, so no result depends on
    which level is the reference.
    """
    level, step = np.arange(count)[:, None], np.arange(1, count)
    return ((level == step) * step - 1.0 * (level < step)) / np.sqrt(step * (step + 1))


def systematic_sample(weights: Floats, count: int, offset: float = 0.5) -> Ints:
    """`count` indices, each as often as its weight says to within one."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + offset) / count * cumulative[-1])


def drawn_from(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """One column for each row."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)


def sums_by(codes: Ints, values: Floats, count: int) -> Floats:
    """(..., rows) to (..., count): the total at each code."""
    if values.ndim == 1:
        return np.bincount(codes, values, count).astype(float, copy=False)
    flat = [np.bincount(codes, row, count) for row in values.reshape(-1, len(codes))]
    return np.array(flat, dtype=float).reshape(*values.shape[:-1], count)


def from_here_on(values: Floats | Ints) -> Floats:
    """Sums from each place of the last axis to its end."""
    return np.flip(np.flip(values, -1).cumsum(axis=-1, dtype=float), -1)


def ratio_or_zero(top: Floats | Ints, bottom: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)
