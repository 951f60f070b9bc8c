"""What numerical work costs, so that it can be bounded.

A "second" here is counted from the sizes of arrays, at the speed of one ordinary core. No clock is
read, so a result is the same on any machine and under any load.
"""

from trialfuse.models.regression import Regression

_PRODUCTS = 1e10  # multiplications in a second, within a matrix product
_FACTORINGS = 2e9  # the same within Cholesky's factorization, at the sizes of a subset
_ROW_VALUES = 1e8  # log likelihoods of one row and predictor in a second
_MIXING = 1.5  # the cost of one part of a mixture, in rows
_NEWTON_STEPS = 2.5  # from a screen's guess


def _rows(regression: Regression) -> float:
    return regression.rows.count + _MIXING * regression.rows.mixed


def _size(regression: Regression, columns: int) -> int:
    family = regression.model.family
    return family.own_count + columns * family.predictors


def factoring_seconds(size: int) -> float:
    return (size + 30) ** 3 / 6 / _FACTORINGS


def product_seconds(multiplications: float) -> float:
    return multiplications / _PRODUCTS


def density_seconds(regression: Regression, columns: int) -> float:
    """Of one subset's density at one point, with a sampler's own work."""
    size, predictors = _size(regression, columns), regression.model.family.predictors
    by_row = predictors / _ROW_VALUES + product_seconds(size)
    return (_rows(regression) + 2 * size) * by_row


def fit_seconds(regression: Regression, columns: int) -> float:
    """Of Laplace's approximation for one subset."""
    size, scales = _size(regression, columns), len(regression.model.prior.log_weights)
    by_row = (2 + size / 4) / _ROW_VALUES + product_seconds(size**2 / 2)
    return _NEWTON_STEPS * (_rows(regression) * by_row + scales / 2 * factoring_seconds(size))
