"""The evidence of a linear regression without Monte Carlo error.

Given the residual deviation and the prior scale, the integral over coefficients is a normal one.
The scales are a finite sum, and the deviation is one smooth dimension for the trapezoid rule.
"""

import numpy as np

from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.engines.density import Evidence, Gaussian
from trialfuse.engines.newton import Quadratic, cholesky, plus_diagonal, solve
from trialfuse.models.regression import Regression
from trialfuse.outcomes.continuous import Linear

_NODES = np.linspace(-7.0, 11.0, 37)  # in posterior deviations; the right tail is the longer


def has_closed_form(regression: Regression) -> bool:
    return isinstance(regression.model.family, Linear) and not regression.rows.mixed


def closed_form(
    regression: Regression, columns: Ints, start: Gaussian, draws: int, rng: np.random.Generator
) -> Evidence:
    model, family, count = regression.model, regression.model.family, regression.rows.count
    assert isinstance(family, Linear)
    centre = start.mean[None, :1]
    found = regression.likelihood(columns[None], start.mean[None])
    squares = found.value(centre * np.eye(1, len(start.mean))) - count * family.log_normalizer(
        centre
    )

    def given(own: Floats) -> Quadratic:
        """The likelihood in the coefficients alone, times the prior of the deviation."""
        ratio = (family.unit(centre) / family.unit(own)) ** 2
        return Quadratic(
            ratio * squares + count * family.log_normalizer(own) + family.own_prior(own)[0],
            ratio[:, None] * found.linear[:, 1:],
            ratio[:, None, None] * found.information[:, 1:, 1:],
        )

    nodes = centre + np.sqrt(start.covariance[0, 0]) * _NODES[:, None]
    step = float(nodes[1, 0] - nodes[0, 0])
    coordinates = model.coefficients_of(columns)
    table = model.evidence_by_scale(given(nodes), np.tile(coordinates, (len(nodes), 1)))

    node, scale = np.divmod(rng.choice(table.size, draws, p=softmax(table.ravel())), table.shape[1])
    own = nodes[node] + step * (rng.random((draws, 1)) - 0.5)
    points = np.empty((draws, len(start.mean)))
    for part in np.array_split(np.arange(draws), 1 + draws * len(coordinates) ** 2 // 2**22):
        drawn = given(own[part])
        ridge = model.prior.precisions[:, coordinates][scale[part]]
        precision = plus_diagonal(drawn.information, ridge)
        noise = solve(cholesky(precision).mT, rng.standard_normal(ridge.shape))
        points[part] = np.hstack([own[part], solve(precision, drawn.linear) + noise])
    return Evidence(
        float(logsumexp(table.ravel()) + np.log(step)), 0.0, "closed form", points[None]
    )
