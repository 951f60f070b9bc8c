import numpy as np
import pytest

from trialfuse.engines.newton import whitened
from trialfuse.studies.gaps.study import coefficients


def test_whitening_matches_a_solve_and_a_determinant():
    rng = np.random.default_rng(0)
    roots, vectors, ridge = rng.normal(size=(3, 5, 5)), rng.normal(size=(3, 5)), rng.random((3, 5))
    matrices = roots @ roots.mT + ridge[:, None] * np.eye(5)
    gain, cost = whitened(roots @ roots.mT, vectors, ridge)
    solved = np.linalg.solve(matrices, vectors[..., None])[..., 0]
    assert gain == pytest.approx((vectors * solved).sum(axis=1) / 2)
    assert cost == pytest.approx(np.linalg.slogdet(matrices)[1] / 2)


def test_negative_curvature_is_reversed():
    gain, cost = whitened(np.diag([4.0, -9.0])[None], np.array([[2.0, 3.0]]))
    assert (gain[0], cost[0]) == pytest.approx((1.0, np.log(6.0)))


def test_a_likelihood_with_gaps_is_maximized_where_it_is_not_concave():
    found = coefficients(383946513016714, "continuous", "skewed", 0.5)
    assert abs(found["effect_shift"]) < 0.1
